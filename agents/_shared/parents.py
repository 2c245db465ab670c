"""What C-TS and C-UCB share: statistics for each value of the outcome's observed parents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Agent, Problem, Seen, best_allowed
from scmsim.bandit.toolkit import moments


class OnParents(Agent):
    """`state.sums[context, z]` are those of the outcomes where the observed variables were z."""

    check_bounds = False
    knows_observed = True

    def __init__(self, *, context: Sequence[str] | None = None, bins: int = 8) -> None:
        super().__init__(context=context, bins=bins)

    def state(self, problem: Problem) -> dict[str, Any]:
        if (chances := problem.observed_chances) is None:
            raise ScmsimError(
                f"{type(self).__name__} needs a simulated world, which tells it how each arm "
                "moves the observed variables."
            )
        # Each variable's values as they arrive, and NaN beyond them.
        arriving = np.full((len(problem.observes), max(map(len, problem.observed_values))), np.nan)
        for row, values in zip(arriving, problem.observed_values, strict=True):
            row[: len(values)] = range(len(values)) if isinstance(values[0], str) else values
        return moments.new_overall(problem) | {
            "binary": problem.binary,
            "chances": chances,
            "arriving": arriving,
            "sizes": np.array(list(map(len, problem.observed_values))),
            "sums": np.zeros((problem.contexts, chances.shape[2], moments.WIDTH)),
            "worth": np.zeros(chances.shape[2]),
        }

    @staticmethod
    def learn_after(state: Any, seen: Seen, arm: int, outcome: float, after: Any) -> None:
        z = 0
        for variable in range(len(after)):
            place = 0
            while state.arriving[variable, place] != after[variable]:
                place += 1
            z = z * state.sizes[variable] + place
        moments.note_overall(state, outcome)
        moments.add(state, state.sums[seen.context, z], outcome)


def best_on_average(state: Any, context: int, rng: Any) -> int:
    """The allowed arm under which `state.worth` has the largest mean."""
    for arm in range(state.arms):
        total = 0.0
        for z in range(len(state.worth)):
            total += state.chances[context, arm, z] * state.worth[z]
        state.scores[arm] = total
    return best_allowed(state, rng)
