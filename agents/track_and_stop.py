"""Track-and-Stop with D-tracking and Chernoff's stopping rule (Garivier and Kaufmann 2016)."""

import math
from typing import Any

import numpy as np

from scmsim.bandit import Problem, Seen, seldom, stop_with
from scmsim.bandit.toolkit.moments import COUNT

from ._shared.identification import (
    WithConfidence,
    distance,
    leader_of,
    least_pulled,
    pulled,
    threshold,
)

#: The best shares are worked out anew with another leader, or so many times as many pulls.
_GROWTH = 1.01
_DUE, _LEADER = range(2)


class TrackAndStop(WithConfidence):
    """Pulls the arms in the shares that would tell the best soonest, and stops as "identified".

    Outcomes are taken as coins on their range or, with `sd`, as normal.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import best_arm
    >>> bandit = best_arm.study(means=(0.2, 0.8, 0.3)).bandit
    >>> results = Study(bandit, {"a": TrackAndStop(delta=0.001)}, 10**6, 20).run()
    >>> set(results.measures["recommended"]), bool(results.measures["trials"].max() < 500)
    ({1}, True)
    """

    def state(self, problem: Problem) -> dict[str, Any]:
        return super().state(problem) | {"shares": np.ones(problem.arms), "as_of": np.zeros(2)}

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        leader, rarest, t = leader_of(state, rng), least_pulled(state), state.pulls.sum()
        if leader < 0:
            return pulled(state, rarest)
        evidence = _evidence(state, leader)
        if evidence > threshold(state):
            return stop_with(leader, 0), None
        if state.pulls[rarest] < math.sqrt(t) - state.arms / 2:
            return pulled(state, rarest)
        if t >= state.as_of[_DUE] or leader != state.as_of[_LEADER]:
            _best_shares(state.is_normal, state.means, leader, state.shares)
            # The shares of tied leaders hold only until the tie is broken.
            state.as_of[_DUE], state.as_of[_LEADER] = t * _GROWTH if evidence else t, leader
        for arm in range(state.arms):
            state.scores[arm] = t * state.shares[arm] - state.pulls[arm]
        return pulled(state, state.scores.argmax())


def _evidence(state: Any, leader: int) -> float:
    """The least log likelihood ratio of the leader against a rival that is as good."""
    least, top, n = math.inf, state.means[leader], state.sums[leader, COUNT]
    for arm in range(state.arms):
        if arm != leader:
            mean, m = state.means[arm], state.sums[arm, COUNT]
            pooled = (n * top + m * mean) / (n + m)
            ratio = n * distance(state.is_normal, top, pooled)
            least = min(least, ratio + m * distance(state.is_normal, mean, pooled))
    return least if least > 1e-12 else 0.0


@seldom
def _best_shares(is_normal: bool, means: Any, leader: int, shares: Any) -> None:
    """Their Theorem 5. Each rival's share over the leader's gives the same evidence y a pull."""
    top, low, high = means[leader], 0.0, math.inf
    for arm in range(len(means)):
        shares[arm] = means[arm] > top - 1e-7
        if arm != leader:
            high = min(high, distance(is_normal, top, means[arm]), 50.0)
    if shares.sum() == 1:
        for _ in range(14):
            y, balance = (low + high) / 2, 0.0
            for arm in range(len(means)):
                if arm != leader:
                    shares[arm], part = _share_for(is_normal, top, means[arm], y, shares[arm])
                    balance += part
            low, high = (y, high) if balance < 1 else (low, y)
    total = shares.sum()
    for arm in range(len(means)):
        shares[arm] /= total


def _share_for(is_normal: bool, top: float, mean: float, y: float, x: float) -> tuple[float, float]:
    """By Newton's method from `x`, on a concave function. Also the ratio of the two divergences."""
    first = second = 1.0
    for _ in range(60):
        x = max(x, 1e-9)
        pooled = (top + x * mean) / (1 + x)
        first, second = distance(is_normal, top, pooled), distance(is_normal, mean, pooled)
        step = (y - first - x * second) / max(second, 1e-300)
        x = min(max(x + step, x / 4), 4 * x + 1)
        if abs(step) < 1e-4 * x:
            break
    return x, first / max(second, 1e-300)
