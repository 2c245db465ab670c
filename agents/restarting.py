"""Any rule, restarted where a mean changes (Besson, Kaufmann, Maillard and Seznec 2022)."""

import math
from functools import cache
from typing import Any

import numpy as np

from scmsim import ScmsimError, draw
from scmsim.bandit import Problem, Rule
from scmsim.bandit.toolkit import Steps, allowed_count, any_allowed

from ._shared import change_test
from ._shared.exploring import checked_rule, in_context_of
from ._shared.settings import number
from .thompson import Thompson


class Restarting(Rule):
    """Plays a rule, and empties a group's statistics when a test finds that an arm has changed.

    With the chance `forced` it plays any arm, so that a change in a neglected one is seen too. By
    default that is 0.2 √(arms × ln horizon ÷ horizon).

    >>> from scmsim import Study
    >>> from scmsim.agents import Thompson
    >>> from scmsim.scenarios import swapping_arms
    >>> study = Study(swapping_arms.study().bandit, {"a": Restarting(Thompson())}, 10_000, 20)
    >>> bool(study.run().regret["a"].mean() < 100)
    True
    """

    check_bounds = False
    rule: Rule = Thompson()

    def __init__(self, rule: Rule, *, forced: float | None = None, **settings: Any) -> None:
        rule = checked_rule(rule, settings)
        if rule.no_memo is not None or isinstance(rule, Restarting):
            raise ScmsimError(
                f"{type(rule).__name__} cannot learn from an arm that it did not pick, so it "
                "cannot be restarted. Use a rule such as Thompson() or KLUCB()."
            )
        super().__init__(**settings)
        self.forced = None if forced is None else number(forced, "forced", 1)
        self.rule, self.check_bounds = rule, rule.check_bounds

    def compiled_steps(self) -> Steps:
        return _restarting(self.rule.compiled_steps())

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        usual = min(
            0.2 * math.sqrt(problem.arms * math.log(problem.horizon) / problem.horizon), 0.1
        )
        own = {
            "forced": usual if self.forced is None else self.forced,
            "no_intents": np.zeros(0, np.int64),
        }
        return (
            in_context_of(self.rule, self).state_for(problem, count)
            | change_test.new_test(problem, count)
            | own
        )

    def summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        return self.rule.summary(state, problem, rows)

    def group_estimates(
        self, state: Any, problem: Problem, row: Any, features: Any
    ) -> dict[str, Any]:
        return self.rule.group_estimates(state, problem, row, features)

    def posteriors(self, *arguments: Any, **named: Any) -> dict[str, Any]:
        return self.rule.posteriors(*arguments, **named)


@cache
def _restarting(steps: Steps) -> Steps:
    own_pick, own_observe, _, _, own_reset, _, own_chance, _ = steps
    shows_change = change_test.shows_change

    def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, Any]:
        arm, memo = own_pick(state, group, features, rng)
        return any_allowed(state, rng) if draw.uniform(rng) < state.forced else arm, memo

    def reset(state: Any, group: int, context: int, intents: Any) -> None:
        own_reset(state, group, context, intents)
        state.since_restart[group] = 0

    def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: Any) -> None:
        if shows_change(state, group, arm, outcome):
            reset(state, group, 0, state.no_intents)
        own_observe(state, group, features, arm, outcome, memo)

    def propensity(state: Any, group: int, features: Any, arm: int) -> float:
        own = own_chance(state, group, features, arm)
        return float((1 - state.forced) * own + state.forced / allowed_count(state))

    return steps._replace(
        pick=pick, observe=observe, reset=reset, propensity=propensity, forgets=True
    )
