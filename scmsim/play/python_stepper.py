"""Start and step a copy of a `PythonAgent`, and report its faults with its author's traceback."""

import copy
import math
import operator
import random
import traceback
from typing import Any

import numpy as np

from scmsim.bandit.agent import Problem
from scmsim.bandit.checks import hook_of
from scmsim.bandit.python_agent import PythonAgent, Shown, Unit
from scmsim.errors import ScmsimError, error_text
from scmsim.model.domain import Array
from scmsim.play.prepared import BadChoiceError
from scmsim.play.propensity import share_of
from scmsim.play.stepper import Choice, checked_chance
from scmsim.play.units import FORBIDDEN

DRAWS = 99


def failure(subject: str, problem: Exception, where: str) -> ScmsimError:
    """The traceback is in the message, which is all that comes back from a worker."""
    frames = "".join(traceback.format_tb(problem.__traceback__)[1:])
    return ScmsimError(
        f"{subject} raised {error_text(problem)}{where}.\nTraceback (most recent call last):\n"
        f"{frames}{error_text(problem)}"
    )


def copy_of(name: str, agent: Any) -> Any:
    try:
        return copy.deepcopy(agent)
    except Exception as fault:
        raise ScmsimError(
            f"{name!r} cannot be copied for each repetition ({error_text(fault)}). Make such "
            "parts in start(), and not in __init__()."
        ) from fault


class PythonStepper:
    """One repetition. Set `shown` to the units that `choose` is to be asked about."""

    shown: Shown

    def __init__(
        self,
        name: str,
        agent: PythonAgent,
        problem: Problem,
        key: Array,
        repetition: int | None = None,
    ) -> None:
        self.name, self._problem, self._repetition = name, problem, repetition
        self._rng = np.random.default_rng(key.ravel())
        self.agent = copy_of(name, agent)
        try:
            self.agent.start(problem, self._rng)
        except Exception as fault:
            raise self._failure(fault, None) from fault

    def choose(self, place: int) -> tuple[int, Unit]:
        seen = Unit(self.shown, place)
        try:
            choice = self.agent.choose(seen)
        except Exception as fault:
            raise self._failure(fault, seen) from fault
        return self._checked(choice, seen), seen

    def learn(self, seen: Unit, arm: int, outcome: float) -> None:
        try:
            self.agent.learn(seen, arm, outcome)
        except Exception as fault:
            raise self._failure(fault, seen) from fault

    def logged_choice(self, place: int, key: Array) -> Choice:
        """With its propensity. The memo is the unit."""
        hook, generator = hook_of(self.agent, "propensity"), np.random.default_rng(key.ravel())
        try:
            before = self._copy_of(self.agent, generator) if hook is None else None
        except Exception:  # What start() made cannot be copied, so the chance stays unknown.
            before = None
        arm, seen = self.choose(place)
        try:
            if before is not None:
                copies = (self._copy_of(before, generator) for _ in range(DRAWS))
                others = np.array([each.choose(Unit(self.shown, place)) for each in copies])
                return Choice(arm, seen, share_of(arm, others))
            chance = hook(seen, arm) if hook else math.nan
        except Exception as fault:
            raise self._failure(fault, seen) from fault
        chance = checked_chance(self.name, chance)
        return Choice(arm, seen, chance, not math.isnan(chance))

    def recommended(self) -> int:
        try:
            arm = (hook_of(self.agent, "recommend") or (lambda: None))()
        except Exception as fault:
            raise self._failure(fault, None) from fault
        return -1 if arm is None else self._checked(arm, None)

    def _copy_of(self, agent: PythonAgent, generator: np.random.Generator) -> PythonAgent:
        """With fresh randomness, also in any generators that a library made for itself."""
        made: dict[int, Any] = {id(self._rng): generator, id(generator): generator}
        clone = copy.deepcopy(agent, made)
        for part in made.values():
            if isinstance(part, random.Random | np.random.RandomState):
                part.seed(int(generator.integers(2**32)))
            elif isinstance(part, np.random.Generator) and part is not generator:
                bits = part.bit_generator
                bits.state = type(bits)(generator.integers(2**63)).state
        return clone

    def _checked(self, choice: Any, seen: Unit | None) -> int:
        try:
            arm = int(choice) if isinstance(choice, np.bool_) else operator.index(choice)
        except TypeError:
            arm = -1
        if 0 <= arm < self._problem.arms:
            if not (self._problem.restricts_arms and seen and not seen.allowed[arm]):
                return arm
            choice = arm + FORBIDDEN
        shown = choice.item() if isinstance(choice, np.generic) else choice
        raise ScmsimError(str(BadChoiceError(self.name, shown, self._problem, self._where(seen))))

    def _failure(self, fault: Exception, seen: Unit | None) -> ScmsimError:
        return failure(f"Agent {self.name!r}", fault, self._where(seen))

    def _where(self, seen: Unit | None) -> str:
        if self._repetition is None:
            return f" at row {seen.trial:,}" if seen else ""
        return (
            f"{f' at trial {seen.trial:,} of' if seen else ' in'} repetition {self._repetition:,}"
        )
