"""What the loop records. Stopping and measures are read off it afterwards."""

from typing import NamedTuple

import numpy as np

from scmsim.model.domain import Array


class Tally(NamedTuple):
    """Each array starts with [agent, repetition]. The loop gets one agent's lanes of it."""

    totals: Array  # [(regret, realised regret, optimal choices)]
    curves: Array  # [(regret, optimal choices), mark], both cumulative
    #: Rewards are summed from a repetition's first, so that a large offset costs no digits.
    origins: Array
    sums: Array  # [arm, (count, sum, sum of squares)]
    sums_at_looks: Array  # [look, arm, the same]
    realized_at_looks: Array  # [look]
    #: The arm that the agent names as best at the horizon, or -1.
    recommended: Array

    @classmethod
    def empty(cls, agents: int, repetitions: int, arms: int, marks: int, looks: int) -> "Tally":
        shapes = (3,), (2, marks), (), (arms, 3), (looks, arms, 3), (looks,)
        zeros = [np.zeros((agents, repetitions, *shape)) for shape in shapes]
        return cls._make([*zeros, np.full((agents, repetitions), -1)])

    def of(self, agent: int, lanes: slice) -> "Tally":
        return Tally._make([part[agent, lanes] for part in self])
