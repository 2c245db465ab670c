"""One thread's repetitions of one player, a lane each, in the plain loop or the compiled one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit import Prior
from scmsim.bandit.supply import Supply
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Call
from scmsim.model.domain import Array
from scmsim.play.compiled_loop import REFUSED
from scmsim.play.delayed import new_lag
from scmsim.play.interpreted_stepper import InterpretedStepper
from scmsim.play.loop import Loop, stepper_for
from scmsim.play.player import Player
from scmsim.play.prepared import BadChoiceError, Prepared
from scmsim.play.stepper import bad_choice, where
from scmsim.play.tally import Tally

_SECONDS_AN_ARM = 8e-6


class Schedule(NamedTuple):
    """Regret is recorded at the `marks`, and the arms' sums too where `looks` has a place."""

    marks: Array
    looks: Array
    delay: int
    batch: int

    @property
    def most_waiting(self) -> int:
        is_delayed = self.delay or self.batch > 1
        return min(self.delay + self.batch, int(self.marks[-1])) if is_delayed else 0


class Stretch(NamedTuple):
    """Trials `first` to `first + size` of some repetitions."""

    repetitions: range
    first: int
    size: int


class PlainLanes:
    def __init__(self, player: Player, supply: Supply, schedule: Schedule, played: Array) -> None:
        """`played` takes the arm of each unit of the block."""
        self._player, self._supply, self._schedule, self._played = player, supply, schedule, played
        self._units = supply.units(player.context, player.features)
        self._playing: dict[int, tuple[Any, Loop]] = {}

    def calls(self, tally: Tally, prior: Prior, repetitions: int) -> Iterator[Call]:
        return iter(())

    def play(self, stretch: Stretch, tally: Tally, rngs: Array, prior: Prior) -> None:
        (repetitions, first, size), player = stretch, self._player
        marks, looks, delay, batch = self._schedule
        for lane, repetition in enumerate(repetitions):
            # Repetitions that end within this stretch need not be held all at once.
            place = 0 if size == marks[-1] else lane
            if first == 0:
                stepper: Any = self._new_stepper()
                stepper.repetition = repetition
                stepper.start(rngs[lane], Prior._make(part[lane : lane + 1] for part in prior))
                self._playing[place] = stepper, Loop(stepper, delay, batch)
            rows, loop = slice(lane * size, (lane + 1) * size), self._playing[place][1]
            cohort = self._supply.cohort(self._units, player.named, rows, first)
            self._played[rows] = [choice[0] for _, choice in loop.play(cohort, range(size))]
            if first + size == marks[-1]:
                tally.recommended[lane] = self.recommended(place)
        arms = self._played[: len(repetitions) * size].reshape(-1, size)
        tally.add(self._units, arms, first, marks, looks)

    def recommended(self, lane: int) -> int:
        return self._playing[lane][0].recommended()  # type: ignore[no-any-return]

    def state(self) -> dict[str, Any]:
        return self._playing[0][0].state()  # type: ignore[no-any-return]

    def _new_stepper(self) -> Any:
        player = self._player
        if player.compiled:
            return InterpretedStepper(player.compiled)
        return stepper_for(player.agent)(player.name, player.agent, player.problem)


class CompiledLanes:
    def __init__(
        self, player: Player, supply: Supply, schedule: Schedule, played: Array, lanes: int
    ) -> None:
        assert player.compiled
        self._agent: Prepared = player.compiled
        self._driver, self._schedule, self._played = player.driver, schedule, played
        self._state, self._units = (
            self._agent.new_state(lanes),
            supply.units(player.context, player.features),
        )
        size = schedule.most_waiting
        self._lag = new_lag(schedule.delay, schedule.batch, self._units, size) if size else None
        self._plain = (
            PlainLanes(player, supply, schedule, played) if player.runs_in_python else None
        )
        self._in_python: PlainLanes | None = None
        self._memos: Any = None  # Of the units that still wait for their outcomes.

    def calls(self, tally: Tally, prior: Prior, repetitions: int) -> Iterator[Call]:
        if self._is_small(repetitions, spending=False):
            return
        arguments, rngs = self._arguments(0, 1, tally), np.zeros((1, 1), np.uint64)
        yield self._agent.call(self._driver, self._state, rngs, arguments, prior)

    def play(self, stretch: Stretch, tally: Tally, rngs: Array, prior: Prior) -> None:
        (repetitions, first, size), agent = stretch, self._agent
        if first == 0:
            self._in_python = self._plain if size and self._is_small(len(repetitions)) else None
        if self._in_python:
            with np.errstate(all="ignore"):
                self._in_python.play(stretch, tally, rngs, prior)
            return
        arguments = self._arguments(first, size, tally)
        try:
            self._memos = agent.play(
                self._driver, self._state, rngs, *arguments, prior=prior, starting=first == 0
            )
        except BadChoiceError as mistake:
            lane, trial = divmod(int((self._played == REFUSED).argmax()), size)
            self._played[:] = 0
            place = where(repetitions[lane], first + trial + 1)
            raise bad_choice(agent.name, mistake.arm, agent.problem, place) from None
        if first + size == self._schedule.marks[-1] and agent.recommends:
            tally.recommended[:] = [self.recommended(lane) for lane in range(len(rngs))]

    def recommended(self, lane: int) -> int:
        if self._in_python:
            return self._in_python.recommended(lane)
        return self._agent.recommended(self._state, lane)

    def state(self) -> dict[str, Any]:
        return self._in_python.state() if self._in_python else self._agent.lane_of(self._state)

    def _is_small(self, repetitions: int, *, spending: bool = True) -> bool:
        if not self._plain or self._agent.is_loaded(self._driver):
            return False
        problem = self._agent.problem
        work = problem.arms + len(problem.intents) ** 2 / 4 + self._agent.state_bytes / 10**4
        seconds = _SECONDS_AN_ARM * work * repetitions * problem.horizon
        return WITHOUT_COMPILING.covers(seconds, spending=spending)

    def _arguments(self, first: int, size: int, tally: Tally) -> tuple[Any, ...]:
        marks, looks, memos = *self._schedule[:2], self._memos if first else None
        return self._units, first, size, marks, looks, tally, self._played, self._lag, memos
