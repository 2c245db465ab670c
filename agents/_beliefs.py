"""Thompson sampling within cells. Agents differ only in what they take a cell to be.

Binary outcomes have a Beta(1, 1) prior: a row holds each arm's successes + 1 and failures + 1.
For real ones a row holds each arm's count, sum and sum of squares, about the first outcome seen.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Problem, seldom

from . import _duel

DUEL, BETA, GAUSSIAN = range(3)
_COUNT, _SUM, _SQUARES, _ORIGIN = range(4)


def new_beliefs(problem: Problem, cells: int) -> dict[str, Any]:
    arms = problem.arms
    kind = GAUSSIAN if not problem.binary else DUEL if arms == 2 else BETA
    blank = np.array({DUEL: _duel.BLANK, BETA: [1.0] * 2 * arms, GAUSSIAN: [0.0] * 3 * arms}[kind])
    return {
        "arms": arms,
        "kind": kind,
        "blank": blank,
        "beliefs": np.broadcast_to(blank, (cells, len(blank))),
        "overall": np.zeros(4),
    }


def pick(state: Any, cell: int, rng: Any) -> int:
    row = state.beliefs[np.uint64(cell)]
    if state.kind == DUEL:
        return int(draw.uniform(rng) >= row[_duel.G])
    if state.kind == BETA:
        return _pick_by_beta(row, rng)
    return _pick_by_student(row, state.overall, rng)


def observe(state: Any, cell: int, arm: int, outcome: float) -> float:
    """Returns the outcome as `absorb` wants it summed."""
    row = state.beliefs[np.uint64(cell)]
    if state.kind == GAUSSIAN:
        if state.overall[_COUNT] == 0:
            state.overall[_ORIGIN] = outcome
        outcome -= state.overall[_ORIGIN]
        _add(state.overall, 0, 1.0, outcome, outcome * outcome)
        _add(row, 3 * arm, 1.0, outcome, outcome * outcome)
    elif state.kind == DUEL:
        _duel.count_outcome(row, float(arm), outcome)
    else:
        row[2 * arm + (outcome == 0)] += 1
    return outcome


def forget(state: Any, cell: int) -> None:
    for i in range(len(state.blank)):
        state.beliefs[cell, i] = state.blank[i]


def absorb(state: Any, cell: int, arm: int, count: float, total: float, squares: float) -> None:
    """Add outcomes that `observe` has seen before, as when a history is regrouped."""
    row = state.beliefs[cell]
    if state.kind == GAUSSIAN:
        _add(row, 3 * arm, count, total, squares)
    elif state.kind == BETA:
        row[2 * arm] += total
        row[2 * arm + 1] += count - total
    else:
        _duel.count_many(row, arm, 0, total)
        _duel.count_many(row, arm, 1, count - total)


def _add(row: Any, at: int, count: float, total: float, squares: float) -> None:
    row[at + _COUNT] += count
    row[at + _SUM] += total
    row[at + _SQUARES] += squares


@seldom
def _pick_by_beta(row: Any, rng: Any) -> int:
    best, top = 0, -1.0
    for arm in range(len(row) // 2):
        value = draw.beta(rng, row[2 * arm], row[2 * arm + 1])
        if value > top:
            best, top = arm, value
    return best


@seldom
def _pick_by_student(row: Any, overall: Any, rng: Any) -> int:
    """Each mean has a flat prior, and each variance starts as that of all outcomes so far.

    So the choice does not depend on the outcome's units, and an arm whose first few outcomes
    happen to be equal is not taken for certain. Untried arms come first.
    """
    spread = (overall[_SQUARES] - overall[_SUM] ** 2 / max(overall[_COUNT], 1)) / max(
        overall[_COUNT] - 1, 1
    )
    best, top, ties = 0, -math.inf, 0
    for arm in range(len(row) // 3):
        count, total = row[3 * arm + _COUNT], row[3 * arm + _SUM]
        value = math.inf
        if count:
            scatter = max(row[3 * arm + _SQUARES] - total * total / count + spread, 0.0)
            # Two degrees of freedom fewer keep an unlucky start from ruling an arm out.
            variance = scatter / (2 * draw.gamma(rng, max(count - 2, 1) / 2))
            value = total / count + math.sqrt(variance / count) * draw.normal(rng)
        ties = 1 if value > top else ties + (value == top)
        if value > top or (value == top and draw.uniform(rng) * ties < 1):
            best, top = arm, value
    return best


def posteriors(state: Any, cells: Any, contexts: Any, intents: Mapping[str, Any]) -> dict[str, Any]:
    """A row for each arm of these cells. For real outcomes, the sample's mean and its error."""
    rows, arms = state.beliefs[cells], state.arms
    if state.kind == GAUSSIAN:
        n, total, squares = rows.reshape(-1, 3).T
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = total / n
            sd = np.sqrt(np.where(n > 1, (squares - total * mean).clip(0) / (n - 1) / n, np.nan))
        mean += state.overall[_ORIGIN]
    else:
        wins, losses = rows[:, : 2 * arms].reshape(-1, 2).T
        n, mean = wins + losses - 2, wins / (wins + losses)
        sd = np.sqrt(mean * (1 - mean) / (n + 3))
    keys = {"context": contexts} | {f"intent of {name}": arm for name, arm in intents.items()}
    columns = {name: np.repeat(values, arms) for name, values in keys.items()}
    return columns | {"arm": np.tile(np.arange(arms), len(rows)), "n": n, "mean": mean, "sd": sd}
