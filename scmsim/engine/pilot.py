"""A fixed trial sample, for what cannot be read off a model's declarations."""

from collections.abc import Sequence

import numpy as np

from scmsim.engine.nodes import Node, recoded
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import evaluate
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import BINARY, Array, Domain

SURVEY_UNITS = 2**16
MOST_VALUES = 1024


def pilot_columns(nodes: Sequence[Node], count: int = SURVEY_UNITS) -> list[Array]:
    return evaluate(nodes, stream_keys(0, "pilot"), count)


def as_finite(node: Node, role: str) -> Node:
    """The node with a finite domain. An integer's is found by sampling, and enforced after."""
    if node.domain.finite:
        return node
    remedy = "List its values with Equation(parents, function, values=[...])."
    seen = np.unique(pilot_columns([node])[0]) if node.domain.kind == "integer" else None
    if seen is None or len(seen) > MOST_VALUES:
        raise ScmsimError(f"{role} must take a few values, but {node.name!r} does not. {remedy}")
    values = tuple(seen.tolist())
    return recoded(
        node,
        BINARY if set(values) <= {0, 1} else Domain("integer", values),
        lambda value: (
            f"{node.name!r} took the value {value}, though a sample of "
            f"{SURVEY_UNITS:,} held only {listing(values)}. {remedy}"
        ),
    )
