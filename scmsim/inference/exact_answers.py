"""Probabilities and means that need no sampling. Any other raises NotFiniteError."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from scmsim.engine.nodes import (
    Draw,
    Lookup,
    Node,
    Noise,
    Quantile,
    ancestors,
    cell_count,
    constant,
    shape_of,
    uniform_of,
)
from scmsim.equations.tabulate import can_tabulate, joined
from scmsim.errors import ScmsimError
from scmsim.inference.conditions import Conditions
from scmsim.inference.finite.elimination import factor
from scmsim.inference.finite.exact import NotFiniteError, finite_ancestors
from scmsim.inference.finite.joints import Joints
from scmsim.inference.finite.ordering import MOST_CELLS, TooCostlyError
from scmsim.inference.gaussian import conditional_means
from scmsim.inference.sampling.averaging import has_plain_normal_noise, linear_parts
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.model.domain import REAL, Array, Domain

_MOST_SEPARATE, _FEW_CELLS = 24, 16


def exact_probability(event: Conditions, evidence: Conditions, joints: Joints) -> float:
    if evidence.points:
        raise NotFiniteError(next(iter(evidence.points)))
    if len(event.allowed) == 1 or cell_count(event.allowed) <= _FEW_CELLS:
        table = joints.possible(list(event.allowed), evidence)[0]
        for mask in reversed(event.allowed.values()):
            table = table @ mask
        return min(1.0, float(table))
    return min(1.0, math.exp(joints([], evidence & event)[1] - joints.possible([], evidence)[1]))


def exact_means(
    values: Sequence[Node],
    groups: Sequence[Node],
    evidence: Conditions,
    joints: Joints | None = None,
) -> Grouped:
    joints = joints or Joints()
    if evidence.points:
        return _gaussian_means(values, groups, evidence, joints)
    tied, mass = set(ancestors([*groups, *evidence.allowed])), None
    with np.errstate(all="ignore"):
        terms = [mean_terms(value, tied) for value in values]
        finite_ancestors(groups)
        if (cells := cell_count(groups)) > MOST_CELLS:
            raise TooCostlyError
        totals = np.zeros((len(values), cells))
        for total, parts in zip(totals, terms, strict=True):
            if len(parts) > _MOST_SEPARATE:
                with contextlib.suppress(TooCostlyError):
                    own, mass = _totals(*_as_one_term(parts), groups, evidence, joints)
                    total += own
                    parts.clear()
            for axes, table in parts.items():
                if axes:
                    own, mass = _totals(axes, table, groups, evidence, joints)
                    total += own
        # Any term's elimination gives the cells' probabilities too.
        mass = joints.possible(groups, evidence)[0].ravel() if mass is None else mass
        mass = mass if groups else np.ones(1)
        constants = np.array([parts.get((), [0.0]) for parts in terms]).reshape(-1, 1)
        mean = totals / mass + constants
    _require_finite(values, np.where(mass > 0, mean, 0))
    return Grouped(mass, 0 * mass, mean, np.zeros(mean.shape), np.full(len(mass), np.inf))


def _totals(
    axes: tuple[Node, ...],
    table: Array,
    groups: Sequence[Node],
    evidence: Conditions,
    joints: Joints,
) -> tuple[Array, Array]:
    """For each cell of the groups, the table's entries times their probabilities, and their sum."""
    every = [*groups, *(axis for axis in axes if axis not in groups)]
    weights = joints.possible(every, evidence)[0]
    own = factor([every.index(axis) for axis in axes], table.reshape(shape_of(axes)))
    # A cell that cannot be reached may hold anything.
    products, shape = (
        np.where(weights > 0, weights * own.over(range(len(every))), 0),
        (cell_count(groups), -1),
    )
    return products.reshape(shape).sum(axis=1), weights.reshape(shape).sum(axis=1)


def _as_one_term(terms: Mapping[tuple[Node, ...], Array]) -> tuple[tuple[Node, ...], Array]:
    """One table with the mean of their sum, so that a long sum takes one elimination.

    A chain of three-state variables picks one term at random, in proportion to its range. It then
    ends high with a chance that is that term's place within its range, and otherwise low.
    """
    order = {node: i for i, node in enumerate(ancestors(axis for axes in terms for axis in axes))}
    varying = [axes for axes, table in terms.items() if np.ptp(table)]
    varying.sort(key=lambda axes: max(map(order.__getitem__, axes)))
    least, ranges = sum(t.min() for t in terms.values()), [np.ptp(terms[axes]) for axes in varying]
    left, states = np.cumsum(ranges[::-1])[::-1], Domain("label", ("waiting", "low", "high"))
    if not (varying and np.isfinite(left[0])):
        raise TooCostlyError
    chain = constant("the sum", states, "waiting")
    for axes, rest, later in zip(varying, left, [*left[1:], 0], strict=True):
        table = terms[axes]
        masses = np.eye(3).repeat(len(table), axis=0)
        shares = np.column_stack([0 * table + later, table.max() - table, table - table.min()])
        masses[: len(table)] = shares / rest
        noise = Node("the sum", REAL, Noise(0))
        chain = Node("the sum", states, Draw(masses), (noise, chain, *axes))
    return (chain,), np.array([least, least, least + left[0]])


def _require_finite(values: Sequence[Node], means: Array) -> None:
    if not (finite := np.isfinite(means).all(axis=1)).all():
        name = values[int(finite.argmin())].name
        raise ScmsimError(
            f"The mean of {name!r} overflows to infinity, or it has no mean. "
            "Rescale it, or ask for a probability."
        )


def _gaussian_means(
    values: Sequence[Node], groups: Sequence[Node], evidence: Conditions, joints: Joints
) -> Grouped:
    if groups:
        raise NotFiniteError(next(iter(evidence.points)))
    joints.possible([], evidence)  # Evidence that is finite throughout says nothing of the rest,
    for node in set(ancestors(evidence.allowed)) & set(ancestors([*values, *evidence.points])):
        if isinstance(node.operation, Noise):  # unless two soft interventions share their noise.
            raise NotFiniteError(node)
    means = conditional_means(values, evidence.points)
    if means is None:
        raise evidence.impossible()
    _require_finite(values, mean := means[:, None])
    return Grouped(np.ones(1), np.zeros(1), mean, 0 * np.abs(mean), np.full(1, np.inf))


def mean_terms(node: Node, tied: Collection[Node]) -> dict[tuple[Node, ...], Any]:
    """Tables over finite nodes whose sum has the node's mean, given finite evidence on `tied`."""

    def passes_on_mean(part: Node) -> bool:
        return has_plain_normal_noise(part) and uniform_of(part.parents[0]) not in tied

    parts, intercept = linear_parts(node, passes_on_mean)
    terms: dict[tuple[Node, ...], Any] = defaultdict(float, {(): np.array([intercept])})
    for part, weight in parts.items():
        operation, inputs = part.operation, part.parents[1:]
        if isinstance(operation, Lookup):
            axes, table = part.parents, operation.table
        elif (
            isinstance(operation, Quantile)
            and operation.family.mean
            and uniform_of(part.parents[0]) not in tied
            and all(isinstance(parameter.operation, Lookup) for parameter in inputs)
            and can_tabulate(list({axis for parameter in inputs for axis in parameter.parents}))
        ):
            axes, tables, _ = joined(inputs)
            table = operation.family.mean(*tables)
        else:
            raise NotFiniteError(part)
        # A function of a function needs no table over the one in between.
        while len(axes) == 1 and isinstance(inner := axes[0].operation, Lookup):
            axes, table = axes[0].parents, table[inner.table]
        terms[axes] = terms[axes] + weight * table
    return terms
