"""Which fitted mechanisms a query runs, and on which inputs, read off its nodes."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from scmsim.engine.nodes import Apply, Lookup, Node, WeightedSum, ancestors
from scmsim.inference.conditions import Conditions


class Instance(NamedTuple):
    """A fitted variable in one world."""

    name: str
    node: Node
    inputs: dict[str, Node]


def summands(node: Node) -> Iterator[Node]:
    """The mean of a sum needs no joint distribution of its terms."""
    node = original(node)
    if isinstance(node.operation, WeightedSum):
        for parent in node.parents:
            yield from summands(parent)
    else:
        yield node


def original(node: Node) -> Node:
    """Without the copies and changes of type that stand between it and its values."""
    while len(node.parents) == 1:
        operation, (parent,) = node.operation, node.parents
        if isinstance(operation, Lookup) and parent.domain.finite and not node.width:
            values = node.domain.array[operation.table] if node.domain.finite else operation.table
            if values.tolist() != list(parent.domain.values):
                break
        elif not (isinstance(operation, Apply) and operation.function is np.copyto):
            break
        node = parent
    return node


class Instances:
    """Those that can move the `targets`, given the evidence and the value of each node `seen`.

    `noises` has the noise of each fitted variable, and `latent` the names of the hidden causes.
    """

    def __init__(
        self,
        noises: Mapping[Node, str],
        latent: Collection[str],
        targets: Sequence[Node],
        seen: Sequence[Node],
        evidence: Conditions,
    ) -> None:
        self._values: dict[Node, Hashable] = {original(n): v for n, v in evidence.points.items()}
        for node, mask in evidence.allowed.items():
            if mask.sum() == 1:
                self._values[original(node)] = node.domain.values[int(mask.argmax())]
        fixed = {*self._values, *map(original, seen)}
        self.nodes = ancestors([*targets, *seen, *evidence.allowed, *evidence.points])
        # What is known passes on no doubt, so only the other nodes join their children.
        links, constants = nx.Graph(), set[Node]()
        links.add_edges_from(("the query", target) for target in targets)
        for node in self.nodes:
            if isinstance(node.operation, Lookup) and constants.issuperset(node.parents):
                constants.add(node)
            parents = [p for p in node.parents if p not in constants]
            is_copy = original(node) is not node
            links.add_edges_from((node, p) for p in parents if is_copy or original(p) not in fixed)
        joined = nx.node_connected_component(links, "the query") if targets else set()
        self.all = [
            Instance(noises[node.noise], node, _inputs(node))
            for node in self.nodes
            if node in joined and node.noise is not None and node.noise in noises
        ]
        self.observed = [each for each in self.all if each.name not in latent]

    def key(self, node: Node) -> Hashable:
        """Equal for nodes that must have one value."""
        node = original(node)
        if isinstance(node.operation, Lookup) and not node.parents:
            (entry,) = node.operation.table.tolist()
            return node.domain.values[entry] if node.domain.finite else entry  # type: ignore[no-any-return]
        return self._values.get(node, node)

    def distinct(self) -> list[Instance]:
        """Without those that repeat an earlier one, because their inputs are known to be equal."""
        first: dict[Hashable, Instance] = {}
        for each in self.observed:
            inputs = frozenset((name, self.key(node)) for name, node in each.inputs.items())
            same = first.setdefault((each.name, inputs), each)
            if same is not each:
                known = self.key(each.node) if each.node in self._values else self.key(same.node)
                self._values[each.node] = self._values[same.node] = known
        return list(first.values())


def _inputs(node: Node) -> dict[str, Node]:
    """The nodes of a mechanism's parameters bear its variable's name."""
    found, stack = {}, list(node.parents[1:])
    while stack:
        parent = stack.pop()
        if parent.name == node.name:
            stack += parent.parents
        else:
            found[parent.name] = parent if parent.domain.kind == "label" else original(parent)
    return found
