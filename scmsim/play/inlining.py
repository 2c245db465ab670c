"""A compiled agent's functions, wrapped so that a driver can call them on a block's units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.agent import Seen
from scmsim.bandit.units import Units
from scmsim.compiler.intrinsics import borrowed, borrowed_as_contiguous
from scmsim.intents.keys import in_context

#: A choice that was not allowed comes back as the arm plus this, which is no arm.
FORBIDDEN = 2**40


class Functions(NamedTuple):
    """An agent's compiled parts. The optional ones are compiled in only if they are used."""

    start: Callable[..., None]
    choose: Callable[..., Any]
    learn: Callable[..., None]
    learn_after: Callable[..., None] | None
    propensity: Callable[..., float]
    restricts_arms: bool

    def on_units(self, *, by_rows: bool = False) -> tuple[Callable[..., Any], Callable[..., None]]:
        """Its choosing and its learning."""
        choose = on_units(self.choose, by_rows=by_rows)
        learn = on_units(self.learn, by_rows=by_rows, learning=True)
        if self.learn_after is not None:
            after = on_units(self.learn_after, by_rows=by_rows, learning=True)
            learn = _then_shown_more(learn, after)
        return _among_allowed(choose) if self.restricts_arms else choose, learn


def on_units(
    function: Callable[..., Any], *, by_rows: bool, learning: bool = False
) -> Callable[..., Any]:
    """An agent's `choose` or `learn`, taking a block and a unit's place in it instead of `seen`.

    `by_rows` says that each unit's intents, and its features, are contiguous in memory.
    """
    view = borrowed_as_contiguous if by_rows else borrowed

    # One function with *rest would make numba take the state apart and put it together again, and
    # a helper that returned `Seen` would count references to its arrays.
    def choose(state: Any, units: Units, unit: Any, last: Any) -> Any:
        context: Any = np.int64(units.contexts[unit])
        intents, features = view(units.intents[:, unit]), view(units.features[:, unit])
        key = in_context(units.keys[unit], context)
        return function(state, Seen(context, intents, features, key), last)

    def learn(state: Any, units: Units, unit: Any, arm: Any, memo: Any, outcome: Any) -> Any:
        context: Any = np.int64(units.contexts[unit])
        intents, features = view(units.intents[:, unit]), view(units.features[:, unit])
        key = in_context(units.keys[unit], context)
        return function(state, Seen(context, intents, features, key), arm, memo, outcome)

    return learn if learning else choose


def _among_allowed(choose: Callable[..., Any]) -> Callable[..., Any]:
    def step(state: Any, units: Units, unit: Any, rng: Any) -> Any:
        for other in range(len(state.allowed_arms)):
            state.allowed_arms[other] = units.allowed[unit, other] > 0
        arm, memo = choose(state, units, unit, rng)
        is_forbidden = is_arm(units, arm) and units.allowed[unit, arm] == 0
        return np.int64(arm) + FORBIDDEN * is_forbidden, memo

    return step


def _then_shown_more(learn: Callable[..., Any], learn_after: Callable[..., Any]) -> Any:
    def step(state: Any, units: Units, unit: Any, arm: int, memo: Any, outcome: float) -> None:
        learn(state, units, unit, arm, memo, outcome)
        for variable in range(len(units.seen_after)):
            units.seen_after[variable] = units.after[units.after_rows[arm, variable], unit]
        learn_after(state, units, unit, arm, outcome, units.seen_after)

    return step


def is_arm(units: Units, arm: int) -> bool:
    return 0 <= arm < len(units.rewards)
