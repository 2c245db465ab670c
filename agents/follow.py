"""Do what an actor intends: the observational policy."""

from typing import Any

from scmsim import draw
from scmsim.bandit import Agent, Problem, Seen, StoredAs

from ._shared.actors import position
from ._shared.state import State


class Follow(Agent):
    """Plays what `actor` intends, or a random arm where that intent is missing.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> regret = Study(bandit, {"a": Follow("intent")}, 1000, 50).run().regret["a"].mean()
    >>> bool(290 < regret < 310)
    True
    """

    _stored_as = StoredAs("Follow", version=1, settings=("actor",))

    def __init__(self, actor: str | None = None) -> None:
        super().__init__(context=())
        self.actor = actor

    def state(self, problem: Problem) -> dict[str, Any]:
        return State(arms=problem.arms, actor=position(self.actor, problem))

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        intent = seen.intents[state.actor]
        return intent if intent >= 0 else draw.integer(rng, state.arms), None
