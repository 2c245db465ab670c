"""Where and why each repetition ended, and what it measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.design import checked_looks
from scmsim.bandit.stopping import HORIZON, STOPPED, Progress, Stop
from scmsim.compiler.copies import Copier
from scmsim.engine.noise import stream_keys
from scmsim.errors import ScmsimError, error_text
from scmsim.model.domain import Array
from scmsim.play.arena import Arena
from scmsim.play.looks.asking import progress_of
from scmsim.play.stepper import failure
from scmsim.play.tally import Tally

#: Keys of `of_worlds`. A shared variable's is DRAW and its name.
SIMPLE_REGRET, ERROR_OF_MEANS, YARDSTICK_ERROR = (
    "simple regret",
    "error of means",
    "yardstick error",
)
HAS_OTHER_ARMS, DRAW = "has other arms", "draw "
BY_DECISION, REGIME = "regret by decision", "final regime"
#: The results' own columns, which no measure or parameter of a sweep may be called.
COLUMNS = {"agent", "repetition", "trial", "regret", "stderr", "realized_regret", "realized_sd"}
COLUMNS |= {"optimal_rate", "optimal_stderr", "repetitions_run", "failure"}
_OF_A_PROTOCOL = {"size", "size_q1", "size_median", "size_q3", "bias"}
_ALSO_TAKEN = {"trials", "cell", "recommended", "n", "total", "yardstick_error"}


class Endings(NamedTuple):
    """Each array starts with [agent, repetition]. `n` and `total` are None if too large to keep."""

    trials: Array
    recommended: Array
    n: Array | None
    total: Array | None
    #: None if each is STOPPED or HORIZON, as its trials show.
    reasons: Array | None
    measures: dict[str, Array]
    #: What differs between the repetitions' worlds, and what is kept of several decisions.
    of_worlds: dict[str, Array]
    horizon: int

    def reasons_in_full(self) -> Array:
        return _plain_reasons(self.trials, self.horizon) if self.reasons is None else self.reasons

    @classmethod
    def joined(cls, parts: Sequence["Endings"]) -> "Endings":
        def join(arrays: Sequence[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays, axis=1)

        if any(part.reasons is not None for part in parts):
            parts = [part._replace(reasons=part.reasons_in_full()) for part in parts]
        *arrays, measures, of_worlds, horizons = zip(*parts, strict=True)
        named = (
            {k: join([own[k] for own in each]) for k in each[0]} for each in (measures, of_worlds)
        )
        return cls._make([*map(join, arrays), *named, horizons[0]])


def _plain_reasons(trials: Array, horizon: int) -> Array:
    return np.array([HORIZON, STOPPED], object).take(1 * (trials < horizon))


@dataclass(frozen=True)
class StoppingPlan:
    looks: tuple[int, ...]
    stop: Callable[[Progress], Any] | None
    measures: Mapping[str, Callable[[Progress], Any]]

    @classmethod
    def checked(cls, looks: Any, stop: Any, measures: Any, horizon: int) -> "StoppingPlan":
        trials = checked_looks(looks, horizon)
        if stop is not None and not (callable(stop) and trials):
            raise ScmsimError(
                "stop= is a function of the run so far, and needs looks= to be called at."
            )
        measures = {} if measures is None else measures
        if not isinstance(measures, Mapping) or not all(map(callable, measures.values())):
            raise ScmsimError(
                "measures= maps names to functions, as in {'a': lambda run: run.n[0]}."
            )
        for name in measures:
            if not isinstance(name, str) or _is_taken(name):
                raise ScmsimError(
                    f"A measure cannot be called {name!r}, as a column of the results is."
                )
        return cls(trials, stop, dict(measures))

    @property
    def stopping_looks(self) -> tuple[int, ...]:
        return self.looks if self.stop else ()

    def copies(self, agents: int, repetitions: int) -> list[list[tuple[Any, ...]]]:
        """The rule and the measures for each repetition. A measure may read what the rule noted."""
        functions = self.stop, *self.measures.values()
        try:
            if not (self.stop and Copier(self.stop).may_remember):
                return [[functions] * repetitions] * agents
            copier = Copier(functions)
            return [[copier() for _ in range(repetitions)] for _ in range(agents)]
        except Exception as fault:
            raise ScmsimError(
                f"The stopping rule cannot be copied for each repetition ({error_text(fault)}). "
                "Keep what it remembers in numbers, lists or arrays."
            ) from fault

    def ended(
        self,
        tally: Tally,
        arena: Arena,
        seed: int,
        repetitions: range,
        keeps_arms: bool,
    ) -> Endings:
        problem, n = arena.players[0].problem, tally.sums[..., 0]
        total = tally.sums[..., 1] + n * tally.origins[..., None]
        best = _best_observed(n, total, stream_keys(seed, "ties", repetitions))
        recommended = np.where(tally.recommended >= 0, tally.recommended, best)
        total = problem.outcome_offset * n + problem.outcome_sign * total
        kept: tuple[Any, Any] = (n.astype(np.int64), total) if keeps_arms else (None, None)
        reasons = self._reasons(tally, arena)
        return Endings(tally.trials, recommended, *kept, reasons, {}, {}, problem.horizon)

    def _reasons(self, tally: Tally, arena: Arena) -> Array | None:
        horizon = arena.players[0].problem.horizon
        if not tally.reasons.any() and (tally.trials == horizon).all():
            return None
        codes, places = np.unique(tally.reasons, return_inverse=True)
        words = [arena.reasons[code] for code in codes.tolist()]
        for word in set(words) - {HORIZON, STOPPED}:
            if _is_taken(word) or word in _OF_A_PROTOCOL or word in self.measures:
                raise ScmsimError(
                    f"A reason to stop cannot be {word!r}, as a measure or another column of the "
                    "results is. Rename it."
                )
        reasons = np.array(words, object)[places].reshape(tally.trials.shape)
        return None if (reasons == _plain_reasons(tally.trials, horizon)).all() else reasons

    def measured(
        self,
        tally: Tally,
        designs: Array,
        arena: Arena,
        copies: Sequence[Sequence[tuple[Any, ...]]],
        repetitions: range,
    ) -> dict[str, Array]:
        sums, problem = tally.sums.reshape(-1, *tally.sums.shape[2:]), arena.players[0].problem
        runs = progress_of(
            tally.trials.ravel().tolist(), sums, tally.origins.ravel(), problem, True
        )
        stop_of = cache(lambda code, arm: Stop(arena.reasons[code], arm))
        stops = map(stop_of, tally.reasons.ravel().tolist(), tally.recommended.ravel().tolist())
        ends = zip(runs, stops, designs.ravel(), strict=True)
        runs = [Progress(*run[:-2], stop, design) for run, stop, design in ends]

        def where(place: int) -> str:
            agent, lane = divmod(place, len(repetitions))
            return (
                f" at trial {runs[place].trial:,} of repetition {repetitions[lane]:,} of agent "
                f"{arena.players[agent].name!r}"
            )

        measures = {}
        for place, name in enumerate(self.measures, 1):
            functions = [own[place] for of_agent in copies for own in of_agent]
            values = _called(functions, f"The measure {name!r}", runs, where)
            measures[name] = values.reshape(tally.trials.shape)
        return measures


def _is_taken(name: str) -> bool:
    return name in COLUMNS | _ALSO_TAKEN or name.endswith("_stderr")


def _called(
    functions: list[Any], subject: str, runs: list[Progress], where: Callable[[int], str]
) -> Array:
    values: list[Any] = []
    try:
        with np.errstate(divide="ignore", invalid="ignore"):  # An arm may have no outcomes yet.
            for function, run in zip(functions, runs, strict=True):
                values.append(function(run))
    except Exception as fault:
        raise failure(subject, fault, where(len(values))) from fault
    for kind in set(map(type, values)):
        if not issubclass(kind, Real | np.bool_):
            first = list(map(type, values)).index(kind)
            raise ScmsimError(
                f"{subject} returned {values[first]!r}{where(first)}. It must return one number, "
                "or True or False."
            )
    found = np.array(values)
    return found if found.dtype == bool else found.astype(float)


def _best_observed(n: Array, total: Array, keys: Array) -> Array:
    """Of arms with the same mean, the one that was played most, and of those one at random."""
    mean = np.where(n > 0, total / n.clip(1), -np.inf)
    # Sums of the same rewards in another order differ in their last digits.
    slack = 1e-12 * np.abs(total / n.clip(1)).max(axis=-1, keepdims=True)
    played = np.where(mean >= mean.max(axis=-1, keepdims=True) - slack, n, -1)
    tied = (played == played.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    drawn = (keys.ravel() >> 1).astype(np.int64) % tied[..., -1]
    return (tied > drawn[..., None]).argmax(axis=-1)  # type: ignore[no-any-return]
