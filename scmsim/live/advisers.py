"""A recommender's agent, compiled or in Python, behind one interface. A patient is one unit."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from scmsim.bandit import Agent, Problem, Seen
from scmsim.bandit.checks import checking
from scmsim.bandit.python_agent import Unit
from scmsim.live.evidence import Evidence
from scmsim.live.setting import View
from scmsim.model.domain import Array
from scmsim.play.python_stepper import PythonStepper
from scmsim.play.stepper import Choice, Stepper
from scmsim.play.units import Units


class CompiledAdviser:
    def __init__(
        self, name: str, agent: Agent, problem: Problem, view: View, trial: Evidence, rng: Array
    ) -> None:
        self._agent, self._problem = agent, problem
        with checking(name, agent):
            self._stepper = Stepper(name, agent, problem)
        self._stepper.start(trial.prior(view), rng)

    def choose(self, patient: Units, numbers: Any, count: int, rng: Array | None) -> Choice:
        return self._stepper.choose(patient, 0, rng)

    def learn(self, patient: Units, arm: int, memo: Any, reward: float) -> None:
        self._stepper.learn(patient, 0, arm, memo, reward)

    def estimates(self, seen: Seen) -> Mapping[str, Any]:
        return self._agent.estimates(self._state(), self._problem, seen)

    def beliefs(self) -> Mapping[str, Any]:
        return self._agent.beliefs(self._state(), self._problem)

    def _state(self) -> SimpleNamespace:
        """Read-only, so that no look at it can change what the agent does."""
        views = self._stepper.lane_of(self._stepper.state)
        for view in views.values():
            if isinstance(view, np.ndarray):
                view.flags.writeable = False
        return SimpleNamespace(**views)


class PythonAdviser:
    """It learns first from those patients of any trial whom its actors answered for."""

    def __init__(
        self, name: str, agent: Any, problem: Problem, view: View, trial: Evidence, rng: Array
    ) -> None:
        self._view, self._stepper = view, PythonStepper(name, agent, problem, rng)
        asked = trial.asked.astype(np.int64)
        shown = view.shown(trial.context[asked], view.units(trial.context[asked], trial.intents))
        for place, row in enumerate(asked):
            self._stepper.learn(Unit(shown, place), int(trial.arm[row]), float(trial.reward[row]))

    def choose(self, patient: Units, numbers: Any, count: int, rng: Array | None) -> Choice:
        self._stepper.shown = self._view.shown(np.array([numbers]), patient, count)
        return (
            Choice(*self._stepper.choose(0)) if rng is None else self._stepper.logged_choice(0, rng)
        )

    def learn(self, patient: Units, arm: int, memo: Any, reward: float) -> None:
        self._stepper.learn(memo, arm, reward)

    def estimates(self, seen: Seen) -> Mapping[str, Any]:
        return {}

    def beliefs(self) -> Mapping[str, Any]:
        return {}
