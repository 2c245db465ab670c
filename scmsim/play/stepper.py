"""Play an agent one call at a time, so that Python can choose and learn in any order."""

from collections.abc import Callable
from typing import Any

from scmsim.bandit import Agent, Prior, Problem
from scmsim.model.domain import Array
from scmsim.play.prepared import Prepared
from scmsim.play.propensity import choosing_again, paged_state, sampled_arms
from scmsim.play.units import Units, is_arm, on_units


def _starting(choose: Callable[..., Any], learn: Callable[..., Any]) -> Callable[..., Any]:
    return lambda state, rng, lane: (True, 0, None)


def _choosing(choose: Callable[..., Any], learn: Callable[..., Any]) -> Callable[..., Any]:
    choose = on_units(choose, by_rows=True)

    def drive(state: Any, rng: Array, lane: int, patient: Units) -> tuple[bool, int, Any]:
        arm, memo = choose(state, patient, 0, rng)
        return is_arm(patient, arm), arm, (arm, memo)

    return drive


def _learning(choose: Callable[..., Any], learn: Callable[..., Any]) -> Callable[..., Any]:
    learn = on_units(learn, by_rows=True)

    def drive(
        state: Any, rng: Array, lane: int, patient: Units, arm: int, memo: Any, reward: float
    ) -> tuple[bool, int, None]:
        learn(state, patient, 0, arm, memo, reward)
        return True, arm, None

    return drive


class Stepper(Prepared):
    """Each `patient` is a block of one unit."""

    def __init__(self, name: str, agent: Agent, problem: Problem) -> None:
        super().__init__(name, agent, problem, [_starting, _choosing, _learning, choosing_again])
        (self._pages, self.state), self._copy = paged_state(self), paged_state(self)

    def start(self, prior: Prior, rng: Array) -> None:
        self._rngs = rng.reshape(1, 1)
        self.play(_starting, self.state, self._rngs, prior=prior)

    def choose(self, patient: Units) -> tuple[int, Any]:
        arm, memo = self.play(_choosing, self.state, self._rngs, patient)
        return int(arm), memo

    def sampled_arms(self, patient: Units, rng: Array) -> Array:
        """What it might choose next. Neither its state nor its own randomness changes."""
        return sampled_arms(self, self._pages, self._copy, patient, rng)

    def learn(self, patient: Units, arm: int, memo: Any, reward: float) -> None:
        self.play(_learning, self.state, self._rngs, patient, arm, memo, reward)
