"""Rewards as a table and one noise, so that a loop works out only that of the arm played."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scmsim.bandit.contexts import cell_node
from scmsim.bandit.outcome import Outcome
from scmsim.engine.nodes import (
    Apply,
    Draw,
    Lookup,
    Node,
    Quantile,
    WeightedSum,
    cell_count,
    draws_of,
    shape_of,
    spans_of,
)
from scmsim.model.domain import REAL, Array

#: For fewer arms a column each is as quick, and a larger table would not stay in the cache.
_FEWEST_ARMS, _MOST_ENTRIES = 3, 2**16


class RewardTable(NamedTuple):
    """`entries` are as in `TabulatedRewards`, and `row` says which of them a unit has.

    Without a `row`, `entries` is a node that gives each repetition one row of its own.
    """

    row: Node | None
    noise: Node
    entries: Array | Node


def reward_table(outcome: Outcome) -> RewardTable | None:
    """None unless the outcome is a coin or a normal whose parameters come from tables."""
    if len(outcome.rewards) < _FEWEST_ARMS or outcome.declared:
        return None
    drawn = [reward.parents[0] for reward in outcome.rewards]
    noise, is_like = drawn[0].noise, _is_coin if outcome.binary else _is_normal
    if noise is None or any(node.noise is not noise for node in drawn):
        return None
    if not all(map(is_like, drawn)):
        return _by_repetition(outcome, drawn, noise)
    tables = drawn if outcome.binary else [part for node in drawn for part in node.parents[1:]]
    axes = list(dict.fromkeys(a for node in tables for a in node.axes if not _is_constant(a)))
    if cell_count(axes) * len(drawn) > _MOST_ENTRIES:
        return None
    of_arm = _of_coin if outcome.binary else _of_normal
    entries = np.stack([of_arm(reward, axes) for reward in outcome.rewards], axis=1)
    # The columns report an overflow, or a negative standard deviation.
    return RewardTable(cell_node(axes), noise, entries) if (abs(entries) < 1e300).all() else None


def _by_repetition(outcome: Outcome, drawn: Sequence[Node], noise: Node) -> RewardTable | None:
    operations, name = [node.operation for node in drawn], drawn[0].name
    kind = "Bernoulli" if outcome.binary else "Normal"
    parameters = [parameter for node in drawn for parameter in node.parents[1:]]
    families = [each.family for each in operations if isinstance(each, Quantile)]
    if [family.name for family in families] != [kind] * len(drawn):
        return None
    if not draws_of(parameters) or any(spans_of(parameters).values()):
        return None

    def fill(out: Array, *columns: Array) -> None:
        given = np.reshape(columns, (len(drawn), -1, len(out))).transpose(1, 2, 0)
        families[0].check(name, *(each.ravel() for each in given))
        entries = out.reshape(len(out), len(drawn), -1)
        if outcome.binary:
            entries[..., :2], entries[..., 2] = (1, -1) if outcome.good else (0, 1), given[0]
        else:
            entries[...] = outcome.sign * np.moveaxis(given, 0, 2)

    width = len(drawn) * (3 if outcome.binary else 2)
    return RewardTable(None, noise, Node(name, REAL, Apply(fill), tuple(parameters), width))


def _is_coin(node: Node) -> bool:
    return isinstance(node.operation, Draw) and node.domain.size == 2 and not node.operation.faults


def _is_normal(node: Node) -> bool:
    is_normal = isinstance(node.operation, Quantile) and node.operation.family.name == "Normal"
    return is_normal and all(map(_is_sound_table, node.parents[1:]))


def _is_sound_table(node: Node) -> bool:
    return isinstance(node.operation, Lookup) and not node.operation.faults


def _is_constant(node: Node) -> bool:
    return _is_sound_table(node) and not node.parents


def _of_coin(reward: Node, axes: Sequence[Node]) -> Array:
    (coin,) = reward.parents
    assert isinstance(coin.operation, Draw)
    assert isinstance(reward.operation, Lookup)
    below, above = reward.operation.table[:: -1 if coin.operation.flipped else 1]
    cuts = coin.operation.thresholds[_cells(coin, axes), 0]
    return np.column_stack(np.broadcast_arrays(below, above - below, cuts))


def _of_normal(reward: Node, axes: Sequence[Node]) -> Array:
    assert isinstance(reward.operation, WeightedSum)
    mean, sd = (_entries(node, axes) for node in reward.parents[0].parents[1:])
    (sign,) = reward.operation.weights
    return np.column_stack([sign * mean, sign * np.where(sd < 0, np.nan, sd)])


def _entries(node: Node, axes: Sequence[Node]) -> Array:
    assert isinstance(node.operation, Lookup)
    return node.operation.table.ravel()[_cells(node, axes)]


def _cells(node: Node, axes: Sequence[Node]) -> Array:
    """For each combination of the `axes`, the cell of the node's own table."""
    codes = dict(zip(axes, np.indices(shape_of(axes)), strict=True))
    cells = np.zeros(cell_count(axes), np.intp)
    for axis in node.axes:
        own = codes[axis].ravel() if axis in codes else _entries(axis, [])
        cells = cells * axis.domain.size + own
    return cells
