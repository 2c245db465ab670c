"""Find the value of a study's parameter at which a rate has its target."""

import copy
import inspect
import math
import os
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pandas as pd

from scmsim.errors import ScmsimError, listing, require_known
from scmsim.progress import progress_bar
from scmsim.study.results import Results
from scmsim.study.study import Study

_MOST_HALVINGS, _USUAL_RUNS = 30, 12
#: The search ends once the rates at both ends are within this many standard errors.
_CLOSE_ENOUGH = 0.25
_WHOLE = " Only whole values were tried, as the ends of between= are integers."


@dataclass(frozen=True, repr=False)
class Calibration:
    """`rate` and its `stderr` come from `results`, a run at `value` on fresh random numbers.

    `tried` has the values that the search ran, on its own random numbers.
    """

    parameter: str
    value: float
    measure: str
    target: float
    rate: float
    stderr: float
    results: Results
    tried: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"{self.parameter}={self.value:.6g} gives {self.measure!r} a mean of {self.rate:.4g} "
            f"± {self.stderr:.2g} in {len(self.results.regret):,} fresh repetitions, for a target "
            f"of {self.target:g}.{_WHOLE if isinstance(self.value, int) else ''}"
        )


def calibrate(
    make_study: Callable[..., Study],
    parameter: str,
    *,
    between: tuple[float, float],
    measure: str,
    target: float,
    agent: str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Calibration:
    """Search by bisection for the `parameter` of `make_study` that gives `measure` its `target`.

    The measure may also be a reason to stop, or "trials". The value is whole if both ends of
    `between` are integers. Where no value gives the target exactly, a rate below a half stays
    under it, as suits a type I error, and any other over it, as suits a power.

    >>> from scmsim import SCM, Bandit, Bernoulli, agents
    >>> world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(0.5)})
    >>> def study(n):
    ...     any_success = {"seen": lambda run: run.total.sum() > 0}
    ...     bandit = Bandit(world, treatment="X", outcome="Y")
    ...     return Study(bandit, {"a": agents.Random()}, n, 2000, measures=any_success)
    >>> calibrate(study, "n", between=(1, 20), measure="seen", target=0.9).value
    4
    """
    low, high, is_whole = _checked_ends(between)
    if not _is_finite(target):
        raise ScmsimError(f"target= is a number, such as 0.05, not {target!r}.")
    options = {"threads": threads, "executor": executor, "progress": False}
    with progress_bar(_USUAL_RUNS, progress) as advance:
        search = _Search(make_study, parameter, measure, agent, options, out, advance)
        ends = {end: search.rate_at(end) for end in (low, high)}
        search.require_reach(ends, target)
        under, over = sorted(ends, key=ends.__getitem__)
        is_ceiling = 0 <= target < 0.5
        for _ in range(_MOST_HALVINGS):
            if search.are_close(under, over, is_whole):
                break
            middle = (under + over) // 2 if is_whole else (under + over) / 2
            rate = search.rate_at(middle)
            is_under = rate < target or (rate == target and is_ceiling)
            under, over = (middle, over) if is_under else (under, middle)
        value = under if is_ceiling else over
        results, rate, stderr = search.run(value, fresh=True)
        advance(max(_USUAL_RUNS - len(search.tried), 1))
    rows = [(each, *found) for each, found in search.tried.items()]
    tried = pd.DataFrame(rows, columns=["value", "rate", "stderr"])
    return Calibration(parameter, value, measure, target, rate, stderr, results, tried)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _checked_ends(between: Any) -> tuple[Any, Any, bool]:
    is_pair = isinstance(between, tuple | list) and len(between) == 2
    if not (is_pair and all(map(_is_finite, between))):
        raise ScmsimError(f"between= takes two finite numbers, not {between!r}.")
    is_whole = all(isinstance(end, Integral) for end in between)
    low, high = sorted(map(int if is_whole else float, between))
    if high - low <= (1 if is_whole else 0):
        raise ScmsimError(
            f"between={between!r} leaves nothing to search. For a parameter that is not whole, "
            "write its ends with a point, as in (0.0, 1.0)."
        )
    return low, high, is_whole


@dataclass
class _Search:
    make_study: Callable[..., Study]
    parameter: str
    measure: str
    agent: str | None
    options: dict[str, Any]
    out: str | os.PathLike[str] | None
    advance: Callable[[int], None]

    def __post_init__(self) -> None:
        self.tried: dict[float, tuple[float, float]] = {}
        self._seed: int | None = None
        self._known: dict[str, None] = {}

    def rate_at(self, value: float) -> float:
        self.tried[value] = self.run(value, fresh=False)[1:]
        if len(self.tried) < _USUAL_RUNS:
            self.advance(1)
        return self.tried[value][0]

    def run(self, value: float, fresh: bool) -> tuple[Results, float, float]:
        """All runs of the search have the first one's seed, so they meet the same patients."""
        at = f"{self.parameter}={value!r}"
        try:
            study = self._study(value)
            self._seed = study.seed if self._seed is None else self._seed
            study.seed = self._seed + 2**64 if fresh else self._seed
            folder = self.out and Path(self.out, "check" if fresh else "search", repr(value))
            results = study.run(out=folder, **self.options)
        except ScmsimError as problem:
            raise ScmsimError(f"At {at}: {problem}") from problem
        row = results.summary().loc[next(iter(study.agents))]
        self._known |= dict.fromkeys(name for name in row.index if f"{name}_stderr" in row.index)
        if self.measure == "regret":
            return results, row["regret"], row["stderr"]
        if self.measure not in row.index:  # A reason that no repetition had.
            return results, 0.0, 1 / len(results.regret)
        if math.isnan(row[self.measure]):
            raise ScmsimError(f"At {at}, the measure {self.measure!r} is NaN in every repetition.")
        return results, float(row[self.measure]), float(row.get(f"{self.measure}_stderr", math.nan))

    def are_close(self, under: float, over: float, is_whole: bool) -> bool:
        if is_whole:
            return abs(over - under) <= 1
        (least, its_error), (most, error) = self.tried[under], self.tried[over]
        ends = list(self.tried)[:2]
        is_narrow = abs(over - under) < 1e-5 * abs(ends[1] - ends[0])
        return is_narrow or most - least <= _CLOSE_ENOUGH * min(its_error, error)

    def require_reach(self, ends: dict[float, float], target: float) -> None:
        if not any(ends.values()):
            require_known(self.measure, ["regret", *self._known], "measure or reason")
        if not min(ends.values()) <= target <= max(ends.values()):
            found = " and ".join(f"{y:.4g} at {self.parameter}={x:g}" for x, y in ends.items())
            raise ScmsimError(
                f"The target of {target:g} is outside what between= reaches: {self.measure!r} has "
                f"the means {found}. Widen between=."
            )

    def _study(self, value: float) -> Study:
        require_known(
            self.parameter, _parameters_of(self.make_study) or [self.parameter], "parameter"
        )
        study = copy.copy(self.make_study(**{self.parameter: value}))
        if not isinstance(study, Study):
            raise ScmsimError(f"The function must return a Study, not {study!r}.")
        if self.agent is None and len(study.agents) > 1:
            raise ScmsimError(f"Say which agent to calibrate with agent=: {listing(study.agents)}.")
        if self.agent is not None:
            require_known(self.agent, study.agents, "agent")
            study.agents = {self.agent: study.agents[self.agent]}
        return study


def _parameters_of(function: Callable[..., Any]) -> list[str]:
    """None of them, if it takes any keyword."""
    if not callable(function):
        raise ScmsimError(f"calibrate needs a function that returns a Study, not {function!r}.")
    found = inspect.signature(function).parameters
    return [] if any(each.kind == each.VAR_KEYWORD for each in found.values()) else list(found)
