"""An exploration rule, such as UCB1, keeps statistics for each group of patients.

On its own, it has a group for each context. `RDC` and `HIRDC` only choose the group: they also
split patients by an intent, or by the classes' intents.
"""

import copy
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Agent, Prior, Problem, Seen

from . import moments


class Steps(NamedTuple):
    """A rule's compiled parts. `pick` returns a memo, which comes back with the unit's outcome.

    `tally` and `absorb` let a history be summed now and regrouped into other groups later.
    """

    pick: Callable[..., tuple[int, Any]]  # (state, group, features, rng) -> arm, memo
    observe: Callable[..., None]  # (state, group, features, arm, outcome, memo)
    tally: Callable[..., None]  # (state, sums, features, arm, outcome, memo)
    absorb: Callable[..., None]  # (state, group, arm, sums)
    reset: Callable[..., None]  # (state, group, context, class intents)
    no_memo: Any = None


def steps_on_sums(
    pick: Callable[..., tuple[int, Any]],
    tally: Callable[..., None] = moments.tally,
    merge: Callable[..., None] = moments.merge,
    no_memo: Any = None,
) -> Steps:
    """The steps of a rule whose `state.beliefs[group, arm]` are the sums themselves."""

    def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: Any) -> None:
        moments.note_overall(state, outcome)
        tally(state, state.beliefs[group, arm], features, arm, outcome, memo)

    def absorb(state: Any, group: int, arm: int, sums: Any) -> None:
        merge(state, state.beliefs[group, arm], sums)

    return Steps(pick, observe, tally, absorb, _empty, no_memo)


def _empty(state: Any, group: int, context: int, intents: Any) -> None:
    state.beliefs[group] = 0


def sums_state(
    problem: Problem, groups: int, width: int = moments.WIDTH, tallied: int | None = None
) -> dict[str, Any]:
    """The state that `steps_on_sums` needs: `width` numbers an arm, of which `tallied` are sums."""
    blank = np.zeros((problem.arms, width))
    beliefs = np.broadcast_to(blank, (groups, *blank.shape))
    return moments.new_overall(problem) | {
        "width": tallied or width,
        "blank": blank,
        "beliefs": beliefs,
    }


@cache
def in_groups(steps: Steps, group_of: Callable[..., int]) -> tuple[Any, Any, Any]:
    """An agent's start, choose and learn. `group_of(state, context, intents)` never changes."""
    pick, observe, no_memo = steps.pick, steps.observe, steps.no_memo

    def start(state: Any, prior: Prior, rng: Any) -> None:
        for unit in range(len(prior.arm)):
            group = group_of(state, prior.context[unit], prior.intents[unit])
            observe(
                state, group, prior.features[unit], prior.arm[unit], prior.outcome[unit], no_memo
            )

    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, Any]:
        return pick(state, group_of(state, seen.context, seen.intents), seen.features, rng)

    def learn(state: Any, seen: Seen, arm: int, memo: Any, outcome: float) -> None:
        observe(
            state, group_of(state, seen.context, seen.intents), seen.features, arm, outcome, memo
        )

    return start, choose, learn


def _context(state: Any, context: int, intents: Any) -> int:
    return context


class Rule(Agent):
    check_bounds = False
    _steps: ClassVar[Steps]

    def __init_subclass__(cls) -> None:
        if "_steps" in vars(cls):
            functions = map(staticmethod, in_groups(cls._steps, _context))
            cls.start, cls.choose, cls.learn = functions  # type: ignore[method-assign]

    def state(self, problem: Problem) -> dict[str, Any]:
        return self._state_for(problem, problem.contexts)

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        groups = np.arange(problem.contexts)
        return {"posteriors": self._posteriors(state, problem, groups, groups, {})}

    def estimates(self, state: Any, problem: Problem, seen: Seen) -> dict[str, Any]:
        return self._estimates(state, problem, state.beliefs[seen.context], seen.features)

    def _state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        """The state for `count` groups."""
        raise NotImplementedError

    def _summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        """Arrays of [row, arm], from these rows of `state.beliefs`."""
        return moments.summary(rows, state.overall[moments.ORIGIN], problem.binary)

    def _estimates(self, state: Any, problem: Problem, row: Any, features: Any) -> dict[str, Any]:
        return {name: part[0] for name, part in self._summary(state, problem, row[None]).items()}

    def _posteriors(
        self, state: Any, problem: Problem, groups: Any, contexts: Any, intents: Mapping[str, Any]
    ) -> dict[str, Any]:
        found = self._summary(state, problem, state.beliefs[groups])
        keys = {"context": contexts} | {f"intent of {name}": arm for name, arm in intents.items()}
        columns = {name: np.repeat(values, problem.arms) for name, values in keys.items()}
        columns["arm"] = np.tile(np.arange(problem.arms), len(groups))
        return columns | {name: found[name].ravel() for name in ("n", "mean", "sd")}


def checked_rule(explore: Any, settings: dict[str, Any]) -> Rule:
    """The rule that an agent is given. Its number of bins becomes the default in `settings`."""
    if not isinstance(explore, Rule) or explore.sees_state:
        raise ScmsimError(f"explore= takes a rule such as Thompson() or KLUCB(), not {explore!r}.")
    if explore.context is not None or explore.calibration is not None:
        raise ScmsimError("Give context= and calibration= to the agent, and not to its explore=.")
    settings.setdefault("bins", explore.bins)
    return explore


def in_context_of(rule: Rule, agent: Agent) -> Rule:
    served = copy.copy(rule)
    served.context = agent.context
    return served


def outcome_range(rule: Rule, problem: Problem) -> float:
    if not problem.binary and problem.bounds is None:
        raise ScmsimError(
            f"{type(rule).__name__} needs an outcome with a least and a greatest value. State "
            "them with bounds=(low, high) beside the outcome, or use Thompson or GaussianThompson."
        )
    low, high = problem.bounds or (0.0, 1.0)
    return high - low
