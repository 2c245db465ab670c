"""Exact distributions, with the work shared between one model's queries and one query's parts."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from scmsim.engine.nodes import NOT_FINITE, Node, cell_count
from scmsim.equations.world import World
from scmsim.inference.conditions import Conditions
from scmsim.inference.finite.exact import Network, joint
from scmsim.inference.finite.junction_tree import JunctionTree
from scmsim.inference.finite.ordering import TooCostlyError
from scmsim.model.domain import Array

#: A model of this many finite variables keeps its tree, if that has few cells. Whether it does
#: depends on the model alone, so no digit of an answer depends on what was asked before.
_VARIABLES_FOR_A_TREE, _MOST_KEPT_CELLS = range(8, 2001), 2**20
_MOST_CELLS_OF_A_TREE, _FEW_CELLS, _FEW_TARGETS = 2**23, 2**6, 6
#: Kept apart from the models, so that a query changes no model's pickle or fingerprint.
_TREES: WeakKeyDictionary[World, JunctionTree | None] = WeakKeyDictionary()


class Joints:
    """It serves one query, and remembers the small answers."""

    def __init__(self) -> None:
        self._known: dict[Any, tuple[Array, float]] = {}

    def __call__(self, targets: Sequence[Node], evidence: Conditions) -> tuple[Array, float]:
        """As `exact.joint`."""
        allowed = evidence.allowed
        if len(targets) > _FEW_TARGETS or cell_count(targets) > _FEW_CELLS:
            return joint(targets, allowed)
        key = *targets, *[(node, mask.tobytes()) for node, mask in allowed.items()]
        if key not in self._known:
            tree = _tree_with(targets, evidence) if key else None
            self._known[key] = (tree and tree.joint(targets, allowed)) or joint(targets, allowed)
        return self._known[key]

    def possible(self, targets: Sequence[Node], evidence: Conditions) -> tuple[Array, float]:
        table, log_evidence = self(targets, evidence)
        if log_evidence == -math.inf:
            raise evidence.impossible()
        return table, log_evidence


def exact_marginals(targets: Sequence[Node], evidence: Conditions) -> Array:
    """Each target's distribution, one after another."""
    kept = _tree_with(targets, evidence)
    if kept and (found := kept.marginals(targets, evidence.allowed)) is not None:
        return found
    if not (network := Network(targets, evidence.allowed)).is_possible:
        raise evidence.impossible()
    if not (tree := _tree_of(network, _MOST_CELLS_OF_A_TREE)):
        # Each variable's own ancestors may be within reach, where all of them together are not.
        return np.concatenate(
            [Joints().possible([each], evidence)[0] for each in targets[::-1]][::-1]
        )
    if not tree.is_possible or (found := tree.marginals(targets, {})) is None:
        raise evidence.impossible()
    return found


def _tree_with(targets: Sequence[Node], evidence: Conditions) -> JunctionTree | None:
    """The model's own tree, if the question is about no other world."""
    model, nodes = evidence.model, [*targets, *evidence.allowed]
    if model is None or len(model.nodes) < _VARIABLES_FOR_A_TREE.start:
        return None
    for node in nodes:
        if model.nodes.get(node.name) is not node or node.traits & NOT_FINITE:
            return None
    if model not in _TREES:
        finite = [node for node in model.nodes.values() if not node.traits & NOT_FINITE]
        is_kept = len(finite) in _VARIABLES_FOR_A_TREE
        _TREES[model] = _tree_of(Network(finite, {}), _MOST_KEPT_CELLS) if is_kept else None
    return _TREES[model]


def _tree_of(network: Network, most: int) -> JunctionTree | None:
    with contextlib.suppress(TooCostlyError):
        order, cells = network.order(for_a_tree=True)
        if cells <= most:
            return JunctionTree(network, order, 2 * most)
    return None
