"""Check declarations, and copy them into mechanisms that later edits cannot reach."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from scmsim.compiler.snapshot import Snapshot
from scmsim.engine.derived_families import of_scipy, truncated
from scmsim.engine.families import FAMILIES, Family
from scmsim.engine.nodes import Gaussian, Node, Noise
from scmsim.engine.noise import address
from scmsim.equations.from_scipy import FromScipy, as_declaration
from scmsim.equations.functions import Function, frozen_function
from scmsim.equations.late_binding import refuse_shared_loop_variables
from scmsim.equations.mechanism import (
    Constant,
    Mechanism,
    Probabilities,
    Term,
    Vectorised,
    Weights,
    check_constants,
)
from scmsim.equations.unrolling import Fixed, labels_of, resolved
from scmsim.errors import ScmsimError, suggestion
from scmsim.model.correlated import SharedNoise
from scmsim.model.distributions import (
    Distribution,
    Measured,
    Shared,
    Table,
    Truncated,
    parts_of,
    unshared,
    untruncated,
)
from scmsim.model.domain import REAL, Value, declared_domain, plain_value
from scmsim.model.equations import Equation, Linear, Logistic, OnColumns, from_function
from scmsim.model.visits import LAST, NUMBER, AtVisit


def mechanisms_of(
    declarations: Mapping[str, Any],
    variables: Collection[str],
    replaced: Mapping[str, Mechanism] | None = None,
    beside: Mapping[str, Mechanism] | None = None,
) -> dict[str, Mechanism]:
    """Freeze declarations that may read `variables`, in place of others or beside them."""
    freezer = _Freezer(variables, replaced or {}, beside or replaced or {})
    mechanisms = {name: freezer.mechanism(name, each) for name, each in declarations.items()}
    refuse_shared_loop_variables(freezer.functions)
    return mechanisms


class _Freezer:
    def __init__(
        self,
        variables: Collection[str],
        replaced: Mapping[str, Mechanism],
        existing: Mapping[str, Mechanism],
    ) -> None:
        self._variables, self._replaced, self._existing = variables, replaced, existing
        self._snapshot, self._repeated = Snapshot(), dict[int, Mechanism]()
        self.functions: list[tuple[str, object]] = []

    def mechanism(self, name: str, declaration: Any) -> Mechanism:
        if isinstance(declaration, AtVisit):
            made = self._at_visit(name, declaration)
        else:
            made = self._without_noise(name, declaration)
        for term in made.terms:
            self._require_known(name, [read for read in term.parents if read not in made.fixed])
            check_constants(name, term, self._variables)
        if old := self._replaced.get(name):
            generation = max(1, old.generation + (old.noise is not None))
            made = replace(made, generation=generation, visit=old.visit, is_latent=old.is_latent)
            made = replace(made, natural=old, own_name=name) if name in made.parents else made
        if made.family in (None, "Clock", "Missing"):
            return made
        noise = Node(name, REAL, Noise(address(name, made.generation), made.every))
        if made.arithmetic and made.arithmetic.gaussian:
            noise = Node(name, REAL, Gaussian(), (noise,))
        vars(made)["noise"] = noise  # Nothing else holds it yet, and a copy is slow.
        return made

    def _at_visit(self, name: str, at: AtVisit) -> Mechanism:
        if id(at.declaration) not in self._repeated:
            self._repeated[id(at.declaration)] = self._without_noise(name, at.declaration)
        template = self._repeated[id(at.declaration)]
        found = {r: resolved(r, at, self._variables, self._starts) for r in template.parents}
        for term in template.terms:
            for read in term.parents:
                if isinstance(term, Probabilities) and labels_of(read.removesuffix(LAST), at):
                    raise ScmsimError(
                        f"The table of {name!r} needs the order of the labels of {read!r}. List "
                        "them with Equation(parents, function, values=[...])."
                    )
            check_constants(name, term, {NUMBER, *at.each, *(stem + LAST for stem in at.each)})
        terms = (
            replace(t, parents=tuple(found[read][0] for read in t.parents)) for t in template.terms
        )
        return replace(
            template,
            terms=tuple(terms),
            labels=template.labels if template.family else labels_of(at.stem, at),
            fixed={parent: value for parent, value in found.values() if value},
            visit=(at.stem, at.number),
        )

    @cached_property
    def _starts(self) -> dict[str, Fixed]:
        fixed = (pair for old in self._existing.values() for pair in old.fixed.items())
        return {name: start for name, start in fixed if name != NUMBER and start.value is not None}

    def _without_noise(self, name: str, declaration: Any) -> Mechanism:
        if isinstance(declaration, Shared):
            whole, every = unshared(declaration)
            made = self._without_noise(name, whole)
            if made.family in (None, "Clock", "Missing") or made.every != 1:
                raise ScmsimError(
                    f"{name!r} cannot share {whole!r}. Shared takes one distribution, such as "
                    "Uniform(0, 1). A function of shared variables is shared by itself."
                )
            return replace(made, every=every)
        declaration = as_declaration(name, declaration)
        if not isinstance(declaration, Distribution):
            return Mechanism(None, (self._term(name, declaration),), None, None, 0)
        arithmetic, parameters = _arithmetic_of(name, declaration)
        terms = tuple(
            self._probabilities(name, declaration)
            if key == "probabilities"
            else self._term(name, p)
            for key, p in parameters
        )
        family, labels, _, _ = parts_of(declaration)
        domain = None if labels is None else declared_domain(labels, f"The labels of {name!r}")
        is_latent, is_measured = (
            isinstance(declaration, SharedNoise),
            isinstance(declaration, Measured),
        )
        return Mechanism(
            family, terms, domain, None, 0, arithmetic, is_latent=is_latent, is_measured=is_measured
        )

    def _term(self, name: str, given: Any) -> Term:
        if isinstance(given, type):
            raise ScmsimError(f"{name!r} is the class {given.__name__}. Call it with parameters.")
        if isinstance(given, Distribution) or hasattr(given, "ppf"):
            raise ScmsimError(
                f"A parameter of {name!r} is a distribution. Declare {given!r} as a variable of "
                "its own, and read it with a function."
            )
        if isinstance(given, Linear):
            numbers = [_value(name, each) for each in (given.intercept, *given.weights.values())]
            if any(isinstance(number, str) for number in numbers):
                raise ScmsimError(f"The weights of {name!r} must be numbers, not {numbers!r}.")
            intercept, *weights = map(float, numbers)
            is_logistic = isinstance(given, Logistic)
            return Weights(tuple(given.weights), tuple(weights), intercept, is_logistic)
        if isinstance(given, Equation) or callable(given):
            return self._function(name, given)
        return Constant(_value(name, given))

    def _function(self, name: str, given: Any) -> Function | Vectorised:
        if isinstance(given, OnColumns):
            return Vectorised(given.parents, given.function)
        try:
            equation = given if isinstance(given, Equation) else from_function(given)
        except ScmsimError as problem:
            raise ScmsimError(f"{name!r}: {problem}") from None
        self.functions.append((name, equation.function))
        return frozen_function(name, equation, self._snapshot)

    def _probabilities(self, name: str, declaration: Distribution) -> Term:
        _, _, parameters, parents = parts_of(declaration)
        given = parameters["probabilities"]
        is_table = isinstance(declaration, Table)
        if not is_table and (isinstance(given, Equation) or callable(given)):
            return self._function(name, given)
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
        return Probabilities(parents, masses)

    def _require_known(self, name: str, parents: Sequence[str]) -> None:
        for parent in parents:
            if parent not in self._variables:
                raise ScmsimError(
                    f"{name!r} reads {parent!r}, which is not a variable. "
                    f"{suggestion(parent, self._variables)} To pass a constant, give the "
                    "parameter a default."
                )


def _arithmetic_of(name: str, declaration: Any) -> tuple[Family | None, list[tuple[str, Any]]]:
    """Its family, and its parameters by name in that family's order."""
    parameters = list((parts := parts_of(declaration)).parameters.items())
    if isinstance(declaration, FromScipy):
        return of_scipy(declaration.law), parameters
    if not isinstance(declaration, Truncated):
        return FAMILIES.get(parts.family.removeprefix("Correlated")), parameters
    whole = as_declaration(name, given := untruncated(declaration))
    family, own = _arithmetic_of(name, whole) if isinstance(whole, Distribution) else (None, [])
    if not (family and family.law):
        raise ScmsimError(
            f"{name!r} cannot truncate {given!r}. Truncated takes a distribution of "
            "numbers or counts, such as Normal(0, 1)."
        )
    ends = dict(parameters)
    return truncated(family, "low" in ends, "high" in ends), own + parameters


def _value(name: str, given: Any) -> Value:
    try:
        return plain_value(given)
    except ValueError as problem:
        raise ScmsimError(
            f"{name!r} is given {problem}. Use a value, a function of parents or a distribution."
        ) from None
