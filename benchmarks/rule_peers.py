"""Each rule as a hand-written numba loop. `means` is [context, arm], and outcomes are 0 or 1."""

import ctypes
import math

import numba
import numpy as np
from numba.extending import get_cython_function_address
from scipy.special import cython_special

inlined = numba.njit(inline="always", error_model="numpy")
compiled = numba.njit(error_model="numpy")
_symbol = next(name for name in sorted(cython_special.__pyx_capi__) if name.endswith("betaincinv"))
beta_quantile = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4, ctypes.c_int)(
    get_cython_function_address(cython_special.__name__, _symbol)
)


def loop_of(choose):
    @compiled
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


@inlined
def thompson(generator, n, mean, u, t, horizon):
    chosen, top = 0, -1.0
    for arm in range(n.shape[1]):
        wins = n[u, arm] * mean[u, arm]
        value = generator.beta(1 + wins, 1 + n[u, arm] - wins)
        if value > top:
            chosen, top = arm, value
    return chosen


@inlined
def bayes_ucb(generator, n, mean, u, t, horizon):
    chosen, top = 0, -1.0
    for arm in range(n.shape[1]):
        wins = n[u, arm] * mean[u, arm]
        value = beta_quantile(1 + wins, 1 + n[u, arm] - wins, t / (t + 1), 0) if n[u, arm] else 2
        if value > top:
            chosen, top = arm, value
    return chosen


@inlined
def gittins(generator, n, mean, u, t, horizon):
    chosen, top, left = 0, -1.0, max(horizon / len(n) - t, 1.0)
    most = left / math.log(max(left, math.e)) ** 1.5
    for arm in range(n.shape[1]):
        count = n[u, arm] + 2
        rate = (n[u, arm] * mean[u, arm] + 1) / count
        beta = min(most, left / count / math.sqrt(math.log(max(left / count, math.e)))) / 4
        sds = max(1.15 * math.sqrt(2 * math.log(max(beta, 1))), 0.8)
        value = rate + sds * math.sqrt(rate * (1 - rate) / (count + 1))
        value += 0.2 * sds * sds * (1 - rate) / (count + 1)
        if value > top:
            chosen, top = arm, value
    return chosen


@compiled
def exp3(generator, means, horizon, repetitions):
    (contexts, arms), reward = means.shape, 0.0
    weights = np.empty(arms)
    for _ in range(repetitions):
        loss, seen = np.zeros(means.shape), np.zeros(contexts)
        for _ in range(horizon):
            u, total, least = int(generator.random() * contexts), 0.0, math.inf
            seen[u] += 1
            rate = math.sqrt(math.log(arms) / (arms * seen[u]))
            for arm in range(arms):
                least = min(least, loss[u, arm])
            for arm in range(arms):
                weights[arm] = math.exp(-rate * (loss[u, arm] - least))
                total += weights[arm]
            chosen, left = 0, generator.random() * total - weights[0]
            while left > 0 and chosen < arms - 1:
                chosen += 1
                left -= weights[chosen]
            loss[u, chosen] += (generator.random() >= means[u, chosen]) * total / weights[chosen]
            reward += means[u, chosen]
    return reward / repetitions


@compiled
def discounted(generator, means, horizon, repetitions):
    reward = 0.0
    for _ in range(repetitions):
        n, mean = np.zeros(means.shape), np.zeros(means.shape)
        for _ in range(horizon):
            u = int(generator.random() * len(means))
            arm = thompson(generator, n, mean, u, 0, horizon)
            n *= 0.999
            n[u, arm] += 1
            mean[u, arm] += ((generator.random() < means[u, arm]) - mean[u, arm]) / n[u, arm]
            reward += means[u, arm]
    return reward / repetitions


@compiled
def sliding(generator, means, horizon, repetitions):
    reward, recent = 0.0, np.zeros((1000, 3), np.int64)
    for _ in range(repetitions):
        n, wins, mean = np.zeros(means.shape), np.zeros(means.shape), np.zeros(means.shape)
        seen = np.zeros(len(means))
        for trial in range(horizon):
            u, slot = int(generator.random() * len(means)), trial % len(recent)
            arm = ucb1(generator, n, mean, u, seen[u], horizon)
            won = int(generator.random() < means[u, arm])
            old = recent[slot, 0], recent[slot, 1], recent[slot, 2]
            for (v, a, y), step in ((old, -int(trial >= len(recent))), ((u, arm, won), 1)):
                seen[v], n[v, a], wins[v, a] = seen[v] + step, n[v, a] + step, wins[v, a] + step * y
                mean[v, a] = wins[v, a] / n[v, a]
            recent[slot, 0], recent[slot, 1], recent[slot, 2] = u, arm, won
            reward += means[u, arm]
    return reward / repetitions


@inlined
def _divergence(p, q):
    p = min(max(p, 1e-12), 1 - 1e-12)
    return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))


@compiled
def restarting(generator, means, horizon, repetitions):
    """Every tenth outcome of an arm, every fifth place is tested for a change."""
    reward, wins = 0.0, np.zeros((*means.shape, horizon + 1))
    for _ in range(repetitions):
        n, mean = np.zeros(means.shape), np.zeros(means.shape)
        for _ in range(horizon):
            u = int(generator.random() * len(means))
            arm = thompson(generator, n, mean, u, 0, horizon)
            n[u, arm] += 1
            own, count = wins[u, arm], int(n[u, arm])
            own[count] = own[count - 1] + (generator.random() < means[u, arm])
            mean[u, arm] = rate = own[count] / count
            for before in range(5, count if count % 10 == 0 and 0 < rate < 1 else 0, 5):
                late = (own[count] - own[before]) / (count - before)
                found = before * _divergence(own[before] / before, rate)
                if found + (count - before) * _divergence(late, rate) > math.log(100 * count**1.5):
                    n[u], mean[u] = 0, 0
                    break
            reward += means[u, arm]
    return reward / repetitions


@compiled
def linear(generator, means, horizon, repetitions):
    """Thompson sampling on an intercept and the context's two bits, by Sherman and Morrison."""
    arms, reward, x, spread = means.shape[1], 0.0, np.ones(3), np.empty(3)
    for _ in range(repetitions):
        inverse, slopes = np.zeros((arms, 3, 3)) + np.eye(3), np.zeros((arms, 3))
        for _ in range(horizon):
            u, chosen, top = int(generator.random() * 4), 0, -1e9
            x[1], x[2] = u >> 1, u & 1
            for arm in range(arms):
                fitted = leverage = 0.0
                for i in range(3):
                    fitted += slopes[arm, i] * x[i]
                    for j in range(3):
                        leverage += x[i] * inverse[arm, i, j] * x[j]
                value = fitted + 0.5 * math.sqrt(leverage) * generator.standard_t(30.0)
                if value > top:
                    chosen, top = arm, value
            error, scale = 1.0 * (generator.random() < means[u, chosen]), 1.0
            for i in range(3):
                spread[i] = 0
                for j in range(3):
                    spread[i] += inverse[chosen, i, j] * x[j]
                error, scale = error - slopes[chosen, i] * x[i], scale + spread[i] * x[i]
            for i in range(3):
                slopes[chosen, i] += spread[i] * error / scale
                for j in range(3):
                    inverse[chosen, i, j] -= spread[i] * spread[j] / scale
            reward += means[u, chosen]
    return reward / repetitions
