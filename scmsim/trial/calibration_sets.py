"""Draw a fresh trial for each repetition of a study, and its calibration set from it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scmsim.bandit import Bandit
from scmsim.bandit.participants import Participants, Sampler, Source
from scmsim.engine.kernel import compiled
from scmsim.engine.nodes import Draw, Node, ancestors
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program
from scmsim.model.domain import Array
from scmsim.trial.calibration import choose_participants
from scmsim.trial.clustering import learn_classes, vote_weights
from scmsim.trial.correlation import classes_within, pairs_of
from scmsim.trial.rows import distinct_rows


class CalibrationSet(Source):
    def __init__(
        self, bandit: Bandit, arm: Node, n: int, size: int, rule: tuple[float, bool] | None
    ) -> None:
        """`rule` is the heuristic's (tolerance, diverse arms), or None for a random choice."""
        self.bandit, self.size = bandit, size
        self._arm, self._n, self._rule = arm, n, rule

    def _identity(self) -> Any:
        draws = (node.operation for node in ancestors([self._arm]))
        return self._n, self.size, self._rule, [d.masses for d in draws if isinstance(d, Draw)]

    def _sampler(self, nodes: Sequence[Node]) -> Sampler:
        bandit, rule, arm = self.bandit, self._rule, self._arm
        rewards = bandit._outcome.rewards
        # Participants are independent, so the first few are a random few.
        n = self._n if rule else self.size
        at_once = max(1, min(256, 2**16 // n))
        block = Block(Program([*bandit._intents, *rewards, arm, *nodes], capacity=at_once * n))

        def draw(seed: int, repetitions: range) -> Participants:
            keys, parts = stream_keys(seed, "trial", repetitions), []
            for start in range(0, len(keys), at_once):
                lanes = keys[start : start + at_once]
                block.run(lanes, 0, n)
                outcomes, arms = block.matrix(rewards, np.float64), block[arm]
                units = np.arange(len(lanes) * self.size).reshape(len(lanes), self.size)
                if rule:
                    intents = block.matrix(bandit._intents, np.int32)
                    choose = _by_tolerance if rule[0] >= 0 else _by_learned_classes
                    compiled(choose)(intents, arms, outcomes, n, *rule, units)
                parts.append(
                    [arms[units], outcomes[arms[units], units], *(block[c][units] for c in nodes)]
                )
            assigned, outcome, *columns = map(np.concatenate, zip(*parts, strict=True))
            return Participants(columns, assigned, outcome)

        return draw


def _chooser(find_classes: Callable[..., None]) -> Callable[..., None]:
    def choose(
        intents: Array,
        arm: Array,
        outcomes: Array,
        n: int,
        tolerance: float,
        diverse_arms: bool,
        out: Array,
    ) -> None:
        """Fill out[lane] with positions in a block that holds trials of `n`, one after another."""
        actors, arms = len(intents), len(outcomes)
        classes, weights, outcome = np.zeros(actors, np.int64), np.ones(actors), np.empty(n)
        ones = np.ones(n)
        for lane in range(len(out)):
            start = lane * n
            rows, counts, row_of = distinct_rows(intents[:, start : start + n].T, ones, arms)
            find_classes(rows, counts, arms, tolerance, classes, weights)
            for unit in range(n):
                outcome[unit] = outcomes[arm[start + unit], start + unit]
            trial = (rows, row_of, arm[start : start + n], outcome)
            choose_participants(trial, arms, classes, weights, diverse_arms, out[lane])
            for place in range(out.shape[1]):
                out[lane, place] += start

    return choose


@_chooser
def _by_tolerance(
    rows: Array, counts: Array, arms: int, tolerance: float, classes: Array, weights: Array
) -> None:
    classes_within(pairs_of(rows, counts, arms), tolerance, classes)


@_chooser
def _by_learned_classes(
    rows: Array, counts: Array, arms: int, tolerance: float, classes: Array, weights: Array
) -> None:
    errors = np.empty(len(classes))
    learn_classes(rows, counts, arms, classes, errors)
    vote_weights(errors, arms, weights)
