"""The compiled agent that plays a design between its looks."""

from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Agent, Problem, Seen
from scmsim.bandit.toolkit import allowed_count, any_allowed, moments
from scmsim.model.domain import Array


class Randomiser(Agent):
    """Draws arms by `weights`, and keeps each context's sums. It is told every outcome at once."""

    check_bounds = False
    eligible_only = False

    def state(self, problem: Problem) -> dict[str, Any]:
        shape = problem.contexts, problem.arms
        own = {"weights": np.ones(shape), "sums": np.zeros((*shape, moments.WIDTH))}
        return moments.new_overall(problem) | own | {"eligible_only": self.eligible_only}

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        weights, total = state.weights[np.uint64(seen.context)], 0.0
        for arm in range(len(weights)):
            total += weights[arm] * state.allowed_arms[arm]
        if total == 0:
            return any_allowed(state, rng), None
        drawn, chosen, so_far = draw.uniform(rng) * total, 0, 0.0
        for arm in range(len(weights)):
            so_far += weights[arm] * state.allowed_arms[arm]
            chosen += int(so_far < drawn)
        return chosen, None

    @staticmethod
    def learn(state: Any, seen: Seen, arm: int, memo: Any, outcome: float) -> None:
        if state.eligible_only and allowed_count(state) < state.arms:
            return
        moments.note_overall(state, outcome)
        moments.add(state, state.sums[np.uint64(seen.context), np.uint64(arm)], outcome)


def best_over_contexts(sums: Array) -> int:
    """From [context, arm, sum], by means that weigh the contexts alike for every arm, or -1."""
    n, total = sums[..., moments.COUNT], sums[..., moments.SUM]
    sizes = n.sum(axis=1, keepdims=True)
    means = np.where(n > 0, total / n.clip(1), total.sum(axis=1, keepdims=True) / sizes.clip(1))
    scores = np.where(n.any(axis=0), (sizes * means).sum(axis=0), -np.inf)
    return int(scores.argmax()) if (scores == scores.max()).sum() == 1 else -1


def chances_of(arms: Array, weights: Array, allowed: Array) -> Array:
    """The propensity of each unit's arm, from [unit, arm] weights and booleans."""
    weights = weights * allowed
    weights = np.where(weights.any(axis=1, keepdims=True), weights, allowed)
    return weights[np.arange(len(arms)), arms] / weights.sum(axis=1)  # type: ignore[no-any-return]
