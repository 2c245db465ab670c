"""One thread's repetitions of one player, a lane each, in the plain loop or the compiled one."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit import Prior, Stop
from scmsim.bandit.stopping import AgentStoppedError
from scmsim.bandit.supply import Supply
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Call
from scmsim.model.domain import Array
from scmsim.play.compiled_loop import loop, memo_list
from scmsim.play.delayed import new_lag
from scmsim.play.interpreted_stepper import InterpretedStepper
from scmsim.play.loop import Loop, stepper_for
from scmsim.play.player import Player
from scmsim.play.prepared import BadChoiceError, Prepared
from scmsim.play.stepper import bad_choice, where
from scmsim.play.tally import RUNNING, Tally

_SECONDS_AN_ARM = 8e-6
_NO_RNG = np.zeros((1, 1), np.uint64)


class Schedule(NamedTuple):
    """Regret is recorded at the `marks`."""

    marks: Array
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
    #: For each, where its units begin in the block, or -1 if it has ended.
    starts: Array

    @property
    def running(self) -> Array:
        return np.flatnonzero(self.starts >= 0)


NO_TRIALS = Stretch(range(1), 0, 0, np.zeros(1, int))


class PlainLanes:
    def __init__(
        self,
        player: Player,
        supply: Supply,
        schedule: Schedule,
        played: Array,
        new_stepper: Callable[[int], Any] | None = None,
    ) -> None:
        """`played` takes the arm of each unit of the block. `new_stepper` is given the lane."""
        self._player, self._supply, self._schedule, self._played = player, supply, schedule, played
        self._units = supply.units(player.context, player.features)
        self._new_stepper = new_stepper or (
            lambda _: stepper_for(player.agent)(player.name, player.agent, player.problem)
        )
        self._playing: dict[int, tuple[Any, Loop]] = {}

    def calls(self, tally: Tally, prior: Prior, repetitions: int) -> Iterator[Call]:
        return iter(())

    def reset(self, count: int) -> None:
        self._playing.clear()

    def play(self, stretch: Stretch, tally: Tally, rngs: Array, prior: Prior) -> dict[int, Stop]:
        """Returns the lanes that stopped themselves, whose `tally.trials` it has set."""
        (repetitions, first, size, starts), (marks, delay, batch) = stretch, self._schedule
        stops, whole = {}, []
        for lane in stretch.running.tolist():
            if first == 0:
                if size == marks[-1]:
                    self._playing.clear()  # Those that end within this stretch need not be held.
                stepper = self._new_stepper(lane)
                stepper.repetition = repetitions[lane]
                stepper.start(rngs[lane], Prior._make(part[lane : lane + 1] for part in prior))
                self._playing[lane] = stepper, Loop(stepper, delay, batch)
            rows, arms = slice(starts[lane], starts[lane] + size), []
            cohort = self._supply.cohort(self._units, self._player.named, rows, first)
            try:
                for _, choice in self._playing[lane][1].play(cohort, range(size)):
                    arms.append(choice[0])
                whole.append(lane)
            except AgentStoppedError as ending:
                stops[lane], tally.trials[lane], one = ending.stop, first + len(arms), np.r_[lane]
                tally.add(self._units, one, starts[one], np.array([arms], int), first, marks)
            self._played[rows][: len(arms)] = arms
            if lane in stops or first + size == marks[-1]:
                tally.recommended[lane] = self.recommended(lane)
        lanes = np.array(whole, int)
        played = self._played[starts[lanes, None] + np.arange(size)]
        tally.add(self._units, lanes, starts[lanes], played, first, marks)
        return stops

    def recommended(self, lane: int) -> int:
        return self._playing[lane][0].recommended()  # type: ignore[no-any-return]

    def state(self) -> dict[str, Any]:
        return self._playing[0][0].state()  # type: ignore[no-any-return]


class CompiledLanes:
    def __init__(
        self, player: Player, supply: Supply, schedule: Schedule, played: Array, lanes: int
    ) -> None:
        assert player.compiled
        self._agent: Prepared = player.compiled
        self._schedule, self._played, self._state = schedule, played, self._agent.new_state(lanes)
        #: The state by name. Each array has a first axis of lanes.
        self.fields = SimpleNamespace(**dict(zip(self._agent.fields, self._state, strict=True)))
        self.units, size = supply.units(player.context, player.features), schedule.most_waiting
        self._lag = new_lag(*schedule[1:], self.units, size, lanes) if size else None
        self._plain = None
        if player.runs_in_python:
            stepper = partial(InterpretedStepper, self._agent, self._state)
            self._plain = PlainLanes(player, supply, schedule, played, stepper)
        self._in_python: PlainLanes | None = None
        self._memos: Any = None  # Of the units that still wait for their outcomes.

    def calls(self, tally: Tally, prior: Prior, repetitions: int) -> Iterator[Call]:
        if not self._is_small(repetitions, spending=False):
            arguments = self._arguments(NO_TRIALS, tally)
            yield self._agent.call(loop, self._state, _NO_RNG, arguments, prior)

    def warm_up(self, tally: Tally, prior: Prior) -> None:
        arguments = self._arguments(NO_TRIALS, tally)
        self._agent.play(loop, self._state, _NO_RNG.copy(), *arguments, prior=prior)

    def reset(self, count: int) -> None:
        self._agent.reset(self._state, count)
        self._in_python = self._plain if self._is_small(count) else None

    def play(self, stretch: Stretch, tally: Tally, rngs: Array, prior: Prior) -> dict[int, Stop]:
        if self._in_python:
            with np.errstate(all="ignore"):
                return self._in_python.play(stretch, tally, rngs, prior)
        agent, arguments, lanes = self._agent, self._arguments(stretch, tally), stretch.running
        try:
            agent.go_on(loop, self._state, rngs, arguments, prior, starting=stretch.first == 0)
        except BadChoiceError as mistake:
            lane = lanes[tally.trials[lanes] != RUNNING][-1]
            place = where(stretch.repetitions[lane], int(tally.trials[lane]) + 1)
            raise bad_choice(agent.name, mistake.arm, agent.problem, place) from None
        stopped = lanes[tally.trials[lanes] != RUNNING]
        stops = {lane: agent.stop_of(tally.recommended[lane]) for lane in stopped.tolist()}
        ended = lanes if stretch.first + stretch.size == self._schedule.marks[-1] else stopped
        tally.recommended[ended] = list(map(self.recommended, ended)) if agent.recommends else -1
        return stops

    def recommended(self, lane: int) -> int:
        return self._agent.recommended(self._state, lane)

    def state(self) -> dict[str, Any]:
        return self._agent.lane_of(self._state)

    def _is_small(self, repetitions: int, *, spending: bool = True) -> bool:
        if not self._plain or self._agent.is_loaded(loop):
            return False
        problem = self._agent.problem
        work = problem.arms + len(problem.intents) ** 2 / 4 + self._agent.state_bytes / 10**4
        seconds = _SECONDS_AN_ARM * work * repetitions * problem.horizon
        return WITHOUT_COMPILING.covers(seconds, spending=spending)

    def _arguments(self, stretch: Stretch, tally: Tally) -> tuple[Any, ...]:
        if self._lag and self._memos is None:
            size = len(self._lag.waiting.keys)
            self._memos = self._agent.play(memo_list, self._state, _NO_RNG, self.units, size)
        block = self.units, stretch.starts, stretch.first, stretch.size
        return *block, self._schedule.marks, tally, self._played, self._lag, self._memos
