"""The one interface through which Python plays an agent, whether or not that is compiled."""

import math
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from scmsim.bandit import Agent, Prior, Problem, Seen
from scmsim.bandit.stopping import ONLY_IN_A_STUDY, is_stop
from scmsim.bandit.units import Cohort
from scmsim.errors import ScmsimError, error_text
from scmsim.model.domain import Array
from scmsim.play.inlining import FORBIDDEN


class Stepper(ABC):
    """An agent in one repetition at a time. Choices and outcomes may come in any order."""

    #: Whether the compiled loops can play the agent. If not, it reads its context by name.
    is_compiled: ClassVar[bool]
    repetition: int | None = None

    def __init__(self, name: str, agent: Agent, problem: Problem) -> None:
        self.name, self.agent, self.problem = name, agent, problem

    @abstractmethod
    def start(self, key: Array, prior: Prior, participants: Cohort | None = None) -> None:
        """Begin afresh, with the random stream `key`. The `participants` are the prior's units."""

    @abstractmethod
    def choose(self, cohort: Cohort, unit: int) -> tuple[int, Any]:
        """An allowed arm, and a memo for `learn`."""

    @abstractmethod
    def logged_choice(self, cohort: Cohort, unit: int, key: Array) -> tuple[int, Any, float, bool]:
        """Also the arm's propensity, and whether that is exact. An estimate draws from `key`."""

    @abstractmethod
    def learn(self, cohort: Cohort, unit: int, arm: int, memo: Any, reward: float) -> None: ...

    @abstractmethod
    def recommended(self) -> int:
        """The arm that the agent takes to be best, or -1."""

    def state(self) -> dict[str, Any]:
        return {}

    def beliefs(self) -> Mapping[str, Any]:
        return {}

    def estimates(self, seen: Seen) -> Mapping[str, Any]:
        return {}

    def where(self, trial: int | None = None) -> str:
        return where(self.repetition, trial)

    def checked_chance(self, chance: Any) -> tuple[float, bool]:
        """A propensity that the agent gave, and whether it is known."""
        if not isinstance(chance, Real) or chance <= 0 or float(chance) > 1 + 1e-9:
            raise ScmsimError(
                f"Agent {self.name!r} gave {chance!r} as the propensity of the arm that it chose. "
                "Return a number above 0 and at most 1, or NaN."
            )
        return min(float(chance), 1.0), not math.isnan(chance)


def where(repetition: int | None, trial: int | None) -> str:
    """For a message. A log's rows and a recommender's patients belong to no repetition."""
    if repetition is None:
        return f" at row {trial:,}" if trial else ""
    if trial:
        return f" at trial {trial:,} of repetition {repetition:,}"
    return f" in repetition {repetition:,}"


def bad_choice(name: str, choice: Any, problem: Problem, place: str) -> ScmsimError:
    arm = choice.item() if isinstance(choice, np.generic) else choice
    if isinstance(arm, int) and is_stop(arm):
        return ScmsimError(f"Agent {name!r} stopped itself{place}. {ONLY_IN_A_STUDY}")
    if isinstance(arm, int) and 0 <= arm - FORBIDDEN < problem.arms:
        return ScmsimError(
            f"Agent {name!r} chose {problem.arm_values[arm - FORBIDDEN]!r}{place}, which allowed= "
            "rules out for that unit. Choose within seen.allowed or, in compiled code, "
            "state.allowed_arms."
        )
    return ScmsimError(
        f"Agent {name!r} chose arm {arm!r}{place}. Arms are numbered from 0 to {problem.arms - 1}, "
        "whatever the treatment's values."
    )


def failure(subject: str, problem: Exception, where: str) -> ScmsimError:
    """The traceback is in the message, which is all that comes back from a worker."""
    frames = "".join(traceback.format_tb(problem.__traceback__)[1:])
    return ScmsimError(
        f"{subject} raised {error_text(problem)}{where}.\nTraceback (most recent call last):\n"
        f"{frames}{error_text(problem)}"
    )
