"""The arithmetic of each distribution, on whole columns. The first argument is the noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from scmsim.compiler.kernel import compiled
from scmsim.errors import ScmsimError, warn
from scmsim.model.domain import Array

SUM_TOLERANCE = 1e-6
# Arithmetic can leave a probability this far outside [0, 1], as 1 - 0.9 - 0.1 does.
ROUNDING = 1e-12
Formula = Callable[..., Any]


@dataclass(frozen=True)
class Family:
    name: str
    valid: Formula
    rule: str
    value: Formula
    mean: Formula | None = None
    # Whether the noise arrives as a standard normal. A uniform cannot hold a far tail.
    gaussian: bool = False
    # The log of a value's density or, if the family is discrete, of its chance (or its code's).
    log_density: Formula | None = None
    # The same distribution in SciPy, for its tails.
    law: Formula | None = None
    # Continuous families: the noise that gives a value.
    noise_of: Formula | None = None
    # Discrete families: the interval of noise that gives a value (or a code, if finite).
    interval: Formula | None = None
    # The least and the greatest value, where the name does not tell them.
    support: Formula | None = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle cannot hold its functions."""
        is_named = FAMILIES.get(self.name) is self
        return (_named, (self.name,)) if is_named else super().__reduce_ex__(protocol)

    def complaint(self, *parameters: Any) -> str:
        shown = ", ".join(repr(np.asarray(parameter).tolist()) for parameter in parameters)
        return f"{self.name}({shown}) is not valid: {self.rule}"

    def check(self, variable: str, *parameters: Array) -> None:
        valid = self.valid(*parameters)
        if not valid.all():
            complaint = self.complaint(*(parameter[valid.argmin()] for parameter in parameters))
            raise ScmsimError(f"{variable!r}: {complaint}.")
        if self.name == "Categorical":
            warn_if_rescaled(variable, parameters[0])

    def require_finite(self, variable: str, values: Array, *parameters: Array) -> None:
        if not (finite := np.isfinite(values)).all():
            shown = ", ".join(str(parameter[finite.argmin()]) for parameter in parameters)
            raise ScmsimError(
                f"{variable!r}: {self.name}({shown}) overflows, or has no mean where one is "
                "needed. Rescale it, or ask for a probability."
            )


def _named(name: str) -> Family:
    return FAMILIES[name]


def warn_if_rescaled(variable: str, masses: Array) -> None:
    totals = masses.sum(axis=-1)
    if len(missed := totals[abs(totals - 1) > SUM_TOLERANCE]):
        warn(
            f"The probabilities of {variable!r} sum to {missed[0]:.10g}. That is within their "
            "rounding, so they were rescaled. Write them in full, as in 1 / 3, to avoid this."
        )


def thresholds_of(masses: Array) -> Array:
    """Where each state's interval of noise ends. Dividing makes trailing zeros exactly empty."""
    totals = np.cumsum(masses.clip(0), axis=-1)
    scaled: Array = totals / totals[..., -1:]
    return scaled


def noisy_masses(policy: Array, error: Array, arms: int) -> Array:
    error = np.asarray(error)[..., None]
    follows = np.asarray(policy)[..., None] == np.arange(arms)
    return np.where(follows, 1 - error, error / (arms - 1))


def is_probability(p: Array) -> Any:
    return (p >= -ROUNDING) & (p <= 1 + ROUNDING)


def sums_to_one(masses: Array) -> Any:
    """To within the rounding of the last decimal that a row shows, and at least the second."""
    miss, terms = abs(masses.sum(axis=-1) - 1), (masses > 0).sum(axis=-1)
    near = miss <= SUM_TOLERANCE
    if not near.all():
        for decimals in range(2, 8):
            typed = (abs(masses - masses.round(decimals)) <= ROUNDING).all(axis=-1)
            near = near | (typed & (miss < terms * 0.5 * 10.0**-decimals - ROUNDING))
    return near & (masses >= -ROUNDING).all(axis=-1)


def _categorical_log_chance(code: Array, masses: Array) -> Any:
    return np.log(masses[np.arange(len(code)), code].clip(0) / masses.sum(axis=1))


def _binomial_log_chance(count: Array, n: Array, p: Array) -> Any:
    """SciPy's pmf keeps its digits for a large n, and its logpmf in a far tail."""
    law = _binomial_law(n, p)
    return np.where((chance := law.pmf(count)) > 1e-300, np.log(chance), law.logpmf(count))


def _normal_log_density(x: Array, mean: Array, sd: Array) -> Any:
    return -0.5 * (((x - mean) / sd) ** 2 + np.log(2 * np.pi)) - np.log(sd)


def _categorical_interval(code: Array, masses: Array) -> tuple[Array, Array]:
    ends = np.pad(thresholds_of(masses), ((0, 0), (1, 0)))
    units = np.arange(len(code))
    return ends[units, code], ends[units, code + 1]


def count_interval(law: Formula) -> Formula:
    return lambda count, *parameters: tuple(law(*parameters).cdf([count - 1, count]))


def _binomial_law(n: Array, p: Array) -> Any:
    return scipy.stats.binom(n, p.clip(0, 1))


def _poisson_law(rate: Array) -> Any:
    return scipy.stats.poisson(rate)


def _negative_binomial_law(mean: Array, dispersion: Array) -> Any:
    return scipy.stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))


def _weibull_log_density(x: Array, shape: Array, scale: Array) -> Any:
    ratio = x.clip(0) / scale
    inside = np.log(shape / scale) + scipy.special.xlogy(shape - 1, ratio) - ratio**shape
    return np.where(x >= 0, inside, -np.inf)


def _poisson_by_search(noise: Array, rate: Array, out: Array) -> None:
    for i in range(len(out)):
        mass = total = math.exp(-rate[i])
        count = 0
        while noise[i] >= total and mass > 1e-18 * total:
            count += 1
            mass *= rate[i] / count
            total += mass
        out[i] = count


def _poisson(noise: Array, rate: Array) -> Array:
    # scipy's inverse costs as much as a search of several hundred steps.
    large = rate > 500
    out = np.empty(len(noise), np.int64)
    compiled(_poisson_by_search)(np.array(noise), np.where(large, 0.0, rate), out)
    if large.any():
        out[large] = scipy.stats.poisson.ppf(noise[large], rate[large])
    return out


_ALL = (
    Family(
        "Bernoulli",
        is_probability,
        "the probability p must lie in [0, 1]",
        value=lambda v, p: v < p,
        mean=lambda p: p.clip(0, 1),
        log_density=lambda code, p: np.log(np.where(code, p, 1 - p).clip(0, 1)),
        interval=lambda code, p: (np.where(code, 0, p), np.where(code, p, 1)),
    ),
    Family(
        "Categorical",
        sums_to_one,
        "the probabilities must lie in [0, 1] and sum to 1",
        value=lambda v, masses: (v[:, None] >= thresholds_of(masses)[:, :-1]).sum(axis=1),
        log_density=_categorical_log_chance,
        interval=_categorical_interval,
    ),
    Family(
        "Binomial",
        lambda n, p: (n >= 0) & (n <= 1e15) & (n % 1 == 0) & is_probability(p),
        "n must be a whole number from 0, and the probability p must lie in [0, 1]",
        value=lambda v, n, p: scipy.stats.binom.ppf(v, n, p.clip(0, 1)),
        mean=lambda n, p: n * p,
        log_density=_binomial_log_chance,
        law=_binomial_law,
        interval=count_interval(_binomial_law),
    ),
    Family(
        "Poisson",
        lambda rate: (rate >= 0) & (rate <= 1e9),
        "the rate must lie in [0, 1e9]",
        value=_poisson,
        mean=lambda rate: rate,
        log_density=lambda count, rate: scipy.stats.poisson.logpmf(count, rate),
        law=_poisson_law,
        interval=count_interval(_poisson_law),
    ),
    Family(
        "Uniform",
        lambda low, high: low <= high,
        "low must not exceed high",
        value=lambda v, low, high: low + (high - low) * v,
        mean=lambda low, high: (low + high) / 2,
        noise_of=lambda x, low, high: (x - low) / (high - low),
        log_density=lambda x, low, high: np.log(((x >= low) & (x <= high)) / (high - low)),
        law=lambda low, high: scipy.stats.uniform(low, high - low),
    ),
    Family(
        "Normal",
        lambda mean, sd: sd >= 0,
        "sd must not be negative",
        value=lambda z, mean, sd: mean + sd * z,
        mean=lambda mean, sd: mean,
        gaussian=True,
        noise_of=lambda x, mean, sd: (x - mean) / sd,
        log_density=_normal_log_density,
        law=lambda mean, sd: scipy.stats.norm(mean, sd),
    ),
    Family(
        "LogNormal",
        lambda mu, sigma: sigma >= 0,
        "sigma must not be negative",
        value=lambda z, mu, sigma: np.exp(mu + sigma * z),
        mean=lambda mu, sigma: np.exp(mu + sigma**2 / 2),
        gaussian=True,
        noise_of=lambda x, mu, sigma: (np.log(x) - mu) / sigma,
        log_density=lambda x, mu, sigma: np.where(
            x > 0, _normal_log_density(np.log(x), mu, sigma) - np.log(x), -np.inf
        ),
        law=lambda mu, sigma: scipy.stats.lognorm(sigma, 0, np.exp(mu)),
    ),
    Family(
        "Exponential",
        lambda rate: rate > 0,
        "the rate must be positive",
        value=lambda v, rate: -np.log1p(-v) / rate,
        mean=lambda rate: 1 / rate,
        noise_of=lambda x, rate: -np.expm1(-rate * x),
        log_density=lambda x, rate: np.where(x >= 0, np.log(rate) - rate * x, -np.inf),
        law=lambda rate: scipy.stats.expon(0, 1 / rate),
    ),
    Family(
        "Gamma",
        lambda shape, rate: (shape > 0) & (rate > 0),
        "the shape and the rate must be positive",
        value=lambda v, shape, rate: scipy.special.gammaincinv(shape, v) / rate,
        mean=lambda shape, rate: shape / rate,
        noise_of=lambda x, shape, rate: scipy.special.gammainc(shape, x * rate),
        log_density=lambda x, shape, rate: scipy.stats.gamma.logpdf(x, shape, 0, 1 / rate),
        law=lambda shape, rate: scipy.stats.gamma(shape, 0, 1 / rate),
    ),
    Family(
        "Beta",
        lambda a, b: (a > 0) & (b > 0),
        "a and b must be positive",
        value=lambda v, a, b: scipy.special.betaincinv(a, b, v),
        mean=lambda a, b: a / (a + b),
        noise_of=lambda x, a, b: scipy.special.betainc(a, b, x),
        log_density=lambda x, a, b: scipy.stats.beta.logpdf(x, a, b),
        law=lambda a, b: scipy.stats.beta(a, b),
    ),
    Family(
        "StudentT",
        lambda df, mean, scale: (df > 0) & (scale > 0),
        "df and the scale must be positive",
        value=lambda v, df, mean, scale: mean + scale * scipy.special.stdtrit(df, v),
        mean=lambda df, mean, scale: np.where(df > 1, mean, np.nan),
        noise_of=lambda x, df, mean, scale: scipy.special.stdtr(df, (x - mean) / scale),
        log_density=lambda x, df, mean, scale: scipy.stats.t.logpdf(x, df, mean, scale),
        law=lambda df, mean, scale: scipy.stats.t(df, mean, scale),
    ),
    Family(
        "Weibull",
        lambda shape, scale: (shape > 0) & (scale > 0),
        "the shape and the scale must be positive",
        value=lambda v, shape, scale: scale * (-np.log1p(-v)) ** (1 / shape),
        mean=lambda shape, scale: scale * scipy.special.gamma(1 + 1 / shape),
        noise_of=lambda x, shape, scale: -np.expm1(-((x.clip(0) / scale) ** shape)),
        log_density=_weibull_log_density,
        law=lambda shape, scale: scipy.stats.weibull_min(shape, 0, scale),
    ),
    Family(
        "NegativeBinomial",
        lambda mean, dispersion: (mean >= 0) & (mean <= 1e9) & (dispersion >= 1e-8),
        "the mean must lie in [0, 1e9], and the dispersion be at least 1e-8; for 0, use Poisson",
        value=lambda v, *rest: _negative_binomial_law(*rest).ppf(v),
        mean=lambda mean, dispersion: mean,
        log_density=lambda count, *rest: _negative_binomial_law(*rest).logpmf(count),
        law=_negative_binomial_law,
        interval=count_interval(_negative_binomial_law),
    ),
    # Soft evidence: a variable that is always 1, and that weights a unit when it is observed.
    Family(
        "Likelihood",
        lambda weight: weight >= 0,
        "a likelihood must not be negative",
        value=lambda v, weight: np.ones(len(v)),
        log_density=lambda code, weight: np.log(weight),
        interval=lambda code, weight: (0 * weight, 0 * weight + 1),
    ),
)
FAMILIES = {family.name: family for family in _ALL}
