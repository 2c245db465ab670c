"""Blocks of a bandit's units, as each of some players meets them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.python_agent import Shown
from scmsim.compiler.kernel import Call, compiled
from scmsim.engine.program import Block, Program
from scmsim.intents.keys import fill_keys
from scmsim.model.domain import Array
from scmsim.play.player import Player
from scmsim.play.units import Units, no_extras


def program_for(bandit: BanditNodes, players: Sequence[Player], most: int) -> Program:
    outputs = [*bandit.intents, *bandit.features, *bandit.outcome.rewards]
    outputs += [
        *bandit.observed.columns.values(),
        bandit.scores.node,
        *filter(None, [bandit.allowed]),
    ]
    outputs += [player.context for player in players]
    outputs += [node for player in players if player.is_python for node in player.named.values()]
    return Program(outputs, most=most)


class Supply:
    """One thread's block. `units` has each player's lasting view of it."""

    def __init__(self, bandit: BanditNodes, players: Sequence[Player], program: Program) -> None:
        self._bandit, self._block = bandit, (block := Block(program))
        scores, table, size = block.whole(bandit.scores.node), bandit.scores.table, program.capacity
        shared = (
            block.matrix(bandit.intents, np.int32),
            block.matrix(bandit.features, np.float64),
            np.zeros(size, np.uint64),
            block.matrix(bandit.outcome.rewards, np.float64),
            np.arange(size, dtype=np.int32) if table is None else scores,
            scores if table is None else table,
            block.whole(bandit.allowed) if bandit.allowed else no_extras(bandit.arms.size)[0],
            block.matrix(list(bandit.observed.columns.values()), np.float64),
            bandit.observed.rows,
            np.empty(len(bandit.observed.names)),
        )
        self.units = [Units(block.whole(player.context), *shared) for player in players]

    def draw(self, keys: Array, first: int, count: int) -> None:
        """Trials `first` to `first + count` of each repetition, one repetition after another."""
        self._block.run(keys, first, count)
        self._bandit.outcome.check_declared_bounds(self._block)
        if self._bandit.actors:
            compiled(fill_keys)(self.units[0].intents, self.units[0].keys[: count * len(keys)])

    def calls_for(self, units: int) -> list[Call]:
        keys = Call(compiled(fill_keys), (self.units[0].intents, self.units[0].keys))
        return self._block.calls_for(units) + [keys] * bool(self._bandit.actors)

    def shown(self, player: Player, rows: slice, first: int) -> Shown:
        """These rows of the block for a `PythonAgent`. The first is that trial, counted from 0."""
        block, units, bandit = self._block, self.units[0], self._bandit
        values: dict[str, Any] = {}
        for name, node in player.named.items():
            column, domain = block[node][rows].tolist(), node.domain
            values[name] = [domain.values[code] for code in column] if domain.finite else column
        contexts, shape = (
            block[player.context][rows].copy(),
            (rows.stop - rows.start, bandit.arms.size),
        )
        allowed = units.allowed[rows] > 0 if bandit.rules else np.broadcast_to(True, shape)
        by_unit = (matrix[:, rows].T.copy() for matrix in (units.intents, units.features))
        return Shown(first, values, contexts, next(by_unit), next(by_unit), allowed)

    def after(self, row: int, arm: int) -> dict[str, Any]:
        units = self.units[0]
        return self._bandit.observed.named(units.after[units.after_rows[arm], row].tolist())
