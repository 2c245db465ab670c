"""What the loop records."""

from typing import NamedTuple

import numpy as np

from scmsim.bandit.units import OPTIMAL, REGRET, Units, reward_of, score
from scmsim.model.domain import Array

RUNNING = -1


class Tally(NamedTuple):
    """Each array starts with [agent, repetition]. The loop gets one agent's lanes of it."""

    totals: Array  # [(regret, realised regret, optimal choices)]
    curves: Array  # [(regret, optimal choices), mark], both cumulative
    #: Rewards are summed from a repetition's first, so that a large offset costs no digits.
    origins: Array
    sums: Array  # [arm, (count, sum, sum of squares)]
    #: The arm that the agent names as best at the end, or -1.
    recommended: Array
    #: Where it ended, or RUNNING, and the code of why.
    trials: Array
    reasons: Array
    allocation: Array  # [stage, arm]: the units so far.

    @classmethod
    def empty(cls, agents: int, repetitions: int, arms: int, marks: int, stages: int) -> "Tally":
        shapes = (3,), (2, marks), (), (arms, 3), (stages, arms)
        *zeros, allocation = (np.zeros((agents, repetitions, *shape)) for shape in shapes)
        codes = (np.full((agents, repetitions), value) for value in (-1, RUNNING, 0))
        return cls._make([*zeros, *codes, allocation])

    def add(
        self, units: Units, lanes: Array, starts: Array, arms: Array, first: int, marks: Array
    ) -> None:
        """Score [lane, trial] `arms`, with the same sums in the same order as the compiled loop."""
        places = starts[:, None] + np.arange(arms.shape[1])
        if first == 0:
            self.origins[lanes] = reward_of(units, starts, 0)
        rewards = reward_of(units, places, arms)
        steps = np.stack(score(units, places, arms, rewards), axis=1)
        totals = np.concatenate([self.totals[lanes, :, None], steps], axis=2).cumsum(axis=2)
        reached = slice(*np.searchsorted(marks, [first, first + arms.shape[1]], "right"))
        self.curves[lanes, :, reached] = totals[:, [REGRET, OPTIMAL]][..., marks[reached] - first]
        self.totals[lanes] = totals[..., -1]
        rewards = rewards - self.origins[lanes, None]
        parts = np.stack([np.ones(arms.shape), rewards, rewards * rewards], axis=2)
        np.add.at(self.sums, (lanes[:, None], arms), parts)

    def close(self, marks: Array, stages: Array) -> None:
        """After its end, a repetition keeps its regret and its units."""
        if (self.trials < marks[-1]).any():
            is_later = marks >= self.trials[..., None, None]
            np.copyto(self.curves, self.totals[..., [REGRET, OPTIMAL], None], where=is_later)
        is_later = stages[:, None] >= self.trials[..., None, None]
        np.copyto(self.allocation, self.sums[..., None, :, 0], where=is_later)

    def of(self, agent: int, lanes: slice) -> "Tally":
        return Tally._make([part[agent, lanes] for part in self])
