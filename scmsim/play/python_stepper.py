"""Start and step a copy of a `PythonAgent`, and report its faults with its author's traceback."""

import copy
import math
import operator
import random
from typing import Any

import numpy as np

from scmsim.bandit import Prior
from scmsim.bandit.checks import hook_of
from scmsim.bandit.python_agent import PythonAgent, Unit
from scmsim.bandit.stopping import AgentStoppedError, Stop
from scmsim.bandit.units import Cohort
from scmsim.errors import ScmsimError, error_text
from scmsim.model.domain import Array
from scmsim.play.inlining import FORBIDDEN
from scmsim.play.propensity import share_of
from scmsim.play.stepper import Stepper, bad_choice, failure

DRAWS = 99


def copy_of(name: str, agent: Any, *constants: Any) -> Any:
    try:
        return copy.deepcopy(agent, {id(constant): constant for constant in constants})
    except Exception as fault:
        raise ScmsimError(
            f"{name!r} cannot be copied for each repetition ({error_text(fault)}). Make such "
            "parts in start(), and not in __init__()."
        ) from fault


def reseeded_copy(agent: Any, own: np.random.Generator, generator: np.random.Generator) -> Any:
    """With `generator` for its `own`, and fresh seeds for any that a library made for itself."""
    made: dict[int, Any] = {id(own): generator, id(generator): generator}
    clone = copy.deepcopy(agent, made)
    for part in made.values():
        if isinstance(part, random.Random | np.random.RandomState):
            part.seed(int(generator.integers(2**32)))
        elif isinstance(part, np.random.Generator) and part is not generator:
            bits = part.bit_generator
            bits.state = type(bits)(generator.integers(2**63)).state
    return clone


class PythonStepper(Stepper):
    """The memo is the `Unit` that the agent saw."""

    is_compiled = False

    def start(self, key: Array, prior: Prior, participants: Cohort | None = None) -> None:
        self._rng = np.random.default_rng(key.ravel())
        self._playing: PythonAgent = copy_of(self.name, self.agent)
        try:
            self._playing.start(self.problem, self._rng)
        except Exception as fault:
            raise self._failure(fault, None) from fault
        if participants:
            for unit, arm in enumerate(prior.arm[0].tolist()):
                self.learn(
                    participants, unit, arm, Unit(participants, unit), prior.outcome.item(0, unit)
                )

    def choose(self, cohort: Cohort, unit: int) -> tuple[int, Unit]:
        seen = Unit(cohort, unit)
        try:
            choice = self._playing.choose(seen)
        except Exception as fault:
            raise self._failure(fault, seen) from fault
        if isinstance(choice, Stop):
            raise AgentStoppedError(self.name, choice, self.where(seen.trial))
        return self._checked(choice, seen), seen

    def learn(self, cohort: Cohort, unit: int, arm: int, memo: Unit, reward: float) -> None:
        if self.problem.observes:
            memo.after = cohort.after(unit, arm)
        try:
            self._playing.learn(memo, arm, reward)
        except Exception as fault:
            raise self._failure(fault, memo) from fault

    def logged_choice(self, cohort: Cohort, unit: int, key: Array) -> tuple[int, Any, float, bool]:
        hook, generator = hook_of(self._playing, "propensity"), np.random.default_rng(key.ravel())
        try:
            before = reseeded_copy(self._playing, self._rng, generator) if hook is None else None
        except Exception:  # What start() made cannot be copied, so the chance stays unknown.
            before = None
        arm, seen = self.choose(cohort, unit)
        try:
            if before is not None:
                copies = (reseeded_copy(before, self._rng, generator) for _ in range(DRAWS))
                others = np.array([each.choose(Unit(cohort, unit)) for each in copies])
                # The propensity is the arm's chance, given that the agent goes on.
                others = others[[not isinstance(other, Stop) for other in others]]
                return arm, seen, share_of(arm, others), False
            chance = hook(seen, arm) if hook else math.nan
        except Exception as fault:
            raise self._failure(fault, seen) from fault
        return arm, seen, *self.checked_chance(chance)

    def recommended(self) -> int:
        try:
            arm = self._playing.recommend() if callable(self._playing.recommend) else None
        except Exception as fault:
            raise self._failure(fault, None) from fault
        return -1 if arm is None else self._checked(arm, None)

    def _checked(self, choice: Any, seen: Unit | None) -> int:
        try:
            arm = int(choice) if isinstance(choice, np.bool_) else operator.index(choice)
        except TypeError:
            arm = -1
        if 0 <= arm < self.problem.arms:
            if not (self.problem.restricts_arms and seen and not seen.allowed[arm]):
                return arm
            choice = arm + FORBIDDEN
        raise bad_choice(self.name, choice, self.problem, self.where(seen.trial if seen else None))

    def _failure(self, fault: Exception, seen: Unit | None) -> ScmsimError:
        return failure(f"Agent {self.name!r}", fault, self.where(seen.trial if seen else None))
