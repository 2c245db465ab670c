"""An exploration rule, such as UCB1, keeps statistics for each group of patients.

On its own, it has a group for each context. `RDC` and `HIRDC` only choose the group: they also
split patients by an intent, or by the classes' intents.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np

from scmsim.bandit.agent import Agent, Problem, Seen
from scmsim.bandit.checks import is_defined_with
from scmsim.bandit.toolkit import moments
from scmsim.bandit.toolkit.steps import Steps, elementwise, from_settings, in_groups


@elementwise
def _context(state: Any, context: int, intents: Any) -> int:
    return context


class Rule(Agent):
    """A way to explore within a group of patients. It is an agent, and an `explore=` of others.

    Only `pick` is needed. `state.beliefs[group, arm]` holds the count, the sum and the sum of
    squares of that arm's outcomes, and `state.scores` has room for a number an arm. A rule with
    statistics of its own also defines some of the other static methods, all of which are compiled.

    >>> from scmsim import Study
    >>> from scmsim.agents import RDC
    >>> from scmsim.bandit import best_allowed
    >>> from scmsim.scenarios import greedy_casino
    >>> class Hopeful(Rule):
    ...     def state_for(self, problem, count):
    ...         return self.sums_state(problem, count) | {"bonus": 5.0}
    ...
    ...     @staticmethod
    ...     def pick(state, group, features, rng):
    ...         for arm in range(state.arms):
    ...             n, total, _ = state.beliefs[group, arm]
    ...             state.scores[arm] = (total + state.bonus) / (n + state.bonus)
    ...         return best_allowed(state, rng), None
    >>> study = Study(greedy_casino.study().bandit, {"a": RDC(explore=Hopeful())}, 1000, 50)
    >>> bool(study.run().regret["a"].mean() < 30)
    True
    """

    #: The memo that comes with a unit of prior data, for which nothing was picked.
    no_memo: ClassVar[Any] = None
    #: For `state.beliefs` that are not sums, all three of these replace the defaults:
    #: (state, group, features, arm, outcome, memo) takes in an outcome,
    observe: ClassVar[Any] = None
    #: (state, group, arm, sums) takes in what `tally` has summed,
    absorb: ClassVar[Any] = None
    #: and (state, group, context, class intents) empties a group.
    reset: ClassVar[Any] = None
    #: Whether the order of outcomes matters. `HIRDC` then regroups by observing them all again.
    forgets: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if vars(cls).keys() & {"pick", "compiled_steps"} and "choose" not in vars(cls):
            functions = from_settings(lambda rule: in_groups(rule.compiled_steps(), _context))
            cls.start, cls.choose, cls.learn, cls.propensity = functions  # type: ignore[method-assign]
            cls.check_bounds = vars(cls).get("check_bounds", True)

    def compiled_steps(self) -> Steps:
        """Its compiled parts. Override it where they depend on the rule's settings."""
        kind = type(self)
        observe, absorb = _on_sums(kind.tally, kind.merge)
        is_own = is_defined_with(self, "group_propensity", "pick")
        propensity = kind.group_propensity if is_own else Rule.group_propensity
        learning = kind.observe or observe, kind.tally, kind.absorb or absorb, kind.reset or _empty
        return Steps(kind.pick, *learning, kind.no_memo, propensity, kind.forgets)

    @staticmethod
    def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, Any]:
        """Return an arm for a unit of this group, and a memo that comes back with its outcome."""
        raise NotImplementedError

    @staticmethod
    def tally(state: Any, sums: Any, features: Any, arm: int, outcome: float, memo: Any) -> None:
        """Add an outcome to one arm's `sums`. `HIRDC` keeps such sums to regroup its history."""
        moments.add(state, sums, outcome)

    @staticmethod
    def merge(state: Any, sums: Any, more: Any) -> None:
        """Add one arm's sums to another's."""
        moments.merge(state, sums, more)

    @staticmethod
    def group_propensity(state: Any, group: int, features: Any, arm: int) -> float:
        """Just after `pick`, the chance that it had of this arm, or NaN to have it estimated."""
        return math.nan

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        """The state for `count` groups."""
        return self.sums_state(problem, count)

    def sums_state(
        self, problem: Problem, count: int, width: int = moments.WIDTH, tallied: int | None = None
    ) -> dict[str, Any]:
        """A state with `width` numbers for each arm of each group, of which `tallied` are sums."""
        blank = np.zeros((problem.arms, width))
        beliefs = np.broadcast_to(blank, (count, *blank.shape))
        own = {"width": tallied or width, "blank": blank, "beliefs": beliefs}
        return moments.new_overall(problem) | own

    def summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        """From rows of `state.beliefs`, [row, arm] arrays "n", "mean", "sd", "low" and "high"."""
        return moments.summary(rows, state.overall[moments.ORIGIN], problem.binary)

    def group_estimates(
        self, state: Any, problem: Problem, row: Any, features: Any
    ) -> dict[str, Any]:
        """The same for one row and one unit, as a recommender shows them."""
        return {name: part[0] for name, part in self.summary(state, problem, row[None]).items()}

    def state(self, problem: Problem) -> dict[str, Any]:
        return self.state_for(problem, problem.contexts)

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        groups = np.arange(problem.contexts)
        return {"posteriors": self.posteriors(state, problem, groups, groups, {})}

    def estimates(self, state: Any, problem: Problem, seen: Seen) -> dict[str, Any]:
        return self.group_estimates(state, problem, state.beliefs[seen.context], seen.features)

    def posteriors(
        self, state: Any, problem: Problem, groups: Any, contexts: Any, intents: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The table of `beliefs` for these groups, given their contexts and actors' intents."""
        found = self.summary(state, problem, state.beliefs[groups])
        keys = {"context": contexts} | {f"intent of {name}": arm for name, arm in intents.items()}
        columns = {name: np.repeat(values, problem.arms) for name, values in keys.items()}
        columns["arm"] = np.tile(np.arange(problem.arms), len(groups))
        return columns | {name: found[name].ravel() for name in ("n", "mean", "sd")}


@cache
def _on_sums(tally: Callable[..., None], merge: Callable[..., None]) -> tuple[Any, Any]:
    def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: Any) -> None:
        moments.note_overall(state, outcome)
        tally(state, state.beliefs[group, arm], features, arm, outcome, memo)

    def absorb(state: Any, group: int, arm: int, sums: Any) -> None:
        merge(state, state.beliefs[group, arm], sums)

    return observe, absorb


def _empty(state: Any, group: int, context: int, intents: Any) -> None:
    state.beliefs[group] = 0
