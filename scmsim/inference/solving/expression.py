"""A node as a formula in standardised noise, and in the columns that are already settled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from scmsim.engine import nodes
from scmsim.engine.families import FAMILIES, Family
from scmsim.engine.nodes import Node, ancestors, uniform_of
from scmsim.inference.abduction_state import Settled
from scmsim.inference.solving.formula import ONE, ZERO, Symbolic, as_formula, call, in_order
from scmsim.inference.solving.tracing import traced
from scmsim.model.domain import REAL

_MOST_STATES = 256


class Standard(NamedTuple):
    """A variable's noise as a draw from its family, less any shift and scale."""

    noise: Node
    family: Family
    parameters: tuple[Node | float, ...]


@dataclass
class Expression:
    """`variables` are the continuous random variables within it, each after its parents.

    `untraced` are the equations of real values that no formula could be found for.
    """

    formula: Symbolic = ZERO
    inputs: dict[Symbolic, Node] = field(default_factory=dict)
    standards: dict[Symbolic, Standard] = field(default_factory=dict)
    variables: dict[Node, Symbolic] = field(default_factory=dict)
    untraced: list[Node] = field(default_factory=list)

    def unsettled(self, settled: Settled) -> list[Node]:
        """What must be settled before it can be solved. No noise may be read in two ways."""
        readers = Counter(uniform_of(standard.noise) for standard in self.standards.values())
        needed = [*self.inputs.values(), *(noise for noise, count in readers.items() if count > 1)]
        return [node for node in needed if node not in settled.columns]


def expression_of(target: Node, settled: Settled) -> Expression:
    found, formulas, moving = Expression(), dict[Node, Symbolic](), set[Node]()
    for node in ancestors([target], stop=settled.inputs):
        formula = None
        if node not in settled.inputs:
            is_drawn = node.noise is not None and node.domain == REAL
            if (is_drawn and settled.is_free(node.parents[0])) or moving.intersection(node.parents):
                moving.add(node)
            if node in moving or node is target or _is_computed_real(node):
                parents = [formulas[parent] for parent in node.parents]
                formula = _drawn(node, parents, found) if is_drawn else computed(node, parents)
                if formula is None and node in moving and node.domain == REAL and not node.width:
                    found.untraced.append(node)
        formulas[node] = call("input", data=node) if formula is None else formula
    found.formula = formulas[target]
    used = dict.fromkeys(in_order([found.formula]))
    found.inputs = {p: p.data for p in used if p.operation == "input"}
    found.standards = {p: p.data for p in used if p.operation == "standard"}
    for standard in found.standards.values():
        shapes = (each for each in standard.parameters if isinstance(each, Node))
        found.inputs |= {call("input", data=shape): shape for shape in shapes}
    found.variables = {node: part for node, part in found.variables.items() if part in used}
    return found


def _is_computed_real(node: Node) -> bool:
    kinds = nodes.WeightedSum | nodes.Expit | nodes.Apply | nodes.Quantile
    return node.domain == REAL and isinstance(node.operation, kinds)


def _drawn(node: Node, parents: Sequence[Symbolic], found: Expression) -> Symbolic:
    assert isinstance(node.operation, nodes.Quantile)
    own, (_, first, *rest) = node.operation.family, parents
    name = own.name

    def standard(family: str, *parameters: Node | float) -> Symbolic:
        noise = Standard(node.parents[0], FAMILIES.get(family, own), parameters)
        return call("standard", data=noise)

    match name:
        case "Normal" | "LogNormal":
            value = first + rest[0] * standard("Normal", 0.0, 1.0)
            value = value if name == "Normal" else call("exp", value)
        case "Uniform":
            value = first + (rest[0] - first) * standard(name, 0.0, 1.0)
        case "Exponential":
            value = standard(name, 1.0) / first
        case "StudentT":
            value = rest[0] + rest[1] * standard(name, node.parents[1], 0.0, 1.0)
        case "Weibull":
            value = rest[0] * standard(name, node.parents[1], 1.0)
        case "Gamma":
            value = standard(name, node.parents[1], 1.0) / rest[0]
        case _:
            value = standard(name, *node.parents[1:])
    found.variables[node] = call("variable", value, data=node)
    return found.variables[node]


def computed(node: Node, parents: Sequence[Symbolic]) -> Symbolic | None:
    """Its formula from those of its parents, if it has one."""
    operation = node.operation
    if node.width:
        return None
    if isinstance(operation, nodes.WeightedSum):
        terms = zip(parents, operation.weights, strict=True)
        return sum((parent * weight for parent, weight in terms), as_formula(operation.intercept))
    if isinstance(operation, nodes.Expit):
        return call("expit", *parents)
    if isinstance(operation, nodes.Lookup):
        return _entry(operation.table, node, parents)
    if isinstance(operation, nodes.Draw) and node.domain.size <= _MOST_STATES:
        cuts = operation.thresholds[:, :-1].T
        above = (call("less", parents[0], _entry(cut, node, parents[1:])) for cut in cuts)
        count = sum(above, ZERO)
        return count if operation.flipped else as_formula(len(cuts)) - count
    if isinstance(operation, nodes.Quantile) and operation.family.name == "Bernoulli":
        return call("less", *parents)
    if not isinstance(operation, nodes.Apply):
        return None
    if operation.function is np.copyto:
        return parents[0]
    encoder = operation.function
    if isinstance(encoder, nodes.Encoder) and node.domain.size <= _MOST_STATES:
        cuts = (encoder.numbers[1:] + encoder.numbers[:-1]) / 2
        place = sum((ONE - call("less", parents[0], cut) for cut in cuts), ZERO)
        return call("table", place, data=encoder.codes.astype(float))
    return operation.equation and traced(operation.equation, node, tuple(parents))


def _entry(table: Any, node: Node, codes: Sequence[Symbolic]) -> Symbolic:
    cell = ZERO
    for axis, code in zip(node.axes, codes, strict=True):
        cell = cell * axis.domain.size + code
    return call("table", cell, data=table.astype(float))
