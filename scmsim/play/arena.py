"""Run repetitions of several agents on one bandit. All of them meet the same units."""

import bisect
import itertools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.agent import Agent, Prior
from scmsim.bandit.bandit import Bandit, nodes_of
from scmsim.bandit.participants import Sampler
from scmsim.bandit.stopping import HORIZON
from scmsim.bandit.supply import Supply, program_for
from scmsim.compiler.side_by_side import compile_together
from scmsim.engine.nodes import Node
from scmsim.engine.noise import stream_keys
from scmsim.model.domain import Array
from scmsim.play.entry import Entry
from scmsim.play.indices.batch import LANES
from scmsim.play.indices.lanes import IndexLanes
from scmsim.play.lanes import CompiledLanes, PlainLanes, Schedule, Stretch
from scmsim.play.player import Player
from scmsim.play.priors import Questionnaire, no_prior
from scmsim.play.tally import RUNNING, Tally

_STATE_BYTES_AT_ONCE = 2**23
_PRIOR_UNITS_AT_ONCE = 2**17
# The plain loop is slow, and a run can stop or show progress only between blocks.
_PLAIN_UNITS_AT_ONCE = 2**12
_LEAST_SPAN, _LONGEST_SPAN, _FIRST_SPAN = 48, 1040, 4096
#: Fewer repetitions are quicker one by one than side by side.
_FEWEST_LANES = 5
_WITH_PAUSES, _MOST_WAITING = 256, 2**18


class _Workspace(NamedTuple):
    """One thread's buffers."""

    supply: Supply
    lanes: list[PlainLanes | CompiledLanes | IndexLanes]
    samplers: list[Sampler]
    played: Array


class Arena:
    """Several short repetitions share a block of units, a lane each, to save calls from Python."""

    def __init__(
        self,
        bandit: Bandit,
        agents: Mapping[str, Agent],
        checkpoints: Array,
        most_lanes: int,
        delay: int = 0,
        batch: int = 1,
        looks: Sequence[int] = (),
        repetitions: int = 1,
        stages: Sequence[int] = (),
    ):
        """Regret is recorded at the `checkpoints`, and the arms' units at the `stages`.

        The `looks` are a stopping rule's. `repetitions` is about how many it will play.
        """
        self.bandit = nodes = nodes_of(bandit)
        self.checkpoints, self._looks, self._stages = checkpoints, looks, np.array(stages, int)
        self._schedule = Schedule(checkpoints, delay, batch)
        self._horizon = horizon = int(checkpoints[-1])
        contexts: dict[Any, Node] = {}
        self.players = players = [
            Player(name, agent, bandit, horizon, contexts, self._schedule.most_waiting > 0)
            for name, agent in agents.items()
        ]
        every = np.array([*looks, *(t for p in players if p.design for t in p.design.looks)], int)
        self._pauses = np.unique(np.r_[every, every - delay, self._stages, horizon]).tolist()
        #: The words for `Tally.reasons`.
        self.reasons = {0: HORIZON}
        seen = [node for player in players for node in player.features]
        seen += [node for player in players for node in (player.context, *player.named.values())]
        is_wide = repetitions >= _FEWEST_LANES and any(player.side_by_side for player in players)
        #: The repetitions that it had best be given at once. They share the cost of each pause.
        self.width = _WITH_PAUSES if len(self._pauses) > 1 else LANES if is_wide else 1
        self.program = program_for(nodes, seen, min(2**17, horizon * max(most_lanes, self.width)))
        sources = dict.fromkeys(player.source for player in players if player.source)
        capacity, state_bytes = self.program.capacity, 0
        limits = [max(capacity // horizon, min(self.width, repetitions, capacity // _LEAST_SPAN))]
        if waiting := self._schedule.most_waiting:
            limits.append(max(capacity, _MOST_WAITING) // waiting)
        for player in players:
            if player.source:
                sizes = player.problem.prior_size, player.problem.trial_size
                limits.append(_PRIOR_UNITS_AT_ONCE // max(sizes))
            if player.compiled:
                # With any prior data, like agents share one kernel only if all of them start.
                player.compiled.starts = bool(sources) or not player.is_idle_without_data
                limits.append(_STATE_BYTES_AT_ONCE // player.compiled.state_bytes)
                state_bytes += player.compiled.state_bytes
            else:
                limits.append(_PLAIN_UNITS_AT_ONCE // horizon)
        self._lanes = max(1, min(limits))
        self.width = min(self.width, self._lanes)
        self._is_side_by_side = is_wide and self._lanes >= _FEWEST_LANES
        self._is_plain = not all(player.compiled for player in players)
        self._questionnaires = [
            Questionnaire(source, nodes, [p for p in players if p.source is source], self._lanes)
            for source in sources
        ]
        self._no_prior = {
            p: no_prior(self._lanes, len(nodes.actors), len(p.features)) for p in players
        }
        self._local = threading.local()
        unit_bytes = 4 * len(nodes.actors) + 8 * len(nodes.context) + 32
        waiting_bytes = len(agents) * waiting * unit_bytes
        self.state_bytes = self._lanes * (state_bytes + waiting_bytes)

    def release(self) -> None:
        """Free every thread's buffers, as a sweep moves on to its next cell."""
        self._local = threading.local()

    def final_states(self) -> list[dict[str, Any]]:
        """After this thread has run one repetition."""
        return [lanes.state() for lanes in self._workspace().lanes]

    def compile(self, repetitions: int = 1, processes: int = 1) -> None:
        """Make the slow first calls on this thread, where Ctrl-C works, by playing no trial."""
        workspace, tally, one = self._workspace(), self._tally(1).of(0, slice(1)), range(1)
        pairs = list(zip(self.players, workspace.lanes, strict=True))
        own = {p: list(lanes.calls(tally, self._no_prior[p], repetitions)) for p, lanes in pairs}
        calls = workspace.supply.calls_for(repetitions * self._horizon)
        calls += [call for questionnaire in self._questionnaires for call in questionnaire.calls()]
        compile_together([*calls, *itertools.chain(*own.values())], processes)
        for call in workspace.supply.calls_for(repetitions * self._horizon):
            call.kernel.specialised(*call.arguments)
        priors = self.priors(0, one)
        workspace.supply.draw(stream_keys(0, "world", one), 0, 1)
        for player, lanes in pairs:
            if isinstance(lanes, IndexLanes):
                for call in own[player]:
                    call.kernel.specialised(*call.arguments)
            elif own[player] and isinstance(lanes, CompiledLanes):
                lanes.warm_up(tally, priors[player])

    def _tally(self, repetitions: int) -> Tally:
        sizes = self.bandit.arms.size, len(self.checkpoints), len(self._stages)
        return Tally.empty(len(self.players), repetitions, *sizes)

    def run(
        self,
        seed: int,
        repetitions: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
        *,
        rules: Sequence[Sequence[Callable[..., Any]]] = (),
        designs: Array | None = None,
        played: Array | None = None,
        chances: Array | None = None,
    ) -> Tally:
        """`advance` is told of the trials done. After `stop` is set the tally is incomplete.

        `rules` has the stopping rule of each agent and repetition, and `designs` takes their copies
        of a design. With one of each, `played` takes
        each trial's arm, and `chances` its propensity under a design.
        """
        tally, workspace = self._tally(len(repetitions)), self._workspace()
        lanes = math.ceil(len(repetitions) / math.ceil(len(repetitions) / self._lanes))
        for start in range(0, len(repetitions), lanes):
            some, first = slice(start, start + lanes), 0
            own = repetitions[some]
            keys, priors = stream_keys(seed, "world", own), self.priors(seed, own)
            entries = [
                Entry(player, its, tally.of(i, some), priors[player], seed, own, self.reasons)
                for i, (player, its) in enumerate(zip(self.players, workspace.lanes, strict=True))
            ]
            for i, entry in enumerate(entries):
                entry.start(self._looks, rules[i][some] if rules else None, self._schedule.delay)
            while len(running := np.flatnonzero((tally.trials[:, some] == RUNNING).any(axis=0))):
                size = self._span(first, len(running))
                workspace.supply.draw(keys[running], first, size)
                starts = np.full(len(own), -1)
                starts[running] = np.arange(len(running)) * size
                for entry in entries:
                    if stop and stop.is_set():
                        return tally
                    entry.play(Stretch(own, first, size, starts))
                if played is not None:
                    played[first : first + size] = workspace.played[:size]
                if chances is not None:
                    chances[first : first + size] = entries[0].chances(workspace.played[:size])
                first += size
                if first in self._stages:
                    tally.allocation[:, some, self._stages == first] = tally.sums[
                        :, some, None, :, 0
                    ]
                for entry in entries:
                    entry.look(first)
                left = len(running) - (tally.trials[:, some] == RUNNING).any(axis=0).sum()
                advance(size * len(running) + (self._horizon - first) * int(left))
            for i, entry in enumerate(entries):
                copies = entry.finish()
                if designs is not None:
                    designs[i, some] = copies
        tally.close(self.checkpoints, self._stages)
        return tally

    def _span(self, first: int, lanes: int) -> int:
        """How many trials to play before Python next has a turn."""
        span, rest = self.program.capacity // lanes, self._horizon - first
        if lanes > 1 and span < rest:
            # Lanes a multiple of 4 KB apart would evict one another from the cache.
            span = min(span - (span - 16) % 32, _LONGEST_SPAN)
        if self._horizon > self.program.capacity:  # Units drawn beyond an early stop are wasted.
            span = min(span, max(first, _FIRST_SPAN))
        pause: int = self._pauses[bisect.bisect(self._pauses, first)]
        return min(span, pause - first, _PLAIN_UNITS_AT_ONCE if self._is_plain else span)

    def priors(self, seed: int, repetitions: range) -> dict[Player, Prior]:
        """For as many repetitions as a block has lanes."""
        priors, samplers = dict(self._no_prior), self._workspace().samplers
        for questionnaire, draw in zip(self._questionnaires, samplers, strict=True):
            priors |= questionnaire.priors(draw, seed, repetitions)
        return priors

    def _lanes_of(
        self, player: Player, shared: tuple[Supply, Schedule, Array]
    ) -> PlainLanes | CompiledLanes | IndexLanes:
        if player.design:  # Its looks allow for the delay.
            shared = shared[0], Schedule(self.checkpoints, 0, 1), shared[2]
        if not player.compiled:
            return PlainLanes(player, *shared)
        return (IndexLanes if player.side_by_side and self._is_side_by_side else CompiledLanes)(
            player, *shared, self._lanes
        )

    def _workspace(self) -> _Workspace:
        if not hasattr(self._local, "workspace"):
            supply = Supply(self.bandit, self.program, self._lanes)
            shared = supply, self._schedule, (played := np.zeros(self.program.capacity, np.int32))
            lanes = [self._lanes_of(player, shared) for player in self.players]
            samplers = [questionnaire.sampler() for questionnaire in self._questionnaires]
            self._local.workspace = _Workspace(supply, lanes, samplers, played)
        return self._local.workspace  # type: ignore[no-any-return]
