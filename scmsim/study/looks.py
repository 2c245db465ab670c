"""Where each repetition stopped and what it measured, read off the tallies that the loop kept."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.outcome import Outcome
from scmsim.compiler.copies import Copier
from scmsim.engine.noise import stream_keys
from scmsim.errors import ScmsimError, error_text, whole_number
from scmsim.model.domain import Array
from scmsim.play.arena import Arena
from scmsim.play.stepper import failure
from scmsim.play.tally import Tally

MOST_LOOKS_BY_ARMS = 10**5
#: The results' own columns, which no measure or parameter of a sweep may be called.
COLUMNS = {"agent", "repetition", "trial", "regret", "stderr", "realized_regret", "realized_sd"}
COLUMNS |= {"optimal_rate", "optimal_stderr", "repetitions_run", "failure"}
_ALSO_TAKEN = {"trials", "cell", "recommended", "n", "total", "yardstick_error"}


class Progress(NamedTuple):
    """One repetition so far. The arrays are by arm, with NaN for too few outcomes."""

    trial: int
    n: Array
    total: Array
    mean: Array
    sd: Array


class Endings(NamedTuple):
    """Each array starts with [agent, repetition]. `n` and `total` are None if too large to keep."""

    trials: Array
    recommended: Array
    n: Array | None
    total: Array | None
    measures: dict[str, Array]

    @classmethod
    def joined(cls, parts: Sequence["Endings"]) -> "Endings":
        def join(arrays: Sequence[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays, axis=1)

        measures = {name: join([p.measures[name] for p in parts]) for name in parts[0].measures}
        return cls._make([*map(join, zip(*(part[:4] for part in parts), strict=True)), measures])


@dataclass(frozen=True)
class StoppingPlan:
    """A stopping rule sees only the outcomes that are known at a look, given the `delay`."""

    looks: tuple[int, ...]
    stop: Callable[[Progress], Any] | None
    measures: Mapping[str, Callable[[Progress], Any]]
    delay: int
    sign: float
    offset: float

    @classmethod
    def checked(
        cls, looks: Any, stop: Any, measures: Any, horizon: int, delay: int, outcome: Outcome
    ) -> "StoppingPlan":
        if not isinstance(looks, Iterable) or isinstance(looks, str):
            raise ScmsimError(f"looks= is a list of trials, such as [50, 100], not {looks!r}.")
        most = MOST_LOOKS_BY_ARMS // len(outcome.rewards)
        trials = sorted(
            {whole_number(look, "A look") for look in itertools.islice(looks, most + 1)}
        )
        if len(trials) > most:
            raise ScmsimError(
                f"Looks × arms may be at most {MOST_LOOKS_BY_ARMS:,}. Look less often."
            )
        if trials and trials[-1] > horizon:
            raise ScmsimError(
                f"The look at trial {trials[-1]:,} is past the horizon of {horizon:,}. Drop it, or "
                "raise horizon=."
            )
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
            if (
                not isinstance(name, str)
                or name in COLUMNS | _ALSO_TAKEN
                or name.endswith("_stderr")
            ):
                raise ScmsimError(
                    f"A measure cannot be called {name!r}, as a column of the results is."
                )
        return cls(tuple(trials), stop, dict(measures), delay, outcome.sign, outcome.offset)

    @property
    def stopping_looks(self) -> tuple[int, ...]:
        return self.looks if self.stop else ()

    @property
    def recorded(self) -> list[int]:
        """The trials after which the loop must record the arms' sums."""
        looks = self.stopping_looks
        return sorted({*looks, *(look - self.delay for look in looks if look > self.delay)})

    def ended(
        self, tally: Tally, arena: Arena, seed: int, repetitions: range, keeps_arms: bool
    ) -> Endings:
        """Also cuts the tally's regret off where each repetition stopped."""
        trials = np.full(tally.origins.shape, arena.marks[-1])
        places = {trial: place for place, trial in enumerate(self.recorded)}
        going, origins = np.ones(trials.shape, bool), tally.origins

        copies = self._copies(going.size)

        def where(rows: Any) -> Callable[[int], str]:
            def words(place: int) -> str:
                agent, lane = (index[place] for index in np.nonzero(rows))
                return f"repetition {repetitions[lane]:,} of agent {arena.players[agent].name!r}"

            return words

        for look in self.stopping_looks:
            place, known = places[look], places.get(look - self.delay)
            sums = tally.sums_at_looks[:, :, known or 0][going] * (known is not None)
            runs = self._runs(np.full(len(sums), look), sums, origins[going])
            stops, mark = np.zeros_like(going), np.searchsorted(arena.marks, look)
            rules = [copies[i][0] for i in np.flatnonzero(going).tolist()]
            stops[going] = _called(rules, "The stopping rule", runs, where(going), (bool, np.bool_))
            curves = tally.curves[stops]
            curves[:, :, mark:] = curves[:, :, mark, None]
            tally.curves[stops], tally.sums[stops] = curves, tally.sums_at_looks[:, :, place][stops]
            realized = tally.realized_at_looks[:, :, place][stops]
            tally.totals[stops] = np.column_stack([curves[:, 0, -1], realized, curves[:, 1, -1]])
            trials[stops], going = look, going & ~stops
        everyone, measures = np.ones_like(going), {}
        runs = (
            self._runs(trials.ravel(), tally.sums[everyone], origins.ravel())
            if self.measures
            else []
        )
        for place, name in enumerate(self.measures, 1):
            own = [functions[place] for functions in copies]
            values = np.array(
                _called(own, f"The measure {name!r}", runs, where(everyone), (Real, np.bool_))
            )
            measures[name] = (values if values.dtype == bool else values.astype(float)).reshape(
                trials.shape
            )
        n = tally.sums[..., 0]
        total = tally.sums[..., 1] + n * origins[..., None]
        for agent, player in enumerate(arena.players):
            if player.recommends:
                for lane in np.flatnonzero(trials[agent] < arena.marks[-1]).tolist():
                    tally.recommended[agent, lane] = arena.recommended_after(
                        n[agent, lane], agent, seed, repetitions[lane]
                    )
        best = _best_observed(n, total, stream_keys(seed, "ties", repetitions))
        recommended = np.where(tally.recommended >= 0, tally.recommended, best)
        kept = (
            (n.astype(np.int64), self.offset * n + self.sign * total)
            if keeps_arms
            else (None, None)
        )
        return Endings(trials, recommended, kept[0], kept[1], measures)

    def _copies(self, count: int) -> list[tuple[Any, ...]]:
        """The rule and the measures for each repetition. A measure may read what the rule noted."""
        functions = self.stop, *self.measures.values()
        try:
            if not (self.stop and Copier(self.stop).may_remember):
                return [functions] * count
            copier = Copier(functions)
            return [copier() for _ in range(count)]
        except Exception as fault:
            raise ScmsimError(
                f"The stopping rule cannot be copied for each repetition ({error_text(fault)}). "
                "Keep what it remembers in numbers, lists or arrays."
            ) from fault

    def _runs(self, trials: Array, sums: Array, origins: Array) -> list[Progress]:
        """On the outcome's own scale."""
        n, first, squares = np.moveaxis(sums, -1, 0)
        total = self.offset * n + self.sign * (first + n * origins[:, None])
        with np.errstate(divide="ignore", invalid="ignore"):
            sd = np.sqrt((squares - first**2 / n).clip(0) / np.where(n > 1, n - 1, np.nan))
            arrays = n.astype(np.int64), total, total / n, sd
        for array in arrays:
            array.flags.writeable = False  # Several measures share them.
        return list(map(Progress._make, zip(trials.tolist(), *arrays, strict=True)))


def _called(
    functions: list[Any],
    subject: str,
    runs: list[Progress],
    where: Callable[[int], str],
    kinds: Any,
) -> list[Any]:
    values: list[Any] = []
    try:
        with np.errstate(divide="ignore", invalid="ignore"):  # An arm may have no outcomes yet.
            for function, run in zip(functions, runs, strict=True):
                values.append(function(run))
    except Exception as fault:
        place = f" at trial {runs[len(values)].trial:,} of {where(len(values))}"
        raise failure(subject, fault, place) from fault
    for kind in set(map(type, values)):
        if not issubclass(kind, kinds):
            first = list(map(type, values)).index(kind)
            wanted = "True or False" if kinds[0] is bool else "one number, or True or False"
            raise ScmsimError(
                f"{subject} returned {values[first]!r} at trial {runs[first].trial:,} of "
                f"{where(first)}. It must return {wanted}."
            )
    return values


def _best_observed(n: Array, total: Array, keys: Array) -> Array:
    """Of arms with the same mean, the one that was played most, and of those one at random."""
    mean = np.where(n > 0, total / n.clip(1), -np.inf)
    # Sums of the same rewards in another order differ in their last digits.
    slack = 1e-12 * np.abs(total / n.clip(1)).max(axis=-1, keepdims=True)
    played = np.where(mean >= mean.max(axis=-1, keepdims=True) - slack, n, -1)
    tied = (played == played.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    drawn = (keys.ravel() >> 1).astype(np.int64) % tied[..., -1]
    return (tied > drawn[..., None]).argmax(axis=-1)  # type: ignore[no-any-return]
