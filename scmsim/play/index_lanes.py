"""One thread's repetitions of an index rule, which are played side by side."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from scmsim.bandit import Prior
from scmsim.bandit.indices.formula import Code, T
from scmsim.bandit.supply import Supply
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Call, compiled
from scmsim.model.domain import Array
from scmsim.play import index_loop
from scmsim.play.compiled_loop import score_played
from scmsim.play.index_loop import LANES
from scmsim.play.lanes import Schedule, Stretch
from scmsim.play.player import Player
from scmsim.play.tally import Tally


class IndexLanes:
    def __init__(
        self, player: Player, supply: Supply, schedule: Schedule, played: Array, lanes: int
    ) -> None:
        assert player.compiled
        assert player.side_by_side
        self._agent, (self._code, self._group_of) = player.compiled, player.side_by_side
        self._schedule, self._played = schedule, played
        self._state, self._units = self._agent.new_state(lanes), supply.units(player.context)
        self._fields = SimpleNamespace(**dict(zip(self._agent.fields, self._state, strict=True)))
        self._loop, self._scoring = (
            compiled(index_loop.compiled_loop(self._code)),
            compiled(score_played),
        )
        size = self._fields.arms * LANES
        self._levels = _aligned((self._fields.levels.shape[1], LANES))
        self._scratch = (
            _aligned((index_loop.OWN_ROWS, size)),
            _aligned(index_loop.LEADING_ROWS * LANES),
            _aligned((2, LANES), np.uint64),
        )

    def calls(self, tally: Tally, prior: Prior, repetitions: int) -> Iterator[Call]:
        if not self._is_small(repetitions, int(self._schedule.marks[-1]), spending=False):
            arguments = self._arguments(slice(1), 0, np.zeros(1, np.uint64))
            yield Call(self._loop, (*arguments, self._levels.ravel(), self._played, *self._scratch))
            yield Call(self._scoring, self._to_score(0, 0, tally))

    def play(self, stretch: Stretch, tally: Tally, rngs: Array, prior: Prior) -> None:
        (repetitions, first, size), fields = stretch, self._fields
        count, marks = len(repetitions), self._schedule.marks
        if first == 0:
            self._agent.reset(self._state, count)
        is_small = self._is_small(count, size)
        for start in range(0, count, count if is_small else LANES):
            some = slice(start, count if is_small else min(start + LANES, count))
            levels = np.empty((len(self._levels), count)) if is_small else self._levels
            own, played = levels[:, : some.stop - start], self._played[start * size :]
            counters = np.resize(rngs[some], len(levels.T))
            own[:], own[:T] = fields.levels[some].T, fields.overall[some].T
            arguments = self._arguments(some, size, counters)
            try:
                if is_small:
                    index_loop.play_in_numpy(self._code, *arguments, levels, played)
                else:
                    self._loop(*arguments, levels.ravel(), played, *self._scratch)
            except FloatingPointError as fault:
                fields.levels[some] = own.T
                raise self._agent.failure(fault, self._state) from None
            fields.overall[some], rngs[some, 0] = own[:T].T, counters[: len(own.T)]
        if is_small:
            arms = self._played[: count * size].reshape(count, size)
            tally.add(self._units, arms, first, marks, self._schedule.looks)
        else:
            self._scoring(*self._to_score(first, size, tally))
        if first + size == marks[-1] and self._agent.recommends:
            tally.recommended[:] = [self.recommended(lane) for lane in range(count)]

    def recommended(self, lane: int) -> int:
        return self._agent.recommended(self._state, lane)

    def state(self) -> dict[str, Any]:
        return self._agent.lane_of(self._state)

    def _is_small(self, repetitions: int, trials: int, spending: bool = True) -> bool:
        if self._loop.is_loaded or not self._code.is_exact_in_numpy:
            return False
        seconds = _seconds_in_numpy(self._code, self._fields.arms, repetitions) * trials
        return WITHOUT_COMPILING.covers(seconds, spending=spending)

    def _arguments(
        self, some: slice, size: int, counters: Array
    ) -> tuple[Array, Array, int, int, bool, Array, Array]:
        units, rows = self._units, slice((some.start or 0) * size, some.stop * size)
        groups = self._group_of(self._fields, units.contexts[rows], units.intents[:, rows])
        beliefs = self._fields.beliefs[some]
        return groups, units.rewards, rows.start, size, self._fields.anchored, beliefs, counters

    def _to_score(self, first: int, size: int, tally: Tally) -> tuple[Any, ...]:
        return self._units, first, size, *self._schedule[:2], tally, self._played


def _seconds_in_numpy(code: Code, arms: int, repetitions: int) -> float:
    """Of one trial."""
    operations = code.source.count("\n") + 40 + 60 * ("normal" in code.inputs)
    batches = -(-repetitions // LANES)
    return operations * (1e-6 * batches + 1e-9 * arms * repetitions)


def _aligned(shape: Any, dtype: type = float) -> Array:
    """Zeros that start on a cache line, as a vector that straddles two takes twice as long."""
    room = np.zeros(np.prod(shape) + 8, dtype)
    return room[-room.ctypes.data // 8 % 8 :][: np.prod(shape)].reshape(shape)
