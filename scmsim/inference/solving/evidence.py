"""Make each unit give an observed value of a computed variable, and say how likely that was."""

from typing import Any, NamedTuple

import numpy as np

from scmsim.engine.nodes import Node, ancestors
from scmsim.errors import ScmsimError
from scmsim.inference.abduction_state import Settled
from scmsim.inference.solving.candidates import (
    DENSITY,
    INFINITE_DENSITY,
    NEAR_MISS,
    ROUNDED_ATOM,
    Candidates,
    Inversion,
)
from scmsim.inference.solving.expression import Expression, expression_of
from scmsim.inference.solving.formula import ZERO, derivatives
from scmsim.inference.solving.level_sets import TooIntricateError
from scmsim.model.domain import REAL, Array


class EvidenceWeights(NamedTuple):
    """A `stuck` unit could give the value only by changing noise that is already settled.

    A `chosen` one took one of several ways to give it, at random.
    """

    log_weight: Array
    rank: Any
    stuck: Any = False
    chosen: Any = False


def refusal(name: str, reason: str) -> str:
    return (
        f"An exact value of {name!r} cannot be conditioned on: its equation {reason}. "
        "Give a range in its place, with Between(low, high)."
    )


def solved(
    node: Node, wanted: Array, settled: Settled, generator: np.random.Generator
) -> EvidenceWeights:
    expression = expression_of(node, settled)
    while needed := expression.unsettled(settled):
        blocked = set(ancestors(needed, stop=settled.columns))
        noises = [standard.noise for standard in expression.standards.values()]
        if expression.untraced and all(n in blocked or not settled.is_free(n) for n in noises):
            return _untraced(node, expression.untraced[0], wanted, settled)
        settled.settle(needed)
        expression = expression_of(node, settled)
    problem = Inversion(expression, settled, wanted, settled.uncertainty(node)[1])
    (natural,), (value, error) = settled.peek([node]), problem.at(problem.formula, problem.error)
    if (~(abs(value - natural) <= 1e-7 * abs(natural) + 1e3 * error)).mean() > 1e-3:
        return _untraced(
            node, node, wanted, settled
        )  # The function did not do as it was traced to.
    stuck = problem.responds(list(problem.varying)) & ~problem.responds(list(problem.unknowns))
    if problem.unknowns:
        try:
            likelihood = _moved(problem, problem.candidates(generator), generator)
        except TooIntricateError:
            raise ScmsimError(refusal(node.name, "has too many turns or jumps")) from None
        settled.drew_noise |= len(problem.unknowns) > 1
    else:
        rank = problem.atom_ranks()
        likelihood = EvidenceWeights(np.where(rank < np.inf, 0.0, -np.inf), rank)
    _note_doubts(node.name, problem, likelihood.rank, settled)
    _settle(expression, problem, likelihood.rank == DENSITY, settled)
    return likelihood._replace(stuck=stuck)


def _moved(problem: Inversion, ways: Candidates, generator: np.random.Generator) -> EvidenceWeights:
    """Each unit takes one way, in proportion to its weight among those of its own rank.

    Other evidence may yet rule out the best rank, so a unit takes each of its ranks as often.
    """
    count, unit = problem.count, ways.unit
    kinds, kind = np.unique(ways.rank, return_inverse=True)
    totals = np.full((count, max(len(kinds), 1)), -np.inf)
    np.logaddexp.at(totals, (unit, kind), ways.log_weight)
    scores = ways.log_weight - totals[unit, kind] + generator.gumbel(size=len(unit))
    best = np.full(count, -np.inf)
    np.maximum.at(best, unit, scores)
    taken = np.flatnonzero(scores == best[unit])
    log_weight, rank = np.full(count, -np.inf), np.full(count, np.inf)
    units, possible_ranks = unit[taken], (totals > -np.inf).sum(axis=1)
    log_weight[units] = totals[units, kind[taken]] + np.log(possible_ranks[units])
    rank[units] = ways.rank[taken]
    for number, part in enumerate(problem.order):
        along = taken[ways.unknown[taken] == number]
        problem.known[part] = problem.unknowns[part].column = problem.known[part].copy()
        problem.known[part][unit[along]] = ways.place[along]
    chosen = (np.bincount(unit, minlength=count) > 1) | (rank != DENSITY)
    return EvidenceWeights(log_weight, rank, chosen=chosen)


def _note_doubts(name: str, problem: Inversion, rank: Array, settled: Settled) -> None:
    settled.flaws[refusal(name, "has an infinite density there")] |= rank == INFINITE_DENSITY
    settled.doubts[
        f"The value of {name!r} agrees with the model to six digits, but not to all that it has. "
        "It was taken as rounded. If it is exact, it is impossible."
    ] |= rank == NEAR_MISS
    if problem.unknowns:
        settled.doubts[
            f"The value of {name!r} was taken as a rounding of one that has a probability of its "
            "own, such as a cap. If it was meant exactly, give a narrow Between(low, high)."
        ] |= rank == ROUNDED_ATOM
        error, *slopes = problem.at(problem.error, *(problem.slopes[p] for p in problem.unknowns))
        settled.flaws[
            f"The noise in {name!r} is nearly lost in the rounding of its value, and cannot be "
            "recovered. Subtract its large offset in the model, or leave its value out."
        ] |= (rank == DENSITY) & (error > 0.05 * np.abs(slopes).max(axis=0))


def _settle(expression: Expression, problem: Inversion, at_root: Array, settled: Settled) -> None:
    """A variable is pinned down if nothing else that varies moves the formula at the root."""
    variables = expression.variables
    by_value = derivatives(problem.formula, stop=set(variables.values()))
    error, slack, *values = problem.at(problem.error, problem.slack, *variables.values())
    slopes = problem.at(*(by_value.get(part, ZERO) for part in variables.values()))
    tied = [part for part in problem.varying if part in by_value]
    others = zip(tied, problem.at(*map(by_value.__getitem__, tied)), strict=True)
    moving = sum((slope != 0) & problem.varying[part] for part, slope in others)
    alone = at_root & (moving + sum(slope != 0 for slope in slopes) == 1)
    for node, value, slope in zip(variables, values, slopes, strict=True):
        pinned = alone & (slope != 0)
        # Where Y is T itself, T must equal it to the last digit, as Y == T may be asked.
        same = pinned & (abs(value - problem.target) <= 2 * error) & (slope == 1)
        share = np.where(pinned, 1 / abs(slope), 0)
        column = np.where(same, problem.target, value)
        settled.fix(node, column, ~pinned, (2 * error * share, slack * share))
    for unknown in problem.unknowns.values():
        noise, lost = unknown.as_noise()
        settled.fix_noise(unknown.noise, noise, True, lost)
    settled.settle(parent for node in variables for parent in node.parents)
    for node in variables:
        if node.parents[0] in (unknown.noise for unknown in problem.unknowns.values()):
            settled.varies[node.parents[0]] = settled.any_varies([node, *node.parents[1:]])


def _untraced(node: Node, cause: Node, wanted: Array, settled: Settled) -> EvidenceWeights:
    """No number of points can show that a function has no other root, so none is looked for."""
    if node.domain != REAL:
        return EvidenceWeights(np.where(settled.peek([node])[0] == wanted, 0.0, -np.inf), 0.0)
    raise ScmsimError(
        f"An exact value of {node.name!r} cannot be conditioned on: the equation of {cause.name!r} "
        "cannot be traced, so its roots are unknown. In given= or factual=, give a range with "
        "Between(low, high). Or write it with arithmetic, `if` and `math`, or add its noise "
        "outside it, as in Normal(function, sd)."
    )
