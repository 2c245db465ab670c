"""Draw a fresh trial for each repetition of a study, and its calibration set from it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scmsim.bandit import Bandit, nodes_of
from scmsim.bandit.participants import Participants, Sampler, Source
from scmsim.compiler.kernel import Call, Kernel, compiled
from scmsim.engine.nodes import Draw, Node, ancestors
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program
from scmsim.intents.clustering import learn_classes, vote_weights
from scmsim.intents.correlation import checked_tolerance, classes_within, pairs_of
from scmsim.intents.rows import distinct_rows
from scmsim.intents.votes import class_intents
from scmsim.model.domain import Array
from scmsim.trial.calibration import choose_participants


class CalibrationSet(Source):
    def __init__(
        self, bandit: Bandit, arm: Node, n: int, size: int, rule: tuple[float, bool] | None
    ) -> None:
        """`rule` is the heuristic's (tolerance, diverse arms), or None for a random choice."""
        self.bandit, self.size = bandit, size
        self._arm, self._n, self._rule = arm, n, rule

    def identity(self) -> Any:
        draws = (node.operation for node in ancestors([self._arm]))
        return self._n, self.size, self._rule, [d.masses for d in draws if isinstance(d, Draw)]

    def problem_sizes(self, whole_trial: bool) -> dict[str, Any]:
        whole = {"trial_size": self._n, "trial_classes": len(self.bandit.intents)}
        return {"prior_size": self.size} | (whole if whole_trial else {})

    def _examine(self) -> Kernel:
        return compiled(_by_tolerance if self._rule and self._rule[0] >= 0 else _by_learned_classes)

    def kernel_calls(self, whole_trial: bool) -> list[Call]:
        codes = np.empty((0, 0, 0), np.int32)
        trials = codes.reshape(0, 0), codes.ravel(), np.empty((0, 0)), 0
        call = Call(self._examine(), (*trials, 0.0, False, np.empty((0, 0), np.int64), codes))
        return [call] if self.bandit.intents and (self._rule or whole_trial) else []

    def sampler(self, nodes: Sequence[Node], whole_trial: bool) -> Sampler:
        bandit, rule, arm = nodes_of(self.bandit), self._rule, self._arm
        rewards, actors = bandit.outcome.rewards, len(bandit.intents)
        # Participants are independent, so the first few are a random few.
        n = self._n if rule or whole_trial else self.size
        at_once = max(1, min(256, 2**16 // n))
        block = Block(Program([*bandit.intents, *rewards, arm, *nodes], capacity=at_once * n))
        tolerance, diverse_arms = rule or (checked_tolerance(None), False)
        examine = self._examine()

        def draw(seed: int, repetitions: range) -> Participants:
            keys, parts = stream_keys(seed, "trial", repetitions), []
            for start in range(0, len(keys), at_once):
                lanes = len(keys[start : start + at_once])
                block.run(keys[start : start + lanes], 0, n)
                outcomes, arms = block.matrix(rewards, np.float64), block[arm]
                asked = np.tile(np.arange(self.size), (lanes, 1))
                votes = np.full((lanes, n * whole_trial, actors), -1, np.int32)
                if actors and (rule or whole_trial):
                    trials = block.matrix(bandit.intents, np.int32), arms, outcomes, n
                    chosen = asked if rule else np.empty((lanes, 0), np.int64)
                    examine(*trials, tolerance, diverse_arms, chosen, votes)
                units = n * np.arange(lanes)[:, None] + (np.arange(n) if whole_trial else asked)
                columns = [block[node][units] for node in nodes]
                parts.append([asked, votes, arms[units], outcomes[arms[units], units], *columns])
            asked, votes, assigned, outcome, *columns = map(
                np.concatenate, zip(*parts, strict=True)
            )
            return Participants(
                columns, assigned, outcome, *((asked, votes) if whole_trial else ())
            )

        return draw


def _examiner(find_classes: Callable[..., None]) -> Callable[..., None]:
    def examine(
        intents: Array,
        arm: Array,
        outcomes: Array,
        n: int,
        tolerance: float,
        diverse_arms: bool,
        chosen: Array,
        votes: Array,
    ) -> None:
        """The block holds trials of `n`, one after another.

        Fills chosen[lane] with the calibration set, and votes[lane] with the classes' intents. To
        skip `chosen` or `votes`, pass it with zero columns.
        """
        actors, arms = len(intents), len(outcomes)
        classes, weights, outcome = np.zeros(actors, np.int64), np.ones(actors), np.empty(n)
        ones, tally = np.ones(n), np.zeros((actors, arms))
        for lane in range(len(chosen)):
            start = lane * n
            rows, counts, row_of = distinct_rows(intents[:, start : start + n].T, ones, arms)
            find_classes(rows, counts, arms, tolerance, classes, weights)
            for unit in range(n):
                outcome[unit] = outcomes[arm[start + unit], start + unit]
            trial = (rows, row_of, arm[start : start + n], outcome)
            choose_participants(trial, arms, classes, weights, diverse_arms, chosen[lane])
            for unit in range(votes.shape[1]):
                class_intents(rows[row_of[unit]], classes, weights, tally, votes[lane, unit])

    return examine


@_examiner
def _by_tolerance(
    rows: Array, counts: Array, arms: int, tolerance: float, classes: Array, weights: Array
) -> None:
    classes_within(pairs_of(rows, counts, arms), tolerance, classes)


@_examiner
def _by_learned_classes(
    rows: Array, counts: Array, arms: int, tolerance: float, classes: Array, weights: Array
) -> None:
    errors = np.empty(len(classes))
    learn_classes(rows, counts, arms, classes, errors)
    vote_weights(errors, arms, weights)
