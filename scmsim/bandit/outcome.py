"""Outcomes as agents get them: higher is better, and two-valued ones are 0 or 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from scmsim.engine.nodes import Apply, Lookup, Node, weighted_sum
from scmsim.engine.pilot import as_finite, pilot_columns
from scmsim.engine.program import Block
from scmsim.engine.ranges import value_range
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import INTEGER, REAL, Array, Value


@dataclass(frozen=True)
class Outcome:
    """`rewards` has a node an arm. A reward r is `offset + sign * r` on the user's own scale.

    `good` is the good value of a binary outcome, and None for an amount.
    """

    rewards: tuple[Node, ...]
    good: Value | None
    sign: float = 1.0
    offset: float = 0.0
    bounds: tuple[float, float] | None = (0.0, 1.0)
    declared: tuple[float, float] | None = None

    @property
    def binary(self) -> bool:
        return self.good is not None

    @property
    def meaning(self) -> str:
        """Stored studies know an outcome's direction by these words."""
        if self.binary:
            return f"{self.good!r} is the good outcome"
        return f"{'lower' if self.sign < 0 else 'higher'} is better"

    def check_declared_bounds(self, block: Block | Mapping[Node, Array]) -> None:
        if self.declared is None:
            return
        for node in self.rewards:
            for end in (self.sign * block[node].min(), self.sign * block[node].max()):
                if not self.declared[0] <= end <= self.declared[1]:
                    raise ScmsimError(
                        f"The outcome {node.name!r} reached {end:g}, outside "
                        f"bounds={self.declared}. Widen them, or leave them out."
                    )


def checked_bounds(bounds: Any) -> tuple[float, float] | None:
    if bounds is None:
        return None
    pair = isinstance(bounds, Sequence) and len(bounds) == 2
    are_numbers = pair and all(isinstance(end, Real) for end in bounds)
    if not (are_numbers and -np.inf < bounds[0] < bounds[1] < np.inf):
        raise ScmsimError(f"bounds= takes the least and the greatest outcome, not {bounds!r}.")
    return float(bounds[0]), float(bounds[1])


def signed(bounds: tuple[float, float] | None, sign: float) -> tuple[float, float] | None:
    return bounds if bounds is None or sign > 0 else (-bounds[1], -bounds[0])


def outcome_of(nodes: Sequence[Node], good: Any, bounds: Any) -> Outcome:
    """`nodes` are the outcome under each arm."""
    name, declared = nodes[0].name, checked_bounds(bounds)
    labelled = nodes[0].domain.kind == "label"
    is_direction = isinstance(good, str) and not labelled
    if is_direction and good not in ("higher", "lower"):
        raise ScmsimError(
            f"The outcome {name!r} is a number, so good= is 'higher', 'lower' or one of its "
            f"values, not {good!r}."
        )
    if good is not None and not is_direction:
        nodes = [as_finite(node, "An outcome with a good= value") for node in nodes]
        known = next((node for node in nodes if node.domain.find(good) is not None), nodes[0])
        good = known.domain.values[known.domain.code(good, name)]
        return Outcome(_indicators(nodes, good), good)
    if labelled:
        raise ScmsimError(
            f"The outcome {name!r} has labels. Say which is the good one with good=: "
            f"{listing(nodes[0].domain.values)}."
        )
    lower_is_better = good == "lower"
    sign = -1.0 if lower_is_better else 1.0
    if all(map(_is_zero_or_one, nodes)):
        good = int(not lower_is_better)
        rewards = _indicators([as_finite(node, "The outcome") for node in nodes], good)
        return Outcome(rewards, good, sign, 1.0 - good)
    rewards = tuple(weighted_sum(name, [(node, sign)]) for node in nodes)
    low, high = value_range(rewards)
    reach = signed(declared, sign) or ((low, high) if -np.inf < low < high < np.inf else None)
    return Outcome(rewards, None, sign, 0.0, reach, declared)


def _indicators(nodes: Sequence[Node], good: Any) -> tuple[Node, ...]:
    tables = [np.array([float(v == good) for v in node.domain.values]) for node in nodes]
    return tuple(Node(n.name, REAL, Lookup(t), (n,)) for n, t in zip(nodes, tables, strict=True))


def _is_zero_or_one(node: Node) -> bool:
    if node.domain == INTEGER and isinstance(node.operation, Apply):
        return bool(np.isin(pilot_columns([node])[0], (0, 1)).all())
    return node.domain.finite and set(node.domain.values) <= {0, 1}
