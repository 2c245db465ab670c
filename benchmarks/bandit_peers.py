"""Agents as others write them. `means` is [context, arm], and each returns its mean regret."""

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


@numba.njit
def by_bisection(generator, means, horizon, repetitions):
    """kl-UCB, with each index found to six decimals."""
    (contexts, arms), regret = means.shape, 0.0
    best = np.array([row.max() for row in means])
    for _ in range(repetitions):
        pulls, wins = np.zeros(means.shape), np.zeros(means.shape)
        for _ in range(horizon):
            context, arm, top = int(generator.random() * contexts), 0, -1.0
            level = np.log(max(pulls[context].sum(), 1))
            for other in range(arms):
                n = pulls[context, other]
                value = _kl_index(wins[context, other] / n, level / n) if n else 2.0
                if value > top:
                    arm, top = other, value
            pulls[context, arm] += 1
            wins[context, arm] += generator.random() < means[context, arm]
            regret += best[context] - means[context, arm]
    return regret / repetitions


@numba.njit
def _kl_index(mean, allowed):
    p, low, high = min(max(mean, 1e-15), 1 - 1e-15), mean, 1.0
    while high - low > 1e-6:
        q = (low + high) / 2
        if p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)) > allowed:
            high = q
        else:
            low = q
    return low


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
