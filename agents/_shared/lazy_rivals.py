"""Thompson sampling among many Beta posteriors, exactly, while drawing from few of them.

A group keeps a bar that its largest draw nearly always passes, so most arms matter only if their
own draw does. Above the bar, such a rival's log-concave density lies under the exponential curve
that touches it there. The rival is looked at with that curve's mass as its chance, and a draw from
the curve is then thinned to one from the density. If no arm passes, each rival is drawn below the
bar. The bar decides the cost alone: the chances of the arms are the same wherever it lies.

`counts` holds a, b, a, b, ... for the arms' Beta(a, b). `kept` holds the four numbers below, and
then for each arm its density at the bar and its chance of being passed over.
"""

import math
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import seldom

# _LEFT counts the outcomes until the bar is set anew. _NO_RIVAL is the chance that all are passed
# over. The leader is always drawn, and is -1 where it is cheaper to draw every arm.
_BAR, _LEFT, _LEADER, _NO_RIVAL, _DENSITY, _PASSED_OVER = range(6)
#: An arm with more mass than this under its curve is drawn in full.
_MOST_MASS = 0.4
# A density that underflows could never come back.
_TINY = 1e-200


def width(arms: int) -> int:
    return _DENSITY + 2 * arms


def forget(kept: Any) -> None:
    kept[_LEFT] = 0


def pick(counts: Any, kept: Any, rng: Any) -> int:
    if kept[_LEFT] <= 0:
        _set_bar(counts, kept)
    leader = np.int64(kept[_LEADER])
    if leader < 0:
        return draw.largest_beta(rng, counts)
    first = draw.gamma(rng, counts[np.uint64(2 * leader)])
    total = first + draw.gamma(rng, counts[np.uint64(2 * leader + 1)])
    u = draw.uniform(rng)
    if (u < kept[_NO_RIVAL]) & (first > kept[_BAR] * total):
        return int(leader)
    return _against_rivals(counts, kept, rng, first / total, u)


def count_outcome(counts: Any, kept: Any, arm: int, outcome: float) -> None:
    failed = np.int64(outcome == 0)
    counts[np.uint64(2 * arm + failed)] += 1
    kept[_LEFT] -= 1
    if (arm != kept[_LEADER]) & (kept[_LEADER] >= 0) & (kept[_LEFT] > 0):
        _follow_rival(counts, kept, arm, failed)


@seldom
def _against_rivals(counts: Any, kept: Any, rng: Any, top: float, u: float) -> int:
    """`top` is the leader's draw, and `u` the uniform that finds the first rival to look at."""
    leader, bar, none_so_far = int(kept[_LEADER]), kept[_BAR], 1.0
    best = leader
    for arm in range(len(counts) >> 1):
        passed_over = kept[np.uint64(_PASSED_OVER + 2 * arm)]
        none_so_far *= passed_over
        if none_so_far <= u:
            a, b = counts[2 * arm], counts[2 * arm + 1]
            value = _above(rng, a, b, bar, top) if passed_over else _beta(rng, a, b)
            best, top = arm if value > top else best, max(value, top)
            none_so_far, u = 1.0, draw.uniform(rng)
    if top > bar:
        return best
    for arm in range(len(counts) >> 1):
        value = 1.0 if arm != leader and kept[_PASSED_OVER + 2 * arm] else 0.0
        while value > bar:
            value = _beta(rng, counts[2 * arm], counts[2 * arm + 1])
        best, top = arm if value > top else best, max(value, top)
    return best


def _beta(rng: Any, a: float, b: float) -> float:
    first = draw.gamma(rng, a)
    return first / (first + draw.gamma(rng, b))


def _decay(a: float, b: float, bar: float) -> float:
    """How fast the log density falls at the bar."""
    return (b - 1) / (1 - bar) - (a - 1) / bar


def _above(rng: Any, a: float, b: float, bar: float, top: float) -> float:
    """A draw above the bar, or 0 if it is thinned out or could not beat `top` anyway."""
    depth = -math.log(draw.uniform(rng))
    value = bar + depth / _decay(a, b, bar)
    if not top < value < 1:
        return 0.0
    fall = (a - 1) * math.log(value / bar) + (b - 1) * math.log((1 - value) / (1 - bar))
    return value if math.log(draw.uniform(rng)) < fall + depth else 0.0


def _passed_over(a: float, b: float, bar: float, density: float) -> float:
    decay = _decay(a, b, bar)
    return 1 - density / decay if density < _MOST_MASS * decay else 0.0


@seldom
def _follow_rival(counts: Any, kept: Any, arm: int, failed: Any) -> None:
    """One of this arm's counts has just risen by 1."""
    a, b, bar = counts[2 * arm], counts[2 * arm + 1], kept[_BAR]
    growth = (1 - bar if failed else bar) * (a + b - 1) / (counts[2 * arm + failed] - 1)
    density = kept[_DENSITY + 2 * arm] * growth
    kept[_DENSITY + 2 * arm] = density
    before, after = kept[_PASSED_OVER + 2 * arm], _passed_over(a, b, bar, density)
    kept[_PASSED_OVER + 2 * arm] = after
    # Where this product is too low, the rivals are only gone through in vain.
    kept[_NO_RIVAL] *= after / before if before else 0.0
    if density < _TINY:
        kept[_LEFT] = 0


@seldom
def _set_bar(counts: Any, kept: Any) -> None:
    arms, units, leader, low, high = len(counts) >> 1, 0.0, 0, -1.0, 0.0
    # For now each arm's two places hold its mean, and the slope of a logistic curve like its CDF.
    for arm in range(arms):
        n = counts[2 * arm] + counts[2 * arm + 1]
        mean = counts[2 * arm] / n
        sd = math.sqrt(mean * (1 - mean) / (n + 1))
        kept[_DENSITY + 2 * arm], kept[_PASSED_OVER + 2 * arm] = mean, 1.8 / sd
        if mean - 3 * sd > low:
            leader, low = arm, mean - 3 * sd
        units, high = units + n, max(high, mean + 2 * sd)
    low, high = max(low, 0.0), min(high, 1.0)
    for _ in range(8):
        bar, odds = (low + high) / 2, 1.0
        for arm in range(arms):
            odds *= 1 + math.exp((kept[_DENSITY + 2 * arm] - bar) * kept[_PASSED_OVER + 2 * arm])
        # The chance that no arm passes is 1 / odds, and then every arm is drawn.
        low, high = (bar, high) if odds > 30 + arms else (low, bar)
    bar, no_rival, draws = min(max(low, 1e-12), 1 - 1e-12), 1.0, 1.0
    for arm in range(arms):
        a, b = counts[2 * arm], counts[2 * arm + 1]
        scale = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
        density = math.exp(scale + (a - 1) * math.log(bar) + (b - 1) * math.log1p(-bar))
        passed_over = 1.0 if arm == leader else _passed_over(a, b, bar, density)
        kept[_DENSITY + 2 * arm], kept[_PASSED_OVER + 2 * arm] = density, passed_over
        no_rival, draws = no_rival * passed_over, draws + min(3 * (1 - passed_over), 1.5)
    kept[_BAR], kept[_LEFT], kept[_NO_RIVAL] = bar, 16 + 0.3 * units, no_rival
    kept[_LEADER] = leader if draws < 0.6 * arms + 0.3 else -1
