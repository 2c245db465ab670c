"""All that is known of one study besides its numbers. A manifest holds one for each cell."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

CHECKPOINTS = 200
YARDSTICKS = {
    "state": "the best arm given each unit's state (yardstick='state')",
    "seen": "the best policy on the intents and context (yardstick='seen')",
    "fixed": "the best single arm (yardstick='fixed')",
    "regime": "the best regime on what each decision sees",
    "given regime": "the regime that was given as yardstick=",
    "dose": "the best dose given each unit's state",
}
# Groups and parts depend on the horizon alone, so sums add up in one order however a study runs.
_TRIALS_A_GROUP, _LARGEST_GROUP = 2**18, 256
_TRIALS_A_PART, _GROUPS_A_PART, _ESTIMATES_A_GROUP = 2**22, 16, 8
_TRIALS_BEFORE_A_STOP, _MOST_STAGES = 2**15, 50


@dataclass
class Record:
    """`parameters` tell a sweep's cells apart, and `settings` are those that all cells share."""

    parameters: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)
    cell: int = 0
    seed: int = 0
    horizon: int = 1
    repetitions: int = 0
    delay: int = 0
    batch: int = 1
    agents: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Each variable's parents, and the latent variables.
    parents: dict[str, list[str]] = field(default_factory=dict)
    latent: list[str] = field(default_factory=list)
    fingerprint: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    yardstick: str | None = None
    #: A trial. It is 0 if the yardstick is exact, and None if format 1 did not store it.
    yardstick_error: float | None = 0.0
    looks: list[int] = field(default_factory=list)
    measures: list[str] = field(default_factory=list)
    #: The arms, or none for a study of format 1, which kept nothing of them.
    arms: list[Any] = field(default_factory=list)
    #: Whether each repetition's count and total for each arm are kept.
    keeps_arms: bool = False
    #: Each arm's true mean reward and their largest standard error, if they have been worked out.
    arm_means: list[float] | None = None
    arm_means_error: float = 0.0
    #: Of a study of estimators: the truth, its stderr and the null. `horizon` is then its n.
    estimand: dict[str, float] = field(default_factory=dict)
    #: The latest version of its agents' samplers, and how many repetitions came from earlier ones.
    sampler_version: int = 1
    earlier_repetitions: int = 0
    #: Of a study that is meant to stop early: the trials at which the arms' units are recorded.
    stages: list[int] = field(default_factory=list)
    #: The reasons to stop that its agents declare.
    reasons: list[str] = field(default_factory=list)
    #: A reward r is the outcome offset + sign × r. It is empty before format 3.
    outcome_scale: list[float] = field(default_factory=list)
    #: Whether a function makes each repetition's world. The graph and the arms are the first's.
    has_new_worlds: bool = False
    #: Of a study of several estimands or of individual effects: for each of `agents`, its
    #: estimator, its estimand, and whether that is scored by PEHE.
    estimands: list[list[Any]] = field(default_factory=list)
    #: Of several decisions or a dose, in place of `arms`: each one's name, arms and what it sees.
    decisions: list[dict[str, Any]] = field(default_factory=list)

    @property
    def remarks(self) -> list[str]:
        """Its notes, and where the stream of random choices changes, if it does."""
        change = (
            f"The first {self.earlier_repetitions:,} repetitions{self.where} were stored by an "
            "earlier scmsim, and are kept. The rest come from today's sampler, which has the same "
            "chances and another stream of choices. So they are one valid sample, but a new run "
            "with this seed gives other numbers for the first ones."
        )
        is_mixed = 0 < self.earlier_repetitions < self.repetitions
        return [*self.notes, change] if is_mixed else [*self.notes]

    @property
    def checkpoints(self) -> Any:
        marks = min(CHECKPOINTS, self.horizon)
        return np.arange(1, marks + 1) * self.horizon // marks

    @property
    def _usual_trials(self) -> int:
        """A horizon that few repetitions reach must not make the tasks and the files tiny."""
        return min(self.horizon, _TRIALS_BEFORE_A_STOP) if self.stages else self.horizon

    @property
    def group_size(self) -> int:
        """The repetitions of one task."""
        return (
            _ESTIMATES_A_GROUP
            if self.estimand
            else max(1, min(_LARGEST_GROUP, _TRIALS_A_GROUP // self._usual_trials))
        )

    @property
    def part_size(self) -> int:
        """The repetitions of one stored file."""
        groups = _TRIALS_A_PART // (self.group_size * self._usual_trials)
        return self.group_size * max(1, min(_GROUPS_A_PART, groups))

    @property
    def parts(self) -> list[range]:
        return pieces(range(self.repetitions), self.part_size)

    @property
    def label(self) -> str:
        return label(self.parameters)

    @property
    def where(self) -> str:
        """For a message: nothing of a lone study, and " at ..." of a sweep's cell."""
        return f" at {self.label}" if self.parameters else ""


def yardsticks_in_words(records: Sequence[Record]) -> list[str]:
    sentences = []
    for name, meaning in YARDSTICKS.items():
        if errors := [record.yardstick_error for record in records if record.yardstick == name]:
            exact = all(error == 0 for error in errors)
            quality = "exact" if exact else "estimated: see yardstick_error"
            how = "" if name == "given regime" else f", whose mean is {quality}"
            sentences.append(f"Regret is measured from {meaning}{how}.")
    return sentences


def stages_for(looks: Iterable[int], horizon: int, may_stop_anywhere: bool) -> list[int]:
    """The looks, or some of them. For agents that stop themselves, each stage is a half longer."""
    trials = sorted(set(looks))
    trials = trials[:: -(-len(trials) // _MOST_STAGES) or 1]
    if may_stop_anywhere:
        trials += [int(64 * 1.5**power) for power in range(_MOST_STAGES)]
    return sorted({*(trial for trial in trials if trial < horizon), horizon}) if trials else []


def pieces(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def in_runs(groups: Iterable[range], most: int) -> Iterator[list[range]]:
    """Consecutive groups, with up to `most` repetitions together, or else one group."""
    run: list[range] = []
    for group in groups:
        if run and (group.start != run[-1].stop or group.stop - run[0].start > most):
            yield run
            run = []
        run.append(group)
    if run:
        yield run


def label(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def plain(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Values as JSON and a table's index can hold them. All but numbers and text become text."""
    return {name: _plain(value) for name, value in parameters.items()}


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = repr(value.tolist() if isinstance(value, np.ndarray) else value)
    # An address differs from run to run.
    return getattr(value, "__name__", type(value).__name__ if " at 0x" in text else text)
