"""Run repetitions of several agents on one bandit. All of them meet the same units."""

import itertools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.agent import Agent, Prior
from scmsim.bandit.bandit import Bandit, nodes_of
from scmsim.bandit.participants import Sampler
from scmsim.bandit.supply import Supply, program_for
from scmsim.compiler.side_by_side import compile_together
from scmsim.engine.nodes import Node
from scmsim.engine.noise import stream_keys
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.indices.lanes import IndexLanes
from scmsim.play.indices.loop import LANES
from scmsim.play.lanes import CompiledLanes, PlainLanes, Schedule, Stretch
from scmsim.play.player import Player
from scmsim.play.priors import Questionnaire, no_prior
from scmsim.play.tally import Tally

_STATE_BYTES_AT_ONCE = 2**23
_PRIOR_UNITS_AT_ONCE = 2**17
# The plain loop is slow, and a run can stop or show progress only between blocks.
_PLAIN_UNITS_AT_ONCE = 2**12
_LEAST_SPAN, _LONGEST_SPAN = 48, 1040
#: Fewer repetitions are quicker one by one than side by side.
_FEWEST_LANES = 5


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
    ):
        """Regret is recorded at the `checkpoints`, and the arms' sums too at the `looks`.

        `repetitions` is about how many it will play.
        """
        self._bandit = nodes = nodes_of(bandit)
        self.checkpoints = checkpoints
        self.marks = np.union1d(checkpoints, np.array(looks, np.int64))
        self._schedule = Schedule(self.marks, np.full(len(self.marks), -1), delay, batch)
        self._schedule.looks[np.searchsorted(self.marks, looks)] = range(len(looks))
        self._horizon = horizon = int(checkpoints[-1])
        contexts: dict[Any, Node] = {}
        self.players = players = [
            Player(name, agent, bandit, horizon, contexts, self._schedule.most_waiting > 0)
            for name, agent in agents.items()
        ]
        seen = [node for player in players for node in player.features]
        seen += [node for player in players for node in (player.context, *player.named.values())]
        is_wide = repetitions >= _FEWEST_LANES and any(player.side_by_side for player in players)
        #: The repetitions that it had best be given at once.
        self.width = LANES if is_wide else 1
        self.program = program_for(nodes, seen, min(2**17, horizon * max(most_lanes, self.width)))
        sources = dict.fromkeys(player.source for player in players if player.source)
        limits, state_bytes = (
            [
                max(
                    self.program.capacity // horizon,
                    min(self.width, self.program.capacity // _LEAST_SPAN),
                )
            ],
            0,
        )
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
        self.width = min(self.width, self._lanes) if self._lanes >= _FEWEST_LANES else 1
        self._questionnaires = [
            Questionnaire(source, nodes, [p for p in players if p.source is source], self._lanes)
            for source in sources
        ]
        self._no_prior = {
            p: no_prior(self._lanes, len(nodes.actors), len(p.features)) for p in players
        }
        self._local = threading.local()
        unit_bytes = 4 * len(nodes.actors) + 8 * len(nodes.context) + 32
        waiting_bytes = len(agents) * self._schedule.most_waiting * unit_bytes
        self.state_bytes = self._lanes * state_bytes + waiting_bytes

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
            elif own[player]:
                lanes.play(Stretch(one, 0, 0), tally, np.zeros((1, 1), np.uint64), priors[player])

    def _tally(self, repetitions: int) -> Tally:
        sizes = self._bandit.arms.size, len(self.marks), int(self._schedule.looks.max()) + 1
        return Tally.empty(len(self.players), repetitions, *sizes)

    def run(
        self,
        seed: int,
        repetitions: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
        played: Array | None = None,
    ) -> Tally:
        """`advance` is told of the trials done. After `stop` is set the tally is incomplete.

        With one agent and one repetition, `played` takes each trial's arm, and ends it when full.
        """
        tally, keys = self._tally(len(repetitions)), stream_keys(seed, "world", repetitions)
        rngs = [
            stream_keys(seed, f"agent {p.name}", repetitions).reshape(-1, 1) for p in self.players
        ]
        workspace, horizon = self._workspace(), self._horizon if played is None else len(played)
        lanes = math.ceil(len(repetitions) / math.ceil(len(repetitions) / self._lanes))
        span = self.program.capacity // lanes
        if lanes > 1 and span < horizon:
            # Lanes a multiple of 4 KB apart would evict one another from the cache.
            span = min(span - (span - 16) % 32, _LONGEST_SPAN)
        for start in range(0, len(repetitions), lanes):
            some = slice(start, start + lanes)
            priors = self.priors(seed, repetitions[some])
            for first in range(0, horizon, span):
                stretch = Stretch(repetitions[some], first, min(span, horizon - first))
                workspace.supply.draw(keys[some], first, stretch.size)
                for i, player in enumerate(self.players):
                    if stop and stop.is_set():
                        return tally
                    workspace.lanes[i].play(
                        stretch, tally.of(i, some), rngs[i][some], priors[player]
                    )
                if played is not None:
                    played[first : first + stretch.size] = workspace.played[: stretch.size]
                advance(stretch.size * len(stretch.repetitions))
        return tally

    def recommended_after(self, counts: Array, agent: int, seed: int, repetition: int) -> int:
        """Play a repetition again up to where it stopped, with these `counts` of each arm."""
        player, workspace, one = (
            self.players[agent],
            self._workspace(),
            range(repetition, repetition + 1),
        )
        tally, prior = self._tally(1).of(agent, slice(1)), self.priors(seed, one)[player]
        keys, rngs = (stream_keys(seed, name, one) for name in ("world", f"agent {player.name}"))
        trials, span = int(counts.sum()), self.program.capacity
        for first in range(0, trials, span):
            stretch = Stretch(one, first, min(span, trials - first))
            workspace.supply.draw(keys, first, stretch.size)
            workspace.lanes[agent].play(stretch, tally, rngs.reshape(-1, 1), prior)
        if not np.array_equal(tally.sums[0, :, 0], counts):
            raise ScmsimError(
                f"Agent {player.name!r} chose otherwise when repetition {repetition:,} was played "
                "again, so what it would recommend at the stop is unknown. Let it draw only from "
                "the rng that start() is given."
            )
        return workspace.lanes[agent].recommended(0)

    def priors(self, seed: int, repetitions: range) -> dict[Player, Prior]:
        """For as many repetitions as a block has lanes."""
        priors, samplers = dict(self._no_prior), self._workspace().samplers
        for questionnaire, draw in zip(self._questionnaires, samplers, strict=True):
            priors |= questionnaire.priors(draw, seed, repetitions)
        return priors

    def _lanes_of(
        self, player: Player, shared: tuple[Supply, Schedule, Array]
    ) -> PlainLanes | CompiledLanes | IndexLanes:
        if not player.compiled:
            return PlainLanes(player, *shared)
        return (IndexLanes if player.side_by_side and self.width > 1 else CompiledLanes)(
            player, *shared, self._lanes
        )

    def _workspace(self) -> _Workspace:
        if not hasattr(self._local, "workspace"):
            supply = Supply(self._bandit, self.program)
            shared = supply, self._schedule, (played := np.zeros(self.program.capacity, np.int32))
            lanes = [self._lanes_of(player, shared) for player in self.players]
            samplers = [questionnaire.sampler() for questionnaire in self._questionnaires]
            self._local.workspace = _Workspace(supply, lanes, samplers, played)
        return self._local.workspace  # type: ignore[no-any-return]
