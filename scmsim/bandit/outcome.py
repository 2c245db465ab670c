"""Outcomes as agents get them: higher is better, and two-valued ones are 0 or 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.engine.nodes import Apply, Lookup, Node, WeightedSum, as_reals
from scmsim.engine.pilot import as_finite, pilot_columns
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import REAL


@dataclass(frozen=True)
class Outcome:
    """`rewards` has a node an arm. A reward r is `offset + sign * r` on the user's own scale."""

    rewards: tuple[Node, ...]
    binary: bool
    meaning: str
    sign: float = 1.0
    offset: float = 0.0


def outcome_of(nodes: Sequence[Node], good: Any, lower_is_better: bool) -> Outcome:
    """`nodes` are the outcome under each arm."""
    name = nodes[0].name
    if good is not None and lower_is_better:
        raise ScmsimError("Give good= or lower_is_better=, not both.")
    if good is not None:
        nodes = [as_finite(node, "An outcome with a good= value") for node in nodes]
        known = next((node for node in nodes if node.domain.find(good) is not None), nodes[0])
        good = known.domain.values[known.domain.code(good, name)]
        return Outcome(_indicators(nodes, good), True, f"{good!r} is the good outcome")
    if nodes[0].domain.kind == "label":
        raise ScmsimError(
            f"The outcome {name!r} has labels. Say which is the good one with good=: "
            f"{listing(nodes[0].domain.values)}."
        )
    sign = -1.0 if lower_is_better else 1.0
    if all(map(_is_zero_or_one, nodes)):
        good = int(not lower_is_better)
        rewards = _indicators([as_finite(node, "The outcome") for node in nodes], good)
        return Outcome(rewards, True, f"{good} is the good outcome", sign, 1.0 - good)
    rewards = tuple(Node(name, REAL, WeightedSum((sign,), 0.0), (as_reals(n),)) for n in nodes)
    return Outcome(rewards, False, f"{'lower' if lower_is_better else 'higher'} is better", sign)


def _indicators(nodes: Sequence[Node], good: Any) -> tuple[Node, ...]:
    return tuple(
        Node(
            node.name,
            REAL,
            Lookup(np.array([float(v == good) for v in node.domain.values])),
            (node,),
        )
        for node in nodes
    )


def _is_zero_or_one(node: Node) -> bool:
    if (
        node.domain.kind == "integer"
        and not node.domain.finite
        and isinstance(node.operation, Apply)
    ):
        return bool(np.isin(pilot_columns([node])[0], (0, 1)).all())
    return node.domain.finite and set(node.domain.values) <= {0, 1}
