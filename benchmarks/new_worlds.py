"""A world for each repetition, and LinUCB: python benchmarks/new_worlds.py"""

import os
from functools import partial

import numba
import numpy as np
from measure import PEAK, best_times, in_new_process, report

from scmsim import SCM, Bandit, Bernoulli, Categorical, Equation, Normal, Study, agents
from scmsim.scenarios import random_worlds, ten_arms, wine

ROWS = 1000
MEMORY = """
from scmsim.scenarios import random_worlds
for seed in range(3000):
    random_worlds.world(seed).sample(1000, 0)
    if seed in (999, 2999):
        print(peak())
"""


def shared_means():
    means = np.linspace(0.05, 0.95, 10)
    fixed = SCM({"X": Categorical([0.1] * 10), "Y": Bernoulli(lambda X: means[X])})
    for agent in (agents.UCB1(), agents.Thompson()):
        runs = {
            name: partial(
                Study(Bandit(world, treatment="X", outcome="Y"), {"a": agent}, 500, 10_000).run,
                1,
                progress=False,
            )
            for name, world in {"shared": ten_arms.world(), "fixed": fixed}.items()
        }
        times = best_times(**runs)
        print(f"{type(agent).__name__} with Shared means: {times['shared'] / times['fixed']:.2f}×")


def networks(rng):
    """Each variable's parents, and the weights of its network of 8 units."""
    for place in range(10):
        parents = rng.permutation(place)[:3].tolist()
        yield parents, rng.normal(size=(len(parents), 8)), rng.normal(size=8)


def by_numpy(seed):
    rng = np.random.default_rng(seed)
    columns = np.empty((ROWS, 10))
    for place, (parents, first, second) in enumerate(networks(rng)):
        columns[:, place] = np.tanh(columns[:, parents] @ first) @ second + rng.normal(size=ROWS)
    return columns


def by_closures(seed):
    def mean(parents, first, second):
        return Equation(
            [f"V{p}" for p in parents], lambda *x: np.tanh(np.array(x) @ first) @ second
        )

    drawn = enumerate(networks(np.random.default_rng(seed)))
    world = SCM({f"V{place}": Normal(mean(*net) if net[0] else 0, 1) for place, net in drawn})
    return world.sample(ROWS, 0)


def neural_worlds():
    def many(make):
        return lambda: [len(make(seed)) for seed in range(100)]

    ours = many(lambda seed: random_worlds.world(seed).sample(ROWS, 0))
    times = best_times(ours=ours, closures=many(by_closures), peer=many(by_numpy))
    for name in ("ours", "closures"):
        report(f"A neural world, {name}", 10 * times[name], 10 * times["peer"], "ms", "NumPy")
    print("MB after 1,000 and 3,000 worlds:", in_new_process(PEAK + MEMORY, os.environ))


@numba.njit
def lin_ucb(generator, x, labels, horizon, repetitions):
    """By Sherman and Morrison's update."""
    size, mistakes = x.shape[1], 0
    spread = np.empty((3, size))
    for _ in range(repetitions):
        inverse, sums = np.zeros((3, size, size)) + np.eye(size), np.zeros((3, size))
        for _ in range(horizon):
            row, chosen, top = int(generator.random() * len(x)), 0, -np.inf
            for arm in range(3):
                mean = variance = 0.0
                for i in range(size):
                    total = 0.0
                    for j in range(size):
                        total += inverse[arm, i, j] * x[row, j]
                    spread[arm, i] = total
                    mean, variance = mean + total * sums[arm, i], variance + total * x[row, i]
                if mean + variance**0.5 > top:
                    chosen, top, scale = arm, mean + variance**0.5, 1 / (1 + variance)
            for i in range(size):
                sums[chosen, i] += (chosen == labels[row]) * x[row, i]
                gain = scale * spread[chosen, i]
                for j in range(size):
                    inverse[chosen, i, j] -= gain * spread[chosen, j]
            mistakes += chosen != labels[row]
    return mistakes / repetitions


def on_wine():
    from sklearn.datasets import load_wine

    x, labels = load_wine(return_X_y=True)
    x = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0)])
    study = Study(wine.study().bandit, {"a": agents.LinUCB()}, 1000, 2000)
    times = best_times(
        ours=lambda: study.run(1, progress=False),
        peer=lambda: lin_ucb(np.random.default_rng(0), x, labels, 1000, 2000),
    )
    report("LinUCB, 13 features", times["ours"] * 500, times["peer"] * 500, "ns", "numba")


if __name__ == "__main__":
    shared_means()
    on_wine()
    neural_worlds()
