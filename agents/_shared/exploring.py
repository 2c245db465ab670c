"""Checks of an exploration rule, and of what it needs of a problem."""

import copy
from typing import Any

from scmsim import ScmsimError
from scmsim.bandit import Agent, Problem, Rule


def checked_rule(explore: Any, settings: dict[str, Any]) -> Rule:
    """The rule that an agent is given. Its number of bins becomes the default in `settings`."""
    is_rule = isinstance(explore, Rule) and explore.compiled_steps().pick is not Rule.pick
    if not is_rule or explore.sees_state:
        raise ScmsimError(f"explore= takes a rule such as Thompson() or KLUCB(), not {explore!r}.")
    if explore.context is not None or explore.calibration is not None:
        raise ScmsimError("Give context= and calibration= to the agent, and not to its explore=.")
    settings.setdefault("bins", explore.bins)
    return explore  # type: ignore[no-any-return]


def in_context_of(rule: Rule, agent: Agent) -> Rule:
    served = copy.copy(rule)
    served.context = agent.context
    return served


def outcome_range(rule: Agent, problem: Problem) -> float:
    if not problem.binary and problem.bounds is None:
        raise ScmsimError(
            f"{type(rule).__name__} needs an outcome with a least and a greatest value. State "
            "them with bounds=(low, high) beside the outcome, or use Thompson or GaussianThompson."
        )
    low, high = problem.bounds or (0.0, 1.0)
    return high - low
