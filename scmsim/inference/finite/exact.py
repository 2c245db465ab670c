"""Exact joint distributions of finite nodes, across any number of merged worlds."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache, reduce

import numpy as np

from scmsim.engine.nodes import (
    FAULTY,
    NOT_FINITE,
    Draw,
    Lookup,
    Node,
    Noise,
    ancestors,
    having,
    shape_of,
)
from scmsim.errors import ScmsimError
from scmsim.inference.finite.elimination import MOST_OPERANDS, Factor, factor, marginal
from scmsim.inference.finite.ordering import MOST_CELLS, TooCostlyError, elimination_order
from scmsim.model.domain import Array

# An overlap of two intervals that is this small a part of their ends is rounding.
_SLIVER = 16 * np.finfo(float).eps
_CELLS_AT_ONCE = 2**11


class NotFiniteError(Exception):
    """Exact inference does not apply. The argument is the node that prevents it."""


def finite_ancestors(nodes: Iterable[Node]) -> list[Node]:
    found = [node for node in ancestors(nodes) if type(node.operation) is not Noise]
    if others := having(NOT_FINITE, found):
        raise NotFiniteError(others[0])
    return found


class Network:
    """Some nodes and their ancestors, given a mask of allowed codes for each node of the evidence.

    A node that can have several `states` has an id, which is its variable in the `factors`.
    """

    def __init__(self, targets: Iterable[Node], allowed: Mapping[Node, Array]) -> None:
        nodes = finite_ancestors([*targets, *allowed])
        self.states = states = _possible_states(nodes, allowed)
        self.is_possible = all(map(len, states.values()))
        self.ids = ids = {
            node: i for i, node in enumerate([n for n in nodes if len(states[n]) > 1])
        }
        self.sizes = [len(states[node]) for node in ids]
        # The copies of a variable in several worlds share their noise, and so share one factor.
        self._copies = defaultdict(list)
        for node in nodes:
            self._copies[node.parents[0] if type(node.operation) is Draw else node].append(node)

    def order(
        self, keep: Collection[int] = (), *, for_a_tree: bool = False
    ) -> tuple[Sequence[int], int]:
        ids = self.ids
        scopes = [
            [*{ids[n] for node in group for n in (*node.axes, node) if n in ids}]
            for group in self._copies.values()
        ]
        return elimination_order(scopes, self.sizes, keep, for_a_tree=for_a_tree)

    def factors(self) -> list[Factor]:
        return [_factor(group, self.states, self.ids) for group in self._copies.values()]

    @property
    def is_tiny(self) -> bool:
        """So that to choose an order would cost more than it saves."""
        return len(self._copies) < MOST_OPERANDS and math.prod(self.sizes) <= _CELLS_AT_ONCE

    def spread(self, table: Array, targets: Sequence[Node]) -> Array:
        """From an axis for the states of each target that has an id, to one for all its codes."""
        if table.shape == (shape := shape_of(targets)):
            return table
        answer, own = np.zeros(shape), [self.states[target] for target in targets]
        answer[np.ix_(*own)] = table.reshape(list(map(len, own)))
        return answer


def joint(targets: Sequence[Node], allowed: Mapping[Node, Array]) -> tuple[Array, float]:
    """P(targets | evidence), an axis a target, and the log probability of the evidence.

    The evidence is a mask of allowed codes for each of its nodes. Targets must be distinct.
    """
    if not targets and not allowed:
        return np.ones(()), 0.0
    network = Network(targets, allowed)
    if math.prod(shape_of(targets)) > MOST_CELLS:
        raise TooCostlyError
    if not network.is_possible:
        return np.zeros(shape_of(targets)), -math.inf
    keep = [network.ids[target] for target in targets if target in network.ids]
    order = None if network.is_tiny else network.order(keep)[0]
    (scope, table), log_total = marginal(network.factors(), order, keep)
    return network.spread(table.transpose(list(map(scope.index, keep))), targets), log_total


def refuse_reachable_faults(outputs: Iterable[Node]) -> None:
    """Raise the error of any table cell that a unit can reach.

    Where that cannot be decided, because an ancestor is continuous or the cost too high, the
    engine still raises it as soon as a sampled unit arrives there.
    """
    for node in ancestors(having(FAULTY, outputs)):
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
        if type(operation := node.operation) is not Lookup:
            codes = _every_code(len(node.domain.values))
        elif node.parents:
            codes = np.bincount(_restricted(operation.table, node.axes, states).ravel()).nonzero()[
                0
            ]
        else:
            codes = operation.table
        states[node] = codes[allowed[node][codes]] if node in allowed else codes
    return states


@lru_cache(16)
def _every_code(count: int) -> Array:
    return np.arange(count)


def _restricted(table: Array, axes: Sequence[Node], states: Mapping[Node, Array]) -> Array:
    table = table.reshape(shape := shape_of(axes))
    for axis, node in enumerate(axes):
        if len(states[node]) < shape[axis]:
            table = table.take(states[node], axis=axis)
    return table


def _factor(group: Sequence[Node], states: Mapping[Node, Array], ids: Mapping[Node, int]) -> Factor:
    def over(node: Node, table: Array) -> Factor:
        return factor([ids[axis] for axis in (*node.axes, node) if axis in ids], table.squeeze())

    def cut(node: Node, table: Array) -> Factor:
        return over(node, _restricted(table, (*node.axes, node), states))

    first = group[0]
    if isinstance(first.operation, Lookup):
        results = _restricted(first.operation.table, first.axes, states)
        return over(first, (results[..., None] == states[first]).astype(float))
    if len(group) == 1 and isinstance(first.operation, Draw):
        return cut(first, first.operation.masses)
    draws = [(node, node.operation) for node in group if isinstance(node.operation, Draw)]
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
