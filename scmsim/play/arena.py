"""Run repetitions of several agents on one bandit. All of them meet the same units."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.agent import Agent
from scmsim.bandit.bandit import Bandit
from scmsim.compiler.kernel import compiled
from scmsim.engine.nodes import Node, as_reals
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program
from scmsim.intents.keys import fill_keys
from scmsim.model.domain import Array
from scmsim.play.player import Player, continuous_context
from scmsim.play.priors import Questionnaire, no_prior

_STATE_BYTES_AT_ONCE = 2**23
_PRIOR_UNITS_AT_ONCE = 2**17


class Tally(NamedTuple):
    totals: Array  # [agent, repetition, (regret, realised regret, optimal choices)]
    curves: Array  # [agent, repetition, (regret, optimal choices), checkpoint], both cumulative


class _Workspace(NamedTuple):
    """One thread's buffers, and what each agent is given of them."""

    block: Block
    worlds: list[Any]
    states: list[list[Any]]
    rings: list[Any]
    samplers: list[Any]
    intents: Array
    row_keys: Array
    played: Array


class Arena:
    """Short repetitions run several to a block, as lanes, so that Python is seldom needed."""

    def __init__(
        self,
        bandit: Bandit,
        agents: Mapping[str, Agent],
        checkpoints: Array,
        most_lanes: int,
        delay: int = 0,
        batch: int = 1,
    ):
        self._bandit, self.checkpoints = bandit, checkpoints
        self._lag = (delay, batch) if delay or batch > 1 else None
        self._horizon = horizon = int(checkpoints[-1])
        views: dict[Any, Node] = {}
        self.players = [
            Player(name, agent, bandit, horizon, views, bool(self._lag))
            for name, agent in agents.items()
        ]
        self._features = [as_reals(node) for node in continuous_context(bandit)]
        outputs = [*bandit._intents, *self._features, *bandit._outcome.rewards, bandit._scores.node]
        self._program = Program([*outputs, *views.values()], most=min(2**17, horizon * most_lanes))
        sources = dict.fromkeys(player.source for player in self.players if player.source)
        limits = [self._program.capacity // horizon]
        limits += [
            _STATE_BYTES_AT_ONCE // player.state_bytes
            for player in self.players
            if player.state_bytes
        ]
        limits += [
            _PRIOR_UNITS_AT_ONCE // max(player.problem.prior_size, player.problem.trial_size)
            for player in self.players
            if player.source
        ]
        self._lanes = max(1, min(limits))
        self._questionnaires = [
            Questionnaire(
                source,
                bandit,
                self._features,
                [p for p in self.players if p.source is source],
                self._lanes,
            )
            for source in sources
        ]
        self._no_prior = no_prior(self._lanes, len(bandit.intents), len(self._features))
        self._local = threading.local()
        self.state_bytes = self._lanes * sum(player.state_bytes for player in self.players)
        self.state_bytes += (
            len(agents) * self._ring_size * (4 * len(bandit.intents) + 8 * len(self._features) + 32)
        )

    @property
    def _ring_size(self) -> int:
        return min(sum(self._lag), self._horizon) if self._lag else 0

    def release(self) -> None:
        """Free every thread's buffers, as a sweep moves on to its next cell."""
        self._local = threading.local()

    def final_states(self) -> list[dict[str, Any]]:
        """After this thread has run one repetition."""
        return [
            p.state_of(state)
            for p, state in zip(self.players, self._workspace().states, strict=True)
        ]

    def compile(self) -> None:
        """Play one trial, so that the slow first call is on this thread, where Ctrl-C works."""
        self.run(0, range(1), trials=1)

    def run(
        self,
        seed: int,
        repetitions: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
        trials: int | None = None,
        played: Array | None = None,
    ) -> Tally:
        """`advance` is told of the trials done. After `stop` is set the tally is incomplete.

        With one agent and one repetition, `played` can take each trial's arm.
        """
        shape = (len(self.players), len(repetitions))
        tally = Tally(np.zeros((*shape, 3)), np.zeros((*shape, 2, len(self.checkpoints))))
        keys = stream_keys(seed, "world", repetitions)
        rngs = [
            stream_keys(seed, f"agent {p.name}", repetitions).reshape(-1, 1) for p in self.players
        ]
        block, worlds, states, rings, draws, intents, row_keys, arms = self._workspace()
        horizon, span = trials or self._horizon, self._program.capacity
        for start in range(0, len(repetitions), self._lanes):
            lanes = slice(start, start + self._lanes)
            priors = dict.fromkeys(self.players, self._no_prior)
            for questionnaire, draw in zip(self._questionnaires, draws, strict=True):
                priors |= questionnaire.priors(draw, seed, repetitions[lanes])
            memos = [None] * len(self.players)
            for first in range(0, horizon, span):
                count = min(span, horizon - first)
                block.run(keys[lanes], first, count)
                self._bandit._outcome.check_declared_bounds(block)
                if self._bandit.intents:
                    compiled(fill_keys)(intents, row_keys[: count * len(keys[lanes])])
                for i, player in enumerate(self.players):
                    if stop and stop.is_set():
                        return tally
                    if first == 0:
                        player.reset(states[i], len(keys[lanes]))
                    shared = (worlds[i], priors[player], first, count, self.checkpoints)
                    memos[i] = player.play(
                        shared,
                        rngs[i][lanes],
                        tally.totals[i, lanes],
                        tally.curves[i, lanes],
                        (rings[i], memos[i]),
                        states[i],
                    )
                if played is not None:
                    played[first : first + count] = arms[:count]
                advance(count * len(keys[lanes]))
        return tally

    def _workspace(self) -> _Workspace:
        local = self._local
        if not hasattr(local, "workspace"):
            bandit, block = self._bandit, Block(self._program)
            scores = bandit._scores
            if scores.table is None:
                rows, table = (
                    np.arange(self._program.capacity, dtype=np.int32),
                    block.whole(scores.node),
                )
            else:
                rows, table = block.whole(scores.node), scores.table
            intents = block.matrix(bandit._intents, np.int32)
            features = block.matrix(self._features, np.float64)
            outcomes = block.matrix(bandit._outcome.rewards, np.float64)
            row_keys = np.zeros(self._program.capacity, np.uint64)
            played = np.empty(self._program.capacity, np.int32)
            worlds = [
                (block.whole(p.context), intents, features, outcomes, rows, table, row_keys, played)
                for p in self.players
            ]
            local.workspace = _Workspace(
                block,
                worlds,
                [player.allocate(self._lanes) for player in self.players],
                [self._rings(len(intents), len(features)) for _ in self.players],
                [questionnaire.sampler() for questionnaire in self._questionnaires],
                intents,
                row_keys,
                played,
            )
        return local.workspace  # type: ignore[no-any-return]

    def _rings(self, actors: int, features: int) -> tuple[Any, ...] | None:
        """For units whose outcomes are awaited: their context and intents, outcome and features."""
        if not self._lag:
            return None
        size = self._ring_size
        return *self._lag, np.empty((1 + actors, size), np.int32), np.empty((1 + features, size))
