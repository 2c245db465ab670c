"""One repetition of a `PythonAgent` in a study. The compiled loop then scores its arms."""

from collections import deque
from typing import Any

from scmsim.model.domain import Array
from scmsim.play.delayed import due_after
from scmsim.play.player import Player
from scmsim.play.python_stepper import PythonStepper
from scmsim.play.supply import Supply


class PythonLane:
    def __init__(self, player: Player, key: Array, repetition: int, lag: tuple[int, int]) -> None:
        self._player, self._lag, self._waiting = player, lag, deque[tuple[Any, ...]]()
        self.stepper = PythonStepper(
            player.name, player.python_agent, player.problem, key, repetition
        )

    def play(self, supply: Supply, rows: slice, first: int) -> list[int]:
        """The arms for these rows of the block."""
        stepper, arms, waiting = self.stepper, [], self._waiting
        stepper.shown = supply.shown(self._player, rows, first)
        choose, learn, reward_of = (
            stepper.choose,
            stepper.learn,
            supply.units[0].rewards[:, rows].item,
        )
        is_plain = self._lag == (0, 1) and not self._player.problem.observes
        for place in range(rows.stop - rows.start):
            arm, seen = choose(place)
            arms.append(arm)
            if is_plain:
                learn(seen, arm, reward_of(arm, place))
                continue
            waiting.append(
                (seen, arm, reward_of(arm, place), supply.after(rows.start + place, arm))
            )
            for _ in due_after(first + place, *self._lag):
                seen, arm, reward, seen.after = waiting.popleft()
                learn(seen, arm, reward)
        return arms
