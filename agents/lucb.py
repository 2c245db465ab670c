"""KL-LUCB (Kaufmann and Kalyanakrishnan 2013)."""

import math
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Problem, Seen, stop_with
from scmsim.bandit.toolkit.moments import COUNT

from ._shared.identification import (
    WithConfidence,
    farthest_above,
    leader_of,
    least_pulled,
    pulled,
    threshold,
)


class LUCB(WithConfidence):
    """Pulls the leader and then the rival with the highest upper bound, until their intervals part.

    It stops as "identified". Outcomes are taken as coins on their range or, with `sd`, as normal.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import best_arm
    >>> bandit = best_arm.study(means=(0.2, 0.8, 0.3)).bandit
    >>> set(Study(bandit, {"a": LUCB(delta=0.01)}, 10**6, 20).run().measures["recommended"])
    {1}
    """

    def state(self, problem: Problem) -> dict[str, Any]:
        return super().state(problem) | {"rival": np.full(1, -1)}

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        if state.rival[0] >= 0:
            rival, state.rival[0] = state.rival[0], -1
            return pulled(state, rival)
        leader = leader_of(state, rng)
        if leader < 0:
            return pulled(state, least_pulled(state))
        level, lower = threshold(state), 0.0
        for arm in range(state.arms):
            mean, most = state.means[arm], level / state.sums[arm, COUNT]
            if arm == leader:
                lower = 1 - farthest_above(state.is_normal, 1 - mean, most)
                state.scores[arm] = -math.inf
            else:
                state.scores[arm] = farthest_above(state.is_normal, mean, most)
        rival = draw.argmax(rng, state.scores)
        if lower > state.scores[rival]:
            return stop_with(leader, 0), None
        state.rival[0] = rival
        return pulled(state, leader)
