"""The Kullback-Leibler divergence between two coins, and its inverse."""

import math

_NEARLY_ONE = 1 - 1e-15


def divergence(p: float, q: float) -> float:
    ones = p * math.log(p / q) if p > 0 else 0.0
    return ones + ((1 - p) * math.log((1 - p) / (1 - q)) if p < 1 else 0.0)


def _entropy(p: float) -> float:
    return -p * math.log(p) - (1 - p) * math.log1p(-p) if 0 < p < 1 else 0.0


def upper_bound(mean: float, most: float) -> float:
    """The largest q whose Bernoulli divergence from `mean` is at most that.

    Newton's method on a convex function, from above the root, never overshoots it.
    """
    if mean >= _NEARLY_ONE or most <= 0:
        return mean
    entropy = _entropy(mean)
    near_one = 1 - math.exp(-(most + entropy) / (1 - mean))
    q = min(mean + math.sqrt(most / 2), near_one, _NEARLY_ONE)
    for _ in range(50):
        excess = -entropy - mean * math.log(q) - (1 - mean) * math.log(1 - q) - most
        step = excess * q * (1 - q) / (q - mean)
        q -= max(step, 0.0)
        if step < 1e-9 * (1 - q):
            break
    return q
