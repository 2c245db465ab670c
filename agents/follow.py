"""Do what an actor intends: the observational policy."""

from typing import Any

from scmsim.bandit import Agent, Problem, Seen
from scmsim.bandit.toolkit import State, allowed_count, any_allowed

from ._shared.settings import position


class Follow(Agent):
    """Plays what `actor` intends, or a random arm where that is missing or not allowed.

    With several decisions, `actor` lists one for each, or is a regime as `do` takes it. Without
    one, each treatment has its natural value.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> regret = Study(bandit, {"a": Follow("intent")}, 1000, 50).run().regret["a"].mean()
    >>> bool(290 < regret < 310)
    True
    """

    plays, follows = ("arms", "decisions"), True

    def __init__(self, actor: Any = None) -> None:
        super().__init__(context=())
        self.actor = actor

    def state(self, problem: Problem) -> dict[str, Any]:
        return State(
            arms=problem.arms, actor=0 if problem.decisions else position(self.actor, problem)
        )

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        intent = seen.intents[state.actor]
        return intent if _can_follow(state, intent) else any_allowed(state, rng), None

    @staticmethod
    def propensity(state: Any, seen: Seen, arm: int) -> float:
        return 1.0 if _can_follow(state, seen.intents[state.actor]) else 1 / allowed_count(state)


def _can_follow(state: Any, intent: int) -> bool:
    return intent >= 0 and state.allowed_arms[intent]
