"""Ask a design or a stopping rule at its looks, for some repetitions that are played together."""

import copy
from collections.abc import Callable, MutableMapping, MutableSequence, MutableSet, Sequence
from typing import Any

import numpy as np

from scmsim.bandit import AdaptiveDesign, Problem, Stop
from scmsim.bandit.stopping import Progress
from scmsim.bandit.toolkit.moments import ORIGIN
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.python_stepper import copy_of
from scmsim.play.stepper import failure, where

_MUTABLE = MutableSequence, MutableMapping, MutableSet, np.ndarray


class Looks:
    """Each lane has its own function. At a look it sees the sums of `delay` trials earlier."""

    def __init__(
        self,
        subject: str,
        functions: Sequence[Callable[[Progress], Any]],
        looks: Sequence[int],
        delay: int,
        problem: Problem,
        repetitions: range,
    ) -> None:
        self._subject, self._functions, self._problem = subject, functions, problem
        self._looks, self._delay, self._repetitions = frozenset(looks), delay, repetitions
        self._known: dict[int, Array] = {}

    def _answers(
        self, trial: int, lanes: Array, sums: Array, origins: Array
    ) -> list[tuple[int, Any]]:
        """`sums` are the present ones. What the running `lanes` answer, if this is a look."""
        if trial + self._delay in self._looks:
            self._known[trial + self._delay] = sums.copy() if self._delay else sums
        if trial not in self._looks:
            return []
        known = self._known.pop(trial)[lanes] if trial > self._delay else 0 * sums[lanes]
        is_over = trial == self._problem.horizon and not self._delay
        return self._asked(trial, lanes, known, origins[lanes], is_over)

    def _asked(
        self, trial: int, lanes: Array, sums: Array, origins: Array, is_over: bool
    ) -> list[tuple[int, Any]]:
        runs = progress_of([trial] * len(lanes), sums, origins, self._problem, is_over)
        answers = []
        with np.errstate(divide="ignore", invalid="ignore"):  # An arm may have no outcomes yet.
            for lane, run in zip(lanes.tolist(), runs, strict=True):
                try:
                    answers.append((lane, self._functions[lane](run)))
                except Exception as fault:
                    raise failure(self._subject, fault, self._where(lane, trial)) from fault
        return answers

    def _where(self, lane: int, trial: int) -> str:
        return where(self._repetitions[lane], trial)

    def _mistake(self, answer: Any, lane: int, trial: int, remedy: str) -> ScmsimError:
        return ScmsimError(
            f"{self._subject} returned {answer!r}{self._where(lane, trial)}. {remedy}"
        )


class StoppingRule(Looks):
    def stops(self, trial: int, lanes: Array, sums: Array, origins: Array) -> dict[int, Stop]:
        stops = {}
        for lane, answer in self._answers(trial, lanes, sums, origins):
            if not isinstance(answer, bool | np.bool_ | Stop):
                raise self._mistake(answer, lane, trial, "It must return True or False, or a Stop.")
            if answer:
                stops[lane] = answer if isinstance(answer, Stop) else Stop()
        return stops


class Design(Looks):
    """`state` is that of its `Randomiser`, with a first axis of lanes."""

    def __init__(
        self, name: str, design: AdaptiveDesign, delay: int, problem: Problem, repetitions: range
    ) -> None:
        self.copies = [own_copy(name, design) for _ in repetitions]
        functions = [each.decide for each in self.copies]
        super().__init__(
            f"Design {name!r}", functions, [*design.looks], delay, problem, repetitions
        )

    def start(self, state: Any, keys: Array) -> None:
        if type(self.copies[0]).start is AdaptiveDesign.start:
            return
        answers = []
        for lane, (design, key) in enumerate(zip(self.copies, keys.tolist(), strict=True)):
            try:
                answers.append((lane, design.start(self._problem, np.random.default_rng(key))))
            except Exception as fault:
                raise failure(self._subject, fault, self._where(lane, 0)) from fault
        self._reweigh(state, answers, 0)

    def stops(self, trial: int, lanes: Array, state: Any) -> dict[int, Stop]:
        sums, origins = state.sums, state.overall[:, ORIGIN]
        stops = self._applied(state, self._answers(trial, lanes, sums, origins), trial)
        if trial == self._problem.horizon and (self._delay or trial not in self._looks):
            lanes = lanes[~np.isin(lanes, list(stops))]
            last = self._asked(trial, lanes, sums[lanes], origins[lanes], True)
            stops |= self._applied(state, last, trial)
        return stops

    def _applied(self, state: Any, answers: list[tuple[int, Any]], trial: int) -> dict[int, Stop]:
        self._reweigh(state, [pair for pair in answers if not isinstance(pair[1], Stop)], trial)
        return {lane: answer for lane, answer in answers if isinstance(answer, Stop)}

    def _reweigh(self, state: Any, answers: list[tuple[int, Any]], trial: int) -> None:
        given = {lane: answer for lane, answer in answers if answer is not None}
        contexts, arms = shape = state.weights.shape[1:]
        for lane, answer in given.items():
            weights = _as_array(answer)
            if weights.dtype.kind not in "biuf" or weights.shape not in (shape, shape[1:]):
                rows = f", or {contexts} rows of them" if contexts > 1 else ""
                remedy = f"Return a weight for each of the {arms} arms{rows}, None or a Stop."
                raise self._mistake(answer, lane, trial, remedy)
            state.weights[lane] = weights
        weights = state.weights[list(given)]
        totals = weights.sum(axis=2)
        is_valid = ((weights >= 0).all(axis=2) & (totals > 0) & (totals < np.inf)).all(axis=1)
        if not is_valid.all():
            lane = list(given)[is_valid.argmin()]
            remedy = (
                "Weights must be finite, none negative, and not all 0. The mean of an arm without "
                "outcomes is NaN. To end the trial, return a Stop."
            )
            raise self._mistake(given[lane], lane, trial, remedy)


def _as_array(answer: Any) -> Array:
    try:
        return np.asarray(answer)
    except ValueError:  # Its rows differ in length.
        return np.empty(0)


def own_copy(name: str, design: AdaptiveDesign) -> AdaptiveDesign:
    """A list or the like on its class would otherwise be shared by all repetitions."""
    clone: AdaptiveDesign = copy_of(name, design, design.looks)
    for kind in type(design).__mro__[: -len(AdaptiveDesign.__mro__)]:
        for key, value in vars(kind).items():
            if isinstance(value, _MUTABLE) and not key.startswith("__") and key != "looks":
                vars(clone).setdefault(key, copy.deepcopy(value))
    return clone


def progress_of(
    trials: Sequence[int], sums: Array, origins: Array, problem: Problem, is_over: bool
) -> list[Progress]:
    """From sums of [run, arm] or [run, context, arm], on the outcome's own scale."""
    within: Any = [None] * len(trials)
    if sums.ndim == 4:
        rows = zip(trials, *_by_arm(sums, origins[:, None, None], problem), strict=True)
        within, sums = [Progress(*row, is_over) for row in rows], sums.sum(axis=1)
    rows = zip(trials, *_by_arm(sums, origins[:, None], problem), strict=True)
    return [Progress(*row, is_over, own) for row, own in zip(rows, within, strict=True)]


@np.errstate(divide="ignore", invalid="ignore")
def _by_arm(sums: Array, origins: Array, problem: Problem) -> tuple[Array, Array, Array, Array]:
    n, first, squares = np.moveaxis(sums, -1, 0)
    total = problem.outcome_offset * n + problem.outcome_sign * (first + n * origins)
    sd = np.sqrt((squares - first**2 / n).clip(0) / np.where(n > 1, n - 1, np.nan))
    arrays = n.astype(np.int64), total, total / n, sd
    for array in arrays:
        array.flags.writeable = False  # Several measures share them.
    return arrays
