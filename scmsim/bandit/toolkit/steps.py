"""Build an agent's compiled functions from a rule's, or from the agent's own settings."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from scmsim.bandit.agent import Agent, Prior, Seen

_Start = TypeVar("_Start", bound=Callable[..., None])
_Grouping = TypeVar("_Grouping", bound=Callable[..., Any])


def idle_without_data(start: _Start) -> _Start:
    """Marks a `start` that a study without prior data need not compile."""
    start._idle_without_data = True  # type: ignore[attr-defined]
    return start


def is_idle_without_data(start: Callable[..., None]) -> bool:
    return hasattr(start, "_idle_without_data")


def elementwise(group_of: _Grouping) -> _Grouping:
    """Marks a `group_of` that also takes arrays, so that an index rule can play side by side."""
    group_of._elementwise = True  # type: ignore[attr-defined]
    return group_of


def grouping_of(agent: Agent) -> tuple["Steps", Callable[..., Any]] | None:
    """The steps and the `elementwise` grouping of an agent that is `in_groups` and no more."""
    parts = getattr(agent.choose, "_parts", None)
    is_plain = parts and in_groups(*parts)[:3] == (agent.start, agent.choose, agent.learn)
    return parts if parts and is_plain and hasattr(parts[1], "_elementwise") else None


class Steps(NamedTuple):
    """A rule's compiled parts, with the defaults filled in, as `Rule.compiled_steps` gives them."""

    pick: Callable[..., tuple[int, Any]]
    observe: Callable[..., None]
    tally: Callable[..., None]
    absorb: Callable[..., None]
    reset: Callable[..., None]
    no_memo: Any
    propensity: Callable[..., float]
    forgets: bool


@cache
def in_groups(steps: Steps, group_of: Callable[..., int]) -> tuple[Any, Any, Any, Any]:
    """Start, choose, learn and propensity, for the groups `group_of(state, context, intents)`."""
    pick, observe, no_memo, of_group = steps.pick, steps.observe, steps.no_memo, steps.propensity

    @idle_without_data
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

    def propensity(state: Any, seen: Seen, arm: int) -> float:
        return of_group(state, group_of(state, seen.context, seen.intents), seen.features, arm)

    choose._parts = steps, group_of  # type: ignore[attr-defined]
    return start, choose, learn, propensity


def from_settings(make: Callable[[Any], tuple[Any, ...]]) -> list[Any]:
    """Start, choose, learn and propensity as class attributes, which `make(agent)` supplies.

    It is called at each use, so cache it. The agent holds no function, and so can be pickled.
    """
    return [_Made(make, place) for place in range(4)]


class _Made:
    def __init__(self, make: Callable[[Any], tuple[Any, ...]], place: int) -> None:
        self._make, self._place = make, place

    def __get__(self, agent: Any, kind: type) -> Any:
        """On the class itself, the function for its default settings."""
        return self._make(object.__new__(kind) if agent is None else agent)[self._place]
