"""The engine's one operation: evaluate a block of units, with any node's column supplied."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from scmsim.compiler.kernel import Call
from scmsim.engine.assembly import GenericRun, Slot, aligned, is_generic
from scmsim.engine.in_numpy import noise_of
from scmsim.engine.interpreter import TILE
from scmsim.engine.nodes import (
    Apply,
    Export,
    Lookup,
    Masked,
    Node,
    Noise,
    Quantile,
    ancestors,
    may_be_missing,
    spans_of,
)
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

BLOCK_BYTES = 4 * 2**20
LARGEST_BLOCK = 2**17
_NO_SINKS = np.empty(0, np.int8), np.empty(0, np.int64), np.empty(0)


class Program:
    """A plan to compute the outputs, for blocks of up to `capacity` units.

    The outputs lie first in a block's buffers, in the order given, so a run of them is a matrix.
    """

    def __init__(
        self,
        outputs: Sequence[Node],
        supplied: Collection[Node] = (),
        *,
        most: int = LARGEST_BLOCK,
        capacity: int | None = None,
        shares: bool = False,
    ) -> None:
        """By default the capacity is what fits the processor's cache, up to `most`.

        Units are independent, as a query needs, unless it `shares` their `Shared` variables.
        """
        order = ancestors(outputs, stop=supplied)
        self.shared = _shared_inputs(outputs, order, supplied) if shares else {}
        self.supplied = frozenset([*supplied, *self.shared])
        order = ancestors(outputs, stop=self.supplied) if self.shared else order
        stages = _stages(order, self.supplied)
        lasting = dict.fromkeys(node for node in outputs if not isinstance(node.operation, Export))
        lasting |= dict.fromkeys(node for node in order if node in self.supplied)
        kept = lasting | dict.fromkeys(_read_later(order, stages, self.supplied))
        owners = _owners(sorted(stages, key=stages.__getitem__), lasting, kept)
        stored = [node for node in kept if owners.get(node, node) is node]
        unit_bytes = sum(np.dtype(node.dtype).itemsize * (node.width or 1) for node in stored)
        fitting = max(2 * TILE, BLOCK_BYTES // max(unit_bytes, 1))
        self.capacity = capacity or max(1, min(most, LARGEST_BLOCK, fitting))
        # Rows a multiple of 4 KB apart would evict one another from the cache.
        self.stride = (self.capacity + 15) // 16 * 16 | 16
        self.slots: dict[Node, Slot] = {}
        self.sizes = {True: 0, False: 0}
        for node in dict.fromkeys([*stored, *owners.values()]):
            finite = node.domain.finite
            self.slots[node] = (self.sizes[finite], node in kept)
            self.sizes[finite] += self.stride * (node.width or 1) if node in kept else TILE + 16
        self.slots |= {node: self.slots[owner] for node, owner in owners.items()}
        by_stage = defaultdict(list)
        for node, stage in stages.items():
            by_stage[stage].append(node)
        self.steps: list[GenericRun | Node] = []
        for stage, nodes in sorted(by_stage.items()):
            self.steps += nodes if stage % 2 else [GenericRun(nodes, self.slots)]


class Block:
    """One thread's buffers for a program."""

    def __init__(self, program: Program, sinks: tuple[Array, ...] = _NO_SINKS) -> None:
        """`sinks` take the exports: an array each of labels' codes, of integers and of reals."""
        self._program, self._sinks = program, sinks
        self._codes = aligned(program.sizes[True], np.int32)
        self._numbers = aligned(program.sizes[False])
        self._units = 0
        self._once: Block | None = None
        self._views: dict[Node, Array] = {}

    def run(
        self, keys: Array, first: int, count: int, supplied: Mapping[Node, Array] | None = None
    ) -> "Block":
        """Evaluate units `first` to `first + count` under each key, one key after another."""
        self._units = len(keys) * count
        assert self._units <= self._program.capacity
        for node in self._program.supplied:
            if node in self._program.slots and node not in self._program.shared:
                self[node][...] = (supplied or {})[node]
        if self._program.shared:
            self._share(keys, first, count)
        for step in self._program.steps:
            if isinstance(step, GenericRun):
                step(keys, first, count, self._codes, self._numbers, self._sinks)
            else:
                _function_of(step)(self[step], *(self[parent] for parent in step.parents))
        return self

    def _share(self, keys: Array, first: int, count: int) -> None:
        """What all units share is worked out once, as the first unit's."""
        once = [node for node, span in self._program.shared.items() if span == 0]
        if self._once is None or self._once._program.capacity < len(keys):
            self._once = Block(Program(once, capacity=len(keys)))
        self._once.run(keys, 0, 1)
        for node, span in self._program.shared.items():
            if span:
                self[node][...] = noise_of(node, keys, np.arange(first, first + count) // span)
            else:
                by_key = self[node].reshape(len(keys), count, node.width or 1)
                by_key[...] = self._once[node].reshape(len(keys), 1, -1)

    def calls_for(self, units: int) -> list[Call]:
        """The generic kernel's call, or none if this many units are few enough for NumPy."""
        runs = (step for step in self._program.steps if isinstance(step, GenericRun))
        buffers = self._codes, self._numbers, self._sinks
        return [call for run in runs for call in run.calls_for(units, *buffers)][:1]

    def __getitem__(self, node: Node) -> Array:
        """A view of the node's column, good until the next run."""
        return self.whole(node)[: self._units]

    def whole(self, node: Node) -> Array:
        """A lasting view of the node's column, as long as the capacity."""
        if node not in self._views:
            start, size = self._program.slots[node][0], self._program.capacity * (node.width or 1)
            flat = self._buffer(node)[start : start + size]
            self._views[node] = flat.reshape(-1, node.width) if node.width else flat
        return self._views[node]

    def matrix(self, nodes: Sequence[Node], dtype: type) -> Array:
        """A lasting [node, unit] view of distinct outputs that were listed together."""
        stride = self._program.stride
        if not nodes:
            return np.empty((0, stride), dtype)
        start = self._program.slots[nodes[0]][0]
        assert all(self._program.slots[n][0] == start + i * stride for i, n in enumerate(nodes))
        return self._buffer(nodes[0])[start : start + len(nodes) * stride].reshape(-1, stride)

    def _buffer(self, node: Node) -> Array:
        return self._codes if node.domain.finite else self._numbers.view(node.dtype)


def evaluate(
    outputs: Sequence[Node],
    keys: Array,
    count: int,
    first: int = 0,
    supplied: Mapping[Node, Array] | None = None,
    *,
    shares: bool = False,
) -> list[Array]:
    """The whole columns of `count` units under one key."""
    supplied = supplied or {}
    program = Program(outputs, supplied.keys(), most=count, shares=shares)
    block = Block(program)
    columns: list[Array] = [
        np.empty((count, n.width) if n.width else count, n.dtype) for n in outputs
    ]
    for start in range(0, count, program.capacity):
        part = slice(start, min(start + program.capacity, count))
        given = {node: column[part] for node, column in supplied.items()}
        block.run(keys, first + start, part.stop - start, given)
        for column, node in zip(columns, outputs, strict=True):
            column[part] = block[node]
    return columns


def _shared_inputs(
    outputs: Sequence[Node], order: Sequence[Node], supplied: Collection[Node]
) -> dict[Node, int]:
    """The noise of clusters, and the last nodes that all units share, each with its span."""
    noises = {n: n.operation.every for n in order if isinstance(n.operation, Noise)}
    if all(every == 1 for every in noises.values()):
        return {}
    spans = spans_of(outputs, supplied)
    read = [*outputs, *(p for node in order if spans[node] for p in node.parents if p in spans)]
    once = {node: 0 for node in read if spans[node] == 0 and node.parents}
    return {noise: every for noise, every in noises.items() if every > 1} | once


def _stages(order: Sequence[Node], supplied: Collection[Node]) -> dict[Node, int]:
    """Even stages are single calls of the generic kernel, and odd ones run from Python."""
    stages: dict[Node, int] = {}
    for node in order:
        if node not in supplied:
            earliest = max((stages.get(parent, 0) for parent in node.parents), default=0)
            stages[node] = earliest + (earliest % 2 == is_generic(node))
    # What needs no input waits for its first reader, so that it need not be stored in between.
    first_reader: dict[Node, int] = {}
    for node in reversed(stages):
        if stages[node] == 0 and node in first_reader:
            stages[node] = first_reader[node] // 2 * 2
        for parent in node.parents:
            first_reader[parent] = min(first_reader.get(parent, stages[node]), stages[node])
    return stages


def _read_later(
    order: Sequence[Node], stages: Mapping[Node, int], supplied: Collection[Node]
) -> list[Node]:
    """The nodes whose whole column must be stored, because it outlives one generic run."""
    kept = [node for node in order if node in supplied or stages[node] % 2]
    for node, stage in stages.items():
        kept += [parent for parent in node.parents if stages.get(parent) != stage]
    return kept


def _owners(
    steps: Sequence[Node], lasting: Collection[Node], kept: Collection[Node]
) -> dict[Node, Node]:
    """For each temporary node, the node whose buffer it reuses, which is still in the CPU cache."""
    last_reader = {parent: node for node in steps for parent in node.parents}
    free, owners = defaultdict[Any, list[Node]](list), dict[Node, Node]()
    for node in steps:
        if node not in lasting:
            room = free[node.domain.finite, node.width, node in kept]
            owners[node] = room.pop() if room else node
        for done in dict.fromkeys([*node.parents, node]):
            if done in owners and last_reader.get(done, done) is node:
                free[done.domain.finite, done.width, done in kept].append(owners[done])
    return owners


def _function_of(node: Node) -> Callable[..., object]:
    operation = node.operation
    if isinstance(operation, Apply):
        return operation.function
    if isinstance(operation, Masked):
        raise may_be_missing(node, "This cannot use")
    return partial(_look_up_rows if isinstance(operation, Lookup) else _quantiles, node)


def _look_up_rows(node: Node, out: Array, *codes: Array) -> None:
    assert isinstance(node.operation, Lookup)
    cells = np.ravel_multi_index(codes, [axis.domain.size for axis in node.axes]) if codes else 0
    if len(faulty := np.intersect1d(cells, list(node.operation.faults))):
        raise ScmsimError(node.operation.faults[faulty[0]])
    out[...] = node.operation.table[cells]


def _quantiles(node: Node, out: Array, noise: Array, *parameters: Array) -> None:
    assert isinstance(node.operation, Quantile)
    family = node.operation.family
    family.check(node.name, *parameters)
    with np.errstate(all="ignore"):
        values = family.value(noise, *parameters)
    family.require_finite(node.name, values, *parameters)
    out[:] = values
