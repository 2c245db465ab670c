"""A variable's declaration, checked and frozen."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from scmsim.compiler.snapshot import Snapshot
from scmsim.engine.families import FAMILIES
from scmsim.engine.nodes import Gaussian, Node, Noise
from scmsim.engine.noise import address
from scmsim.equations.functions import Function, frozen_function
from scmsim.equations.late_binding import warn_of_shared_loop_variables
from scmsim.errors import ScmsimError, suggestion
from scmsim.model.distributions import Distribution, Table
from scmsim.model.domain import REAL, Array, Domain, Value, declared_domain, plain_value
from scmsim.model.equations import Equation, Linear, from_function


@dataclass(frozen=True, eq=False)
class Constant:
    value: Value
    parents: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Weights:
    parents: tuple[str, ...]
    weights: tuple[float, ...]
    intercept: float


@dataclass(frozen=True, eq=False)
class Rows:
    """Probabilities whose axes are the parents, then the variable."""

    parents: tuple[str, ...]
    masses: Array


Term: TypeAlias = Constant | Weights | Rows | Function


@dataclass(frozen=True, eq=False)
class Mechanism:
    """A family and a term for each of its parameters, or no family and one term.

    `generation` counts the random mechanisms that interventions have replaced. It is part of the
    noise's address, so an intervention's noise is independent of the variable's own.
    """

    family: str | None
    terms: tuple[Term, ...]
    labels: Domain | None
    noise: Node | None
    generation: int

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(parent for term in self.terms for parent in term.parents))


def mechanisms_of(
    declarations: Mapping[str, Any],
    variables: Collection[str],
    replaced: Mapping[str, Mechanism] | None = None,
) -> dict[str, Mechanism]:
    """Freeze declarations that may read `variables`, and that may take the place of others."""
    freezer = _Freezer(variables)
    mechanisms = {}
    for name, declaration in declarations.items():
        old = (replaced or {}).get(name)
        generation = 0 if old is None else max(1, old.generation + (old.noise is not None))
        mechanisms[name] = freezer.mechanism(name, declaration, generation)
    warn_of_shared_loop_variables(freezer.functions)
    return mechanisms


class _Freezer:
    def __init__(self, variables: Collection[str]) -> None:
        self._variables = variables
        self._snapshot = Snapshot()
        self.functions: list[tuple[str, object]] = []

    def mechanism(self, name: str, declaration: Any, generation: int) -> Mechanism:
        if not isinstance(declaration, Distribution):
            return Mechanism(None, (self._term(name, declaration),), None, None, generation)
        family, labels = declaration._family, declaration._labels
        terms = tuple(
            self._probabilities(name, declaration)
            if key == "probabilities"
            else self._term(name, p)
            for key, p in declaration._parameters.items()
        )
        noise = Node(name, REAL, Noise(address(name, generation)))
        if family in FAMILIES and FAMILIES[family].gaussian:
            noise = Node(name, REAL, Gaussian(), (noise,))
        domain = None if labels is None else declared_domain(labels, f"The labels of {name!r}")
        return Mechanism(family, terms, domain, noise, generation)

    def _term(self, name: str, given: Any) -> Term:
        if isinstance(given, type):
            raise ScmsimError(f"{name!r} is the class {given.__name__}. Call it with parameters.")
        if isinstance(given, Distribution):
            raise ScmsimError(
                f"A parameter of {name!r} is a distribution. Declare {given!r} as a variable of "
                "its own, and read it with a function."
            )
        if isinstance(given, Linear):
            numbers = [
                _value(name, number) for number in (given.intercept, *given.weights.values())
            ]
            if any(isinstance(number, str) for number in numbers):
                raise ScmsimError(f"The weights of {name!r} must be numbers, not {numbers!r}.")
            intercept, *weights = map(float, numbers)
            return Weights(self._known(name, tuple(given.weights)), tuple(weights), intercept)
        if isinstance(given, Equation) or callable(given):
            return self._function(name, given)
        return Constant(_value(name, given))

    def _function(self, name: str, given: Any) -> Function:
        try:
            equation = given if isinstance(given, Equation) else from_function(given)
        except ScmsimError as problem:
            raise ScmsimError(f"{name!r}: {problem}") from None
        self._known(name, equation.parents)
        self.functions.append((name, equation.function))
        function = frozen_function(name, equation, self._snapshot)
        check_constants(name, function, self._variables)
        return function

    def _probabilities(self, name: str, declaration: Distribution) -> Term:
        given = declaration._parameters["probabilities"]
        is_table = isinstance(declaration, Table)
        if not is_table and (isinstance(given, Equation) or callable(given)):
            return self._function(name, given)
        parents = self._known(name, declaration._parents) if isinstance(declaration, Table) else ()
        try:
            masses = np.array(given, float, order="C")
        except (TypeError, ValueError):
            raise ScmsimError(
                f"The probabilities of {name!r} must be a rectangular array of numbers"
                f"{'' if is_table else ', or one function that returns them all'}."
            ) from None
        if masses.ndim != len(parents) + 1 or not masses.size:
            raise ScmsimError(
                f"The probabilities of {name!r} have shape {masses.shape}. They need an axis for "
                f"each of its {len(parents)} parents, then one for its own states."
            )
        return Rows(parents, masses)

    def _known(self, name: str, parents: tuple[str, ...]) -> tuple[str, ...]:
        for parent in parents:
            if parent not in self._variables:
                raise ScmsimError(
                    f"{name!r} reads {parent!r}, which is not a variable. "
                    f"{suggestion(parent, self._variables)} To pass a constant, give the "
                    "parameter a default."
                )
        return parents


def check_constants(name: str, term: Term, variables: Collection[str]) -> None:
    for parameter in term.constants if isinstance(term, Function) else ():
        if parameter in variables:
            raise ScmsimError(
                f"The parameter {parameter!r} of {name!r} has a default, which makes it a "
                "constant, but it names a variable. Remove the default or rename the parameter."
            )


def _value(name: str, given: Any) -> Value:
    try:
        return plain_value(given)
    except ValueError as problem:
        raise ScmsimError(
            f"{name!r} is given {problem}. Use a value, a function of parents or a distribution."
        ) from None
