"""The plain loop, which plays any agent. The compiled loops make the same choices, faster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from scmsim.bandit import AdaptiveDesign, Agent, PythonAgent
from scmsim.bandit.units import Cohort
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.compiled_stepper import CompiledStepper
from scmsim.play.delayed import due_after
from scmsim.play.python_stepper import PythonStepper
from scmsim.play.stepper import Stepper


def stepper_for(agent: Agent) -> type[Stepper]:
    if isinstance(agent, AdaptiveDesign):
        raise ScmsimError(
            f"{type(agent).__name__} is a design, which is played only in a Study. For real "
            "patients or a log, use an agent such as Thompson()."
        )
    return PythonStepper if isinstance(agent, PythonAgent) else CompiledStepper


class Loop:
    """One repetition of an agent that has been started. It may go on through several cohorts."""

    def __init__(self, stepper: Stepper, delay: int = 0, batch: int = 1) -> None:
        self._stepper, self._delay, self._batch = stepper, delay, batch
        self._waiting = deque[tuple[Any, ...]]()

    def play(
        self,
        cohort: Cohort,
        units: Iterable[int],
        choose: Callable[[Cohort, int], tuple[Any, ...]] | None = None,
        logged_arms: Array | None = None,
    ) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Yields each unit that is treated, and what `choose` returned: (arm, memo, ...).

        In a replay, a unit is passed over unless the agent chooses its logged arm.
        """
        choose, learn = choose or self._stepper.choose, self._stepper.learn
        reward_of, is_prompt = cohort.units.rewards.item, (self._delay, self._batch) == (0, 1)
        for unit in units:
            choice = choose(cohort, unit)
            arm, memo = choice[0], choice[1]
            if logged_arms is not None and arm != logged_arms[unit]:
                continue
            if is_prompt:
                learn(cohort, unit, arm, memo, reward_of(arm, unit))
            else:
                self._waiting.append((cohort, unit, arm, memo, reward_of(arm, unit)))
                for _ in due_after(cohort.first + unit, self._delay, self._batch):
                    learn(*self._waiting.popleft())
            yield unit, choice
