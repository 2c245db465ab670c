"""A user's equation as a weighted sum of its parents, where tracing shows that it is one."""

from collections.abc import Mapping

import numpy as np

from scmsim.engine.nodes import Apply, Node
from scmsim.inference.solving.expression import computed
from scmsim.inference.solving.formula import Symbolic, apply, as_formula, call, in_order
from scmsim.model.domain import REAL, Array


def affine_form(node: Node, constants: Mapping[Node, float]) -> Array | None:
    """The intercept and then each parent's weight. `constants` has the parents that never vary."""
    inputs = [
        as_formula(constants[parent]) if parent in constants else call("input", data=place)
        for place, parent in enumerate(node.parents, 1)
    ]
    is_function = isinstance(node.operation, Apply) and node.domain == REAL
    if not is_function or (formula := computed(node, inputs)) is None:
        return None
    units, forms = np.eye(1 + len(inputs)), dict[Symbolic, Array]()
    for part in in_order([formula]):
        given = [forms[parent] for parent in part.parents]
        varies = [form[1:].any() for form in given]
        if part.operation == "input":
            forms[part] = units[part.data]
        elif not any(varies):
            forms[part] = units[0] * apply(part, *(form[0] for form in given))
        elif part.operation == "add":
            forms[part] = given[0] + given[1]
        elif part.operation == "multiply" and not all(varies):
            forms[part] = given[0] * given[1][0] if varies[0] else given[1] * given[0][0]
        elif part.operation == "divide" and not varies[1]:
            forms[part] = given[0] / given[1][0]
        else:
            return None
    return forms[formula] if _agrees(node, constants, forms[formula]) else None


def _agrees(node: Node, constants: Mapping[Node, float], form: Array) -> bool:
    """A function could treat a tracer unlike a number."""
    assert isinstance(node.operation, Apply)
    points, out = np.random.default_rng(0).normal(0, 50, (len(node.parents), 32)), np.empty(32)
    for column, parent in zip(points, node.parents, strict=True):
        column[:] = constants.get(parent, column)
    node.operation.function(
        out, *(c.astype(p.dtype) for c, p in zip(points, node.parents, strict=True))
    )
    size = abs(form[0]) + abs(form[1:]) @ abs(points)
    return bool((abs(form[0] + form[1:] @ points - out) <= 1e-12 * size).all())
