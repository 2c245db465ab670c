"""All that a thread or a worker needs to play a study's repetitions."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.play.arena import Arena
from scmsim.play.tally import Tally
from scmsim.study.looks import StoppingPlan
from scmsim.study.moments import Moments
from scmsim.study.part import Part


class Game(ABC):
    #: Whether it runs Python at each step, in which case threads only take turns.
    holds_gil = True
    state_bytes = 0
    keeps_arms = False
    #: The repetitions that it had best be given at once.
    width = 1

    @abstractmethod
    def played(
        self,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Any:
        """The part of these repetitions. `advance` is told of the trials done."""

    def all_played(self, seed: int, groups: Sequence[range], *progress: Any) -> list[Any]:
        """The part of each of these consecutive groups."""
        return [self.played(seed, group, *progress) for group in groups]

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
        self.state_bytes, self.width = self.arena.state_bytes, self.arena.width

    def played(
        self,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Part:
        return self._part(self.arena.run(seed, group, stop, advance), seed, group, stop)

    def all_played(self, seed: int, groups: Sequence[range], *progress: Any) -> list[Part]:
        """They are played together, but summed apart, so that their number changes no digit."""
        if len(groups) == 1:
            return [self.played(seed, groups[0], *progress)]
        first = groups[0].start
        tally = self.arena.run(seed, range(first, groups[-1].stop), *progress)
        own = (
            Tally._make(part[:, g.start - first : g.stop - first].copy() for part in tally)
            for g in groups
        )
        return [
            self._part(each, seed, g, *progress[:1]) for each, g in zip(own, groups, strict=True)
        ]

    def _part(
        self, tally: Tally, seed: int, group: range, stop: threading.Event | None = None
    ) -> Part:
        arena = self.arena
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
