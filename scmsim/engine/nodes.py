"""The dataflow graph that every world is lowered to. Worlds share the nodes they have in common.

A node is one column: codes if its domain is finite, and otherwise numbers. In a table, the cell of
the finite parents is their codes read in row-major order.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from scmsim.engine.families import Family, thresholds_of
from scmsim.errors import ScmsimError
from scmsim.model.domain import REAL, Array, Domain, Value
from scmsim.model.records import record


@record
class Noise:
    """A variable's own uniform noise. In a sample, `every` units in a row share it, or all if 0."""

    address: int
    every: int = 1


@record
class Tick:
    """The unit's number."""


@record
class Expit:
    """The probability whose log odds are its parent."""


@record
class Masked:
    """Its first parent, but missing where the second is 1. Only those two have columns."""


@record
class Gaussian:
    """The standard normal at the same quantile as its parent, a uniform."""


@record
class Lookup:
    """A table of results. `faults` holds the error of each cell that must not be reached."""

    table: Array
    faults: Mapping[int, str] = field(default_factory=dict)


@record
class Draw:
    """A table of probabilities, [cell, code]. The first parent is the noise.

    `flipped` states take up the noise last code first, so that a Bernoulli is 1 when v < p.
    """

    masses: Array
    flipped: bool = False
    faults: Mapping[int, str] = field(default_factory=dict)

    @cached_property
    def thresholds(self) -> Array:
        return thresholds_of(self.masses[:, ::-1] if self.flipped else self.masses)

    @cached_property
    def intervals(self) -> tuple[Array, Array]:
        """The noise at which each [cell, code] starts and ends."""
        ends = np.concatenate([np.zeros((len(self.masses), 1)), self.thresholds], axis=1)
        order = slice(None, None, -1 if self.flipped else 1)
        return ends[:, :-1][:, order], ends[:, 1:][:, order]

    @cached_property
    def intervals_from_the_top(self) -> tuple[Array, Array]:
        """The same for one minus the noise, in which a rare last state keeps its digits."""
        return replace(self, flipped=not self.flipped).intervals


@record
class WeightedSum:
    weights: tuple[float, ...]
    intercept: float


@record
class Quantile:
    """A distribution whose parameters are columns. The first parent is the noise."""

    family: Family


@record
class Apply:
    """`function(out, *parent_columns)`, called from Python.

    If it runs a user's equation, `equation` is that function of one unit's parents.
    """

    function: Callable[..., object]
    equation: Callable[..., Any] | None = None


@record
class Export:
    """Writes its parent straight to the caller's array, at `offset` plus the unit's number.

    Labels' codes go to an array of bytes, and integers and reals to one each. It has no column.
    """

    offset: int


Operation: TypeAlias = (
    Noise
    | Tick
    | Gaussian
    | Lookup
    | Draw
    | WeightedSum
    | Expit
    | Quantile
    | Apply
    | Masked
    | Export
)

_TABLES = Lookup, Draw
#: What a node or any of its ancestors may be. A query then need not search them to rule that out.
CLOCKED, FAULTY, MASKED, NOT_FINITE = 1, 2, 4, 8
_TRAITS: dict[type, int] = {Noise: 0, Tick: CLOCKED | NOT_FINITE, Masked: MASKED | NOT_FINITE}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Node:
    """`name` is the variable to blame in an error. A `width` makes it a [unit, width] matrix."""

    name: str
    domain: Domain
    operation: Operation
    parents: tuple["Node", ...]
    width: int
    #: The parents that index this node's table.
    axes: tuple["Node", ...] = field(init=False)
    traits: int = field(init=False)

    def __init__(
        self,
        name: str,
        domain: Domain,
        operation: Operation,
        parents: tuple["Node", ...] = (),
        width: int = 0,
    ) -> None:
        if isinstance(operation, _TABLES):
            traits = FAULTY * bool(operation.faults) | NOT_FINITE * (not domain.values)
        else:
            traits = _TRAITS.get(type(operation), NOT_FINITE)
        for parent in parents:
            traits |= parent.traits
        axes = parents[1:] if type(operation) is Draw else parents
        vars(self).update(
            name=name,
            domain=domain,
            operation=operation,
            parents=parents,
            width=width,
            axes=axes,
            traits=traits,
        )

    def on(self, parents: tuple["Node", ...]) -> "Node":
        """The same, computed from those parents."""
        if parents == self.parents:
            return self
        return Node(self.name, self.domain, self.operation, parents, self.width)

    def __repr__(self) -> str:
        return f"<{type(self.operation).__name__} of {self.name!r}>"

    @property
    def dtype(self) -> type:
        return np.int32 if self.domain.finite else self.domain.number_type

    @property
    def noise(self) -> "Node | None":
        """The noise that a random variable reads: a uniform, or a Gaussian made of one."""
        return self.parents[0] if isinstance(self.operation, Draw | Quantile) else None

    @property
    def tabulated(self) -> bool:
        return isinstance(self.operation, _TABLES)


def having(trait: int, nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if node.traits & trait]


def uniform_of(noise: Node) -> Node:
    return noise.parents[0] if isinstance(noise.operation, Gaussian) else noise


def clocks_of(outputs: Iterable[Node], stop: Collection[Node] = ()) -> list[Node]:
    found = ancestors(having(CLOCKED, outputs), stop)
    return [node for node in found if isinstance(node.operation, Tick) and node not in stop]


def draws_of(outputs: Iterable[Node], stop: Collection[Node] = ()) -> list[Node]:
    """The variables behind these that are drawn once for all units."""
    noises = ((node, node.noise) for node in ancestors(outputs, stop) if node not in stop)
    return [node for node, noise in noises if noise and _span_of(uniform_of(noise)) == 0]


def spans_of(outputs: Iterable[Node], stop: Collection[Node] = ()) -> dict[Node, int]:
    """For these and their ancestors, the units in a row that have the same value, or 0 for all."""
    spans: dict[Node, int] = {}
    for node in ancestors(outputs, stop):
        parents = (spans[parent] for parent in node.parents)
        spans[node] = 1 if node in stop else math.gcd(_span_of(node), *parents)
    return spans


def _span_of(node: Node) -> int:
    operation = node.operation
    return (
        operation.every
        if isinstance(operation, Noise)
        else int(isinstance(operation, Tick | Export))
    )


def may_be_missing(node: Node, use: str, or_else: str = "") -> ScmsimError:
    value, flag = node.parents
    why = f"where {flag.name!r} is true" if flag.name != node.name else "for some units"
    return ScmsimError(
        f"{use} {node.name!r}, which is missing {why}. Use {value.name!r}, which always has a "
        f"value, together with what makes it missing{or_else}."
    )


def shape_of(nodes: Iterable[Node]) -> tuple[int, ...]:
    return tuple([len(node.domain.values) for node in nodes])


def cell_count(nodes: Iterable[Node]) -> int:
    return math.prod(shape_of(nodes))


def cells_of(axes: Sequence[Node], codes: Sequence[Array], count: int) -> Array:
    """Each of `count` units' cell in a table, from a column of codes for each axis."""
    return np.ravel_multi_index(codes, shape_of(axes)) if axes else np.zeros(count, np.intp)


def ancestors(outputs: Iterable[Node], stop: Collection[Node] = ()) -> list[Node]:
    """The outputs and all that they need, parents first. Nothing above `stop` is needed."""
    order: dict[Node, None] = {}
    # A stack and not recursion, because chains can be thousands long.
    path: list[Node] = []
    unvisited = [iter(outputs)]
    while unvisited:
        for node in unvisited[-1]:
            if node not in order:
                if node.parents and node not in stop:
                    path.append(node)
                    unvisited.append(iter(node.parents))
                    break
                order[node] = None
        else:
            unvisited.pop()
            if path:
                order[path.pop()] = None
    return list(order)


def substituted(outputs: Sequence[Node], swaps: Mapping[Node, Node]) -> list[Node]:
    """The outputs, computed from other nodes of the same domains."""
    new = dict(swaps)
    for node in ancestors(outputs, stop=swaps):
        if node not in new:
            new[node] = node.on(tuple([new[parent] for parent in node.parents]))
    return [new[node] for node in outputs]


def constant(name: str, domain: Domain, value: Value) -> Node:
    entry = domain.codes[value] if domain.finite else value
    return Node(name, domain, Lookup(np.array([entry])))


def as_numbers(node: Node) -> Node:
    """A finite numeric node's values, in place of its codes."""
    if not node.domain.finite:
        return node
    return Node(node.name, Domain(node.domain.kind), Lookup(node.domain.array), (node,))


def as_reals(node: Node) -> Node:
    if node.domain.finite:
        return Node(node.name, REAL, Lookup(node.domain.array.astype(float)), (node,))
    return node if node.domain == REAL else Node(node.name, REAL, Apply(np.copyto), (node,))


def weighted_sum(name: str, terms: Sequence[tuple[Node, float]], intercept: float = 0.0) -> Node:
    operation = WeightedSum(tuple(weight for _, weight in terms), intercept)
    return Node(name, REAL, operation, tuple(as_reals(node) for node, _ in terms))


def copy_of(node: Node, name: str) -> Node:
    """A node of its own, so that no table has the same node on two axes."""
    copy = Lookup(np.arange(node.domain.size)) if node.domain.finite else Apply(np.copyto)
    return Node(name, node.domain, copy, (node,))


def recoded(node: Node, domain: Domain, complaint: Callable[[Value], str]) -> Node:
    """The same values as codes of another domain. Reaching a value outside it is an error."""
    if node.domain == domain:
        return node
    if not node.domain.finite:
        return Node(node.name, domain, Apply(Encoder(domain, complaint)), (node,))
    codes = [domain.find(value) for value in node.domain.values]
    faults = {i: complaint(node.domain.values[i]) for i, code in enumerate(codes) if code is None}
    table = np.array([code or 0 for code in codes])
    return Node(node.name, domain, Lookup(table, faults), (node,))


class Encoder:
    """From numbers to codes. `numbers` ascend, and `codes` has the code of each."""

    def __init__(self, domain: Domain, complaint: Callable[[Value], str]) -> None:
        self._complaint = complaint
        numbers = domain.array if domain.kind != "label" else np.full(domain.size, np.nan)
        self.codes = np.argsort(numbers)
        self.numbers = numbers[self.codes]

    def __call__(self, out: Array, column: Array) -> None:
        places = np.searchsorted(self.numbers[:-1], column)
        outside = self.numbers[places] != column
        if outside.any():
            raise ScmsimError(self._complaint(column[outside.argmax()].item()))
        out[:] = self.codes[places]
