"""Turn a trial's participants into each agent's `Prior`."""

from collections.abc import Sequence

import numpy as np

from scmsim.bandit.bandit import Bandit
from scmsim.bandit.participants import Sampler, Source, shared_variables
from scmsim.bandit.player import Player
from scmsim.engine.nodes import Node
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program
from scmsim.model.domain import Array


class Questionnaire:
    """One source of participants, put to the bandit's actors for the agents that use it."""

    def __init__(
        self,
        source: Source,
        bandit: Bandit,
        features: Sequence[Node],
        players: Sequence[Player],
        lanes: int,
    ):
        self._size, self._players = source.size, players
        self._intents, self._features = bandit._intents, features
        names = [*bandit.intents, *(node.name for node in features)]
        names += [name for player in players for name in player.variables]
        self._shared = shared_variables(bandit, source.bandit, names)
        self._source = source
        self._arm_codes = np.array([bandit.arms.index(arm) for arm in source.bandit.arms])
        outputs = [*self._intents, *features, *(player.context for player in players)]
        self._program = Program(outputs, self._shared.keys(), capacity=lanes * source.size)

    def sampler(self) -> Sampler:
        return self._source._sampler(list(self._shared.values()))

    def priors(
        self, draw: Sampler, seed: int, repetitions: range
    ) -> dict[Player, tuple[Array, ...]]:
        drawn = draw(seed, repetitions)
        supplied = {n: c.ravel() for n, c in zip(self._shared, drawn.columns, strict=True)}
        keys = stream_keys(seed, "questionnaire", repetitions)
        block = Block(self._program).run(keys, 0, self._size, supplied)
        shape = (len(repetitions), self._size)

        def by_participant(nodes: Sequence[Node], dtype: type) -> Array:
            matrix = block.matrix(nodes, dtype)[:, : shape[0] * shape[1]]
            return matrix.T.copy().reshape(*shape, len(nodes))

        intents = by_participant(self._intents, np.int32)
        features = by_participant(self._features, np.float64)
        rest = (intents, features, self._arm_codes[drawn.arm], drawn.outcome)
        return {p: (block[p.context].reshape(shape).astype(np.int64), *rest) for p in self._players}


def no_prior(lanes: int, actors: int, features: int) -> tuple[Array, ...]:
    return (
        np.empty((lanes, 0), np.int64),
        np.empty((lanes, 0, actors), np.int32),
        np.empty((lanes, 0, features)),
        np.empty((lanes, 0), np.int64),
        np.empty((lanes, 0)),
    )
