"""Backward induction in one pass, so that its cost grows only as the number of visits.

The nodes are put in a line. At each place the state is the earlier nodes that are still to be read.
A pass forward finds each state's chance, and a pass backward the reward still to come from it.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from scmsim.engine.nodes import Draw, Lookup, Node, ancestors, cell_count, shape_of
from scmsim.inference.exact_answers import mean_terms
from scmsim.inference.finite.elimination import Factor, factor, product
from scmsim.inference.finite.exact import NotFiniteError, finite_ancestors
from scmsim.inference.regimes.diagram import Diagram, Policies
from scmsim.model.domain import Array

TIE = 1e-12
_MOST_CELLS, _MOST_AXES = 2**18, 30
_NEAR_UNDERFLOW = 1e-250


def last_policies(diagram: Diagram) -> Iterator[tuple[Node, Array, Array]]:
    """From the last decision, each with its best policy and the cells that some regime reaches.

    It ends at one whose best policy may depend on an earlier one's, or at once if a state is big.
    """
    if line := _line_of(diagram):
        states, policies = line.forward(), dict[Node, Array]()
        for decision, to_come in line.backward(policies):
            if (best := line.best_policy(decision, to_come, *states[decision])) is None:
                return
            policies[decision] = best[0]
            yield decision, *best


def arm_values(diagram: Diagram, policies: Policies) -> dict[Node, tuple[list[Node], Array]] | None:
    """For each decision, the mean reward to come if the `policies` are followed after it.

    It is [cell that is seen, cell of the listed unseen nodes, arm], with NaN where no unit comes.
    The unseen nodes are averaged out unless a patient's earlier history tells more about them.
    None if a state is too big.
    """
    if not (line := _line_of(diagram)):
        return None
    states = line.forward()
    return {d: line.values_of(d, to_come, *states[d]) for d, to_come in line.backward(policies)}


def _line_of(diagram: Diagram) -> "_Line | None":
    try:
        line = _Line(diagram)
    except NotFiniteError:
        return None
    return line if line.is_affordable() else None


class _Line:
    """A node's number is its place in the line, and is its variable in each `Factor`."""

    def __init__(self, diagram: Diagram) -> None:
        self._arms, terms = diagram.arms, mean_terms(diagram.reward, set(ancestors(diagram.arms)))
        by_decision = _by_last_decision(terms, list(self._arms))
        wanted = []
        for decision, group in by_decision.items():
            wanted += [decision, *(axis for axes in group for axis in axes)]
        self._nodes = finite_ancestors(wanted)
        self._place = {node: place for place, node in enumerate(self._nodes)}
        self._children, self._terms = defaultdict(list), defaultdict(list)
        self._last_read = list(range(len(self._nodes)))
        for place, node in enumerate(self._nodes):
            for axis in node.axes:
                self._children[axis].append(node)
                self._last_read[self._place[axis]] = place
        for axes in (axes for group in by_decision.values() for axes in group):
            if not np.isfinite(terms[axes]).all():  # It lies in a cell that no unit reaches.
                raise NotFiniteError(axes[0])
            term = self._factor(axes, terms[axes])
            self._terms[term.scope[-1]].append(term)
            for place in term.scope:
                self._last_read[place] = max(self._last_read[place], term.scope[-1])

    def is_affordable(self) -> bool:
        """Whether each state is small, and no two worlds share a noise."""
        noises, state = [node.noise for node in self._nodes if node.noise], list[int]()
        for place in range(len(self._nodes)):
            state = [*(each for each in state if self._last_read[each] >= place), place]
            if len(state) > _MOST_AXES or math.prod(self._shape(state)) > _MOST_CELLS:
                return False
        return len(set(noises)) == len(noises)

    def forward(self) -> dict[Node, tuple[Factor, Factor]]:
        """Before each decision: each state's chance under random arms, and whether it can occur."""
        chance, possible = Factor((), np.ones(())), Factor((), np.ones((), bool))
        found = {}
        for place, node in enumerate(self._nodes):
            if node in self._arms:
                found[node] = chance, possible
            own = self._chances(node)
            done = [each for each in (*chance.scope, place) if self._last_read[each] == place]
            chance = _summed([chance, own], done)
            scope, ways = _summed([possible, Factor(own.scope, own.table > 0)], done)
            possible = Factor(scope, np.asarray(ways > 0))
        return found

    def backward(self, policies: Policies) -> Iterator[tuple[Node, Factor]]:
        """Each decision with the reward to come. Its policy is read only after it is yielded."""
        to_come = Factor((), np.zeros(()))
        for place, node in reversed(list(enumerate(self._nodes))):
            to_come = product([to_come, *self._terms[place]], in_logs=True)  # Their sum.
            if node in self._arms:
                yield node, to_come
                own = self._factor((*node.axes, node), np.eye(node.domain.size)[policies[node]])
            else:
                own = self._chances(node)
            to_come = _summed([to_come, own], [place])

    def values_of(
        self, decision: Node, to_come: Factor, chance: Factor, possible: Factor
    ) -> tuple[list[Node], Array]:
        unseen, (values, weights, occurs) = self._by_cell(decision, to_come, chance, possible)
        hidden = [node for node in unseen if self._place[node] in to_come.scope]
        earlier = [each for each in self._arms if self._place[each] < self._place[decision]]
        history = {node for each in earlier for node in (each, *each.axes)}
        if weights[occurs].min() < _NEAR_UNDERFLOW or self._are_told(hidden, decision, history):
            return unseen, np.where(occurs, values, np.nan)
        with np.errstate(invalid="ignore"):
            return [], ((weights * values).sum(axis=1) / weights.sum(axis=1))[:, None]

    def _by_cell(
        self, decision: Node, to_come: Factor, chance: Factor, possible: Factor
    ) -> tuple[list[Node], list[Array]]:
        """The unseen part of the state, and each factor as [cell that is seen, that part, arm]."""
        seen = [self._place[axis] for axis in decision.axes]
        unseen = [place for place in chance.scope if place not in seen]
        scope = (*chance.scope, self._place[decision])

        def arranged(item: Factor) -> Array:
            table = np.broadcast_to(item.over(scope), self._shape(scope))
            table = table.transpose([scope.index(each) for each in (*seen, *unseen, scope[-1])])
            return table.reshape(cell_count(decision.axes), -1, decision.domain.size)

        tables = list(map(arranged, (to_come, chance, possible)))
        return [self._nodes[place] for place in unseen], tables

    def best_policy(
        self, decision: Node, to_come: Factor, chance: Factor, possible: Factor
    ) -> tuple[Array, Array] | None:
        codes = self._arms[decision]
        unseen, tables = self._by_cell(decision, to_come, chance, possible)
        values, weights, occurs = (table[..., codes] for table in tables)
        reached = np.asarray(occurs.any(axis=(1, 2)))
        # An arm that is best in every state is best whatever the earlier policies make of them.
        is_best = np.asarray((_are_best(values) | ~occurs).all(axis=1))
        if not is_best.any(axis=1).all():
            hidden = [node for node in unseen if self._place[node] in to_come.scope]
            if weights[occurs].min() < _NEAR_UNDERFLOW or self._are_told(hidden, decision):
                return None
            is_best = _are_best((weights * values).sum(axis=1))
        return codes[is_best.argmax(axis=1)], reached

    def _are_told(
        self, hidden: Sequence[Node], decision: Node, history: Collection[Node] = ()
    ) -> bool:
        """Whether a policy or the `history` bears on the hidden nodes, given what is seen.

        This is Bayes ball (Shachter 1998).
        """
        seen, now = set(decision.axes), self._place[decision]
        waiting, visited = [(node, True) for node in hidden], set()
        while waiting:
            node, from_child = visit = waiting.pop()
            if visit in visited:
                continue
            visited.add(visit)
            if node in history and node not in seen:
                return True
            if from_child != (node in seen):
                if node in self._arms:
                    return True
                waiting += [(axis, True) for axis in node.axes]
            if node not in seen:
                waiting += [(n, False) for n in self._children[node] if self._place[n] < now]
        return False

    def _chances(self, node: Node) -> Factor:
        if isinstance(node.operation, Draw):
            return self._factor((*node.axes, node), node.operation.masses)
        assert isinstance(node.operation, Lookup)
        is_result = node.operation.table[:, None] == np.arange(node.domain.size)
        return self._factor((*node.axes, node), is_result)

    def _factor(self, axes: Sequence[Node], table: Array) -> Factor:
        return factor([self._place[axis] for axis in axes], table.reshape(shape_of(axes)))

    def _shape(self, scope: Sequence[int]) -> tuple[int, ...]:
        return shape_of(self._nodes[place] for place in scope)


def _by_last_decision(
    terms: Collection[tuple[Node, ...]], decisions: Sequence[Node]
) -> dict[Node, list[tuple[Node, ...]]]:
    """The terms that each decision is the last to affect. One that none affects is left out."""
    last = {decision: number for number, decision in enumerate(decisions)}
    order = ancestors([*decisions, *(axis for axes in terms for axis in axes)])
    for node in order:
        last.setdefault(node, max((last[parent] for parent in node.parents), default=-1))
    place = {node: number for number, node in enumerate(order)}
    groups: dict[Node, list[tuple[Node, ...]]] = {decision: [] for decision in decisions}
    for axes in sorted(filter(None, terms), key=lambda axes: max(place[axis] for axis in axes)):
        if (number := max(last[axis] for axis in axes)) >= 0:
            groups[decisions[number]].append(axes)
    return groups


def _summed(factors: Sequence[Factor], places: Collection[int]) -> Factor:
    scope, table = product(factors, in_logs=False)
    total = table.sum(axis=tuple(scope.index(place) for place in places))
    return Factor(tuple(place for place in scope if place not in places), np.asarray(total))


def _are_best(values: Array) -> Array:
    top = values.max(axis=-1, keepdims=True)
    return np.asarray(values >= top - TIE * abs(top))
