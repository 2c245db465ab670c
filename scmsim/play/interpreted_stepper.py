"""Run a built-in agent's functions as plain Python, so that a small study starts at once."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from scmsim.bandit import Prior, Seen
from scmsim.bandit.stopping import AgentStoppedError, is_stop
from scmsim.bandit.units import Cohort
from scmsim.intents.keys import in_context
from scmsim.model.domain import Array
from scmsim.play.prepared import Prepared


class InterpretedStepper:
    """As much of a `Stepper` as the plain loop needs, for an agent without prior data."""

    repetition: int | None = None

    def __init__(self, agent: Prepared, lanes: list[Any], lane: int) -> None:
        """It plays one lane of a state that has been reset."""
        self._agent, self._functions, self._lanes, self._lane = agent, agent.functions, lanes, lane

    def start(self, key: Array, prior: Prior) -> None:
        self._rng = key.ravel().copy()
        fields = (f[self._lane] if isinstance(f, np.ndarray) else f for f in self._lanes)
        self._state = SimpleNamespace(**dict(zip(self._agent.fields, fields, strict=True)))
        self._functions.start(self._state, Prior._make(part[0] for part in prior), self._rng)

    def choose(self, cohort: Cohort, unit: int) -> tuple[int, Any]:
        units = cohort.units
        if self._functions.restricts_arms:
            self._state.allowed_arms[:] = cohort.allowed(unit)
        context = units.contexts.item(unit)
        key = in_context(units.keys[unit], context)
        seen = Seen(context, units.intents[:, unit], units.features[:, unit], key)
        try:
            arm, memo = self._functions.choose(self._state, seen, self._rng)
        except FloatingPointError as fault:
            raise self._agent.failure(fault, self._lanes) from None
        if is_stop(arm):
            raise AgentStoppedError(self._agent.name, self._agent.stop_of(arm), "")
        return int(arm), (seen, memo)

    def learn(self, cohort: Cohort, unit: int, arm: int, memo: Any, reward: float) -> None:
        self._functions.learn(self._state, memo[0], arm, memo[1], np.float64(reward))

    def recommended(self) -> int:
        return self._agent.recommended(self._lanes, self._lane)
