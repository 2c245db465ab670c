"""Run repetitions of several agents on one bandit. All of them meet the same units."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.agent import Agent
from scmsim.bandit.bandit import Bandit
from scmsim.bandit.player import Player, continuous_context
from scmsim.bandit.priors import Questionnaire, no_prior
from scmsim.engine.nodes import Node, as_reals
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program
from scmsim.model.domain import Array

_STATE_BYTES_AT_ONCE = 2**23
_PRIOR_UNITS_AT_ONCE = 2**17


class Tally(NamedTuple):
    totals: Array  # [agent, repetition, (regret, realised regret, optimal choices)]
    curves: Array  # [agent, repetition, (regret, optimal choices), checkpoint], both cumulative


class Arena:
    """Short repetitions run several to a block, as lanes, so that Python is seldom needed."""

    def __init__(
        self, bandit: Bandit, agents: Mapping[str, Agent], checkpoints: Array, most_lanes: int
    ):
        self._bandit, self._checkpoints = bandit, checkpoints
        self._horizon = horizon = int(checkpoints[-1])
        views: dict[Any, Node] = {}
        self._players = [
            Player(name, agent, bandit, horizon, views) for name, agent in agents.items()
        ]
        self._features = [as_reals(node) for node in continuous_context(bandit)]
        outputs = [*bandit._intents, *self._features, *bandit._outcome.rewards, bandit._scores.node]
        self._program = Program([*outputs, *views.values()], most=min(2**17, horizon * most_lanes))
        sources = dict.fromkeys(player.source for player in self._players if player.source)
        limits = [self._program.capacity // horizon]
        limits += [
            _STATE_BYTES_AT_ONCE // player.state_bytes
            for player in self._players
            if player.state_bytes
        ]
        limits += [_PRIOR_UNITS_AT_ONCE // source.size for source in sources]
        self._lanes = max(1, min(limits))
        self._questionnaires = [
            Questionnaire(
                source,
                bandit,
                self._features,
                [p for p in self._players if p.source is source],
                self._lanes,
            )
            for source in sources
        ]
        self._no_prior = no_prior(self._lanes, len(bandit.intents), len(self._features))
        self._local = threading.local()

    def compile(self) -> None:
        """Play one trial, so that the slow first call is on this thread, where Ctrl-C works."""
        self.run(0, range(1), threading.Event(), lambda _: None, trials=1)

    def run(
        self,
        seed: int,
        repetitions: range,
        stop: threading.Event,
        advance: Callable[[int], None],
        trials: int | None = None,
    ) -> Tally:
        """`advance` is told of the trials done. After `stop` is set the tally is incomplete."""
        shape = (len(self._players), len(repetitions))
        tally = Tally(np.zeros((*shape, 3)), np.zeros((*shape, 2, len(self._checkpoints))))
        keys = stream_keys(seed, "world", repetitions)
        rngs = [
            stream_keys(seed, f"agent {p.name}", repetitions).reshape(-1, 1) for p in self._players
        ]
        block, worlds, states = self._workspace()
        horizon, span = trials or self._horizon, self._program.capacity
        for start in range(0, len(repetitions), self._lanes):
            lanes = slice(start, start + self._lanes)
            priors = dict.fromkeys(self._players, self._no_prior)
            for questionnaire in self._questionnaires:
                priors |= questionnaire.priors(seed, repetitions[lanes])
            for first in range(0, horizon, span):
                count = min(span, horizon - first)
                block.run(keys[lanes], first, count)
                for i, player in enumerate(self._players):
                    if stop.is_set():
                        return tally
                    if first == 0:
                        player.reset(states[i], len(keys[lanes]))
                    shared = (worlds[i], priors[player], first, count, self._checkpoints)
                    player.play(
                        shared,
                        rngs[i][lanes],
                        tally.totals[i, lanes],
                        tally.curves[i, lanes],
                        states[i],
                    )
                advance(count * len(keys[lanes]))
        return tally

    def _workspace(self) -> tuple[Block, list[tuple[Array, ...]], list[list[Any]]]:
        """This thread's buffers, and what each agent is given of them."""
        if not hasattr(self._local, "workspace"):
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
            worlds = [
                (block.whole(p.context), intents, features, outcomes, rows, table)
                for p in self._players
            ]
            self._local.workspace = block, worlds, [p.allocate(self._lanes) for p in self._players]
        return self._local.workspace  # type: ignore[no-any-return]
