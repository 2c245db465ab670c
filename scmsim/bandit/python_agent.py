"""An agent in plain Python, which may be built on any library, and what it is shown."""

from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.stopping import Stop
from scmsim.bandit.units import Cohort
from scmsim.model.domain import Array


class Unit:
    """What a `PythonAgent` sees. `after` is empty until the unit's outcome is known."""

    __slots__ = ("_cohort", "_place", "after")

    def __init__(self, cohort: Cohort, place: int) -> None:
        self._cohort, self._place = cohort, place
        self.after: dict[str, Any] = {}

    @property
    def values(self) -> dict[str, Any]:
        return {name: column[self._place] for name, column in self._cohort.values.items()}

    @property
    def allowed(self) -> Array:
        return self._cohort.allowed(self._place)

    @property
    def trial(self) -> int:
        return self._cohort.first + self._place + 1

    @property
    def context(self) -> int:
        return int(self._cohort.units.contexts[self._place])

    @property
    def intents(self) -> Array:
        return self._cohort.units.intents[:, self._place]

    @property
    def features(self) -> Array:
        return self._cohort.units.features[:, self._place]

    def __repr__(self) -> str:
        return f"<Trial {self.trial:,}: values={self.values}, after={self.after}>"


class PythonAgent(Agent):
    """A policy in any Python. Each repetition plays a deep copy of it.

    `seen.values` maps the context and the intents to their real values and labels, and
    `seen.allowed` has a boolean for each arm. In `learn`, `seen.after` maps the bandit's
    `observes` to their values. Arms are numbered from 0, and a higher outcome is always better.

    >>> from scmsim import SCM, Bandit, Bernoulli, Study
    >>> class Mine(PythonAgent):
    ...     def start(self, problem, rng):
    ...         self.rng, self.shapes = rng, np.ones((2, problem.arms))
    ...
    ...     def choose(self, seen):
    ...         return self.rng.beta(*self.shapes).argmax()
    ...
    ...     def learn(self, seen, arm, outcome):
    ...         self.shapes[int(outcome == 0), arm] += 1
    >>> world = SCM({"X": Bernoulli(0.5), "Y": lambda X: X})
    >>> study = Study(Bandit(world, treatment="X", outcome="Y"), {"mine": Mine()}, 100, 20)
    >>> bool(study.run().regret["mine"].mean() < 3)
    True
    """

    plays = ("arms", "decisions", "doses")

    def start(self, problem: Problem, rng: np.random.Generator) -> None:  # type: ignore[override]
        """Get ready for a repetition. Draw all randomness from `rng`, so that runs repeat."""

    def choose(self, seen: Unit) -> int | Stop:  # type: ignore[override]
        """Return an arm's number, or a `Stop`. `problem.arm_values` has the arms themselves."""
        raise NotImplementedError

    def learn(self, seen: Unit, arm: int, outcome: float) -> None:  # type: ignore[override]
        """Take in one outcome. Other units may have been chosen for in between."""

    def propensity(self, seen: Unit, arm: int) -> float:  # type: ignore[override]
        """Just after `choose`, the chance that it had of this arm, or NaN to have it estimated."""
        return np.nan

    def recommend(self) -> int | None:  # type: ignore[override]
        """At the horizon, the arm that it takes to be best. None means the best observed mean."""
        return None
