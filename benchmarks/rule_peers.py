"""Each rule as a hand-written numba loop. `means` is [context, arm], and outcomes are 0 or 1."""

import math

import numba
import numpy as np

inlined = numba.njit(inline="always", error_model="numpy")


def loop_of(choose):
    @numba.njit(error_model="numpy")
    def play(generator, means, horizon, repetitions):
        best, regret = np.array([row.max() for row in means]), 0.0
        for _ in range(repetitions):
            n, mean, seen = np.zeros(means.shape), np.zeros(means.shape), np.zeros(len(means))
            for _ in range(horizon):
                u = int(generator.random() * len(means))
                arm = choose(generator, n, mean, u, seen[u], horizon)
                seen[u] += 1
                n[u, arm] += 1
                mean[u, arm] += ((generator.random() < means[u, arm]) - mean[u, arm]) / n[u, arm]
                regret += best[u] - means[u, arm]
        return regret / repetitions

    return play


@inlined
def ucb1(generator, n, mean, u, t, horizon):
    chosen, top, level = 0, -1.0, 2 * math.log(max(t, 1))
    for arm in range(n.shape[1]):
        value = mean[u, arm] + math.sqrt(level / n[u, arm]) if n[u, arm] else 1e9
        if value > top:
            chosen, top = arm, value
    return chosen


@inlined
def greedy(generator, n, mean, u, t, horizon):
    chosen, top = 0, -1.0
    if generator.random() < 0.1:
        chosen = int(generator.random() * n.shape[1])
    else:
        for arm in range(n.shape[1]):
            value = mean[u, arm] if n[u, arm] else 1e9
            if value > top:
                chosen, top = arm, value
    return chosen


@inlined
def gaussian(generator, n, mean, u, t, horizon):
    chosen, top = 0, -1e9
    for arm in range(n.shape[1]):
        value = 1e9
        if n[u, arm]:
            value = mean[u, arm] + 0.5 * generator.standard_normal() / math.sqrt(n[u, arm])
        if value > top:
            chosen, top = arm, value
    return chosen


@inlined
def moss(generator, n, mean, u, t, horizon):
    chosen, top, arms = 0, -1.0, n.shape[1]
    for arm in range(arms):
        value, count = 1e9, n[u, arm]
        if count:
            value = mean[u, arm] + math.sqrt(max(0, math.log(horizon / (arms * count))) / count)
        if value > top:
            chosen, top = arm, value
    return chosen
