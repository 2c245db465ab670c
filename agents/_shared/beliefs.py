"""Thompson sampling within cells.

Binary outcomes have a Beta(1, 1) prior: a row holds each arm's successes + 1 and failures + 1.
For real ones a row holds each arm's sums.
"""

from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Problem, seldom

from . import duel as _duel
from . import sums as _sums
from .sums import COUNT, SUM, WIDTH

DUEL, BETA, GAUSSIAN = range(3)


def new_beliefs(problem: Problem, cells: int) -> dict[str, Any]:
    arms = problem.arms
    kind = GAUSSIAN if not problem.binary else DUEL if arms == 2 else BETA
    blanks = {DUEL: _duel.BLANK, BETA: [1.0] * 2 * arms, GAUSSIAN: [0.0] * WIDTH * arms}
    blank = np.array(blanks[kind])
    return {
        **_sums.new_overall(problem),
        "width": WIDTH,
        "kind": kind,
        "blank": blank,
        "beliefs": np.broadcast_to(blank, (cells, len(blank))),
    }


def pick(state: Any, cell: int, features: Any, rng: Any) -> tuple[int, None]:
    row = state.beliefs[np.uint64(cell)]
    if state.kind == DUEL:
        return int(draw.uniform(rng) >= _duel.first_wins(row)), None
    if state.kind == BETA:
        return draw.largest_beta(rng, row), None
    return _pick_by_student(row, state.overall, state.scores, rng), None


def observe(state: Any, cell: int, features: Any, arm: int, outcome: float, note: None) -> None:
    row = state.beliefs[np.uint64(cell)]
    if state.kind == GAUSSIAN:
        _sums.note_overall(state, outcome)
        _sums.add(state, row[WIDTH * arm :], outcome)
    elif state.kind == DUEL:
        _duel.count_outcome(row, arm, outcome)
    else:
        row[2 * arm + (outcome == 0)] += 1


def absorb(state: Any, cell: int, arm: int, sums: Any) -> None:
    row = state.beliefs[cell]
    if state.kind == GAUSSIAN:
        _sums.merge(state, row[WIDTH * arm :], sums)
        return
    row[2 * arm] += sums[SUM]
    row[2 * arm + 1] += sums[COUNT] - sums[SUM]
    if state.kind == DUEL:
        _duel.forget(row)


def reset(state: Any, cell: int, context: int, intents: Any) -> None:
    for i in range(len(state.blank)):
        state.beliefs[cell, i] = state.blank[i]


def sums_of(state: Any, rows: Any) -> Any:
    """[row, arm, sum]"""
    if state.kind == GAUSSIAN:
        return rows.reshape(len(rows), state.arms, WIDTH)
    wins, losses = rows[:, 0 : 2 * state.arms : 2] - 1, rows[:, 1 : 2 * state.arms : 2] - 1
    return np.stack([wins + losses, wins, wins], axis=-1)


@seldom
def _pick_by_student(row: Any, overall: Any, scores: Any, rng: Any) -> int:
    """Each mean has a flat prior, and each variance starts as that of all outcomes so far.

    So the choice does not depend on the outcome's units, and an arm whose first few outcomes
    happen to be equal is not taken for certain. Untried arms come first.
    """
    spread = _sums.variance(overall)
    for arm in range(len(scores)):
        sums = row[WIDTH * arm :]
        scores[arm] = _sums.draw_mean(rng, sums[COUNT], sums[SUM], _sums.scatter(sums) + spread)
    return draw.argmax(rng, scores)
