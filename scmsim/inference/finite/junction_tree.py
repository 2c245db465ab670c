"""The buckets of one elimination, kept as a calibrated junction tree.

Each clique holds its variable's distribution given the rest of the clique, which is its separator.
Such a table sums to 1, so evidence concerns only the cliques on its way to the root.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scmsim.engine.nodes import Node
from scmsim.inference.finite.elimination import (
    BEYOND_UNDERFLOW,
    buckets,
    logarithms,
    may_underflow,
    product,
)
from scmsim.inference.finite.exact import Network
from scmsim.inference.finite.ordering import TooCostlyError
from scmsim.model.domain import Array

_LARGE = 2**9
_LEAST, _ONE = math.ulp(0), np.ones((1, 1, 1))


class _Clique(NamedTuple):
    """Tables are flat, because NumPy is slow over many short axes."""

    table: Array  # [its variable, cell of its separator]
    parent: int
    cells: Array  # For each entry of the parent's table, the cell of this separator.


class JunctionTree:
    """A method returns None for impossible evidence, or where underflow may have cost a digit."""

    def __init__(self, network: Network, order: Sequence[int], most_cells: int) -> None:
        self.network, factors = network, network.factors()
        self._may_underflow = in_logs = may_underflow(factors)
        *steps, (_, rest) = buckets(logarithms(factors) if in_logs else factors, order, in_logs)
        self.is_possible = float(product(rest, in_logs).table) > (-math.inf if in_logs else 0)
        turn = {variable: place for place, variable in enumerate(order)}
        self._places = {node: turn[variable] for node, variable in network.ids.items()}
        self._cliques = [_Clique(np.ones((1, 1)), -1, np.zeros(1, np.intp))] * (len(order) + 1)
        scopes = {len(order): list[int]()}
        for place in reversed(range(len(order))):
            scope, table = product(steps[place][1], in_logs)
            scopes[place] = own = sorted(scope, key=turn.__getitem__)
            table = table.transpose(list(map(scope.index, own))).reshape(network.sizes[own[0]], -1)
            if in_logs:
                table = np.exp(table - table.max(axis=0).clip(-1e300))
            parent = turn[own[1]] if own[1:] else len(order)
            shape = [network.sizes[variable] for variable in scopes[parent]]
            if (most_cells := most_cells - math.prod(shape)) < 0:
                raise TooCostlyError
            spread = [
                size if v in own else 1 for v, size in zip(scopes[parent], shape, strict=True)
            ]
            cells = np.broadcast_to(np.arange(table.shape[1]).reshape(spread), shape).flatten()
            self._cliques[place] = _Clique(
                np.ascontiguousarray(_normalised(table)[0]), parent, cells
            )
        self._joints = self._joints_under({})

    def joint(
        self, targets: Sequence[Node], allowed: Mapping[Node, Array]
    ) -> tuple[Array, float] | None:
        """As `exact.joint`. It visits only the cliques between the targets and the evidence."""
        if (likelihoods := self._evidence(allowed)) is None:
            return None
        wanted, cliques = [self._places[t] for t in targets if t in self._places], self._cliques
        # Each is [cell of the targets that it carries, variable, cell of the separator].
        weights = dict.fromkeys(wanted, _ONE) | {at: own[None] for at, own in likelihoods.items()}
        weights = weights or {len(cliques) - 1: _ONE}
        carried, waiting = defaultdict[int, list[int]](list), sorted(weights)
        while True:
            table, parent, cells = cliques[place := heapq.heappop(waiting)]
            own, table = weights.pop(place), table if waiting else self._joints[place]
            if place in wanted:
                own = (own * table).reshape(-1, table.shape[1])
                carried[place].append(place)
            elif table.size > _LARGE:  # It stores no product.
                own = np.einsum("tvs,vs->ts", own, table)
            else:
                own = np.add.reduce(own * table, axis=1)
            if not waiting:
                break
            message = own.take(cells, axis=1, mode="clip")  # No cell needs a check.
            message = message.reshape(-1, *(shape := cliques[parent].table.shape))
            if parent in weights:
                message = (weights[parent][:, None] * message).reshape(-1, *shape)
            else:
                heapq.heappush(waiting, parent)
            weights[parent], carried[parent] = message, carried[parent] + carried[place]
        found = np.add.reduce(own, axis=1).reshape(
            [len(cliques[each].table) for each in carried[place]]
        )
        if not (total := float(found.sum())) or (
            self._may_underflow and found.min() < BEYOND_UNDERFLOW
        ):
            return None
        found = found.transpose(list(map(carried[place].index, wanted))) / total
        return self.network.spread(found, targets), math.log(total)

    def marginals(self, targets: Sequence[Node], allowed: Mapping[Node, Array]) -> Array | None:
        """Each target's distribution, one after another."""
        if (weights := self._evidence(allowed)) is None:
            return None
        tables, root = {}, len(self._cliques) - 1
        for place, (table, parent, cells) in enumerate(self._cliques[:root]):
            if place in weights:
                tables[place], message = _normalised(weights.pop(place) * table)
                message = message.take(cells).reshape(self._cliques[parent].table.shape)
                weights[parent] = weights[parent] * message if parent in weights else message
        if not (total := weights[root].item() if weights else 1.0):
            return None
        joints, found = self._joints_under(tables) if tables else self._joints, []
        for target in targets:
            own = np.add.reduce(joints[self._places.get(target, root)], axis=1)
            is_whole = len(own) == len(target.domain.values)
            found.append(own if is_whole else self.network.spread(own, [target]))
        if allowed and self._may_underflow:
            pairs = zip(targets, found, strict=True)
            least = np.concatenate(
                [own[allowed[t]] if t in allowed else own for t, own in pairs]
            ).min()
            if least * total < BEYOND_UNDERFLOW:
                return None
        return np.concatenate(found)

    def _evidence(self, allowed: Mapping[Node, Array]) -> dict[int, Array] | None:
        """By clique, [its variable, 1]."""
        found = {}
        for node, mask in allowed.items():
            own = mask.take(self.network.states[node])
            if (place := self._places.get(node)) is not None:
                found[place] = own.astype(float)[:, None]
            elif not own[0]:
                return None
        return found

    def _joints_under(self, tables: Mapping[int, Array]) -> list[Array]:
        """Each clique's distribution, with those tables in place of their own."""
        found = [self._cliques[-1].table] * len(self._cliques)
        for place in range(len(found) - 2, -1, -1):
            table, parent, cells = self._cliques[place]
            found[place] = tables.get(place, table) * np.bincount(cells, found[parent].ravel())
        return found


def _normalised(table: Array) -> tuple[Array, Array]:
    """Along its first axis, and the sums."""
    sums = np.add.reduce(table)
    return table / np.maximum(sums, _LEAST), sums
