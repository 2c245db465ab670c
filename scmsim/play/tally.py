"""What the loop records. Stopping and measures are read off it afterwards."""

from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.units import OPTIMAL, REALIZED, REGRET, Units, reward_of, score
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
    #: The arm that the agent names as best at the end, or -1.
    recommended: Array

    @classmethod
    def empty(cls, agents: int, repetitions: int, arms: int, marks: int, looks: int) -> "Tally":
        shapes = (3,), (2, marks), (), (arms, 3), (looks, arms, 3), (looks,)
        zeros = [np.zeros((agents, repetitions, *shape)) for shape in shapes]
        return cls._make([*zeros, np.full((agents, repetitions), -1)])

    def add(self, units: Units, arms: Array, first: int, marks: Array, looks: Array) -> None:
        """Score [lane, trial] `arms`, with the same sums in the same order as the compiled loop."""
        (lanes, count), places = arms.shape, np.arange(arms.size).reshape(arms.shape)
        if first == 0:
            self.origins[:] = reward_of(units, places[:, 0], 0)
        rewards = reward_of(units, places, arms)
        steps = np.stack(score(units, places, arms, rewards), axis=1)
        totals = np.concatenate([self.totals[..., None], steps], axis=2).cumsum(axis=2)
        reached = np.flatnonzero((first < marks) & (marks <= first + count))
        self.curves[..., reached] = totals[:, [REGRET, OPTIMAL]][..., marks[reached] - first]
        self.totals[:] = totals[..., -1]
        rewards = rewards - self.origins[:, None]
        parts, done = np.stack([np.ones(arms.shape), rewards, rewards * rewards], axis=2), 0
        stops = {marks[mark] - first: looks[mark] for mark in reached[looks[reached] >= 0]}
        for stop in sorted({*stops, count}):
            np.add.at(
                self.sums, (np.arange(lanes)[:, None], arms[:, done:stop]), parts[:, done:stop]
            )
            done = stop
            if stop in stops:
                self.sums_at_looks[:, stops[stop]] = self.sums
                self.realized_at_looks[:, stops[stop]] = totals[:, REALIZED, stop]

    def of(self, agent: int, lanes: slice) -> "Tally":
        return Tally._make([part[agent, lanes] for part in self])


def note_mark(tally: Tally, lane: Any, mark: int, look: int) -> None:
    """In a compiled loop, once the lane's totals and sums are up to date."""
    tally.curves[lane, 0, mark] = tally.totals[lane, REGRET]
    tally.curves[lane, 1, mark] = tally.totals[lane, OPTIMAL]
    if look >= 0:
        tally.realized_at_looks[lane, look] = tally.totals[lane, REALIZED]
        for arm in range(tally.sums.shape[1]):
            for part in range(3):
                tally.sums_at_looks[lane, look, arm, part] = tally.sums[lane, arm, part]
