"""Run repetitions of several agents through decisions or doses. All meet the same patients."""

import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit import Agent, Bandit
from scmsim.bandit.decisions.course import Columns, Course, Patients, drawn_ahead
from scmsim.engine.nodes import ancestors
from scmsim.engine.noise import stream_keys
from scmsim.model.domain import Array
from scmsim.play.decisions.history import History
from scmsim.play.decisions.player import DecisionPlayer, Playing
from scmsim.play.decisions.regimes import UNKNOWN, RegimeTally
from scmsim.play.lanes import Schedule

#: Each turn of the loop costs some calls from Python, which this many repetitions share.
_MOST_LANES, _PYTHON_LANES = 1024, 64
_MOST_BYTES, _VALUES_AT_ONCE, _LEAST_SPAN, _LONGEST_SPAN = 2**26, 2**21, 16, 256


class Played(NamedTuple):
    """Each array starts with [agent, repetition]."""

    totals: Array  # [(regret, realised regret, optimal patients, and each decision's regret)]
    curves: Array  # [(regret, optimal patients), mark], both cumulative
    regimes: Array  # [each decision's cells in turn]


class DecisionArena:
    def __init__(
        self,
        bandit: Bandit,
        agents: Mapping[str, Agent],
        checkpoints: Array,
        delay: int = 0,
        batch: int = 1,
    ) -> None:
        self.checkpoints, self._schedule = checkpoints, Schedule(checkpoints, delay, batch)
        self._horizon = horizon = int(checkpoints[-1])
        self.players = [
            DecisionPlayer(name, each, bandit, horizon) for name, each in agents.items()
        ]
        self.decisions = decisions = self.players[0].decisions
        wanted = [n for p in self.players for nodes in (*p.view.wanted(), p.scoring) for n in nodes]
        self._ahead = drawn_ahead(wanted, decisions.choices)
        self._values = len(self._ahead) + 4 * len(decisions.stages)
        self._values += len(ancestors(wanted, stop=self._ahead)) // 8
        lane_bytes = sum(map(self._bytes_of, self.players))
        most = _MOST_LANES if all(player.compiled for player in self.players) else _PYTHON_LANES
        self.width = int(np.clip(_MOST_BYTES // lane_bytes, 1, most))
        self.state_bytes = self.width * lane_bytes

    def run(
        self,
        seed: int,
        repetitions: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
        *,
        keeps_regimes: bool = False,
    ) -> Played:
        """`advance` is told of the trials done. After `stop` is set the result is incomplete."""
        played = self.new_results(len(repetitions), keeps_regimes)
        lanes = math.ceil(len(repetitions) / math.ceil(len(repetitions) / self.width))
        for start in range(0, len(repetitions), lanes):
            some = slice(start, start + lanes)
            own = Played._make(part[:, some] for part in played)
            self.play(seed, repetitions[some], own, stop, advance)
        return played

    def new_results(self, repetitions: int, keeps_regimes: bool) -> Played:
        stages, shape = self.decisions.stages, (len(self.players), repetitions)
        cells = self.decisions.cells if keeps_regimes and self.decisions.has_tables else 0
        curves = np.zeros((*shape, 2, len(self.checkpoints)))
        regimes = np.full((*shape, cells), UNKNOWN, np.int16)
        return Played(np.zeros((*shape, 3 + len(stages))), curves, regimes)

    def play(
        self,
        seed: int,
        repetitions: range,
        out: Played,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
        *,
        on_choices: Callable[[Any, int], None] | None = None,
        is_whole: bool = False,
    ) -> list[Playing]:
        """Side by side. If `is_whole`, the histories keep every patient."""
        lanes, choices = len(repetitions), self.decisions.choices
        span = int(np.clip(_VALUES_AT_ONCE // (lanes * self._values), _LEAST_SPAN, _LONGEST_SPAN))
        span, known = min(span, self._horizon), [*self._ahead, *choices]
        patients, keys = (
            Patients(self._ahead, lanes * span),
            stream_keys(seed, "world", repetitions),
        )
        entries, scoring = [], {}
        for player in self.players:
            held = self._horizon if is_whole else self._held_by(player)
            ring = span * (1 + math.ceil(held / span))
            history = History.empty(player.view.problem, ring, lanes, logs=on_choices is not None)
            course, keeps = Course(player.view.wanted(), known, lanes), out.regimes.size > 0
            entries.append(
                Playing(player, course, history, self._schedule, seed, repetitions, keeps)
            )
            if player.scores.best not in scoring:
                scoring[player.scores.best] = Course([player.scoring], known, lanes * span)
        for first in range(0, self._horizon, span):
            patients.draw(keys, first, count := min(span, self._horizon - first))
            for i, (player, entry) in enumerate(zip(self.players, entries, strict=True)):
                if stop and stop.is_set():
                    return entries
                entry.play(patients, first, count, on_choices)
                rows, columns = entry.rows(first, count), patients.all()
                for place, stage in enumerate(self.decisions.stages):
                    columns[stage.choice] = stage.coded(entry.history.arms[rows, place].ravel())
                scoring[player.scores.best].take(0, columns, lanes * count)
                outcomes = entry.history.outcomes[rows]
                self._score(player, columns, outcomes, first, out.totals[i], out.curves[i])
            advance(lanes * count)
        for i, entry in enumerate(entries):
            if (regimes := entry.regimes()) is not None:
                out.regimes[i] = regimes
        return entries

    def _score(
        self,
        player: DecisionPlayer,
        columns: Columns,
        outcomes: Array,
        first: int,
        totals: Array,
        curves: Array,
    ) -> None:
        """Patient by patient, so that the sums are the same however the trials are cut."""
        *gaps, best, mistakes = (columns[node].reshape(outcomes.shape) for node in player.scoring)
        steps = np.stack([sum(gaps), best - outcomes, mistakes == 0, *gaps], axis=1)
        running, marks = totals.T.copy(), self.checkpoints
        mark = int(np.searchsorted(marks, first, "right"))
        for trial, step in enumerate(steps, first + 1):
            running += step
            if trial == marks[mark]:
                curves[:, :, mark], mark = running[[0, 2]].T, mark + 1
        totals[:] = running.T

    def _held_by(self, player: DecisionPlayer) -> int:
        return self._horizon if any(player.view.classes) else self._schedule.most_waiting

    def _bytes_of(self, player: DecisionPlayer) -> int:
        problem = player.view.problem
        patient = sum(part.nbytes for part in History.empty(problem, 1, 1))
        state = player.compiled.state_bytes if player.compiled else 0
        state += 8 * RegimeTally.size_for(player.view) * player.has_regime
        records = 8 * problem.prior_size * (2 * len(problem.decisions) + 1)
        return state + records + 2 * patient * (self._held_by(player) + _LEAST_SPAN)
