"""Successive halving (Karnin, Koren and Somekh 2013)."""

import math
from typing import Any

import numpy as np

from scmsim import ScmsimError, draw
from scmsim.bandit import Problem, Seen, seldom
from scmsim.bandit.toolkit.moments import COUNT, SUM

from ._shared.identification import Search, pulled

_TRIALS, _ROUND, _LEFT = range(3)


class SuccessiveHalving(Search):
    """Splits the horizon into ⌈log₂ arms⌉ rounds, and drops the worse half of the arms after each.

    The arms are ranked by all their outcomes so far, and it recommends the better of the last two.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import best_arm
    >>> bandit = best_arm.study(means=(0.2, 0.8, 0.3)).bandit
    >>> set(Study(bandit, {"a": SuccessiveHalving()}, 300, 20).run().measures["recommended"])
    {1}
    """

    def __init__(self) -> None:
        super().__init__(context=())

    def state(self, problem: Problem) -> dict[str, Any]:
        state, rounds = super().state(problem), math.ceil(math.log2(problem.arms))
        if problem.horizon < problem.arms * rounds:
            raise ScmsimError(
                f"SuccessiveHalving needs a horizon of at least {problem.arms * rounds:,}, to try "
                f"each of {problem.arms:,} arms in the first of {rounds} rounds."
            )
        own = {"is_in": np.ones(problem.arms, bool), "counts": np.array([0, 1, problem.arms])}
        return (
            state
            | own
            | {"rounds": rounds, "horizon": problem.horizon, "lots": np.zeros(problem.arms)}
        )

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        counts = state.counts
        if counts[_TRIALS] >= counts[_ROUND] * state.horizon // state.rounds:
            _halve(state, rng)
        if counts[_TRIALS] == 0:  # They break a tie for the recommendation.
            for arm in range(state.arms):
                state.lots[arm] = draw.uniform(rng)
        counts[_TRIALS] += 1
        for arm in range(state.arms):
            state.scores[arm] = -state.pulls[arm] if state.is_in[arm] else -math.inf
        return pulled(state, draw.argmax(rng, state.scores))

    def recommend(self, state: Any, problem: Problem) -> int | None:
        n, total = state.sums[:, COUNT], state.sums[:, SUM]
        means = np.where(state.is_in & (n > 0), total / n.clip(1), -np.inf)
        tied = np.flatnonzero(means == means.max())
        return int(tied[state.lots[tied].argmax()])


@seldom
def _halve(state: Any, rng: Any) -> None:
    """An arm whose outcomes are all still to come is kept before any other."""
    for arm in range(state.arms):
        n, total = state.sums[arm, COUNT], state.sums[arm, SUM]
        state.scores[arm] = -math.inf if not state.is_in[arm] else total / n if n else math.inf
        state.is_in[arm] = False
    state.counts[_ROUND], state.counts[_LEFT] = (
        state.counts[_ROUND] + 1,
        (state.counts[_LEFT] + 1) // 2,
    )
    for _ in range(state.counts[_LEFT]):
        best = draw.argmax(rng, state.scores)
        state.is_in[best], state.scores[best] = True, -math.inf
