"""One thread's repetitions of an index rule, which are played side by side."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from scmsim.bandit import Prior
from scmsim.bandit.indices.formula import Code, T
from scmsim.bandit.supply import Supply
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Call, compiled
from scmsim.model.domain import Array
from scmsim.play.indices.in_numpy import played_in_numpy
from scmsim.play.indices.loop import LANES, Batch, compiled_loop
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
        self._schedule, self._loop = schedule, compiled(compiled_loop(self._code))
        self._state, self._units = self._agent.new_state(lanes), supply.units(player.context)
        self._fields = own = SimpleNamespace(
            **dict(zip(self._agent.fields, self._state, strict=True))
        )
        self._batches = {
            start: Batch.around(own.beliefs[start : start + LANES], own.levels.shape[1], self._code)
            for start in range(0, lanes, LANES)
        }
        self._is_in_numpy = False
        self._compiled: Any = None

    def calls(self, tally: Tally, prior: Prior, repetitions: int) -> Iterator[Call]:
        if not self._is_small(repetitions, spending=False):
            yield Call(self._loop, self._arguments(self._groups(1), 0, 0, 0, tally))

    def play(self, stretch: Stretch, tally: Tally, rngs: Array, prior: Prior) -> None:
        (repetitions, first, size), fields = stretch, self._fields
        count, groups = len(repetitions), self._groups(len(repetitions) * size)
        if first == 0:
            self._agent.reset(self._state, count)
            fields.levels[:, :T], self._is_in_numpy = fields.overall, self._is_small(count)
        try:
            if self._is_in_numpy:
                arms = played_in_numpy(self._code, self._units, groups, size, fields, rngs[:, 0])
                tally.add(self._units, arms, first, *self._schedule[:2])
            else:
                for start in range(0, count, LANES):
                    self._play_batch(groups, start, stretch, tally, rngs)
        except FloatingPointError as fault:
            raise self._agent.failure(fault, self._state) from None
        if first + size == self._schedule.marks[-1] and self._agent.recommends:
            tally.recommended[:] = [self.recommended(lane) for lane in range(count)]

    def recommended(self, lane: int) -> int:
        self._fields.overall[lane] = self._fields.levels[lane, :T]
        return self._agent.recommended(self._state, lane)

    def state(self) -> dict[str, Any]:
        self._fields.overall[0] = self._fields.levels[0, :T]
        return self._agent.lane_of(self._state)

    def _play_batch(
        self, groups: Array, start: int, stretch: Stretch, tally: Tally, rngs: Array
    ) -> None:
        batch, some = self._batches[start], slice(start, min(start + LANES, len(rngs)))
        levels = batch.levels.reshape(-1, LANES).T
        if stretch.first == 0:
            levels[:] = self._fields.levels[start]
            batch.counters[: some.stop - start] = rngs[some, 0]
        own = Tally._make([part[some] for part in tally])
        arguments = self._arguments(groups, start, stretch.first, stretch.size, own)
        self._compiled = self._compiled or self._loop.specialised(*arguments)
        try:
            self._compiled(*arguments)
        finally:
            self._fields.levels[some] = levels[: some.stop - start]

    def _is_small(self, repetitions: int, spending: bool = True) -> bool:
        if self._loop.is_loaded or not self._code.is_exact_in_numpy:
            return False
        seconds = _seconds_in_numpy(self._code, self._fields.arms, repetitions)
        return WITHOUT_COMPILING.covers(seconds * self._schedule.marks[-1], spending=spending)

    def _groups(self, count: int) -> Array:
        contexts, intents = self._units.contexts[:count], self._units.intents[:, :count]
        return self._group_of(self._fields, contexts, intents)  # type: ignore[no-any-return]

    def _arguments(
        self, groups: Array, start: int, first: int, size: int, tally: Tally
    ) -> tuple[Any, ...]:
        block = self._units, groups, start * size, first, size
        return *block, *self._schedule[:2], tally, self._fields.anchored, self._batches[start]


def _seconds_in_numpy(code: Code, arms: int, repetitions: int) -> float:
    """Of one trial."""
    operations = code.source.count("\n") + 40 + 60 * ("normal" in code.inputs)
    batches = -(-repetitions // LANES)
    return operations * (1e-6 * batches + 1e-9 * arms * repetitions)
