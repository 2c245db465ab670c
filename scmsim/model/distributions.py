"""The distributions of a world. Each parameter is a value or a function of parents."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from scmsim.errors import ScmsimError, name_list, whole_number
from scmsim.model.equations import Equation, Linear

Parameter: TypeAlias = float | Callable[..., Any] | Equation | Linear


class Distribution:
    """A monotone function of the variable's own uniform noise."""

    def __init__(self, family: str, labels: Iterable[Any] | None = None, **parameters: Any) -> None:
        self._family = family
        self._labels = labels
        self._parameters = parameters

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self._parameters.items())
        return f"{type(self).__name__}({shown})"


class Bernoulli(Distribution):
    """1 when the variable's noise is below `p`, and otherwise 0.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Bernoulli(0.3)}).expectation("X", n=400_000), 1)
    0.3
    """

    def __init__(self, p: Parameter) -> None:
        super().__init__("Bernoulli", p=p)


class Categorical(Distribution):
    """One of `labels` (by default 0, 1, ...). A function returns all the probabilities at once.

    >>> from scmsim import SCM
    >>> world = SCM({"drug": Categorical([0.0, 1.0], labels=["aspirin", "warfarin"])})
    >>> world.sample(1, seed=0)["drug"].tolist()
    ['warfarin']
    """

    def __init__(
        self,
        probabilities: ArrayLike | Callable[..., Any] | Equation,
        labels: Sequence[Any] | None = None,
    ) -> None:
        super().__init__("Categorical", labels, probabilities=probabilities)


class Measured(Categorical):
    """A measurement's recorded values, such as ages in years. Agents see them as an amount."""


class Table(Distribution):
    """A table of probabilities whose axes are the parents in order, then the variable.

    Each parent's axis follows the order of its states: as declared, or else ascending.

    >>> from scmsim import SCM
    >>> world = SCM({"A": Table([], [0.5, 0.5]), "B": Table(["A"], [[1, 0], [0.5, 0.5]])})
    >>> world.probability({"B": 1})
    0.25
    """

    def __init__(
        self, parents: Iterable[str], probabilities: ArrayLike, labels: Sequence[Any] | None = None
    ) -> None:
        super().__init__("Categorical", labels, probabilities=probabilities)
        self._parents = name_list(parents, "A table's list of parents")


class Noisy(Distribution):
    """An actor who follows `policy`, and with probability `error` names one of the other arms.

    The policy is a function of parents or the name of a variable. The arms are those that the
    policy can name, unless `arms` lists them.

    >>> from scmsim import SCM
    >>> world = SCM({"U": Bernoulli(0.5), "A": Noisy("U", error=0.25)})
    >>> world.probability({"A": 1}, given={"U": 1})
    0.75
    """

    def __init__(
        self,
        policy: str | Callable[..., Any] | Equation,
        error: Parameter,
        *,
        arms: Sequence[Any] | None = None,
    ) -> None:
        if isinstance(policy, str):
            policy = Equation([policy], identity)
        super().__init__("Noisy", arms, policy=policy, error=error)


def identity(value: Any) -> Any:
    return value


identity.__name__ = "_same"  # Stored studies know it by this name.


class Binomial(Distribution):
    """The number of successes in `n` tries.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Binomial(10, 0.3)}).expectation("X", n=400_000), 1)
    3.0
    """

    def __init__(self, n: Parameter, p: Parameter) -> None:
        super().__init__("Binomial", n=n, p=p)


class Poisson(Distribution):
    """A count whose mean is `rate`.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Poisson(4)}).expectation("X", n=400_000), 1)
    4.0
    """

    def __init__(self, rate: Parameter) -> None:
        super().__init__("Poisson", rate=rate)


class Uniform(Distribution):
    """Even between `low` and `high`.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Uniform(1, 2)}).expectation("X", n=400_000), 1)
    1.5
    """

    def __init__(self, low: Parameter, high: Parameter) -> None:
        super().__init__("Uniform", low=low, high=high)


class Normal(Distribution):
    """Gaussian, with a standard deviation (not a variance) of `sd`.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Normal(5, 2)}).expectation("X", n=400_000), 1)
    5.0
    """

    def __init__(self, mean: Parameter, sd: Parameter) -> None:
        super().__init__("Normal", mean=mean, sd=sd)


class LogNormal(Distribution):
    """The exponential of `Normal(mu, sigma)`.

    >>> from scmsim import SCM
    >>> round(SCM({"X": LogNormal(0, 1)}).expectation("X", n=400_000), 1)
    1.6
    """

    def __init__(self, mu: Parameter, sigma: Parameter) -> None:
        super().__init__("LogNormal", mu=mu, sigma=sigma)


class Exponential(Distribution):
    """A waiting time whose mean is `1 / rate`.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Exponential(2)}).expectation("X", n=400_000), 1)
    0.5
    """

    def __init__(self, rate: Parameter) -> None:
        super().__init__("Exponential", rate=rate)


class Gamma(Distribution):
    """Its mean is `shape / rate`. NumPy's `scale` is `1 / rate`.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Gamma(6, 2)}).expectation("X", n=400_000), 1)
    3.0
    """

    def __init__(self, shape: Parameter, rate: Parameter) -> None:
        super().__init__("Gamma", shape=shape, rate=rate)


class Beta(Distribution):
    """A proportion whose mean is `a / (a + b)`.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Beta(1, 4)}).expectation("X", n=400_000), 1)
    0.2
    """

    def __init__(self, a: Parameter, b: Parameter) -> None:
        super().__init__("Beta", a=a, b=b)


class StudentT(Distribution):
    """Heavy tails: `mean` plus `scale` times Student's t. With `df` up to 1 it has no mean.

    >>> from scmsim import SCM
    >>> SCM({"X": StudentT(4, mean=2)}).expectation("X")
    2.0
    """

    def __init__(self, df: Parameter, mean: Parameter = 0, scale: Parameter = 1) -> None:
        super().__init__("StudentT", df=df, mean=mean, scale=scale)


class Weibull(Distribution):
    """A time that exceeds t with the chance exp(-(t / scale) ** shape).

    >>> from scmsim import SCM
    >>> SCM({"T": Weibull(0.5, 10)}).expectation("T")
    20.0
    """

    def __init__(self, shape: Parameter, scale: Parameter) -> None:
        super().__init__("Weibull", shape=shape, scale=scale)


class NegativeBinomial(Distribution):
    """A count whose variance is mean + dispersion × mean². R's `size` is 1 / dispersion.

    >>> from scmsim import SCM
    >>> round(SCM({"N": NegativeBinomial(3, 1)}).probability({"N": 0}), 2)
    0.25
    """

    def __init__(self, mean: Parameter, dispersion: Parameter) -> None:
        super().__init__("NegativeBinomial", mean=mean, dispersion=dispersion)


class Truncated(Distribution):
    """A distribution given that it lies from `low` to `high`. Nothing piles up at the ends.

    >>> from scmsim import SCM
    >>> round(SCM({"X": Truncated(Normal(0, 1), low=0)}).expectation("X"), 3)
    0.798
    """

    def __init__(
        self, distribution: Any, low: Parameter | None = None, high: Parameter | None = None
    ) -> None:
        ends = {
            name: end
            for name, end, open_end in (("low", low, -math.inf), ("high", high, math.inf))
            if end is not None and not (isinstance(end, float) and end == open_end)
        }
        if not ends:
            raise ScmsimError("Truncated needs low=, high= or both.")
        super().__init__("Truncated", None, **ends)
        self._whole = distribution


class Missing(Distribution):
    """A variable as it is recorded: empty where the variable or function `when` is true.

    >>> from scmsim import SCM
    >>> world = SCM({"Y": 1.5, "dropped": Bernoulli(1), "seen": Missing("Y", when="dropped")})
    >>> world.sample(1, seed=0)["seen"].tolist()
    [nan]
    """

    def __init__(self, variable: str, when: str | Callable[..., Any] | Equation) -> None:
        is_condition = isinstance(when, str | Equation) or callable(when)
        if not (isinstance(variable, str) and is_condition):
            raise ScmsimError(
                "Missing takes a variable's name and, as when=, another's name or a function. To "
                "lose values at random, declare a variable such as 'lost': Bernoulli(0.1)."
            )
        when = Equation([when], identity) if isinstance(when, str) else when
        super().__init__("Missing", variable=Equation([variable], identity), when=when)


class Clock(Distribution):
    """0, 1, 2, ...: the trial's number in a bandit, and the row's in a sample.

    >>> from scmsim import SCM
    >>> world = SCM({"t": Clock(), "Y": Bernoulli(lambda t: 0.7 if t < 100 else 0.3)})
    >>> world.sample(3, seed=0)["t"].tolist(), world.expectation("Y", given={"t": 500})
    ([0, 1, 2], 0.3)
    """

    def __init__(self) -> None:
        super().__init__("Clock")


class Shared(Distribution):
    """One draw for all units of a sample or a repetition, or one for each `every` of them in a row.

    Its parents must be shared at least as widely. A query is about one unit, so it averages over
    the draw unless that is given.

    >>> from scmsim import SCM
    >>> world = SCM({"level": Shared(Normal(0, 1)), "site": Shared(Normal(0, 1), every=20)})
    >>> world.sample(100, seed=0).nunique().tolist()
    [1, 5]
    """

    def __init__(self, distribution: Any, every: int | None = None) -> None:
        super().__init__("Shared")
        self._whole = distribution
        self._every = 0 if every is None else whole_number(every, "every", most=2**62)

    def __repr__(self) -> str:
        return f"Shared({self._whole!r}, every={self._every or None})"


def unshared(declared: Shared) -> tuple[Any, int]:
    """Its distribution, and how many units have each draw, or 0 for all."""
    return declared._whole, declared._every


class Parts(NamedTuple):
    """What a distribution was declared with. Only a `Table` has `parents`."""

    family: str
    labels: Iterable[Any] | None
    parameters: dict[str, Any]
    parents: tuple[str, ...]


def parts_of(declared: Distribution) -> Parts:
    parents = declared._parents if isinstance(declared, Table) else ()
    return Parts(declared._family, declared._labels, declared._parameters, parents)


def untruncated(declared: Truncated) -> Any:
    return declared._whole
