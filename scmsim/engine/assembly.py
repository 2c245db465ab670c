"""Pack nodes into the plain arrays that the generic kernel reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scmsim.compiler.allowance import Allowance
from scmsim.compiler.intrinsics import IN_PYTHON
from scmsim.compiler.kernel import Call, compiled
from scmsim.engine import interpreter as vm
from scmsim.engine.draws import MOST_CUTS, coarse_thresholds
from scmsim.engine.in_numpy import column_of, overflow_of
from scmsim.engine.nodes import (
    Apply,
    Draw,
    Expit,
    Export,
    Gaussian,
    Lookup,
    Masked,
    Node,
    Noise,
    Quantile,
    Tick,
    WeightedSum,
    cell_count,
)
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

Slot = tuple[int, int]
#: The kinds of values that exports go to, in the order of their arrays.
SINK_KINDS = "label", "integer", "real"


def aligned(size: int, dtype: Any = float, make: Any = np.empty) -> Array:
    """Room that starts on a cache line, as a vector that straddles two takes twice as long."""
    room: Array = make(size + 64, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][:size]


def is_generic(node: Node) -> bool:
    """Whether the generic kernel can evaluate the node."""
    operation = node.operation
    if isinstance(operation, Quantile):
        if operation.family.name != "Normal":
            return operation.family.name == "Bernoulli"
        sd = node.parents[2].operation
        return isinstance(sd, Lookup) and bool((sd.table >= 0).all())
    return not isinstance(operation, Apply | Masked) and not node.width


def _counts_up(table: Array) -> bool:
    return bool(np.array_equal(table.ravel(), np.arange(table.size)))


def _coarse_noises(nodes: Sequence[Node], slots: Mapping[Node, Slot]) -> set[Node]:
    """The noise that nothing reads but this run's draws among a few states."""
    passing = {node for node in nodes if isinstance(node.operation, Noise) and not slots[node][1]}
    for node in nodes:
        if not isinstance(node.operation, Draw) or not 0 < node.domain.size - 1 <= MOST_CUTS:
            passing.difference_update(node.parents)
    return passing


def _signed_address(noise: Node) -> int:
    assert isinstance(noise.operation, Noise)
    return noise.operation.address - (noise.operation.address >> 63 << 64)


#: About what loading the kernel costs.
IN_NUMPY = Allowance(0.2)


def _is_small(nodes: int, units: int, *, spending: bool = True) -> bool:
    if compiled(vm.run_steps).is_loaded:
        return IN_PYTHON
    return IN_PYTHON or IN_NUMPY.covers(nodes * (2e-5 + 1e-8 * units), spending=spending)


class GenericRun:
    """Nodes that one call of the generic kernel evaluates."""

    def __init__(self, nodes: Sequence[Node], slots: Mapping[Node, Slot]) -> None:
        self._nodes, self._slots = nodes, slots
        self._blamed: list[Node] = []
        self._rows: list[tuple[int, ...]] = []
        self._reads: list[tuple[int, int, int]] = []
        self._parts: list[Array] = [np.zeros(1)]
        self._places: dict[Any, int] = {}
        self._length = 1
        self._coarse = _coarse_noises(nodes, slots)
        for node in nodes:
            self._add(node)
        self._arrays = (
            np.array(self._rows, np.int64),
            np.array(self._reads, np.int64).reshape(-1, 3).copy(),
            np.concatenate(self._parts),
        )
        on_reals = (vm.GAUSSIAN <= row[0] <= vm.SHIFT_AND_SCALE for row in self._rows)
        self._has_reals = any(on_reals) or None  # With None, the kernel leaves those steps out.
        self._kernel: Any = None

    def __call__(self, keys: Array, first: int, count: int, *buffers: Any) -> None:
        if not self._kernel and _is_small(len(self._nodes), len(keys) * count):
            self._in_numpy(keys, first, count, *buffers)
            return
        kernel, arguments = self._call(keys, first, count, *buffers)
        self._kernel = self._kernel or kernel.specialised(*arguments)
        step, cell = self._kernel(*arguments)
        if step >= 0:
            node = self._blamed[step]
            if isinstance(node.operation, Lookup | Draw):
                raise ScmsimError(node.operation.faults[cell])
            if isinstance(node.operation, Quantile) and node.domain.finite:
                node.operation.family.check(node.name, buffers[1][cell : cell + 1])
            raise overflow_of(node)

    def calls_for(self, units: int, *buffers: Any) -> list[Call]:
        """The call to compile ahead, or none if this many units are few enough for NumPy."""
        is_small = _is_small(len(self._nodes), units, spending=False)
        return [] if is_small else [self._call(np.zeros(1, np.uint64), 0, 0, *buffers)]

    def _call(self, *arguments: Any) -> Call:
        room = aligned(2 * vm.TILE)
        tiles = room[vm.TILE :].view(np.uint32)[: vm.TILE], room[: vm.TILE]
        return Call(compiled(vm.run_steps), (*self._arrays, *arguments, *tiles, self._has_reals))

    @np.errstate(all="ignore")
    def _in_numpy(
        self, keys: Array, first: int, count: int, codes: Array, numbers: Array, sinks: Any
    ) -> None:
        def stored(node: Node) -> Array:
            buffer = codes if node.domain.finite else numbers.view(node.dtype)
            return buffer[self._slots[node][0] :][: len(keys) * count]

        columns: dict[Node, Array] = {}
        last_reader = {parent: node for node in self._nodes for parent in node.parents}
        for node in self._nodes:
            parents = {p: columns[p] if p in columns else stored(p) for p in node.parents}
            if isinstance(node.operation, Export):
                sink = sinks[SINK_KINDS.index(node.domain.kind)][node.operation.offset + first :]
                sink[:count] = parents[node.parents[0]]
            elif self._slots[node][1]:
                stored(node)[:] = column_of(node, parents, keys, first, count)
            else:
                columns[node] = column_of(node, parents, keys, first, count)
            for parent in parents:
                if last_reader[parent] is node:
                    columns.pop(parent, None)

    def _add(self, node: Node) -> None:
        operation = node.operation
        if isinstance(operation, Lookup | Draw) and operation.faults:
            faulty = np.zeros(cell_count(node.axes), np.int64)
            faulty[list(operation.faults)] = 1
            self._step(vm.CHECK, node, node.axes, faulty)
        if isinstance(operation, Noise):
            kind = vm.COARSE_NOISE if node in self._coarse else vm.NOISE
            self._step(kind, node, (), address=_signed_address(node))
        elif isinstance(operation, Export):
            kind = vm.EXPORT_INTEGERS if node.domain.kind == "integer" else vm.EXPORT
            self._step(kind, node, node.parents, address=operation.offset)
        elif isinstance(operation, Gaussian):
            self._step(vm.GAUSSIAN, node, node.parents)
        elif isinstance(operation, Tick | Expit):
            self._step(vm.TICK if isinstance(operation, Tick) else vm.EXPIT, node, node.parents)
        elif isinstance(operation, WeightedSum):
            weights = np.array([operation.intercept, *operation.weights], float)
            self._step(vm.SUM, node, node.parents, weights)
        elif isinstance(operation, Lookup) and node.domain.finite and _counts_up(operation.table):
            self._step(vm.CELL, node, node.parents)
        elif isinstance(operation, Lookup):
            kind = vm.CODE if node.domain.finite else vm.NUMBER
            dtype = np.float64 if node.dtype == np.float64 else np.int64
            self._step(kind, node, node.parents, operation.table.astype(dtype, copy=False))
        elif isinstance(operation, Draw):
            noise, thresholds = node.parents[0], operation.thresholds[:, :-1]
            address = coarse = 0
            if noise in self._coarse:
                address = _signed_address(noise)
                coarse = self._place(operation, "coarse", coarse_thresholds(thresholds))
            self._step(vm.DRAW, node, node.parents, thresholds, address, coarse)
        else:
            kind = vm.BERNOULLI if node.domain.finite else vm.SHIFT_AND_SCALE
            self._step(kind, node, node.parents)

    def _step(
        self,
        kind: int,
        node: Node,
        inputs: Sequence[Node],
        table: Array | None = None,
        address: int = 0,
        coarse_table: int = 0,
    ) -> None:
        first = len(self._reads)
        self._reads += [(*self._slots[parent], parent.domain.size) for parent in inputs]
        place = 0 if table is None else self._place(node.operation, kind, table)
        shape = (cell_count(node.axes) if node.tabulated else 0, node.domain.size)
        rest = address, coarse_table, isinstance(node.operation, Draw) and node.operation.flipped
        self._rows.append((kind, *self._slots[node], first, len(self._reads), place, *shape, *rest))
        self._blamed.append(node)

    def _place(self, operation: Any, kind: int | str, table: Array) -> int:
        """The copies of a variable in many worlds share one table."""
        if (operation, kind) not in self._places:
            self._places[operation, kind] = self._length
            self._parts.append(table.ravel().view(np.float64))
            self._length += len(self._parts[-1])
        return self._places[operation, kind]
