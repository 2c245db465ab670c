"""Thompson sampling as others write it. `means` is [context, arm], and each returns mean regret."""

import numba
import numpy as np


@numba.njit
def by_numba(generator, means, horizon, repetitions):
    (contexts, arms), regret = means.shape, 0.0
    best = np.array([row.max() for row in means])
    for _ in range(repetitions):
        wins, losses = np.ones(means.shape), np.ones(means.shape)
        for _ in range(horizon):
            context, arm, top = int(generator.random() * contexts), 0, -1.0
            for other in range(arms):
                value = generator.beta(wins[context, other], losses[context, other])
                if value > top:
                    arm, top = other, value
            if generator.random() < means[context, arm]:
                wins[context, arm] += 1
            else:
                losses[context, arm] += 1
            regret += best[context] - means[context, arm]
    return regret / repetitions


def by_numpy(generator, means, horizon, repetitions):
    """All repetitions at once."""
    counts, everyone = np.ones((2, repetitions, *means.shape)), np.arange(repetitions)
    best, regret = means.max(axis=1), 0.0
    for _ in range(horizon):
        context = generator.integers(len(means), size=repetitions)
        arm = generator.beta(*counts[:, everyone, context]).argmax(axis=1)
        failed = generator.random(repetitions) >= means[context, arm]
        counts[1 * failed, everyone, context, arm] += 1
        regret += (best[context] - means[context, arm]).mean()
    return regret


def by_river(generator, means, horizon):
    from river import bandit, proba

    policies = [bandit.ThompsonSampling(proba.Beta(), seed=seed) for seed in range(len(means))]
    arms = range(means.shape[1])
    return _one_at_a_time(
        generator,
        means,
        horizon,
        lambda context: policies[context].pull(arms),
        lambda context, arm, won: policies[context].update(arm, won),
    )


def by_mabwiser(generator, means, horizon):
    from mabwiser.mab import MAB, LearningPolicy

    arms = list(range(means.shape[1]))
    policies = [MAB(arms, LearningPolicy.ThompsonSampling(), seed=s) for s in range(len(means))]
    for policy in policies:
        policy.fit([], [])
    return _one_at_a_time(
        generator,
        means,
        horizon,
        lambda context: policies[context].predict(),
        lambda context, arm, won: policies[context].partial_fit([arm], [int(won)]),
    )


def _one_at_a_time(generator, means, horizon, choose, learn):
    table, regret = means.tolist(), 0.0
    contexts, noise = generator.integers(len(means), size=horizon), generator.random(horizon)
    for context, v in zip(contexts.tolist(), noise.tolist(), strict=True):
        arm = choose(context)
        learn(context, arm, v < table[context][arm])
        regret += max(table[context]) - table[context][arm]
    return regret
