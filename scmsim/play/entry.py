"""One player in some repetitions that are played together, from their start to their ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.bandit import Prior, Stop
from scmsim.bandit.stopping import HORIZON
from scmsim.engine.noise import address, stream_keys
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.lanes import Stretch
from scmsim.play.looks.asking import Design, StoppingRule
from scmsim.play.looks.randomiser import best_over_contexts, chances_of
from scmsim.play.player import Player
from scmsim.play.stepper import where
from scmsim.play.tally import RUNNING, Tally


@dataclass
class Entry:
    player: Player
    lanes: Any
    tally: Tally
    prior: Prior
    seed: int
    repetitions: range
    #: It adds the words of each code that it puts in the tally.
    reasons: dict[int, str]

    def start(
        self, looks: Sequence[int], rules: Sequence[Callable[..., Any]] | None, delay: int
    ) -> None:
        name, design, repetitions = self.player.name, self.player.design, self.repetitions
        self._rngs = stream_keys(self.seed, f"agent {name}", repetitions).reshape(-1, 1)
        self.lanes.reset(len(repetitions))
        self._design, self._rule = None, None
        shared = delay, self.player.problem, repetitions
        if design:
            self._design = Design(name, design, *shared)
            keys = stream_keys(self.seed, f"design {name}", repetitions)
            self._design.start(self.lanes.fields, keys)
        if rules:
            subject = f"For agent {name!r}, the stopping rule"
            self._rule = StoppingRule(subject, rules, looks, *shared)

    def play(self, stretch: Stretch) -> None:
        if len(self._running()):
            own = stretch._replace(
                starts=np.where(self.tally.trials == RUNNING, stretch.starts, -1)
            )
            for lane, stop in self.lanes.play(own, self.tally, self._rngs, self.prior).items():
                self._end(lane, stop)

    def look(self, trial: int) -> None:
        """Once that many units have been treated. A design is asked before a stopping rule."""
        tally, stops = self.tally, {}
        if self._design:
            stops = self._design.stops(trial, self._running(), self.lanes.fields)
            tally.trials[list(stops)] = trial
        if self._rule:
            stops |= self._rule.stops(trial, self._running(), tally.sums, tally.origins)
        is_last = trial == self.player.problem.horizon
        for lane, stop in stops.items():
            tally.trials[lane] = trial
            if self.player.recommends and not is_last:
                tally.recommended[lane] = self.lanes.recommended(lane)
            self._end(lane, stop)
        if is_last:
            tally.trials[self._running()] = trial

    def finish(self) -> list[Any]:
        """Returns each repetition's copy of the design, if it is one."""
        if not self._design:
            return [None] * len(self.repetitions)
        sums = self.lanes.fields.sums
        # Weights that differ by context, or eligibility that does, confound the arms' plain means.
        if sums.shape[1] > 1 or self.lanes.fields.eligible_only:
            for lane in np.flatnonzero(self.tally.recommended < 0):
                self.tally.recommended[lane] = best_over_contexts(sums[lane])
        return self._design.copies

    def chances(self, arms: Array) -> Array:
        """Of the arms that a design's first lane has just played."""
        units = self.lanes.units
        weights = self.lanes.fields.weights[0, units.contexts[: len(arms)]]
        allowed = units.allowed[: len(arms)] > 0 if len(units.allowed) else np.True_
        return chances_of(arms, weights, np.broadcast_to(allowed, weights.shape))

    def _running(self) -> Array:
        return np.flatnonzero(self.tally.trials == RUNNING)

    def _end(self, lane: int, stop: Stop) -> None:
        code = self.tally.reasons[lane] = 0 if stop.reason == HORIZON else address(stop.reason) >> 1
        self.reasons[code], arms = stop.reason, self.player.problem.arms
        if stop.arm is None:
            return
        if not (isinstance(stop.arm, int | np.integer | np.bool_) and 0 <= stop.arm < arms):
            place = where(self.repetitions[lane], int(self.tally.trials[lane]))
            raise ScmsimError(
                f"Agent {self.player.name!r} was stopped with the unknown arm {stop.arm!r}{place}. "
                f"Arms are numbered from 0 to {arms - 1}, whatever the treatment's values."
            )
        self.tally.recommended[lane] = stop.arm
