"""Rows of a table that one shared answer cannot resolve are asked for again, as evidence."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from scmsim.engine.nodes import Lookup, Node, cell_count, shape_of
from scmsim.errors import ScmsimError
from scmsim.inference.conditions import Conditions, ImpossibleEvidenceError
from scmsim.inference.finite.elimination import BEYOND_UNDERFLOW
from scmsim.inference.sampling.montecarlo import fewest_effective, require_effective
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.inference.solver import Solver
from scmsim.model.domain import BINARY, Array

#: From some evidence to the answers, whose cells start with the settings of the table's axes.
Ask = Callable[[Conditions], list[Grouped]]
_MOST_ASKED_AGAIN = 32
#: With fewer draws, the checks for heavy tails have little to go on.
_FEW_DRAWS, _UNITS_TO_FIND_A_SETTING = 2000, 2**14


def with_rare_rows(
    solver: Solver, answers: list[Grouped], ask: Ask, axes: Sequence[Node], evidence: Conditions
) -> list[Grouped]:
    if not axes:
        return answers
    if all(answer.is_exact for answer in answers):
        return _without_underflow(answers, ask, axes, evidence)
    settings = cell_count(axes)

    def given(row: int) -> Conditions:
        codes = zip(axes, np.unravel_index(row, shape_of(axes)), strict=True)
        return evidence & Conditions({a: np.arange(a.domain.size) == code for a, code in codes})

    draws = _fewest_draws(answers, settings)
    possible = draws > 0
    if (~possible).sum() <= _MOST_ASKED_AGAIN:
        for row in np.flatnonzero(~possible).tolist():
            possible[row] = _can_be_met(solver, given(row))
    doubtful = draws < min(_FEW_DRAWS, solver.n / 100)
    for answer in answers:
        if answer.cautious_stderr is not None:
            doubtful |= (answer.cautious_stderr > answer.stderr)[0]
    answers = [_cautious(answer) for answer in answers]
    too_few = draws < fewest_effective(solver.n)
    for rows in (possible & (doubtful | too_few), possible & too_few):
        if rows.sum() <= _MOST_ASKED_AGAIN:
            for row in np.flatnonzero(rows).tolist():
                answers = _replaced(answers, ask(given(row)), np.arange(settings) == row)
            break
    draws = _fewest_draws(answers, settings)
    fewer = ", or fix the values of the table's axes that you need"
    require_effective(draws[draws > 0].min(), solver.n, " of the rarest setting", fewer)
    return answers


def _without_underflow(
    answers: list[Grouped], ask: Ask, axes: Sequence[Node], evidence: Conditions
) -> list[Grouped]:
    """Settings that underflow beside the others get a scale of their own."""
    rare = np.ones(cell_count(axes), bool)
    while (rare := rare & (_by_row(answers[0].mass, len(rare)) < BEYOND_UNDERFLOW)).any():
        node = Node("a rare setting", BINARY, Lookup(1 * rare), tuple(axes))
        try:
            own = ask(evidence & Conditions({node: np.array([False, True])}))
        except ImpossibleEvidenceError:
            break
        answers = _replaced(answers, own, rare)
    return answers


def _can_be_met(solver: Solver, evidence: Conditions) -> bool:
    """Units that are weighted to meet it can reach a setting that plain draws never did."""
    n = min(solver.n, _UNITS_TO_FIND_A_SETTING)
    with contextlib.suppress(ScmsimError):
        Solver(solver.method, n, solver.seed, sample_if_costly=True).means([], [], evidence)
        return True
    return False


def _by_row(cells: Array, rows: int) -> Array:
    return np.asarray(cells.reshape(rows, -1).sum(axis=1))


def _fewest_draws(answers: Sequence[Grouped], rows: int) -> Array:
    return np.asarray(np.min([_by_row(answer.effective, rows) for answer in answers], axis=0))


def _cautious(answer: Grouped) -> Grouped:
    if answer.cautious_stderr is None:
        return answer
    return answer._replace(stderr=answer.cautious_stderr)


def _replaced(answers: list[Grouped], own: list[Grouped], rows: Array) -> list[Grouped]:
    """A row's masses then count only against one another."""
    cells = rows.repeat(len(answers[0].mass) // len(rows))
    fields = "mass", "mean", "stderr", "effective"
    return [
        old._replace(**{f: np.where(cells, getattr(new, f), getattr(old, f)) for f in fields})
        for old, new in zip(answers, own, strict=True)
    ]
