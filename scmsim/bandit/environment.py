"""The bandit as a gymnasium environment. The caller takes the place of the plain loop."""

from copy import deepcopy
from typing import Any

import numpy as np

from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.supply import Supply, program_for
from scmsim.bandit.units import score
from scmsim.engine.nodes import Node
from scmsim.engine.noise import checked_seed, stream_keys
from scmsim.errors import ScmsimError, needing_extra, whole_number

with needing_extra("gymnasium"):
    import gymnasium
    from gymnasium import spaces
    from gymnasium.vector.utils import batch_space

__all__ = ["ArmSpace", "Environment", "gymnasium", "observed_as", "space_of", "spaces"]

_UNITS_AT_ONCE = 4096
_LARGEST = np.finfo(float).max


class ArmSpace(spaces.Discrete):
    """Without a mask, it samples the arms that every unit may have."""

    def __init__(self, count: int, ruled: list[int]) -> None:
        super().__init__(count)
        self.safe = np.isin(range(count), ruled, invert=True).astype(np.int8)

    def sample(self, mask: Any = None, **options: Any) -> Any:  # type: ignore[override]
        is_plain = mask is None and not options and self.safe.any()
        return super().sample(self.safe if is_plain else mask, **options)


class _ArmsOfEach(spaces.MultiDiscrete):
    """The same for a vector of environments."""

    def __init__(self, single: ArmSpace, count: int) -> None:
        super().__init__(np.full(count, single.n), seed=deepcopy(single.np_random))
        self._safe = single.safe

    def sample(self, mask: Any = None, **options: Any) -> Any:  # type: ignore[override]
        is_plain = mask is None and not options and self._safe.any()
        masks = (self._safe,) * len(self.nvec) if is_plain else mask
        # A vector's info has the masks as one array.
        return super().sample(masks if masks is None else tuple(masks), **options)


@batch_space.register(ArmSpace)
def _batched(space: ArmSpace, n: int = 1) -> _ArmsOfEach:
    return _ArmsOfEach(space, n)


class Environment(gymnasium.Env[Any, Any]):
    """An observation has the context and the intents, with the place of each finite value.

    `reset(seed=s)` starts repetition 0 of a study with that seed, and each `reset()` the next.
    """

    def __init__(self, bandit: BanditNodes, horizon: int, seed: int | None) -> None:
        self._bandit, self._horizon = bandit, whole_number(horizon, "horizon")
        self._seed = None if seed is None else checked_seed(seed)
        self._repetition, self._trial = -1, self._horizon
        self._seen = {node.name: node for node in bandit.context} | bandit.actors
        parts = {name: space_of(node) for name, node in self._seen.items()}
        self.observation_space = spaces.Dict(parts) if parts else spaces.Discrete(1)
        self.action_space = ArmSpace(bandit.arms.size, list(bandit.rules))
        self._program = program_for(bandit, self._seen.values(), _UNITS_AT_ONCE)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._seed is None:  # Not sooner, so that copies differ too.
            self._seed, self._repetition = checked_seed(seed), -1
        wanted = (options or {}).get("repetition", self._repetition + 1)
        self._repetition, self._trial = whole_number(wanted, "repetition", 0), 0
        return self._next_unit()

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        arm, cohort, unit = self._checked(action), self._cohort, self._unit
        reward, after = cohort.units.rewards.item(arm, unit), {"after": cohort.after(unit, arm)}
        regret, realized, _ = score(cohort.units, unit, arm, reward)
        played = {"regret": float(regret), "realized_regret": float(realized)}
        self._trial += 1
        observation, info = self._next_unit()
        return observation, reward, False, self._trial == self._horizon, played | after | info

    def _checked(self, action: Any) -> int:
        if self._trial == self._horizon:
            raise ScmsimError("No episode is under way. Call reset().")
        if not self.action_space.contains(action):
            raise ScmsimError(
                f"{action!r} is no arm, at trial {self._trial + 1:,}. Arms are numbered from 0 to "
                f"{self._bandit.arms.size - 1}, whatever the treatment's values."
            )
        if not self._cohort.allowed(self._unit)[action]:
            raise ScmsimError(
                f"The arm {self._bandit.arms.values[action]!r} is not allowed at trial "
                f"{self._trial + 1:,}. Choose where info['action_mask'] is 1."
            )
        return int(action)

    def _next_unit(self) -> tuple[Any, dict[str, Any]]:
        """The last observation repeats the last unit, as the world may end at the horizon."""
        first, span = self._trial, self._program.capacity
        if first < self._horizon:
            self._unit = first % span
        if first < self._horizon and self._unit == 0:
            supply, count = Supply(self._bandit, self._program), min(span, self._horizon - first)
            assert self._seed is not None
            supply.draw(stream_keys(self._seed, "world", [self._repetition]), first, count)
            self._cohort = supply.cohort(supply.units(), self._seen, slice(count), first)
        values = {name: column[self._unit] for name, column in self._cohort.values.items()}
        observation = {name: observed_as(node, values[name]) for name, node in self._seen.items()}
        mask = self._cohort.allowed(self._unit).astype(np.int8)
        return observation or 0, {"values": values, "action_mask": mask}


def observed_as(node: Node, value: Any) -> Any:
    return node.domain.codes[value] if node.domain.finite else np.array([value], float)


def space_of(node: Node) -> spaces.Space[Any]:
    if node.domain.finite:
        return spaces.Discrete(node.domain.size)
    return spaces.Box(-_LARGEST / 2, _LARGEST / 2, (1,), np.float64)
