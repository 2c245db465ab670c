"""Turn a trial's participants into each agent's `Prior`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.bandit.agent import Prior
from scmsim.bandit.bandit import nodes_of
from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.participants import Participants, Sampler, Source, shared_variables
from scmsim.compiler.kernel import Call
from scmsim.engine.nodes import Node
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program
from scmsim.errors import require_known
from scmsim.model.domain import Array
from scmsim.play.player import Player


class Questionnaire:
    """Asks the bandit's actors for their intents on one source's participants."""

    def __init__(self, source: Source, bandit: BanditNodes, players: Sequence[Player], lanes: int):
        self._source, self._players = source, players
        self._whole = [player for player in players if player.sees_trial]
        self._actors = tuple(bandit.actors)
        features = [*bandit.features, *(node for player in players for node in player.features)]
        self._intents = [] if source.followed else bandit.intents
        names = [node.name for node in (*self._intents, *features)]
        names += [name for player in players for name in player.variables]
        self._shared = shared_variables(bandit, nodes_of(source.bandit), names)
        if source.followed and source.followed[1]:
            require_known(source.followed[0], self._actors, "actor of the records")
        self._arm_codes = np.array([bandit.arms.codes[arm] for arm in source.bandit.arms])
        outputs = [*self._intents, *features, *(player.context for player in players)]
        self._program = Program(outputs, self._shared.keys(), capacity=lanes * source.size)
        if self._whole:
            contexts, size = [p.context for p in self._whole], self._whole[0].problem.trial_size
            self._trial_program = Program(contexts, self._shared.keys(), capacity=lanes * size)

    def sampler(self) -> Sampler:
        return self._source.sampler(list(self._shared.values()), bool(self._whole))

    def calls(self) -> list[Call]:
        return self._source.kernel_calls(bool(self._whole))

    def priors(self, draw: Sampler, seed: int, repetitions: range) -> dict[Player, Prior]:
        drawn = draw(seed, repetitions)
        keys = stream_keys(seed, "questionnaire", repetitions)
        *columns, arm, outcome = (
            whole if drawn.asked is None else np.take_along_axis(whole, drawn.asked, axis=1)
            for whole in (*drawn.columns, self._arm_codes[drawn.arm], drawn.outcome)
        )
        block = self._evaluated(self._program, keys, columns, arm.shape[1])

        def by_participant(nodes: Sequence[Node], dtype: type) -> Array:
            matrix = block.matrix(nodes, dtype)[:, : arm.size]
            return matrix.T.copy().reshape(*arm.shape, len(nodes))

        intents = by_participant(self._intents, np.int32)
        if self._source.followed:
            actor, count = self._source.followed
            intents = np.full((*arm.shape, len(self._actors)), -1, np.int32)
            if count:
                intents[:, :count, self._actors.index(actor)] = arm[:, :count]
        trials = self._trials(drawn, keys)
        return {
            player: Prior(
                block[player.context].reshape(arm.shape).astype(np.int64),
                intents,
                by_participant(player.features, np.float64),
                arm,
                outcome,
                *trials.get(player, _no_trial(len(keys))),
            )
            for player in self._players
        }

    def _trials(self, drawn: Participants, keys: Array) -> dict[Player, tuple[Any, ...]]:
        if drawn.class_intents is None:
            return {}
        block = self._evaluated(self._trial_program, keys, drawn.columns, drawn.arm.shape[1])
        classes = np.append(self._arm_codes, -1).astype(np.int32)[drawn.class_intents]
        rest = (classes, self._arm_codes[drawn.arm], drawn.outcome)
        return {
            p: (drawn.asked, block[p.context].reshape(drawn.arm.shape).astype(np.int64), *rest)
            for p in self._whole
        }

    def _evaluated(self, program: Program, keys: Array, columns: list[Array], size: int) -> Block:
        supplied = {node: c.ravel() for node, c in zip(self._shared, columns, strict=True)}
        return Block(program).run(keys, 0, size, supplied)


def no_prior(lanes: int, actors: int, features: int) -> Prior:
    codes, numbers = np.empty((lanes, 0), np.int64), np.empty((lanes, 0))
    seen = np.empty((lanes, 0, actors), np.int32), np.empty((lanes, 0, features))
    return Prior(codes, *seen, codes, numbers, *_no_trial(lanes))


def _no_trial(lanes: int) -> tuple[Array, ...]:
    codes = np.empty((lanes, 0), np.int64)
    return codes, codes, np.empty((lanes, 0, 0), np.int32), codes, np.empty((lanes, 0))
