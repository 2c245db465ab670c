"""Posterior sampling for treatment regimes (Strens 2000; Osband, Russo and Van Roy 2013)."""

import math
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Problem, Step

from ._shared.planning import (
    ARMS,
    BINARY,
    FOLLOWED,
    KIND,
    LIKE,
    REAL,
    SHARED,
    SQUARES,
    TOTAL,
    N,
    Planner,
    after,
    find_futures,
    induction,
    planned_arm,
    record_of,
)

_NOT_DRAWN = -1
#: A shape that no count gives. It marks the place of a normal draw.
_TO_BE_NORMAL = 1.5


class PosteriorSampling(Planner):
    """For each patient it draws a model from the posterior, and follows that model's best regime.

    What follows a history and an arm has a flat Dirichlet prior, and a 0/1 outcome Beta(1, 1).
    With `markov`, like decisions share their statistics. Takes `context` and `bins` too.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import two_visits
    >>> results = Study(two_visits.study().bandit, {"a": PosteriorSampling()}, 1000, 50).run()
    >>> bool(results.regret["a"].mean() < 120)
    True
    """

    common = (*Planner.common, "shapes", "draws", "drawn_at")

    def more_state(self, problem: Problem, shared: int, pairs: int, records: int) -> dict[str, Any]:
        return {
            "shapes": np.zeros(records),
            "draws": np.zeros(records),
            "drawn_at": np.full(shared, _NOT_DRAWN, np.int32),
        }

    @staticmethod
    def choose(state: Any, seen: Step, rng: Any) -> tuple[int, None]:  # type: ignore[override]
        if find_futures(state, seen):
            _draw_model(state, rng)
            _plan(state)
        return planned_arm(state, seen, rng), None


def _width(state: Any, decision: int) -> int:
    """An arm has a gamma draw for each outcome, and two for a 0/1 reward or one for a real one."""
    kind = state.layout[np.uint64(decision), KIND]
    return state.outcomes[np.uint64(decision)] + 2 * (kind == BINARY) + (kind == REAL)  # type: ignore[no-any-return]


def _draw_model(state: Any, rng: Any) -> None:
    """Only the part of it that this patient may come to."""
    size, counts, shapes, has_reals = 0, state.counts, state.shapes, False
    for decision in range(state.span[0], state.span[1]):
        for place in range(state.ends[decision], state.ends[decision + 1]):
            state.drawn_at[np.uint64(state.layout[decision, SHARED] + state.queue[place])] = (
                _NOT_DRAWN
            )
    for decision in range(state.span[0], state.span[1]):
        row, outcomes = state.layout[decision], state.outcomes[decision]
        for place in range(state.ends[decision], state.ends[decision + 1]):
            context = state.queue[np.uint64(place)]
            if state.drawn_at[np.uint64(row[SHARED] + context)] != _NOT_DRAWN:
                continue
            state.drawn_at[np.uint64(row[SHARED] + context)] = size
            for arm in range(row[ARMS]):
                at = record_of(state, decision, context, arm)
                for outcome in range(outcomes):
                    shapes[np.uint64(size + outcome)] = (
                        1 + counts[np.uint64(at + FOLLOWED + outcome)]
                    )
                size += outcomes
                if row[KIND] == BINARY:
                    wins = counts[np.uint64(at + TOTAL)]
                    shapes[np.uint64(size)] = 1 + wins
                    shapes[np.uint64(size + 1)] = 1 + counts[np.uint64(at + N)] - wins
                    size += 2
                elif row[KIND] == REAL:
                    shapes[np.uint64(size)], size, has_reals = _TO_BE_NORMAL, size + 1, True
    draw.gammas(rng, shapes[:size], state.draws[:size])
    if has_reals:
        for place in range(size):
            if shapes[place] == _TO_BE_NORMAL:
                state.draws[place] = draw.normal(rng)


def _value(state: Any, decision: int, context: int, arm: int, pair: int) -> float:
    row, draws = state.layout[np.uint64(decision)], state.draws
    first = state.drawn_at[np.uint64(row[SHARED] + context)] + arm * _width(state, decision)
    outcomes, total, value = state.outcomes[np.uint64(decision)], 0.0, 0.0
    for outcome in range(outcomes):
        weight = draws[np.uint64(first + outcome)]
        total, value = total + weight, value + weight * after(state, decision, pair, outcome)
    value, own = value / total if outcomes else 0.0, np.uint64(first + outcomes)
    if row[KIND] == BINARY:
        value += draws[own] / (draws[own] + draws[own + np.uint64(1)])
    elif row[KIND] == REAL:
        # The prior is the distribution of all this decision's rewards, and is worth one patient.
        overall, at = state.overall[row[LIKE]], record_of(state, decision, context, arm)
        mean, n = overall[TOTAL] / max(overall[N], 1), state.counts[at + N] + 1
        variance = overall[SQUARES] / max(overall[N], 1) - mean * mean
        sd = math.sqrt((variance if variance > 0 else 1.0) / n)
        value += (state.counts[at + TOTAL] + mean) / n + sd * draws[own]
    return value


_plan = induction(_value)
