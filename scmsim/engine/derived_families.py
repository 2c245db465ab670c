"""Families that are made from another: any of SciPy's, and any family truncated."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy

from scmsim.engine.families import Family, Formula, count_interval
from scmsim.model.domain import Array


def of_scipy(law: Any) -> Family:
    """`law` is not frozen. The parameters are its shapes, its `loc`, and any `scale`."""
    is_discrete = isinstance(law, scipy.stats.rv_discrete)

    def valid(*parameters: Array) -> Any:
        is_whole = parameters[-1] % 1 == 0 if is_discrete else True
        return ~np.isnan(law.support(*parameters)[0]) & is_whole

    def mean(*parameters: Array) -> Array:
        """SciPy may integrate for each unit, so that is done for distinct shapes alone."""
        shapes, (shift, *scale) = parameters[: law.numargs], parameters[law.numargs :]
        standard = law.mean() if not shapes else _on_distinct(law.mean, shapes)
        return np.asarray(shift + standard * (scale[0] if scale else 1))

    return Family(
        f"scipy.stats.{law.name}",
        valid,
        "SciPy must accept its parameters"
        + (", and loc must be a whole number" if is_discrete else ""),
        value=law.ppf,
        mean=mean,
        log_density=law.logpmf if is_discrete else law.logpdf,
        law=law,
        noise_of=None if is_discrete else law.cdf,
        interval=count_interval(law) if is_discrete else None,
        support=law.support,
    )


def _on_distinct(function: Formula, columns: tuple[Array, ...]) -> Any:
    if not any(map(np.ptp, columns)):
        return function(*(column[0] for column in columns))
    rows, place = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    return function(*rows.T)[place.ravel()]


class _Truncated:
    """It has the methods of a frozen SciPy distribution that the engine uses."""

    def __init__(self, family: Family, ends: tuple[bool, bool], parameters: tuple[Array, ...]):
        assert family.law
        self._family, self._parameters = family, parameters[: len(parameters) - sum(ends)]
        self._law = family.law(*self._parameters)
        low = parameters[len(self._parameters)] if ends[0] else -np.inf
        high = parameters[-1] if ends[1] else np.inf
        self._low, self._high = (np.ceil(low), np.floor(high)) if family.interval else (low, high)
        self._before = self._low - 1 if family.interval else self._low
        self._below, self._above = self._law.cdf(self._before), self._law.sf(self._high)
        self.mass = self._between(self._before, self._high)

    def _between(self, after: Any, through: Any) -> Any:
        """Each tail is measured from its own end, where it keeps its digits."""
        law, below = self._law, self._law.cdf(after)
        upper = law.sf(after) - law.sf(through) if np.any(below > 0.5) else 0
        return np.where(below > 0.5, upper, law.cdf(through) - below).clip(0)

    def support(self) -> tuple[Array, Array]:
        low, high = self._law.support()
        return np.maximum(low, self._low), np.minimum(high, self._high)

    def cdf(self, x: Any) -> Any:
        return self._between(self._before, np.minimum(x, self._high)) / self.mass

    def sf(self, x: Any) -> Any:
        return self._between(np.maximum(x, self._before), self._high) / self.mass

    def ppf(self, v: Any) -> Any:
        lower, upper = self._below + v * self.mass, self._above + (1 - v) * self.mass
        if self._family.interval:  # SciPy's isf of a count is its ppf of 1 - p, and loses a tail.
            return _first_count(lambda count: self.cdf(count) >= v, self.support()[0] + 0 * lower)
        from_top = self._law.isf(upper) if (lower > 0.999).any() else 0
        return np.where(lower > 0.999, from_top, self._law.ppf(lower)).clip(self._low, self._high)

    def log_density(self, x: Array) -> Any:
        assert self._family.log_density
        inside = self._family.log_density(x, *self._parameters) - np.log(self.mass)
        return np.where((x >= self._low) & (x <= self._high), inside, -np.inf)

    def normal_mean(self) -> Any:
        (mean, sd), density = self._parameters[:2], self._law.pdf
        return mean + sd**2 * (density(self._low) - density(self._high)) / self.mass


def _first_count(holds: Formula, least: Array) -> Array:
    """The least whole number from `least` on at which a rising condition holds."""
    low = least.clip(-(2.0**40)) - 1
    high = low + 1
    while not (done := holds(high) | (high > 2.0**52)).all():
        low, high = np.where(done, low, high), np.where(done, high, high + 2 * (high - low))
    while (high - low > 1).any():
        done = holds(middle := np.ceil((low + high) / 2))
        low, high = np.where(done, low, middle), np.where(done, middle, high)
    return np.asarray(high)


@cache
def truncated(family: Family, has_low: bool, has_high: bool) -> Family:
    """Its parameters are the family's, and then the ends that it has."""

    def law(*parameters: Array) -> _Truncated:
        with np.errstate(all="ignore"):
            return _Truncated(family, (has_low, has_high), parameters)

    def valid(*parameters: Array) -> Any:
        own = parameters[: len(parameters) - has_low - has_high]
        return family.valid(*own) & (law(*parameters).mass > 1e-290)

    ends = "below and above" if has_low and has_high else "below" if has_low else "above"
    made = Family(
        f"{family.name} truncated {ends}",
        valid,
        f"{family.rule}, and the range must hold some probability",
        value=lambda v, *parameters: law(*parameters).ppf(v),
        mean=(lambda *each: law(*each).normal_mean()) if family.name == "Normal" else None,
        log_density=lambda x, *parameters: law(*parameters).log_density(x),
        law=law,
        support=lambda *parameters: law(*parameters).support(),
    )
    if family.interval:
        return replace(made, interval=count_interval(law))
    return replace(made, noise_of=lambda x, *parameters: law(*parameters).cdf(x))
