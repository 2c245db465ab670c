"""What the agents that search for the best arm have in common."""

import math
from typing import Any

import numpy as np

from scmsim import Agent, ScmsimError, draw
from scmsim.bandit import Problem, Seen
from scmsim.bandit.toolkit import moments
from scmsim.bandit.toolkit.moments import COUNT, SUM

from .divergence import divergence, upper_bound
from .settings import number


class Search(Agent):
    """It ignores contexts and intents, and counts its pulls apart from their outcomes."""

    check_bounds = False
    context = ()

    def state(self, problem: Problem) -> dict[str, Any]:
        if problem.restricts_arms or problem.arms < 2:
            raise ScmsimError(
                f"{type(self).__name__} compares two or more arms over the same units, so it "
                "cannot keep to allowed=. Leave that out, or use BayesianAdaptive."
            )
        sums, pulls = np.zeros((problem.arms, moments.WIDTH)), np.zeros(problem.arms)
        return moments.new_overall(problem) | {"sums": sums, "pulls": pulls}

    @staticmethod
    def learn(state: Any, seen: Seen, arm: int, memo: Any, outcome: float) -> None:
        moments.note_overall(state, outcome)
        moments.add(state, state.sums[arm], outcome)


class WithConfidence(Search):
    """It stops once the chance that it names a wrong arm is about `delta` at most."""

    reasons = ("identified",)

    def __init__(self, delta: float = 0.1, *, sd: float | None = None) -> None:
        self.delta = number(delta, "delta", 0.5, zero=False)
        self.sd = None if sd is None else number(sd, "sd", zero=False)

    def state(self, problem: Problem) -> dict[str, Any]:
        bounds = (0.0, 1.0) if problem.binary else problem.bounds
        if self.sd is None and bounds is None:
            raise ScmsimError(
                f"{type(self).__name__} needs the noise's standard deviation as sd=, or an outcome "
                "with a least and a greatest value, as bounds=(low, high) beside the outcome."
            )
        scale = self.sd or (bounds[1] - bounds[0] if bounds else 1.0)
        own = {"delta": self.delta, "scale": scale, "is_normal": self.sd is not None}
        return super().state(problem) | own | {"means": np.zeros(problem.arms)}


def pulled(state: Any, arm: int) -> tuple[int, None]:
    state.pulls[arm] += 1
    return arm, None


def least_pulled(state: Any) -> int:
    found = 0
    for arm in range(state.arms):
        found = arm if state.pulls[arm] < state.pulls[found] else found
    return found


def leader_of(state: Any, rng: Any) -> int:
    """It is -1 while an arm has no outcome. It fills in `state.means`, scaled for `distance`."""
    for arm in range(state.arms):
        if not state.sums[arm, COUNT]:
            return -1
        state.means[arm] = state.sums[arm, SUM] / (state.sums[arm, COUNT] * state.scale)
    return draw.argmax(rng, state.means)


def threshold(state: Any) -> float:
    """That of Garivier and Kaufmann's experiments."""
    return math.log((math.log(state.overall[COUNT]) + 1) / state.delta)


def distance(is_normal: bool, p: float, q: float) -> float:
    """The divergence between the laws with these means."""
    if is_normal:
        return (p - q) * (p - q) / 2
    return divergence(p, min(max(q, 1e-300), 1 - 1e-16))


def farthest_above(is_normal: bool, mean: float, most: float) -> float:
    return mean + math.sqrt(2 * most) if is_normal else upper_bound(min(max(mean, 0), 1), most)
