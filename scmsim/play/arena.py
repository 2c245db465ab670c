"""Run repetitions of several agents on one bandit. All of them meet the same units."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.agent import Agent
from scmsim.bandit.bandit import Bandit, nodes_of
from scmsim.bandit.participants import Sampler
from scmsim.compiler.kernel import compiled
from scmsim.engine.nodes import Node
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program
from scmsim.intents.keys import fill_keys
from scmsim.model.domain import Array
from scmsim.play.delayed import Lag, new_lag
from scmsim.play.loop import loop
from scmsim.play.player import Player
from scmsim.play.priors import Questionnaire, no_prior
from scmsim.play.units import Units

_STATE_BYTES_AT_ONCE = 2**23
_PRIOR_UNITS_AT_ONCE = 2**17


class Tally(NamedTuple):
    totals: Array  # [agent, repetition, (regret, realised regret, optimal choices)]
    curves: Array  # [agent, repetition, (regret, optimal choices), checkpoint], both cumulative


class _Workspace(NamedTuple):
    """One thread's buffers, and what each agent is given of them."""

    block: Block
    units: list[Units]
    states: list[list[Any]]
    lags: list[Lag | None]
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
    ):
        self._bandit = nodes = nodes_of(bandit)
        self.checkpoints, self._lag = checkpoints, (delay, batch)
        self._horizon = horizon = int(checkpoints[-1])
        self._most_waiting = min(delay + batch, horizon) if delay or batch > 1 else 0
        contexts: dict[Any, Node] = {}
        self.players = [
            Player(name, agent, bandit, horizon, contexts) for name, agent in agents.items()
        ]
        outputs = [*nodes.intents, *nodes.features, *nodes.outcome.rewards, nodes.scores.node]
        most = min(2**17, horizon * most_lanes)
        self._program = Program([*outputs, *contexts.values()], most=most)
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
                source, nodes, [p for p in self.players if p.source is source], self._lanes
            )
            for source in sources
        ]
        self._no_prior = no_prior(self._lanes, len(nodes.actors), len(nodes.features))
        self._local = threading.local()
        self.state_bytes = self._lanes * sum(player.state_bytes for player in self.players)
        unit_bytes = 4 * len(nodes.actors) + 8 * len(nodes.features) + 32
        self.state_bytes += len(agents) * self._most_waiting * unit_bytes

    def release(self) -> None:
        """Free every thread's buffers, as a sweep moves on to its next cell."""
        self._local = threading.local()

    def final_states(self) -> list[dict[str, Any]]:
        """After this thread has run one repetition."""
        return list(map(Player.first_lane, self.players, self._workspace().states))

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
        block, units, states, lags, draws, arms = self._workspace()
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
                self._bandit.outcome.check_declared_bounds(block)
                if self._bandit.actors:
                    compiled(fill_keys)(units[0].intents, units[0].keys[: count * len(keys[lanes])])
                for i, player in enumerate(self.players):
                    if stop and stop.is_set():
                        return tally
                    memos[i] = player.play(
                        loop,
                        states[i],
                        rngs[i][lanes],
                        *(units[i], first, count, self.checkpoints),
                        *(tally.totals[i, lanes], tally.curves[i, lanes], arms, lags[i], memos[i]),
                        prior=priors[player],
                        starting=first == 0,
                    )
                if played is not None:
                    played[first : first + count] = arms[:count]
                advance(count * len(keys[lanes]))
        return tally

    def _workspace(self) -> _Workspace:
        if not hasattr(self._local, "workspace"):
            block = Block(self._program)
            units, size = self._units(block), self._most_waiting
            self._local.workspace = _Workspace(
                block,
                units,
                [player.new_state(self._lanes) for player in self.players],
                [new_lag(*self._lag, own, size) if size else None for own in units],
                [questionnaire.sampler() for questionnaire in self._questionnaires],
                np.empty(self._program.capacity, np.int32),
            )
        return self._local.workspace  # type: ignore[no-any-return]

    def _units(self, block: Block) -> list[Units]:
        """Each agent's view of the block. They differ only in their contexts."""
        bandit, size, table = self._bandit, self._program.capacity, self._bandit.scores.table
        scores = block.whole(bandit.scores.node)
        shared = {
            "intents": block.matrix(bandit.intents, np.int32),
            "features": block.matrix(bandit.features, np.float64),
            "keys": np.zeros(size, np.uint64),
            "rewards": block.matrix(bandit.outcome.rewards, np.float64),
            "score_rows": np.arange(size, dtype=np.int32) if table is None else scores,
            "scores": scores if table is None else table,
        }
        return [Units(block.whole(player.context), **shared) for player in self.players]
