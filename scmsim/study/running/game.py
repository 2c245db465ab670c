"""All that a thread or a worker needs to play a study's repetitions."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.play.arena import Arena
from scmsim.play.tally import Tally
from scmsim.study.endings import Endings, StoppingPlan
from scmsim.study.moments import Moments
from scmsim.study.part import Part
from scmsim.study.running.shared_draws import of_shared_draws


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


class WideGame(Game):
    """It plays several groups together, so one group is only a case of `all_played`."""

    def played(
        self,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Any:
        return self.all_played(seed, [group], stop, advance)[0]

    @abstractmethod
    def all_played(self, seed: int, groups: Sequence[range], *progress: Any) -> list[Any]: ...


@dataclass
class RegretGame(WideGame):
    arena: Arena
    plan: StoppingPlan
    keeps_arms: bool = False

    def __post_init__(self) -> None:
        self.holds_gil = any(player.design or not player.compiled for player in self.arena.players)
        self._spans = np.diff(self.arena.checkpoints, prepend=0)
        self.state_bytes, self.width = self.arena.state_bytes, self.arena.width

    def all_played(self, seed: int, groups: Sequence[range], *progress: Any) -> list[Any]:
        """They are played together, but summed apart, so that their number changes no digit."""
        first = groups[0].start
        every = range(first, groups[-1].stop)
        designs = np.full((len(self.arena.players), len(every)), None, object)
        tally, copies = self.tally_of(seed, every, *progress, designs=designs)
        if progress and progress[0] is not None and progress[0].is_set():
            return [None] * len(groups)
        parts = []
        for group in groups:
            some = slice(group.start - first, group.stop - first)
            own = Tally._make(part[:, some].copy() for part in tally)
            functions = [each[some] for each in copies]
            endings = self.plan.ended(own, self.arena, seed, group, self.keeps_arms)
            if self.plan.measures:
                ended = own._replace(recommended=endings.recommended), designs[:, some]
                endings.measures.update(self.plan.measured(*ended, self.arena, functions, group))
            of_worlds = of_shared_draws(self.arena.bandit, seed, group, endings.recommended)
            parts.append(self._part(own, endings._replace(of_worlds=of_worlds)))
        return parts

    def tally_of(
        self, seed: int, repetitions: range, *progress: Any, **outputs: Any
    ) -> tuple[Tally, list[list[tuple[Any, ...]]]]:
        """Also each repetition's copies of the stopping rule and the measures."""
        copies = self.plan.copies(len(self.arena.players), len(repetitions))
        rules = [[own[0] for own in of_agent] for of_agent in copies] if self.plan.stop else []
        return self.arena.run(seed, repetitions, *progress, rules=rules, **outputs), copies

    def _part(self, tally: Tally, endings: Endings) -> Part:
        series = tally.curves
        series[:, :, 1, 1:] -= series[:, :, 1, :-1]
        series[:, :, 1] /= self._spans
        allocation = tally.allocation.sum(axis=1) if tally.allocation.size else None
        return Part(tally.totals, Moments.of(series, axis=1), endings, allocation)

    def compile(self, repetitions: int = 1, processes: int = 1) -> None:
        self.arena.compile(repetitions, processes)

    def release(self) -> None:
        self.arena.release()

    def sampler_versions(self) -> Any:
        return np.array([player.sampler_version for player in self.arena.players])
