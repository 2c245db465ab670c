"""Deterministic equations, for where a plain function of named parents is not enough."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from scmsim.errors import ScmsimError, name_list


class Equation:
    """A function that takes its parents by position, so that any string can name one.

    `values` lists all that the function can return. That makes the variable finite even where a
    parent is continuous.

    >>> from scmsim import SCM, Bernoulli
    >>> world = SCM({"has fever": Bernoulli(1), "dose": Equation(["has fever"], lambda f: 5 * f)})
    >>> world.sample(2, seed=0)["dose"].tolist()
    [5, 5]
    """

    def __init__(
        self,
        parents: Iterable[str],
        function: Callable[..., Any],
        *,
        values: Iterable[Any] | None = None,
    ) -> None:
        if not callable(function):
            raise ScmsimError(f"Equation(parents, function) needs a function, not {function!r}.")
        self.parents = name_list(parents, "An equation's list of parents")
        self.function = function
        self.values = values
        self._by_name = False
        self._compiled = True


class Linear:
    """`intercept + Σ weight × parent`. Its numbers are data, so changing them compiles nothing.

    >>> from scmsim import SCM, Normal
    >>> world = SCM({"X": Normal(0, 1), "Y": Normal(Linear({"X": 2.0}, intercept=1), 0.5)})
    >>> list(world.graph.edges)
    [('X', 'Y')]
    """

    def __init__(self, weights: Mapping[str, float], intercept: float = 0.0) -> None:
        if not isinstance(weights, Mapping):
            raise ScmsimError(f"{type(self).__name__} takes {{parent: weight}}, not {weights!r}.")
        self.weights = dict(weights)
        self.intercept = intercept


class Logistic(Linear):
    """A probability whose log odds are `intercept + Σ weight × parent`.

    >>> from scmsim import SCM, Bernoulli
    >>> world = SCM({"age": 70, "ill": Bernoulli(Logistic({"age": 0.03}, intercept=-2))})
    >>> round(world.expectation("ill"), 3)
    0.525
    """


class OnColumns(Equation):
    """A fitted function of whole columns of numbers, in which a label comes as its place."""


def uncompiled(function: Callable[..., Any] | Equation) -> Equation:
    """Run an equation in plain Python, a unit at a time. Use it for what numba cannot compile.

    >>> from fractions import Fraction
    >>> from scmsim import SCM, Uniform
    >>> rough = uncompiled(lambda U: Fraction(U).limit_denominator(1).numerator)
    >>> SCM({"U": Uniform(2.6, 3.4), "N": rough}).sample(2, seed=0)["N"].tolist()
    [3, 3]
    """
    equation = copy.copy(function) if isinstance(function, Equation) else from_function(function)
    equation._compiled = False
    return equation


def from_function(function: Callable[..., Any]) -> Equation:
    """The equation whose parents are the function's parameters without a default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = None
    if parameters is None or any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        raise ScmsimError(
            f"The parameters of {function!r} do not name its parents. "
            "List them with Equation(parents, function)."
        )
    equation = Equation([p.name for p in parameters if p.default is p.empty], function)
    equation._by_name = True
    return equation


def takes_parents_by_name(equation: Equation) -> bool:
    return equation._by_name


def is_compiled(equation: Equation) -> bool:
    return equation._compiled
