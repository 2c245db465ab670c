"""The regret decision criterion (Forney and Bareinboim 2019, Definition 3.3)."""

from typing import Any

import numpy as np

from scmsim.bandit import Agent, Problem, Rule, Seen
from scmsim.bandit.toolkit import elementwise, from_settings, in_groups

from ._shared.exploring import checked_rule, in_context_of
from ._shared.settings import position
from .thompson import Thompson


@elementwise
def group_of(state: Any, context: Any, intents: Any) -> Any:
    """A missing intent has a group of its own, the first of each context's."""
    return context * (state.arms + 1) + intents[state.actor] + 1


class RDC(Agent):
    """Learns the best arm for each intent of one actor, by the rule `explore`.

    That is `Thompson()` by default. Takes `Agent`'s settings too.

    >>> from scmsim import Study
    >>> from scmsim.agents import KLUCB
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> regret = Study(bandit, {"a": RDC("intent", explore=KLUCB())}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 30)
    True
    """

    check_bounds = False
    explore: Rule = Thompson()
    start, choose, learn, propensity = from_settings(
        lambda agent: in_groups(agent.explore.compiled_steps(), group_of)
    )

    def __init__(
        self, actor: str | None = None, *, explore: Rule | None = None, **settings: Any
    ) -> None:
        if explore is not None:
            self.explore = checked_rule(explore, settings)
            if explore.check_bounds:
                self.check_bounds = True
        super().__init__(**settings)
        self.actor = actor

    def state(self, problem: Problem) -> dict[str, Any]:
        groups = in_context_of(self.explore, self).state_for(
            problem, problem.contexts * (problem.arms + 1)
        )
        return groups | {"actor": position(self.actor, problem)}

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        contexts, places = np.divmod(np.arange(len(state.beliefs)), problem.arms + 1)
        groups = np.flatnonzero(places + problem.missing_intents)
        intents = {problem.intents[state.actor]: places[groups] - 1}
        found = self.explore.posteriors(state, problem, groups, contexts[groups], intents)
        return {"posteriors": found}

    def estimates(self, state: Any, problem: Problem, seen: Seen) -> dict[str, Any]:
        row = state.beliefs[group_of(state, seen.context, seen.intents)]
        return self.explore.group_estimates(state, problem, row, seen.features)
