"""One thread's repetitions of an index rule, which are played side by side."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from scmsim.bandit import Prior, Stop
from scmsim.bandit.indices.formula import Code, T
from scmsim.bandit.supply import Supply
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Call, compiled
from scmsim.model.domain import Array
from scmsim.play.indices.batch import LANES, Batch, Memory
from scmsim.play.indices.in_numpy import played_in_numpy
from scmsim.play.indices.loop import compiled_loop
from scmsim.play.lanes import NO_TRIALS, Schedule, Stretch
from scmsim.play.player import Player
from scmsim.play.tally import Tally


class IndexLanes:
    def __init__(
        self, player: Player, supply: Supply, schedule: Schedule, played: Array, lanes: int
    ) -> None:
        assert player.compiled
        assert player.side_by_side
        self._agent, (self._code, self._group_of) = player.compiled, player.side_by_side
        self._schedule, self._loop = schedule, compiled(compiled_loop(self._code))
        self._state, self._units = self._agent.new_state(lanes), supply.units(player.context)
        self._fields = own = SimpleNamespace(
            **dict(zip(self._agent.fields, self._state, strict=True))
        )
        self._batches = {
            start: Batch.around(own.beliefs[start : start + LANES], own.levels.shape[1], self._code)
            for start in range(0, lanes, LANES)
        }
        self._memories = {
            start: Memory.blank(schedule, player.window, min(LANES, lanes - start))
            for start in self._batches
        }
        self._whole_memory = Memory.blank(schedule, player.window, lanes)  # It is for NumPy.
        self._is_in_numpy = False
        self._compiled: Any = None

    def calls(self, tally: Tally, prior: Prior, repetitions: int) -> Iterator[Call]:
        if not self._is_small(repetitions, spending=False):
            yield Call(self._loop, self._arguments(self._groups(1), slice(0, 1), NO_TRIALS, tally))

    def reset(self, count: int) -> None:
        self._agent.reset(self._state, count)
        self._fields.levels[:, :T], self._is_in_numpy = self._fields.overall, self._is_small(count)

    def play(self, stretch: Stretch, tally: Tally, rngs: Array, prior: Prior) -> dict[int, Stop]:
        (_, first, size, starts), lanes, marks = stretch, stretch.running, self._schedule.marks
        groups = self._groups(starts.max() + size)
        try:
            if self._is_in_numpy:
                units, carried = self._units, (self._fields, self._whole_memory, rngs[:, 0])
                arms = played_in_numpy(self._code, units, groups, stretch, *carried)
                tally.add(units, lanes, starts[lanes], arms[lanes], first, marks)
            else:
                for start in np.unique(lanes // LANES * LANES).tolist():
                    some = slice(start, min(start + LANES, len(starts)))
                    self._play_batch(groups, some, stretch, tally, rngs)
        except FloatingPointError as fault:
            raise self._agent.failure(fault, self._state) from None
        if first + size == marks[-1] and self._agent.recommends:
            tally.recommended[lanes] = list(map(self.recommended, lanes))
        return {}

    def recommended(self, lane: int) -> int:
        self._fields.overall[lane] = self._fields.levels[lane, :T]
        return self._agent.recommended(self._state, lane)

    def state(self) -> dict[str, Any]:
        self._fields.overall[0] = self._fields.levels[0, :T]
        return self._agent.lane_of(self._state)

    def _play_batch(
        self, groups: Array, some: slice, stretch: Stretch, tally: Tally, rngs: Array
    ) -> None:
        batch, count = self._batches[some.start], some.stop - some.start
        levels = batch.levels.reshape(-1, LANES).T
        if stretch.first == 0:
            levels[:], batch.counters[:count] = self._fields.levels[some.start], rngs[some, 0]
        arguments = self._arguments(groups, some, stretch, tally)
        self._compiled = self._compiled or self._loop.specialised(*arguments)
        try:
            self._compiled(*arguments)
        finally:
            self._fields.levels[some] = levels[:count]

    def _is_small(self, repetitions: int, spending: bool = True) -> bool:
        if self._loop.is_loaded or not self._code.is_exact_in_numpy:
            return False
        seconds = _seconds_in_numpy(self._code, self._fields.arms, repetitions)
        return WITHOUT_COMPILING.covers(seconds * self._schedule.marks[-1], spending=spending)

    def _groups(self, count: int) -> Array:
        contexts, intents = self._units.contexts[:count], self._units.intents[:, :count]
        return self._group_of(self._fields, contexts, intents)  # type: ignore[no-any-return]

    def _arguments(
        self, groups: Array, some: slice, stretch: Stretch, tally: Tally
    ) -> tuple[Any, ...]:
        starts, own = stretch.starts[some], Tally._make([part[some] for part in tally])
        block = self._units, groups, np.flatnonzero(starts >= 0).astype(np.uint64), starts
        rest = self._schedule.marks, own, self._fields.anchored, self._batches[some.start]
        return *block, stretch.first, stretch.size, *rest, self._memories[some.start]


def _seconds_in_numpy(code: Code, arms: int, repetitions: int) -> float:
    """Of one trial."""
    operations = code.source.count("\n") + 40 + 60 * ("normal" in code.inputs)
    batches = -(-repetitions // LANES)
    return operations * (1e-6 * batches + 1e-9 * arms * repetitions)
