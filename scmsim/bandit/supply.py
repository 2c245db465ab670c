"""Draw blocks of a bandit's units, for a study or an environment."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.units import Cohort, TabulatedRewards, Units, no_extras, reward_of
from scmsim.compiler.kernel import Call, compiled
from scmsim.engine.nodes import Node
from scmsim.engine.program import Block, Program
from scmsim.intents.keys import fill_keys, keys_of
from scmsim.model.domain import Array

_INTENTS_IN_NUMPY = 10**7


def program_for(bandit: BanditNodes, seen: Iterable[Node], most: int) -> Program:
    """`seen` are the agents' features and contexts, and the variables that they read by name."""
    outputs, table = [*bandit.intents, *bandit.features], bandit.reward_table
    outputs += [] if table else bandit.outcome.rewards
    outputs += [*bandit.observed.columns.values(), bandit.scores.node]
    outputs = [node for node in outputs if node not in bandit.by_repetition]
    if bandit.allowed:
        outputs.append(bandit.allowed)
    outputs += [*seen, *filter(None, table[:2] if table else ())]
    return Program(outputs, most=most, shares=True)


class Supply:
    """One thread's block."""

    def __init__(self, bandit: BanditNodes, program: Program, lanes: int = 1) -> None:
        self._bandit, self._block = bandit, (block := Block(program))
        self._tables = Block(Program(bandit.by_repetition, capacity=lanes))
        self._lane_of = np.zeros(size := program.capacity, np.int32)
        self._keys: Array = np.empty(0)
        if bandit.scores.node in bandit.by_repetition:
            score_rows, scores = self._lane_of, self._tables.whole(bandit.scores.node)
        elif bandit.scores.table is None:
            score_rows, scores = np.arange(size, dtype=np.int32), block.whole(bandit.scores.node)
        else:
            score_rows, scores = block.whole(bandit.scores.node), bandit.scores.table
        if found := bandit.reward_table:
            rewards, entries = np.empty((bandit.arms.size, 0)), found.entries
            if isinstance(entries, Node):
                entries = self._tables.whole(entries).reshape(lanes, len(rewards), -1)
            rows = block.whole(found.row) if found.row else self._lane_of
            tabulated = TabulatedRewards(rows, block.whole(found.noise), entries)
        else:
            rewards, tabulated = block.matrix(bandit.outcome.rewards, np.float64), None
        self._shared = Units(
            np.zeros(size, np.int32),
            block.matrix(bandit.intents, np.int32),
            block.matrix(bandit.features, np.float64),
            np.zeros(size, np.uint64),
            rewards,
            score_rows,
            scores,
            block.whole(bandit.allowed) if bandit.allowed else no_extras(bandit.arms.size)[0],
            block.matrix(list(bandit.observed.columns.values()), np.float64),
            bandit.observed.rows,
            np.empty(len(bandit.observed.names)),
            tabulated,
        )

    def units(self, context: Node | None = None, features: Sequence[Node] = ()) -> Units:
        """A lasting view of the block, which each `draw` overwrites."""
        if context is None:
            return self._shared
        own = self._block.matrix(features, np.float64)
        return self._shared._replace(contexts=self._block.whole(context), features=own)

    def draw(self, keys: Array, first: int, count: int) -> None:
        """Trials `first` to `first + count` of each repetition, one repetition after another."""
        self._block.run(keys, first, count)
        if self._bandit.by_repetition:
            self._lane_of[: len(keys) * count] = np.arange(len(keys)).repeat(count)
            if not np.array_equal(keys, self._keys):
                self._tables.run(keys, 0, 1)
                self._keys = keys.copy()
        self._bandit.outcome.check_declared_bounds(self._block)
        intents, out = self._shared.intents, self._shared.keys[: count * len(keys)]
        if self._bandit.actors and compiled(fill_keys).is_loaded:
            compiled(fill_keys)(intents, out)
        elif self._bandit.actors:
            out[:] = keys_of(intents[:, : len(out)].T)

    def calls_for(self, units: int) -> list[Call]:
        calls = self._block.calls_for(units)
        if units * len(self._bandit.actors) > _INTENTS_IN_NUMPY:
            calls.append(Call(compiled(fill_keys), (self._shared.intents, self._shared.keys)))
        return calls

    def cohort(self, units: Units, named: Mapping[str, Node], rows: slice, first: int) -> Cohort:
        """A copy of these rows, of which the first is that trial. Its `scores` are not copied."""
        values: dict[str, Any] = {}
        for name, node in named.items():
            column, domain = self._block[node][rows].tolist(), node.domain
            values[name] = [domain.values[code] for code in column] if domain.finite else column
        own = units._replace(
            contexts=units.contexts[rows].copy(),
            intents=units.intents[:, rows].copy("F"),
            features=units.features[:, rows].copy("F"),
            keys=units.keys[rows].copy(),
            rewards=reward_of(units, np.r_[rows], np.arange(len(units.rewards))[:, None]),
            tabulated=None,
            score_rows=units.score_rows[rows],
            allowed=units.allowed[rows].copy(),
            after=units.after[:, rows].copy(),
        )
        return Cohort(own, first, values, self._bandit.observed.named)
