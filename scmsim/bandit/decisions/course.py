"""Work out the world after each choice, for one patient of each of many repetitions.

All that no choice affects, noise included, is drawn ahead. So every agent meets the same patients,
and what is left to do between two choices is the same in every repetition.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from scmsim.bandit.decisions.parts import last_choices
from scmsim.engine.nodes import Node, Noise, Tick, ancestors
from scmsim.engine.program import Block, Program
from scmsim.model.domain import Array

Columns = dict[Node, Array]
_UNUSED_KEY = np.zeros(1, np.uint64)


def drawn_ahead(outputs: Sequence[Node], choices: Sequence[Node]) -> list[Node]:
    """The random nodes that no choice affects, but that the outputs are or are worked out from."""
    last, random = last_choices(outputs, choices), set[Node]()
    read = list(outputs)
    for node in ancestors(outputs, stop=choices):
        if isinstance(node.operation, Noise | Tick) or not random.isdisjoint(node.parents):
            random.add(node)
        if last[node] >= 0 and node not in choices:
            read += node.parents
    return [node for node in dict.fromkeys(read) if last[node] < 0 and node in random]


class Patients:
    """Consecutive patients of each repetition. Each of the `columns` is [trial, lane]."""

    def __init__(self, nodes: Sequence[Node], capacity: int) -> None:
        self._nodes, self.columns = nodes, Columns()
        self._block = Block(Program(nodes, capacity=capacity, shares=True))

    def draw(self, keys: Array, first: int, count: int) -> None:
        self._block.run(keys, first, count)
        for node in self._nodes:
            column = self._block[node]
            by_lane = column.reshape(len(keys), count, *column.shape[1:])
            self.columns[node] = np.ascontiguousarray(by_lane.swapaxes(0, 1))

    def at(self, row: int) -> Columns:
        return {node: column[row] for node, column in self.columns.items()}

    def all(self) -> Columns:
        return {node: each.reshape(-1, *each.shape[2:]) for node, each in self.columns.items()}


class Course:
    """Each turn works out some `wanted` nodes, from what is `known` or was found earlier."""

    def __init__(self, wanted: Sequence[Sequence[Node]], known: Iterable[Node], most: int) -> None:
        found, turns = set(known), []
        for outputs in wanted:
            needed = ancestors(outputs, stop=found)
            turns.append(([n for n in needed if n in found], [n for n in needed if n not in found]))
            found.update(needed)
        kept = {node for outputs in wanted for node in outputs}.union(*(read for read, _ in turns))
        self._turns = []
        for read, new in turns:
            outputs = [node for node in new if node in kept]
            self._turns.append((Block(Program(outputs, read, capacity=most)), outputs))

    def take(self, turn: int, columns: Columns, count: int) -> Mapping[Node, Array]:
        """It adds that turn's nodes to the `columns`."""
        block, outputs = self._turns[turn]
        if outputs:
            block.run(_UNUSED_KEY, 0, count, columns)
            for node in outputs:
                columns[node] = block[node]
        return columns
