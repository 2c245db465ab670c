"""An agent's three functions, compiled one by one, so that Python can call them in any order."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from scmsim.bandit import Prior, Seen
from scmsim.model.domain import Array
from scmsim.play.prepared import Prepared, Recipe, state_source


def _recipe(function: int, parameters: str, arguments: str) -> Recipe:
    def recipe(*parts: Any) -> tuple[str, dict[str, Any]]:
        fields, state = state_source(parts[-1])
        source = f"def kernel({parameters}, {fields}):\n    return step({state}, {arguments})\n"
        return source, {"step": parts[function]}

    return recipe


_SEEN = ", ".join(Seen._fields)
_START = _recipe(0, "prior, rng", "Prior(*prior), rng")
_CHOOSE = _recipe(1, f"{_SEEN}, rng", f"Seen({_SEEN}), rng")
_LEARN = _recipe(2, f"{_SEEN}, arm, memo, outcome", f"Seen({_SEEN}), arm, memo, outcome")


class Stepper:
    def __init__(self, agent: Prepared, prior: Prior, rng: Array) -> None:
        self._agent, self._rng, self._state = agent, rng, agent.fresh_state()
        self._compiled: dict[Recipe, Any] = {}
        self._call(_START, tuple(prior), rng)

    def choose(self, seen: Seen) -> tuple[int, Any]:
        arm, memo = self._call(_CHOOSE, *seen, self._rng)
        if not 0 <= arm < self._agent.problem.arms:
            raise self._agent.no_such_arm(arm)
        return int(arm), memo

    def learn(self, seen: Seen, arm: int, memo: Any, outcome: float) -> None:
        self._call(_LEARN, *seen, arm, memo, outcome)

    def state(self) -> SimpleNamespace:
        """Read-only, so that no look at it can change what the agent does."""
        views = [f.view() if isinstance(f, np.ndarray) else f for f in self._state]
        for view in views:
            if isinstance(view, np.ndarray):
                view.flags.writeable = False
        return SimpleNamespace(**dict(zip(self._agent.fields, views, strict=True)))

    def _call(self, recipe: Recipe, *arguments: Any) -> Any:
        agent, arguments = self._agent, (*arguments, *self._state)
        if recipe not in self._compiled:
            self._compiled[recipe] = agent.compiled(agent.kernel(recipe), arguments)
        return agent.call(self._compiled[recipe], arguments)
