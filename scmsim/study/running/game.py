"""All that a thread or a worker needs to play a study's repetitions."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.play.arena import Arena
from scmsim.study.looks import StoppingPlan
from scmsim.study.moments import Moments
from scmsim.study.part import Part


class Game(ABC):
    #: Whether it runs Python at each step, in which case threads only take turns.
    holds_gil = True
    state_bytes = 0
    keeps_arms = False

    @abstractmethod
    def played(
        self,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Any:
        """The part of these repetitions. `advance` is told of the trials done."""

    def compile(self, repetitions: int = 1, processes: int = 1) -> None:  # noqa: B027
        """Do any slow first step, on the calling thread."""

    def release(self) -> None:  # noqa: B027
        """Free any buffers."""

    def sampler_versions(self) -> Any:
        """Each agent's."""
        return 1


@dataclass
class RegretGame(Game):
    arena: Arena
    plan: StoppingPlan
    keeps_arms: bool = False

    def __post_init__(self) -> None:
        self.holds_gil = not all(player.compiled for player in self.arena.players)
        self.state_bytes = self.arena.state_bytes

    def played(
        self,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Part:
        arena, tally = self.arena, self.arena.run(seed, group, stop, advance)
        is_cut_short = stop is not None and stop.is_set()
        endings = (
            None if is_cut_short else self.plan.ended(tally, arena, seed, group, self.keeps_arms)
        )
        series, checkpoints = tally.curves, arena.checkpoints
        if len(arena.marks) > len(checkpoints):
            series = series[..., np.isin(arena.marks, checkpoints)]
        series[:, :, 1] = np.diff(series[:, :, 1], prepend=0) / np.diff(checkpoints, prepend=0)
        return Part(tally.totals, Moments.of(series, axis=1), endings)

    def compile(self, repetitions: int = 1, processes: int = 1) -> None:
        self.arena.compile(repetitions, processes)

    def release(self) -> None:
        self.arena.release()

    def sampler_versions(self) -> Any:
        return np.array([player.sampler_version for player in self.arena.players])
