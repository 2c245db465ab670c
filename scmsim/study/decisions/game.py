"""Their repetitions as a study's parts, and what its record says of the decisions."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.bandit.decisions.nodes import Decisions
from scmsim.bandit.decisions.several import SeveralDecisions
from scmsim.play.decisions.arena import DecisionArena
from scmsim.study.endings import BY_DECISION, REGIME, Endings, StoppingPlan
from scmsim.study.moments import Moments
from scmsim.study.part import Part
from scmsim.study.running.game import WideGame

#: With fewer repetitions, threads would spend most of their time waiting for one another.
_FEWEST_FOR_THREADS = 1000


@dataclass
class DecisionGame(WideGame):
    """`keeps_arms` says whether each repetition's final regime is kept."""

    arena: DecisionArena
    plan: StoppingPlan
    repetitions: int
    keeps_arms: bool = False

    def __post_init__(self) -> None:
        are_compiled = all(player.compiled for player in self.arena.players)
        self.holds_gil = not are_compiled or self.repetitions < _FEWEST_FOR_THREADS
        self.state_bytes, self.width = self.arena.state_bytes, self.arena.width

    def all_played(self, seed: int, groups: Sequence[range], *progress: Any) -> list[Any]:
        first, marks = groups[0].start, self.arena.checkpoints
        every = range(first, groups[-1].stop)
        played = self.arena.run(seed, every, *progress, keeps_regimes=self.keeps_arms)
        if progress and progress[0] is not None and progress[0].is_set():
            return [None] * len(groups)
        parts = []
        for group in groups:
            some = slice(group.start - first, group.stop - first)
            totals, curves, regimes = (part[:, some].copy() for part in played)
            curves[:, :, 1] = np.diff(curves[:, :, 1], prepend=0) / np.diff(marks, prepend=0)
            own = {BY_DECISION: totals[..., 3:]} | ({REGIME: regimes} if regimes.size else {})
            trials = np.full(totals.shape[:2], marks[-1])
            endings = Endings(trials, 0 * trials, None, None, None, {}, own, int(marks[-1]))
            parts.append(Part(totals[..., :3], Moments.of(curves, axis=1), endings))
        return parts

    def compile(self, repetitions: int = 1, processes: int = 1) -> None:
        """Play one patient on this thread, where Ctrl-C works."""
        if not self.holds_gil:
            stop = threading.Event()
            self.arena.run(0, range(1), stop, lambda _: stop.set())

    def sampler_versions(self) -> Any:
        return np.ones(len(self.arena.players), int)


def described(decisions: Decisions) -> list[dict[str, Any]]:
    """For a manifest. A dose has no arms, and only tables have `sees` and the yardstick's arms."""
    found = []
    for stage in decisions.stages:
        own: dict[str, Any] = {"name": stage.name, "arms": list(stage.arms.values)}
        if decisions.has_tables:
            own["sees"] = {name: list(node.domain.values) for name, node in stage.seen.items()}
        if isinstance(decisions, SeveralDecisions) and decisions.policies:
            own["yardstick"] = stage.choice.domain.array[decisions.policies[stage.choice]].tolist()
        found.append(own)
    return found
