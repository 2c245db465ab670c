"""Answer exactly where that is possible, and by sampling where it is not."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from scmsim.engine.nodes import (
    Apply,
    Lookup,
    Node,
    Quantile,
    WeightedSum,
    ancestors,
    as_reals,
    cell_count,
)
from scmsim.engine.noise import checked_seed
from scmsim.engine.tabulate import can_tabulate, joined
from scmsim.errors import ScmsimError, listing, require_known, whole_number
from scmsim.inference.conditions import Conditions
from scmsim.inference.exact import NotFiniteError, joint, refuse_reachable_faults
from scmsim.inference.gaussian import conditional_means
from scmsim.inference.montecarlo import Grouped, sampled_means
from scmsim.inference.ordering import MOST_CELLS, TooCostlyError
from scmsim.model.domain import REAL, Array

Method: TypeAlias = Literal["auto", "exact", "sample"]
Answer = TypeVar("Answer")
UNITS = 1_000_000


class Estimate(float):
    """A float that carries its standard error, which is 0 when the value is exact."""

    stderr: float

    def __new__(cls, value: float, stderr: float = 0.0) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.stderr = float(stderr)
        return estimate


class ImpossibleEvidenceError(ScmsimError):
    pass


@dataclass(frozen=True)
class Solver:
    """`sample_if_costly` suits callers whose users have no `method` to change."""

    method: Method = "auto"
    n: int = UNITS
    seed: int | None = 0
    sample_if_costly: bool = False

    def __post_init__(self) -> None:
        require_known(self.method, ("auto", "exact", "sample"), "method")
        object.__setattr__(self, "n", whole_number(self.n, "n", least=2, most=10**10))
        object.__setattr__(self, "seed", checked_seed(self.seed))

    def means(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> Grouped:
        """The mean of each numeric node within each cell of the distinct finite `groups`."""
        for node in values:
            if node.domain.kind == "label":
                raise ScmsimError(
                    f"{node.name!r} has labels ({listing(node.domain.values)}), and so no mean. "
                    "Ask for the probability of one of them."
                )
        reals = [as_reals(node) for node in values]
        refuse_reachable_faults([*values, *groups, *evidence.allowed, *evidence.points])
        exact = self._try_exact(lambda: exact_means(reals, groups, evidence))
        return exact or self._sample(reals, groups, evidence)

    def probability(self, event: Conditions, evidence: Conditions) -> Estimate:
        refuse_reachable_faults([*event.allowed, *evidence.allowed, *evidence.points])
        exact = self._try_exact(lambda: _exact_probability(event, evidence))
        if exact is not None:
            return Estimate(exact)
        answer = self._sample([indicator(event)], [], evidence)
        # An event that was never drawn is not known to be impossible.
        return Estimate(answer.mean[0, 0], max(answer.stderr[0, 0], 1 / answer.effective[0]))

    def _try_exact(self, compute: Callable[[], Answer]) -> Answer | None:
        if self.method == "sample":
            return None
        try:
            return compute()
        except NotFiniteError as problem:
            if self.method == "auto":
                return None
            reason = f"{problem.args[0].name!r} is not a table over finite parents"
        except TooCostlyError:
            if self.sample_if_costly:
                return None
            reason = f"it would need tables of more than {MOST_CELLS:,} cells"
        raise ScmsimError(
            f"This query has no exact answer within reach: {reason}. "
            "Pass method='sample' for a Monte Carlo estimate."
        )

    def _sample(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> Grouped:
        answer = sampled_means(values, groups, evidence, self.n, self.seed or 0)
        if answer is None:
            raise ImpossibleEvidenceError(
                f"None of {self.n:,} units met the evidence on {_names(evidence)}. It has "
                "probability zero, or is too rare for this n. Check it, or raise n."
            )
        return answer


def indicator(event: Conditions) -> Node:
    """1.0 where the event holds. A table if it can be, so that it stays exact."""
    nodes, masks = tuple(event.allowed), tuple(event.allowed.values())
    if can_tabulate(nodes):
        table = np.ones(())
        for mask in masks:
            table = table[..., None] * mask
        return Node("the event", REAL, Lookup(table.ravel()), nodes)

    def holds(out: Array, *columns: Array) -> None:
        out[:] = np.all([mask[column] for mask, column in zip(masks, columns, strict=True)], axis=0)

    return Node("the event", REAL, Apply(holds), nodes)


def _names(evidence: Conditions) -> str:
    return listing(dict.fromkeys(node.name for node in (*evidence.allowed, *evidence.points)))


def _possible_joint(targets: Sequence[Node], evidence: Conditions) -> tuple[Array, float]:
    table, log_evidence = joint(targets, evidence.allowed)
    if log_evidence == -math.inf:
        raise _impossible(evidence)
    return table, log_evidence


def _impossible(evidence: Conditions) -> ImpossibleEvidenceError:
    return ImpossibleEvidenceError(
        f"The evidence on {_names(evidence)} has probability zero, so nothing can be "
        "conditioned on it. If it describes the world before the intervention, pass it as "
        "factual=; otherwise check its values."
    )


def _exact_probability(event: Conditions, evidence: Conditions) -> float:
    for node in evidence.points:
        raise NotFiniteError(node)
    if len(event.allowed) == 1:
        ((node, mask),) = event.allowed.items()
        return min(1.0, float(_possible_joint([node], evidence)[0][mask].sum()))
    both = Conditions(dict(evidence.allowed))
    for node, mask in event.allowed.items():
        both.allow(node, mask)
    log_both = joint([], both.allowed)[1]
    return min(1.0, math.exp(log_both - _possible_joint([], evidence)[1]))


def exact_means(values: Sequence[Node], groups: Sequence[Node], evidence: Conditions) -> Grouped:
    if evidence.points:
        return _gaussian_means(values, groups, evidence)
    terms = [_mean_terms(value) for value in values]
    mass = _possible_joint(groups, evidence)[0].ravel()
    totals = np.zeros((len(values), len(mass)))
    for total, parts in zip(totals, terms, strict=True):
        for axes, table in parts.items():
            if not axes:
                total += table[0] * mass
                continue
            extra = [axis for axis in axes if axis not in groups]
            weights = _possible_joint([*groups, *extra], evidence)[0]
            spread = [Node("", REAL, Lookup(weights.ravel()), (*groups, *extra))]
            _, (flat, entries), _ = joined([*spread, Node("", REAL, Lookup(table), axes)])
            total += (flat * entries).reshape(cell_count(groups), -1).sum(axis=1)
    with np.errstate(invalid="ignore"):
        mean = totals / mass
    return Grouped(mass, 0 * mass, mean, 0 * totals, np.full(len(mass), np.inf))


def _gaussian_means(
    values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
) -> Grouped:
    if groups:
        raise NotFiniteError(next(iter(evidence.points)))
    _possible_joint([], evidence)  # Evidence that is finite throughout says nothing of the rest.
    means = conditional_means(values, evidence.points)
    if means is None:
        raise _impossible(evidence)
    mean = means[:, None]
    return Grouped(np.ones(1), np.zeros(1), mean, 0 * np.abs(mean), np.full(1, np.inf))


def _mean_terms(node: Node) -> dict[tuple[Node, ...], Any]:
    """Tables over finite nodes whose sum has the node's mean, given any finite evidence."""
    terms: dict[tuple[Node, ...], Any] = defaultdict(float)
    weights: dict[Node, float] = defaultdict(float, {node: 1.0})
    for part in reversed(ancestors([node])):
        if part not in weights:
            continue
        weight, operation, inputs = weights[part], part.operation, part.parents[1:]
        if isinstance(operation, Lookup):
            terms[part.parents] += weight * operation.table
        elif isinstance(operation, WeightedSum):
            terms[()] += np.array([weight * operation.intercept])
            for parent, factor in zip(part.parents, operation.weights, strict=True):
                weights[parent] += weight * factor
        elif isinstance(operation, Apply) and operation.function is np.copyto:
            weights[part.parents[0]] += weight
        elif not isinstance(operation, Quantile) or not operation.family.mean:
            raise NotFiniteError(part)
        elif all(isinstance(parameter.operation, Lookup) for parameter in inputs):
            if not can_tabulate(list({axis for parameter in inputs for axis in parameter.parents})):
                raise NotFiniteError(part)
            axes, tables, _ = joined(inputs)
            with np.errstate(all="ignore"):  # An invalid cell is one that cannot be reached.
                terms[axes] += weight * np.nan_to_num(operation.family.mean(*tables), posinf=0)
        elif operation.family.name == "Normal" and isinstance(inputs[1].operation, Lookup):
            weights[inputs[0]] += weight
        else:
            raise NotFiniteError(part)
    return terms
