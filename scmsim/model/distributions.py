"""The distributions of a world. Each parameter is a value or a function of parents."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from scmsim.errors import name_list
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
