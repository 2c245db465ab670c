"""Several decisions, against a hand-written loop: python benchmarks/decisions.py"""

from functools import partial

import numba
import numpy as np
from measure import best_times, report

from scmsim import SCM, Bandit, Bernoulli, Linear, Study, agents, visits
from scmsim.scenarios import two_visits

HORIZON = 2000


@numba.njit
def posterior_sampling(generator, horizon, repetitions):
    """On `two_visits`. It too draws only the part of the model that this patient may come to."""
    lost, second = 0.0, np.zeros((2, 4), np.int64)
    for _ in range(repetitions):
        follows, results = np.ones((4, 2, 4)), np.ones((4, 2, 4, 2, 2))
        for _ in range(horizon):
            s1, u1 = int(generator.random() < 0.5), int(generator.random() < 0.5)
            start, x1, top = 2 * s1 + (s1 ^ u1), 0, -1.0
            for arm in range(2):
                total = value = 0.0
                for then in range(4):
                    own = results[start, arm, then]
                    means = (
                        generator.beta(own[0, 1], own[0, 0]),
                        generator.beta(own[1, 1], own[1, 0]),
                    )
                    weight = generator.standard_gamma(follows[start, arm, then])
                    second[arm, then] = means[1] > means[0]
                    total, value = total + weight, value + weight * max(means)
                if value / total > top:
                    x1, top = arm, value / total
            s2 = int(generator.random() < 0.3 + 0.4 * (x1 != u1))
            u2 = int(generator.random() < (0.8 if u1 else 0.2))
            x2 = second[x1, then := 2 * s2 + u2]
            chance = 0.2 + 0.2 * s2 + 0.25 * (x2 == u2 ^ s2) + 0.15 * s1 * (1 - x1)
            follows[start, x1, then] += 1
            results[start, x1, then, x2, int(generator.random() < chance)] += 1
            lost += 0.645 - chance
    return lost / repetitions


def on_two_visits():
    for repetitions in (1000, 100):
        study = Study(
            two_visits.study().bandit, {"a": agents.PosteriorSampling()}, HORIZON, repetitions
        )
        peer = partial(posterior_sampling, np.random.default_rng(0), HORIZON, repetitions)
        times = best_times(3, ours=partial(study.run, 1, progress=False), peer=peer)
        ours, theirs = (times[name] * 1e9 / HORIZON / repetitions for name in ("ours", "peer"))
        report(f"A patient, {repetitions} repetitions", ours, theirs, "ns", "numba")
    print(f"Regret {study.run().regret['a'].mean():.1f}, and the peer's {peer():.1f}")


def markov(count):
    illness = Bernoulli(lambda L_last, A_last: 0.3 + 0.5 * L_last * (1 - A_last))
    each = visits(count, start={"L": 0, "A": 0}, each={"L": illness, "A": Bernoulli(0.5)})
    cost = Linear({name: 1 if name[0] == "L" else 0.2 for name in each})
    bandit = Bandit(
        SCM({**each, "cost": cost}), decisions={"A": ["L"]}, outcome="cost", good="lower"
    )
    study = Study(bandit, {"a": agents.PosteriorSampling(markov=True)}, 500, 500)
    return partial(study.run, 1, progress=False)


def more_visits():
    times = best_times(3, three=markov(3), thirty=markov(30))
    print(
        f"Thirty Markov visits take {times['thirty'] / times['three']:.1f} times as long as three"
    )


if __name__ == "__main__":
    on_two_visits()
    more_visits()
