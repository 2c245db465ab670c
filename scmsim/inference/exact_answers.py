"""Probabilities and means that need no sampling. Any other raises NotFiniteError."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.engine.nodes import Apply, Lookup, Node, Quantile, WeightedSum, ancestors, cell_count
from scmsim.equations.tabulate import can_tabulate, joined
from scmsim.inference.conditions import Conditions
from scmsim.inference.exact import NotFiniteError, joint
from scmsim.inference.gaussian import conditional_means
from scmsim.inference.montecarlo import Grouped
from scmsim.model.domain import REAL, Array


def _possible_joint(targets: Sequence[Node], evidence: Conditions) -> tuple[Array, float]:
    table, log_evidence = joint(targets, evidence.allowed)
    if log_evidence == -math.inf:
        raise evidence.impossible()
    return table, log_evidence


def exact_probability(event: Conditions, evidence: Conditions) -> float:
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
        raise evidence.impossible()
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
