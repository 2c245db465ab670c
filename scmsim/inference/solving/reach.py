"""How large a value can be, by interval arithmetic on its traced equations."""

from collections.abc import Mapping

import numpy as np

from scmsim.engine.nodes import Node, ancestors
from scmsim.engine.ranges import value_range
from scmsim.inference.solving.bounds import Bounds, bounds_of
from scmsim.inference.solving.expression import computed
from scmsim.inference.solving.formula import Symbolic, call
from scmsim.model.domain import Array


def greatest_size(target: Node, allowed: Mapping[Node, Array]) -> float:
    """Of a real node, where some finite ones have only the allowed codes. It may be infinite."""
    formulas, ranges = dict[Node, Symbolic](), dict[Symbolic, Bounds]()
    nodes = ancestors([target])
    for node in ancestors([target], stop={each for each in nodes if each.noise or each in allowed}):
        formula = None
        if not node.noise and node not in allowed:
            formula = computed(node, [formulas[parent] for parent in node.parents])
        if formula is None:
            formula = call("input", data=node)
            ranges[formula] = _range_of(node, allowed)
        formulas[node] = formula
    return float(np.abs(bounds_of([formulas[target]], ranges)).max())


def _range_of(node: Node, allowed: Mapping[Node, Array]) -> Bounds:
    if not node.domain.finite:
        return tuple(np.array(value_range([node])))
    codes = np.flatnonzero(allowed.get(node, np.ones(node.domain.size))).astype(float)
    return codes[0], codes[-1]
