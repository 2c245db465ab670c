"""RDC* (Forney, Pearl and Bareinboim 2017): data fusion by E[Y_a] = Σ_j E[Y_a | j] P(j)."""

from typing import Any

import numpy as np

from scmsim import ScmsimError, draw
from scmsim.bandit import Problem, Seen, best_allowed
from scmsim.trial import Records

from ._shared.observed import WeighedByRecords, rate
from .rdc import group_of

_MEAN, _VARIANCE, _REST, _REST_VARIANCE = range(4)


class RDCStar(WeighedByRecords):
    """Multiplies each draw by a pool of three estimates: direct, cross-intent and cross-arm.

    `observed_start=False` is the published agent, whose draws do not start from the records.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> agent = RDCStar(Records(bandit, observational=2000, experimental=2000))
    >>> regret = Study(bandit, {"a": agent}, 1000, 50).run().regret["a"].mean()
    >>> bool(regret < 5)
    True
    """

    def __init__(self, records: Records, *, observed_start: bool = True, **settings: Any) -> None:
        super().__init__(records, **settings)
        if not records.experimental:
            raise ScmsimError("RDCStar needs experimental= records too. Without them, use RDCPlus.")
        self.observed_start = bool(observed_start)

    def state(self, problem: Problem) -> dict[str, Any]:
        return super().state(problem) | {"parts": np.zeros((problem.arms, 4))}

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        row = state.beliefs[group_of(state, seen.context, seen.intents)]
        i = seen.intents[state.actor]
        share = _decompose(state, seen.context, i) if i >= 0 else 0.0
        for a in range(state.arms):
            weight = _pooled(state.parts, a, i, share) if i >= 0 else 1.0
            state.scores[a] = weight * draw.beta(rng, row[2 * a], row[2 * a + 1])
        return best_allowed(state, rng), None


def _decompose(state: Any, context: int, i: int) -> float:
    """Fill in each arm's m[a, i] and v[a, i], and its r_a and V_a. Returns P(i)."""
    observed, first, total = state.observed[context], context * (state.arms + 1), 0.0
    for j in range(state.arms):
        total += observed[j, 0] + observed[j, 1]
    for a in range(state.arms):
        parts = state.parts[a]
        parts[_REST], parts[_REST_VARIANCE] = rate(state.beliefs[first, 2 * a :]), 0.0
        for j in range(state.arms):
            counts = state.beliefs[first + 1 + j, 2 * a :]
            own = rate(counts)
            mean = rate(observed[a]) if j == a else own
            variance = own * (1 - own) / (counts[0] + counts[1] + 1)
            if j == i:
                parts[_MEAN], parts[_VARIANCE] = mean, variance
            else:
                parts[_REST] -= mean * (observed[j, 0] + observed[j, 1]) / total
                parts[_REST_VARIANCE] += variance
    return float((observed[i, 0] + observed[i, 1]) / total)


def _pooled(parts: Any, a: int, i: int, share: float) -> float:
    """An estimate that is missing or outside [0, 1] gives way to the group's own."""
    own = parts[a, _MEAN], parts[a, _VARIANCE]
    by_intent = parts[a, _REST] / share, parts[a, _REST_VARIANCE] / (len(parts) - 1)
    total = weight = 0.0
    for mean, variance in (
        own,
        by_intent if 0 <= by_intent[0] <= 1 else own,
        _cross_arm(parts, a) if a != i else own,
    ):
        total += mean / variance
        weight += 1 / variance
    return total / weight


def _cross_arm(parts: Any, a: int) -> tuple[float, float]:
    n, total, weight, variances = 0, 0.0, 0.0, 0.0
    for b in range(len(parts)):
        if b != a and parts[b, _REST] != 0:
            estimate = parts[a, _REST] * parts[b, _MEAN] / parts[b, _REST]
            variance = parts[a, _REST_VARIANCE] + parts[b, _REST_VARIANCE] + parts[b, _VARIANCE]
            if 0 <= estimate <= 1:
                n += 1
                total += estimate / variance
                weight += 1 / variance
                variances += variance
    if not n:
        return parts[a, _MEAN], parts[a, _VARIANCE]
    return total / weight, variances / n / (2 * n + 1)
