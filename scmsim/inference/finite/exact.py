"""Exact joint distributions of finite nodes, across any number of merged worlds."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from scmsim.engine.nodes import Draw, Lookup, Node, Noise, ancestors, shape_of
from scmsim.errors import ScmsimError
from scmsim.inference.finite.elimination import Factor, factor, marginal
from scmsim.inference.finite.ordering import MOST_CELLS, TooCostlyError, elimination_order
from scmsim.model.domain import Array

# An overlap of two intervals that is this small a part of their ends is rounding.
_SLIVER = 16 * np.finfo(float).eps


class NotFiniteError(Exception):
    """Exact inference does not apply. The argument is the node that prevents it."""


def finite_ancestors(nodes: Iterable[Node]) -> list[Node]:
    found = [node for node in ancestors(nodes) if not isinstance(node.operation, Noise)]
    for node in found:
        if not (node.tabulated and node.domain.finite):
            raise NotFiniteError(node)
    return found


def joint(targets: Sequence[Node], allowed: Mapping[Node, Array]) -> tuple[Array, float]:
    """P(targets | evidence), an axis a target, and the log probability of the evidence.

    The evidence is a mask of allowed codes for each of its nodes. Targets must be distinct.
    """
    if not targets and not allowed:
        return np.ones(()), 0.0
    nodes = finite_ancestors([*targets, *allowed])
    states = _possible_states(nodes, allowed)
    if not all(len(codes) for codes in states.values()):
        return np.zeros(shape_of(targets)), -math.inf
    ids = {node: i for i, node in enumerate(node for node in nodes if len(states[node]) > 1)}
    # The copies of a variable in several worlds share their noise, and so share one factor.
    copies = defaultdict(list)
    for node in nodes:
        copies[node.parents[0] if isinstance(node.operation, Draw) else node].append(node)
    scopes = [
        list(dict.fromkeys(n for node in group for n in (*node.axes, node) if n in ids))
        for group in copies.values()
    ]
    keep = [ids[target] for target in targets if target in ids]
    sizes = [len(states[node]) for node in ids]
    order, _ = elimination_order([[ids[n] for n in scope] for scope in scopes], sizes, keep)
    if math.prod(shape_of(targets)) > MOST_CELLS:
        raise TooCostlyError
    factors = [_factor(group, states, ids) for group in copies.values()]
    (scope, table), log_total = marginal(factors, order)
    answer = np.zeros(shape_of(targets))
    cells = np.ix_(*(states[target] for target in targets))
    ordered = table.transpose([scope.index(variable) for variable in keep])
    answer[cells] = ordered.reshape([len(states[target]) for target in targets])
    return answer, log_total


def refuse_reachable_faults(outputs: Iterable[Node]) -> None:
    """Raise the error of any table cell that a unit can reach.

    Where that cannot be decided, because an ancestor is continuous or the cost too high, the
    engine still raises it as soon as a sampled unit arrives there.
    """
    for node in ancestors(outputs):
        operation = node.operation
        if isinstance(operation, Lookup | Draw) and operation.faults:
            try:
                reached, _ = joint(node.axes, {})
            except (NotFiniteError, TooCostlyError):
                continue
            if faulty := [cell for cell in operation.faults if reached.flat[cell]]:
                raise ScmsimError(operation.faults[min(faulty)])


def _possible_states(nodes: Sequence[Node], allowed: Mapping[Node, Array]) -> dict[Node, Array]:
    """Dropping the states that evidence or a table rules out shrinks every factor that has them."""
    states: dict[Node, Array] = {}
    for node in nodes:
        codes = np.arange(node.domain.size)
        if isinstance(node.operation, Lookup):
            codes = np.unique(_restricted(node.operation.table, node.axes, states))
        states[node] = codes[allowed[node][codes]] if node in allowed else codes
    return states


def _restricted(table: Array, axes: Sequence[Node], states: Mapping[Node, Array]) -> Array:
    table = table.reshape(shape_of(axes))
    for axis, node in enumerate(axes):
        if len(states[node]) < node.domain.size:
            table = table.take(states[node], axis=axis)
    return table


def _factor(group: Sequence[Node], states: Mapping[Node, Array], ids: Mapping[Node, int]) -> Factor:
    def over(node: Node, table: Array) -> Factor:
        axes = [axis for axis in (*node.axes, node) if axis in ids]
        return factor([ids[a] for a in axes], table.reshape([len(states[a]) for a in axes]))

    def cut(node: Node, table: Array) -> Factor:
        return over(node, _restricted(table, (*node.axes, node), states))

    first = group[0]
    if isinstance(first.operation, Lookup):
        results = _restricted(first.operation.table, first.axes, states)
        return over(first, (results[..., None] == states[first]).astype(float))
    draws = [(node, node.operation) for node in group if isinstance(node.operation, Draw)]
    if len(draws) == 1:
        return cut(first, draws[0][1].masses)
    masses = [cut(node, draw.masses) for node, draw in draws]
    scope = tuple(sorted({variable for item in masses for variable in item.scope}))

    # All copies take their values at once where their intervals of the noise overlap.
    overlaps = []
    for side in ("intervals", "intervals_from_the_top"):
        ends = [[cut(node, end).over(scope) for end in getattr(draw, side)] for node, draw in draws]
        lows, highs = zip(*ends, strict=True)
        low, high = reduce(np.maximum, lows), reduce(np.minimum, highs)
        overlaps.append(np.where(high - low > _SLIVER * high, high - low, 0.0))
    # Near 1 the noise has few digits left, so an overlap there is measured from the top.
    return Factor(scope, np.where(high < 1e-4, overlaps[1], overlaps[0]))
