"""Play a compiled agent one call at a time."""

import math
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from scmsim.bandit import Agent, Prior, Problem, Seen
from scmsim.bandit.stopping import AgentStoppedError, is_stop
from scmsim.bandit.units import Cohort, Units
from scmsim.model.domain import Array
from scmsim.play.inlining import Functions, is_arm, on_units
from scmsim.play.prepared import BadChoiceError, Prepared
from scmsim.play.propensity import choosing_again, paged_state, sampled_arms, share_of
from scmsim.play.stepper import Stepper, bad_choice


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


class CompiledStepper(Stepper):
    is_compiled = True

    def __init__(self, name: str, agent: Agent, problem: Problem) -> None:
        super().__init__(name, agent, problem)
        drivers = [_starting, _choosing, _learning, choosing_again]
        self._prepared = prepared = Prepared(name, agent, problem, drivers)
        (self._pages, self._state), self._copy = paged_state(prepared), paged_state(prepared)
        self._before = np.empty_like(self._pages)

    def start(self, key: Array, prior: Prior, participants: Cohort | None = None) -> None:
        self._rngs = key.reshape(1, 1).copy()
        self._prepared.play(_starting, self._state, self._rngs, prior=prior)

    def choose(self, cohort: Cohort, unit: int) -> tuple[int, Any]:
        return self._choice(cohort, unit)[:2]

    def logged_choice(self, cohort: Cohort, unit: int, key: Array) -> tuple[int, Any, float, bool]:
        np.copyto(self._before, self._pages)
        arm, memo, chance = self._choice(cohort, unit)
        if not math.isnan(chance):
            return arm, memo, *self.checked_chance(chance)
        others = sampled_arms(self._prepared, self._before, self._copy, (cohort.units, unit), key)
        return arm, memo, share_of(arm, others), False

    def learn(self, cohort: Cohort, unit: int, arm: int, memo: Any, reward: float) -> None:
        arguments = cohort.units, unit, arm, memo, reward
        self._prepared.play(_learning, self._state, self._rngs, *arguments)

    def recommended(self) -> int:
        return self._prepared.recommended(self._state)

    def state(self) -> dict[str, Any]:
        """Read-only, so that no look at it can change what the agent does."""
        views = self._prepared.lane_of(self._state)
        for view in views.values():
            if isinstance(view, np.ndarray):
                view.flags.writeable = False
        return views

    def beliefs(self) -> Mapping[str, Any]:
        return self.agent.beliefs(SimpleNamespace(**self.state()), self.problem)

    def estimates(self, seen: Seen) -> Mapping[str, Any]:
        return self.agent.estimates(SimpleNamespace(**self.state()), self.problem, seen)

    def _choice(self, cohort: Cohort, unit: int) -> tuple[int, Any, float]:
        try:
            found = self._prepared.play(_choosing, self._state, self._rngs, cohort.units, unit)
        except BadChoiceError as mistake:
            place = self.where(cohort.first + unit + 1)
            if is_stop(mistake.arm):
                stop = self._prepared.stop_of(mistake.arm)
                raise AgentStoppedError(self.name, stop, place) from None
            raise bad_choice(self.name, mistake.arm, self.problem, place) from None
        return int(found[0]), found[1], found[2]
