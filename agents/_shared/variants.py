"""A rule whose settings may make it play as another does."""

from typing import Any

from scmsim.bandit import Rule
from scmsim.bandit.rule import Steps

_COMPILED = ("_steps", "start", "choose", "learn", "propensity")


class WithVariant(Rule):
    """Pickle cannot hold the functions that are made for the settings, so they are made anew."""

    def _own_steps(self) -> Steps | None:
        raise NotImplementedError

    def _take_steps(self) -> None:
        if steps := self._own_steps():
            self._play_by(steps)

    def __getstate__(self) -> dict[str, Any]:
        return {
            k: v for k, v in vars(self).items() if "_steps" not in vars(self) or k not in _COMPILED
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._take_steps()
