"""Algorithm 1 of Forney and Bareinboim 2019: the best arm given the classes' intents."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Agent, Prior, Problem, Rule, Seen, seldom
from scmsim.bandit.toolkit import Steps, from_settings, idle_without_data
from scmsim.trial import toolkit

from ._shared import grouping, replaying
from ._shared.exploring import checked_rule, in_context_of
from ._shared.history import prior_unit
from ._shared.settings import position
from .thompson import Thompson


class HIRDC(Agent):
    """Groups actors into intent classes, and learns the best arm for each set of class intents.

    By default it learns the classes and each actor's error rate, with nothing to tune.
    `tolerance=0.1` is the paper's rule. `classes` gives them as lists of names, or is "separate"
    for a class an actor. `explore` is the rule within each set, by default `Thompson()`. Takes
    `Agent`'s settings too, such as `calibration`.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> regret = Study(bandit, {"a": HIRDC()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 30)
    True
    """

    check_bounds = False
    explore: Rule = Thompson()
    tolerance: float | None = None
    classes: Any = None

    def __init__(
        self,
        *,
        tolerance: float | None = None,
        classes: Sequence[Sequence[str]] | Literal["separate"] | None = None,
        explore: Rule | None = None,
        **settings: Any,
    ) -> None:
        if explore is not None:
            self.explore = checked_rule(explore, settings)
        super().__init__(**settings)
        if tolerance is not None and classes is not None:
            raise ScmsimError(
                "Give tolerance= to find the classes, or classes= to fix them, not both."
            )
        self.tolerance, self.classes = tolerance, classes
        if self.explore.check_bounds:
            self.check_bounds = True

    def _functions(self) -> tuple[Any, ...]:
        # Learning classes takes long to compile, so the other two rules have a kernel without it.
        learns = self.tolerance is None and self.classes is None
        reclassify = grouping.refit_if_due if learns else _fixed_or_within_tolerance
        return _algorithm_1(reclassify, self.explore.compiled_steps())

    start, choose, learn, propensity = from_settings(_functions)

    def state(self, problem: Problem) -> dict[str, Any]:
        actors = len(problem.intents)
        if not actors:
            raise ScmsimError("HIRDC needs actors. Give the bandit intents=, or use Thompson.")
        classes = _given_classes(self.classes, problem)
        state = grouping.new_grouping(problem, classes, in_context_of(self.explore, self))
        if self.explore.compiled_steps().forgets:
            state |= replaying.new_log(problem)
        if self.tolerance is None and self.classes is None:
            return state | grouping.new_schedule(actors)
        tracks = self.tolerance is not None
        tracker = toolkit.new_tracker(actors * tracks, problem.arms, self.tolerance or 0.0)
        del tracker["classes"]  # It updates those of the grouping.
        return state | tracker | {"tracks": tracks}

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        return grouping.grouped_beliefs(state, problem, self.explore)

    def estimates(self, state: Any, problem: Problem, seen: Seen) -> dict[str, Any]:
        row = grouping.beliefs_at(state, seen.context, grouping.votes_of(state, seen.intents))
        return self.explore.group_estimates(state, problem, row, seen.features)


@cache
def _algorithm_1(reclassify: Callable[[Any, Any], bool], steps: Steps) -> tuple[Any, ...]:
    pick, observe, tally, absorb, reset, no_memo, group_propensity, forgets = steps
    placed_row, regroup = grouping.row_placement(reset, absorb)

    def update(state: Any, row: Any, features: Any, arm: int, outcome: float, memo: Any) -> None:
        observe(state, state.row_group[row], features, arm, outcome, memo)
        tally(state, state.row_sums[row, np.uint64(arm)], features, arm, outcome, memo)
        state.row_units[row] += 1

    if forgets:
        update, regroup = replaying.functions(observe, regroup, no_memo)

    @seldom
    @idle_without_data
    def start(state: Any, prior: Prior, rng: Any) -> None:
        changed = False
        for unit in range(len(prior.arm)):
            row = placed_row(state, prior_unit(prior, unit))
            update(state, row, prior.features[unit], prior.arm[unit], prior.outcome[unit], no_memo)
            changed |= reclassify(state, prior.intents[unit])
        if changed:
            regroup(state)

    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, Any]:
        row = placed_row(state, seen)
        arm, memo = pick(state, state.row_group[np.uint64(row)], seen.features, rng)
        return arm, (row, memo)

    def learn(state: Any, seen: Seen, arm: int, memo: Any, outcome: float) -> None:
        update(state, np.uint64(memo[0]), seen.features, arm, outcome, memo[1])
        if reclassify(state, seen.intents):
            regroup(state)

    def propensity(state: Any, seen: Seen, arm: int) -> float:
        return group_propensity(state, state.row_group[placed_row(state, seen)], seen.features, arm)

    return start, choose, learn, propensity


def _fixed_or_within_tolerance(state: Any, intents: Any) -> bool:
    return bool(state.tracks) and toolkit.classes_changed(state, intents)


def _given_classes(given: Any, problem: Problem) -> Any:
    """Each actor's class. Until they are learned, each actor is a class."""
    actors = len(problem.intents)
    if given is None or given == "separate":
        return np.arange(actors)
    if isinstance(given, str) or any(isinstance(members, str) or not members for members in given):
        raise ScmsimError(f"classes= takes 'separate' or lists of names, not {given!r}.")
    places = [
        (position(name, problem), label) for label, members in enumerate(given) for name in members
    ]
    for actor, name in enumerate(problem.intents):
        if (times := sum(place == actor for place, _ in places)) != 1:
            raise ScmsimError(
                f"classes= must hold each actor once, but holds {name!r} {times} times."
            )
    return np.array([label for _, label in sorted(places)])
