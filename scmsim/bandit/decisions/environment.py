"""Decisions or doses as a gymnasium environment, with an episode for each patient."""

from numbers import Real
from typing import Any

import numpy as np

from scmsim.bandit.decisions.course import Course, Patients, drawn_ahead
from scmsim.bandit.decisions.nodes import Decisions
from scmsim.bandit.environment import ArmSpace, gymnasium, observed_as, space_of, spaces
from scmsim.engine.noise import checked_seed, stream_keys
from scmsim.errors import ScmsimError, whole_number

_PATIENTS_AT_ONCE = 256


class PatientEnvironment(gymnasium.Env[Any, Any]):
    """An observation has the number of the `decision`, and 0 for each variable that it cannot see.

    `reset(seed=s)` brings the first patient of repetition 0 of a study with that seed, and each
    `reset()` the next. The reward is 0 until the last decision.
    """

    def __init__(self, decisions: Decisions, horizon: int, seed: int | None) -> None:
        self._decisions, self._horizon = decisions, whole_number(horizon, "horizon")
        self._seed = None if seed is None else checked_seed(seed)
        self._patient, self._turn, stages = -1, len(decisions.stages), decisions.stages
        self._drawn: tuple[int, int, int] | None = None
        scores, self._seen = decisions.scores, {n: x for s in stages for n, x in s.seen.items()}
        wanted = [list(stage.seen.values()) for stage in stages]
        wanted.append([decisions.reward, scores.best, *scores.gaps])
        ahead = drawn_ahead([node for nodes in wanted for node in nodes], decisions.choices)
        self._patients = Patients(ahead, _PATIENTS_AT_ONCE)
        self._course = Course(wanted, [*ahead, *decisions.choices], 1)
        self._counter = "the decision" if "decision" in self._seen else "decision"
        parts = {name: space_of(node) for name, node in self._seen.items()}
        self.observation_space = spaces.Dict({self._counter: spaces.Discrete(len(stages))} | parts)
        if decisions.doses:
            self.action_space = spaces.Box(*decisions.doses, (1,), np.float64)
        else:
            sizes = [stage.arms.size for stage in stages]
            self.action_space = ArmSpace(max(sizes), list(range(min(sizes), max(sizes))))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._seed is None:
            self._seed, self._patient = checked_seed(seed), -1
        self._patient, self._turn = self._patient + 1, 0
        if options and "repetition" in options:
            self._patient = whole_number(options["repetition"], "repetition", 0) * self._horizon
        repetition, trial = divmod(self._patient, self._horizon)
        first = trial - trial % _PATIENTS_AT_ONCE
        if self._drawn != (drawn := (self._seed, repetition, first)):
            count = min(_PATIENTS_AT_ONCE, self._horizon - first)
            self._patients.draw(stream_keys(self._seed, "world", [repetition]), first, count)
            self._drawn = drawn
        self._columns = self._patients.at(trial - first)
        self._course.take(0, self._columns, 1)
        return self._observed(0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        decisions, turn = self._decisions, self._turn
        if turn == len(decisions.stages):
            raise ScmsimError("No episode is under way. Call reset().")
        stage = decisions.stages[turn]
        self._columns[stage.choice], self._turn = stage.coded(self._checked(action)), turn + 1
        columns = self._course.take(self._turn, self._columns, 1)
        if self._turn < len(decisions.stages):
            observation, info = self._observed(self._turn)
            return observation, 0.0, False, False, info
        decisions.outcome.check_declared_bounds(columns)
        reward, (observation, info) = columns[decisions.reward].item(), self._observed(turn)
        info["regret"] = sum(columns[gap].item() for gap in decisions.scores.gaps)
        info["realized_regret"] = columns[decisions.scores.best].item() - reward
        return observation, reward, True, False, info

    def _checked(self, action: Any) -> Any:
        stage, doses = self._decisions.stages[self._turn], self._decisions.doses
        value = np.ravel(action)[0] if np.size(action) == 1 else None
        if doses and not (isinstance(value, Real) and doses[0] <= float(value) <= doses[1]):
            raise ScmsimError(f"The dose {action!r} is outside {doses[0]:g} to {doses[1]:g}.")
        if not doses and not (isinstance(value, np.integer) and 0 <= value < stage.arms.size):
            raise ScmsimError(
                f"{action!r} is no arm of {stage.name!r}. Its arms are numbered from 0 to "
                f"{stage.arms.size - 1}, as info['action_mask'] shows."
            )
        return np.array([value], float if doses else int)

    def _observed(self, turn: int) -> tuple[Any, dict[str, Any]]:
        stage, values = self._decisions.stages[turn], {}
        observation = {n: 0 if x.domain.finite else np.zeros(1) for n, x in self._seen.items()}
        for name, node in stage.seen.items():
            value = self._columns[node].item()
            values[name] = node.domain.values[value] if node.domain.finite else value
            observation[name] = observed_as(self._seen[name], values[name])
        info: dict[str, Any] = {"decision": stage.name, "values": values}
        if isinstance(self.action_space, spaces.Discrete):
            info["action_mask"] = (np.arange(self.action_space.n) < stage.arms.size).astype(np.int8)
        return {self._counter: turn} | observation, info
