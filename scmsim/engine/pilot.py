"""A fixed trial sample, for what cannot be read off a model's declarations."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from scmsim.engine.nodes import Node, Tick, ancestors, clocks_of, recoded
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import evaluate
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import BINARY, Array, Domain

PILOT_UNITS, SURVEY_UNITS = 1024, 2**16
MOST_VALUES = 1024
Found = TypeVar("Found")
_known: Any = WeakKeyDictionary()


def pilot_columns(nodes: Sequence[Node], horizon: int | None = None) -> list[Array]:
    """Any clock runs evenly up to the `horizon`."""
    return on_pilot(nodes, SURVEY_UNITS, lambda columns: columns, horizon)


def on_pilot(
    nodes: Sequence[Node],
    count: int,
    use: Callable[[list[Array]], Found],
    horizon: int | None = None,
) -> Found:
    """A world may hold only up to some time, so after an error the clock is stopped sooner."""
    horizon = horizon or count
    while True:
        try:
            return use(_columns(nodes, count, horizon))
        except ScmsimError:
            if horizon == 1 or not clocks_of(nodes):
                raise
            horizon = max(horizon // 4, 1)


def _columns(nodes: Sequence[Node], count: int, horizon: int) -> list[Array]:
    """Small columns are remembered, or a chain of n equations would take n² steps to declare."""
    remembers = count == horizon == PILOT_UNITS
    needed = ancestors(nodes, stop=_known if remembers else ())
    supplied = {node: _known[node] for node in needed if remembers and node in _known}
    times = (np.arange(count) * (horizon / count)).astype(np.int64)
    supplied |= {node: times for node in needed if isinstance(node.operation, Tick)}
    columns = evaluate(nodes, stream_keys(0, "pilot"), count, 0, supplied)
    if remembers:
        _known.update(zip(nodes, columns, strict=True))
    return columns


def as_finite(node: Node, role: str) -> Node:
    """The node with a finite domain. An integer's is found by sampling, and enforced after."""
    if node.domain.finite:
        return node
    remedy = "List its values with Equation(parents, function, values=[...])."
    seen = np.unique(pilot_columns([node])[0]) if node.domain.kind == "integer" else None
    if seen is None or len(seen) > MOST_VALUES:
        raise ScmsimError(f"{role} must take a few values, but {node.name!r} does not. {remedy}")
    values = tuple(seen.tolist())
    domain = BINARY if set(values) <= {0, 1} else Domain("integer", values)
    unlike = f"though a sample of {SURVEY_UNITS:,} held only {listing(values)}. {remedy}"
    return recoded(node, domain, lambda value: f"{node.name!r} took the value {value}, {unlike}")
