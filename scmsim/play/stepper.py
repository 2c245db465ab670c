"""Play an agent one call at a time, so that Python can choose and learn in any order."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit import Agent, Prior, Problem
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.prepared import Prepared
from scmsim.play.propensity import choosing_again, paged_state, sampled_arms, share_of
from scmsim.play.units import Functions, Units, is_arm, on_units


class Choice(NamedTuple):
    arm: int
    memo: Any
    propensity: float = math.nan
    is_exact: bool = False


def _starting(agent: Functions) -> Callable[..., Any]:
    return lambda state, rng, lane: (True, 0, None)


def _choosing(agent: Functions) -> Callable[..., Any]:
    (choose, _), propensity = agent.on_units(by_rows=True), on_units(agent.propensity, by_rows=True)

    def drive(state: Any, rng: Array, lane: int, units: Units, unit: int) -> tuple[bool, int, Any]:
        arm, memo = choose(state, units, unit, rng)
        valid = is_arm(units, arm)
        return valid, arm, (arm, memo, propensity(state, units, unit, arm) if valid else math.nan)

    return drive


def _learning(agent: Functions) -> Callable[..., Any]:
    _, learn = agent.on_units(by_rows=True)

    def drive(
        state: Any,
        rng: Array,
        lane: int,
        units: Units,
        unit: int,
        arm: int,
        memo: Any,
        reward: float,
    ) -> tuple[bool, int, None]:
        learn(state, units, unit, arm, memo, reward)
        return True, arm, None

    return drive


class Stepper(Prepared):
    """Each unit's intents, and its features, must be contiguous in memory."""

    def __init__(self, name: str, agent: Agent, problem: Problem) -> None:
        super().__init__(name, agent, problem, [_starting, _choosing, _learning, choosing_again])
        (self._pages, self.state), self._copy = paged_state(self), paged_state(self)
        self._before = np.empty_like(self._pages)

    def start(self, prior: Prior, rng: Array) -> None:
        self._rngs = rng.reshape(1, 1).copy()
        self.play(_starting, self.state, self._rngs, prior=prior)

    def choose(self, units: Units, unit: int, rng: Array | None = None) -> Choice:
        """Given an `rng` of its own, a propensity that the agent does not know is estimated."""
        if rng is not None:
            np.copyto(self._before, self._pages)
        arm, memo, chance = self.play(_choosing, self.state, self._rngs, units, unit)
        if rng is None or not math.isnan(chance):
            return Choice(int(arm), memo, checked_chance(self.name, chance), not math.isnan(chance))
        others = sampled_arms(self, self._before, self._copy, (units, unit), rng)
        return Choice(int(arm), memo, share_of(arm, others))

    def learn(self, units: Units, unit: int, arm: int, memo: Any, reward: float) -> None:
        self.play(_learning, self.state, self._rngs, units, unit, arm, memo, reward)


def checked_chance(name: str, chance: Any) -> float:
    if not isinstance(chance, Real) or chance <= 0 or float(chance) > 1 + 1e-9:
        raise ScmsimError(
            f"Agent {name!r} gave {chance!r} as the propensity of the arm that it chose. Return a "
            "number above 0 and at most 1, or NaN."
        )
    return min(float(chance), 1.0)
