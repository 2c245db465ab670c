"""Several probabilities, read from the one joint distribution of the nodes that they name."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scmsim.engine.nodes import Lookup, Node, shape_of
from scmsim.inference.conditions import Conditions
from scmsim.inference.finite.elimination import BEYOND_UNDERFLOW
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.model.domain import Array, domain_of

#: A rarer event is measured far better by a sample that is weighted or averaged for it.
_RAREST_IN_A_SHARED_SAMPLE = 0.01
_MOST_NODES = 4


class Question(NamedTuple):
    event: Conditions
    evidence: Conditions


class JointEvents:
    """There is an axis for each node, on which states that no question tells apart are merged."""

    def __init__(self, questions: Sequence[Question]) -> None:
        masks = defaultdict(list)
        for conditions in (part for each in questions if _is_small(each) for part in each):
            for node, mask in conditions.allowed.items():
                masks[node].append(mask)
        self.axes: list[Node] = []
        #: For each node, one of its states for each state of its axis.
        self._states: dict[Node, Array] = {}
        for node, own in masks.items():
            axis, states = node, np.arange(node.domain.size)
            if node.domain.size > 3:
                _, states, codes = np.unique(own, return_index=True, return_inverse=True, axis=1)
                merged = domain_of(range(len(states)))
                axis = Node(node.name, merged, Lookup(codes.ravel()), (node,))
            self.axes.append(axis)
            self._states[node] = states

    def read(self, joint: Grouped, question: Question) -> tuple[float, float] | None:
        """The probability and its standard error, or None if the joint does not resolve it."""
        if not _is_small(question):
            return None
        given = self._cells(question.evidence)
        both = given & self._cells(question.event)
        part, whole = joint.mass @ both, joint.mass @ given
        if whole < BEYOND_UNDERFLOW:
            return None
        chance = min(1.0, part / whole)
        if joint.is_exact or not both.any():
            return chance, 0.0
        if part < _RAREST_IN_A_SHARED_SAMPLE:
            return None
        squares = (joint.mass / whole) ** 2 / joint.effective.clip(1) * given
        return chance, max(np.sqrt(squares @ (both - chance) ** 2), squares.sum())

    def _cells(self, conditions: Conditions) -> Array:
        cells = np.ones(shape_of(self.axes), bool)
        for place, (node, states) in enumerate(self._states.items()):
            if node in conditions.allowed:
                cells[(slice(None),) * place + (~conditions.allowed[node][states],)] = False
        return cells.ravel()


def _is_small(question: Question) -> bool:
    """Each node would double the joint, and an exact real value has no cell in it."""
    event, evidence = question
    return not evidence.points and len(event.allowed) + len(evidence.allowed) <= _MOST_NODES
