"""Events and evidence, as conditions on nodes."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from scmsim.engine.families import FAMILIES
from scmsim.engine.nodes import Apply, Draw, Lookup, Masked, Node, Noise, Quantile
from scmsim.engine.noise import address
from scmsim.engine.pilot import as_finite
from scmsim.equations.freezing import mechanisms_of
from scmsim.equations.lowering import as_parameter, lower
from scmsim.equations.world import World, Worlds
from scmsim.errors import ScmsimError, listing
from scmsim.inference.rounding import EPSILON, matching_states, same_states
from scmsim.model.domain import BINARY, REAL, Array
from scmsim.model.equations import Equation, OnColumns, is_compiled, uncompiled
from scmsim.model.under import Under

Event: TypeAlias = Mapping[Any, Any] | Callable[..., Any]


@dataclass(frozen=True)
class Between:
    """A range as an event or as evidence, both ends included.

    >>> from scmsim import SCM, Binomial
    >>> SCM({"N": Binomial(2, 0.5)}).probability({"N": Between(1, 2)})
    0.75
    """

    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        ends = (self.low, self.high)
        if not all(isinstance(end, numbers.Real) for end in ends) or not self.low <= self.high:
            raise ScmsimError(f"Between needs two numbers, the lower first, not {ends!r}.")


@dataclass(frozen=True)
class Likelihood:
    """Soft evidence: how likely some observation is under each of a variable's values.

    It takes a dictionary, in which an absent value has 0, or a function. Only ratios count.

    >>> from scmsim import SCM, Bernoulli
    >>> positive_test = Likelihood({1: 0.9, 0: 0.1})
    >>> round(SCM({"ill": Bernoulli(0.1)}).expectation("ill", given={"ill": positive_test}), 2)
    0.5
    """

    likelihoods: Mapping[Any, float] | Callable[[Any], float]


class ImpossibleEvidenceError(ScmsimError):
    pass


@dataclass
class Conditions:
    """A conjunction: masks of allowed codes on finite nodes, and exact values of other nodes."""

    allowed: dict[Node, Array] = field(default_factory=dict)
    points: dict[Node, float] = field(default_factory=dict)
    #: The model that a user's evidence is about. Its queries share their work.
    model: World | None = None

    def allow(self, node: Node, mask: Array) -> None:
        self.allowed[node] = mask & self.allowed[node] if node in self.allowed else mask

    def __and__(self, event: "Conditions") -> "Conditions":
        """With the masks of an event too."""
        both = Conditions(dict(self.allowed), dict(self.points), self.model)
        for node, mask in event.allowed.items():
            both.allow(node, mask)
        return both

    def fix(self, node: Node, value: float) -> None:
        if self.points.setdefault(node, value) != value:
            raise ScmsimError(
                f"The evidence has probability zero: it gives {node.name!r} two values, "
                f"{self.points[node]!r} and {value!r}."
            )

    @property
    def names(self) -> str:
        return listing(dict.fromkeys(node.name for node in (*self.allowed, *self.points)))

    def impossible(self) -> ImpossibleEvidenceError:
        return ImpossibleEvidenceError(
            f"The evidence on {self.names} has probability zero, so nothing can be "
            "conditioned on it. If it describes the world before the intervention, pass it as "
            "factual=; otherwise check its values."
        )


def add_conditions(
    conditions: Conditions, worlds: Worlds, event: Event | None, do: Any, *, evidence: bool
) -> Conditions:
    """Add an event whose plain names are read in the world of `do`."""
    if event is None:
        return conditions
    if callable(event) or isinstance(event, Equation):
        _require(conditions, function_node(worlds, event, do))
        return conditions
    if not isinstance(event, Mapping):
        raise ScmsimError(
            f"An event is a dictionary such as {{'Y': 1}} or a function, not {event!r}."
        )
    names = [key for key in event if not isinstance(key, Under)]
    nodes = dict(zip(names, worlds.nodes(names, do), strict=True))
    for key, wanted in event.items():
        node = worlds.node(key) if isinstance(key, Under) else nodes[key]
        is_plain = type(wanted) in (str, int) and node.tabulated and node.domain.kind != "real"
        if is_plain and (code := node.domain.codes.get(wanted)) is not None:
            conditions.allow(node, np.arange(node.domain.size) == code)
            continue
        if isinstance(wanted, tuple | list | range | np.ndarray):
            raise ScmsimError(
                f"{node.name!r}: {wanted!r} could be a range or a choice of values. "
                "Write Between(low, high) or a set."
            )
        is_nan = isinstance(wanted, float) and math.isnan(wanted)
        is_empty = wanted is None or wanted is pd.NA or is_nan
        if isinstance(node.operation, Masked):
            if isinstance(wanted, set | frozenset) and None in wanted:
                raise ScmsimError(
                    f"Ask of {node.name!r} being missing, None, apart from its values."
                )
            node, flag = node.parents
            conditions.allow(flag, np.array([not is_empty, is_empty]))
            if is_empty:
                continue
        if isinstance(wanted, Likelihood):
            if not evidence:
                raise ScmsimError(f"A Likelihood of {node.name!r} is evidence. Pass it in given=.")
            number = len(conditions.allowed)
            _require(conditions, _observation(worlds, node, wanted.likelihoods, number))
        elif callable(wanted):
            predicate = {f"the condition on {node.name}": Equation([node.name], wanted)}
            _require(conditions, _lowered(predicate, {node.name: node}))
        elif node.domain.finite:
            conditions.allow(node, _mask(worlds, node, wanted))
        elif evidence and not isinstance(wanted, Between | set | frozenset):
            conditions.fix(node, _number(node, wanted))
        else:
            _require(conditions, _membership(node, wanted))
    return conditions


def function_node(worlds: Worlds, function: Any, do: Any) -> Node:
    """A function of variables, all read in the world of `do`."""
    name = "the query's function"
    mechanism = mechanisms_of({name: function}, worlds.base.nodes)[name]
    nodes = dict(zip(mechanism.parents, worlds.nodes(mechanism.parents, do), strict=True))
    return lower(name, mechanism, nodes, {})


def _lowered(declaration: Mapping[str, Any], nodes: Mapping[str, Node]) -> Node:
    ((name, mechanism),) = mechanisms_of(declaration, nodes).items()
    return lower(name, mechanism, nodes, {})


def _observation(worlds: Worlds, node: Node, weights: Any, number: int) -> Node:
    """A child of the node whose chance of being 1 is in proportion to the weights."""
    name = f"the likelihood of {node.name}"
    noise = Node(name, REAL, Noise(address(name, "soft evidence", number)))
    if isinstance(weights, Mapping) and weights:
        node = as_finite(node, "A variable with a Likelihood's dictionary")
        masks = [_mask(worlds, node, value) for value in weights]
        likelihoods = np.array([_number(noise, each) for each in weights.values()], float)
        weight = Node(name, REAL, Lookup(likelihoods @ masks), (node,))
    elif callable(weights) or isinstance(weights, Equation):
        is_from_scipy = hasattr(getattr(weights, "__self__", None), "rvs")
        kind = OnColumns if is_from_scipy else Equation
        equation = kind([node.name], getattr(weights, "function", weights))
        if isinstance(weights, Equation) and not is_compiled(weights):
            equation = uncompiled(equation)
        weight = as_parameter(name, _lowered({name: equation}, {node.name: node}))
    else:
        raise ScmsimError(f"Likelihood takes a dictionary or a function, not {weights!r}.")
    if not isinstance(weight.operation, Lookup):
        return Node(name, BINARY, Quantile(FAMILIES["Likelihood"]), (noise, weight))
    FAMILIES["Likelihood"].check(node.name, table := weight.operation.table)
    chance = table / (table.max() or 1)
    draw = Draw(np.column_stack([1 - chance, chance]), True, weight.operation.faults)
    return Node(name, BINARY, draw, (noise, *weight.parents))


def _require(conditions: Conditions, truth: Node) -> None:
    if not truth.domain.finite or not set(truth.domain.values) <= {0, 1}:
        raise ScmsimError(f"In an event, {truth.name} must return True or False.")
    conditions.allow(truth, truth.domain.array == 1)


def _mask(worlds: Worlds, node: Node, wanted: Any) -> Array:
    domain, declared = node.domain, worlds.base.declared.get(node.name, node.domain)
    if isinstance(wanted, Between):
        if domain.kind == "label":
            raise ScmsimError(f"{node.name!r} has labels, which have no order. Give a set of them.")
        inside: Array = (domain.array >= wanted.low) & (domain.array <= wanted.high)
        for end in (wanted.low, wanted.high):
            if domain.kind == "real" and math.isfinite(end):
                inside |= same_states(domain.array, end)
        return inside
    mask = np.zeros(domain.size, bool)
    for value in wanted if isinstance(wanted, set | frozenset) else [wanted]:
        if domain.kind == "real" and isinstance(value, numbers.Real) and math.isfinite(value):
            mask |= (near := matching_states(domain.array, float(value)))
            if near.any():
                continue
        # A state that only the intervention has removed is no misspelling. It has probability 0.
        known = declared.find(value) is not None if declared.finite else not isinstance(value, str)
        if domain.find(value) is not None or not known:
            mask[domain.code(value, node.name)] = True
    return mask


def _number(node: Node, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ScmsimError(f"{node.name!r} is a number, so it cannot be {value!r}.")
    if node.domain.kind == "integer" and value % 1:
        raise ScmsimError(f"{node.name!r} is a whole number, so it cannot be {value!r}.")
    number: Any = value
    return int(number) if node.domain.kind == "integer" and abs(number) < 2**63 else float(number)


class Within:
    """Fills a column with whether another lies in any of some ranges, which do not overlap."""

    def __init__(self, ranges: list[tuple[float, float]]) -> None:
        self.ranges = ranges

    def __call__(self, out: Array, column: Array) -> None:
        out[:] = 0
        for low, high in self.ranges:
            if column.dtype == float:  # So that 3 × 0.1 is in a range that ends at 0.3.
                low, high = low - 4 * EPSILON * abs(low), high + 4 * EPSILON * abs(high)
            out |= (column >= low) & (column <= high)


def _membership(node: Node, wanted: Any) -> Node:
    if isinstance(wanted, Between):
        ranges = [(wanted.low, wanted.high)]
    else:
        choice = wanted if isinstance(wanted, set | frozenset) else [wanted]
        ranges = [(_number(node, value),) * 2 for value in choice]
    return Node(node.name, BINARY, Apply(Within(ranges)), (node,))
