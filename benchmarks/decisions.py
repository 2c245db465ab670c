"""Several decisions, against a hand-written loop: python benchmarks/decisions.py"""

from functools import partial

import numba
import numpy as np
from measure import best_times, report

from scmsim import SCM, Bandit, Bernoulli, Linear, Study, agents, visits
from scmsim.scenarios import two_visits

HORIZON = 2000


@numba.njit
def posterior_sampling(generator, horizon, repetitions, is_lazy):
    """On `two_visits`. A lazy one, like ours, draws only the part of the model that matters."""
    lost, second, values = 0.0, np.zeros((4, 2, 4), np.int64), np.zeros((4, 2))
    for _ in range(repetitions):
        follows, results = np.ones((4, 2, 4)), np.ones((4, 2, 4, 2, 2))
        for _ in range(horizon):
            s1, u1 = 1 * (generator.random() < 0.5), 1 * (generator.random() < 0.5)
            start = 2 * s1 + (s1 ^ u1)
            for first in range(start if is_lazy else 0, start + 1 if is_lazy else 4):
                for arm in range(2):
                    total = value = 0.0
                    for then in range(4):
                        own = results[first, arm, then]
                        worse = generator.beta(own[0, 1], own[0, 0])
                        better = generator.beta(own[1, 1], own[1, 0])
                        weight = generator.standard_gamma(follows[first, arm, then])
                        second[first, arm, then] = better > worse
                        total, value = total + weight, value + weight * max(better, worse)
                    values[first, arm] = value / total
            x1 = 1 * (values[start, 1] > values[start, 0])
            s2 = 1 * (generator.random() < 0.3 + 0.4 * (x1 != u1))
            u2 = 1 * (generator.random() < (0.8 if u1 else 0.2))
            then = 2 * s2 + u2
            x2 = second[start, x1, then]
            chance = 0.2 + 0.2 * s2 + 0.25 * (x2 == u2 ^ s2) + 0.15 * s1 * (1 - x1)
            follows[start, x1, then] += 1
            results[start, x1, then, x2, 1 * (generator.random() < chance)] += 1
            lost += 0.645 - chance
    return lost / repetitions


def on_two_visits():
    for repetitions in (1000, 100):
        study = Study(
            two_visits.study().bandit, {"a": agents.PosteriorSampling()}, HORIZON, repetitions
        )
        peer = partial(posterior_sampling, np.random.default_rng(0), HORIZON, repetitions)
        peers = {"plain": partial(peer, False), "lazy": partial(peer, True)}
        times = best_times(2, ours=partial(study.run, 1, progress=False), **peers)
        each = {name: seconds * 1e9 / HORIZON / repetitions for name, seconds in times.items()}
        for name in peers:
            report(f"A patient, {repetitions} repetitions", each["ours"], each[name], "ns", name)
    print(f"Regret {study.run().regret['a'].mean():.1f}, and the peer's {peer(True):.1f}")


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
