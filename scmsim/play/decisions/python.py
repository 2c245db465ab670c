"""Copies of a `PythonAgent`, one for each repetition, asked in turn at each decision."""

import math
import operator
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from scmsim.bandit import Prior
from scmsim.bandit.checks import hook_of
from scmsim.bandit.decisions.course import Columns
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.decisions.compiled import ends_of, wrong_choice
from scmsim.play.decisions.history import History
from scmsim.play.decisions.view import View
from scmsim.play.python_stepper import DRAWS, copy_of, reseeded_copy
from scmsim.play.stepper import failure, where


@dataclass(slots=True)
class Visit:
    """A `PythonAgent`'s `seen` at one decision. The last two are known only in `learn`."""

    trial: int
    decision: str
    values: dict[str, Any]
    allowed: Array
    context: int
    intents: Array
    features: Array
    after: dict[str, Any] = field(default_factory=dict)
    reward: float = math.nan


class PythonAgents:
    def __init__(
        self, name: str, agent: Any, view: View, history: History, repetitions: range, keys: Array
    ) -> None:
        self._name, self._view, self._history, self._problem = name, view, history, view.problem
        self._repetitions, self._agents = repetitions, [copy_of(name, agent) for _ in keys]
        self._rngs = [np.random.default_rng(key) for key in keys.reshape(-1, 1)]
        self._waiting = deque[list[Visit]]()
        self._gives_chances = len(history.chances) > 0 and hook_of(agent, "propensity") is not None

    def start(self, prior: Prior) -> None:
        for lane, rng in enumerate(self._rngs):
            self._call(lane, None, self._agents[lane].start, self._problem, rng)

    def choose(self, trial: int, decision: int, columns: Columns) -> None:
        history, named = self._history, self._view.named[decision]
        at, own = (trial % len(history.arms), decision), self._problem.decisions[decision]
        lists = [
            (
                node.domain.array.take(columns[node]) if node.domain.finite else columns[node]
            ).tolist()
            for node in named.values()
        ]
        allowed, visits = np.arange(self._problem.arms) < len(own.arms), []
        intents = history.intents[at][:, : len(own.intents)].copy()
        features = history.features[at][:, : len(own.features)].copy()
        for lane, (context, *values) in enumerate(
            zip(history.contexts[at].tolist(), *lists, strict=True)
        ):
            seen = dict(zip(named, values, strict=True))
            visit = Visit(
                trial + 1, own.name, seen, allowed, context, intents[lane], features[lane]
            )
            choice = self._call(lane, trial, self._agents[lane].choose, visit)
            history.arms[*at, lane] = arm = self._checked(choice, lane, trial, decision)
            visits.append(visit)
            if len(history.chances):
                history.chances[*at, lane] = self._chance(lane, visit, arm)
        self._waiting.append(visits)

    def learn(self, trials: range) -> None:
        history = self._history
        for trial in trials:
            row = trial % len(history.arms)
            by_decision = [self._waiting.popleft() for _ in self._problem.decisions]
            arms, rewards = history.arms[row].tolist(), history.rewards[row].tolist()
            for lane, outcome in enumerate(history.outcomes[row].tolist()):
                for decision, visits in enumerate(by_decision):
                    visit = visits[lane]
                    visit.reward = rewards[decision][lane]
                    if decision + 1 < len(by_decision):
                        visit.after = by_decision[decision + 1][lane].values
                    learn = self._agents[lane].learn
                    self._call(lane, trial, learn, visit, arms[decision][lane], outcome)

    def state(self) -> dict[str, Any]:
        return {}

    def remember(self) -> None:
        """Its only lane as it is before a patient, unless that cannot be copied."""
        self._before, self._spare = None, np.random.default_rng(0)
        if not self._gives_chances:
            with suppress(Exception):
                self._before = reseeded_copy(self._agents[0], self._rngs[0], self._spare)

    def other_choices(self, trial: int, rng: np.random.Generator) -> Array | None:
        """[draw, decision], with -1 after a choice that the patient did not get."""
        if self._before is None:
            return None
        given = self._history.arms[trial % len(self._history.arms), :, 0]
        visits = [self._waiting[place][0] for place in range(-len(given), 0)]
        found = np.full((DRAWS, len(given)), -1)
        for arms in found:
            agent = reseeded_copy(self._before, self._spare, rng)
            for decision, visit in enumerate(visits):
                choice = self._call(0, trial, agent.choose, replace(visit))
                arms[decision] = self._checked(choice, 0, trial, decision)
                if arms[decision] != given[decision]:
                    break
        return found

    def _chance(self, lane: int, visit: Visit, arm: Any) -> float:
        if not self._gives_chances:
            return math.nan
        chance = self._call(lane, visit.trial - 1, self._agents[lane].propensity, visit, arm)
        if not isinstance(chance, Real):
            raise ScmsimError(
                f"Agent {self._name!r} gave {chance!r} as a propensity. Return a number."
            )
        return float(chance)

    def _checked(self, choice: Any, lane: int, trial: int, decision: int) -> Any:
        (low, high), arm = ends_of(self._problem, decision), math.nan
        with suppress(TypeError):
            if self._problem.doses:
                arm = float(choice) if isinstance(choice, Real) else arm
            else:
                arm = int(choice) if isinstance(choice, np.bool_) else operator.index(choice)
        if not low <= arm <= high:
            place = where(self._repetitions[lane], trial + 1)
            raise wrong_choice(self._name, choice, self._problem, decision, place)
        return arm

    def _call(self, lane: int, trial: int | None, method: Any, *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception as fault:
            place = where(self._repetitions[lane], None if trial is None else trial + 1)
            raise failure(f"Agent {self._name!r}", fault, place) from fault
