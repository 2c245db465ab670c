"""An outcome that is a sum of observed variables, such as a total cost, split by decision."""

from collections.abc import Sequence

import numpy as np

from scmsim.engine.nodes import (
    Lookup,
    Node,
    WeightedSum,
    ancestors,
    constant,
    shape_of,
    weighted_sum,
)
from scmsim.model.domain import REAL


def last_choices(nodes: Sequence[Node], choices: Sequence[Node]) -> dict[Node, int]:
    """For these and their ancestors, the place of the last choice that affects each, or -1."""
    last = {choice: place for place, choice in enumerate(choices)}
    for node in ancestors(nodes, stop=last):
        if node not in last:
            last[node] = max((last[parent] for parent in node.parents), default=-1)
    return last


def parts_of(outcome: Node, sign: float, choices: Sequence[Node]) -> list[Node] | None:
    """For each choice, the terms that it is the last to affect. None unless it is a sum."""
    if not (terms := _terms(outcome)):
        return None
    last = last_choices([term for term, _ in terms], choices)
    groups = [
        [(term, sign * weight) for term, weight in terms if last[term] == place]
        for place in range(len(choices))
    ]
    return [
        weighted_sum(outcome.name, g) if g else constant(outcome.name, REAL, 0.0) for g in groups
    ]


def _terms(outcome: Node) -> list[tuple[Node, float]]:
    operation, axes = outcome.operation, outcome.parents
    if isinstance(operation, WeightedSum):
        return list(zip(axes, operation.weights, strict=True))
    if not isinstance(operation, Lookup) or operation.faults:
        return []
    table = outcome.domain.array[operation.table] if outcome.domain.finite else operation.table
    grid = table.reshape(shape_of(axes)).astype(float)
    grid = grid - grid.flat[0]
    steps = [
        np.moveaxis(grid, place, -1).reshape(-1, size)[0] for place, size in enumerate(grid.shape)
    ]
    if not np.allclose(sum(np.ix_(*steps)), grid, 0, 1e-12 * abs(table).max()):
        return []
    pairs = zip(axes, steps, strict=True)
    return [(Node(outcome.name, REAL, Lookup(own.copy()), (axis,)), 1.0) for axis, own in pairs]
