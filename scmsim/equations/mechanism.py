"""A variable's declaration, checked and frozen."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import field
from functools import cached_property
from typing import TypeAlias

from scmsim.engine.families import Family
from scmsim.engine.nodes import Node
from scmsim.equations.functions import Function
from scmsim.equations.unrolling import Fixed
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array, Domain, Value
from scmsim.model.records import record


@record
class Constant:
    value: Value
    parents: tuple[str, ...] = ()


@record
class Weights:
    parents: tuple[str, ...]
    weights: tuple[float, ...]
    intercept: float
    logistic: bool = False


@record
class Probabilities:
    """Probabilities whose axes are the parents, then the variable."""

    parents: tuple[str, ...]
    masses: Array


@record
class Vectorised:
    parents: tuple[str, ...]
    function: Callable[..., Array]


Term: TypeAlias = Constant | Weights | Probabilities | Function | Vectorised


@record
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
    #: The family's arithmetic, if it has any.
    arithmetic: Family | None = None
    #: What an intervention that reads its own variable gets: the mechanism that it replaced.
    natural: "Mechanism | None" = None
    #: The names among the terms' parents that are no variables: that one, and fixed values.
    own_name: str | None = None
    fixed: Mapping[str, Fixed] = field(default_factory=dict)
    #: A repeated variable's name without its number, and that number.
    visit: tuple[str, int] | None = None
    is_latent: bool = False
    is_measured: bool = False
    #: How many units in a row have the same draw, or 0 for all of them.
    every: int = 1

    @cached_property
    def parents(self) -> tuple[str, ...]:
        read = [parent for term in self.terms for parent in term.parents]
        if not (self.fixed or self.natural or self.own_name):
            return tuple(dict.fromkeys(read))
        constants = {name for name, fixed in self.fixed.items() if fixed.value is not None}
        own = [parent for parent in read if parent != self.own_name and parent not in constants]
        return tuple(dict.fromkeys([*own, *(self.natural.parents if self.natural else ())]))


def check_constants(name: str, term: Term, variables: Collection[str]) -> None:
    if not isinstance(term, Function):
        return
    for parameter in term.constants:
        if parameter in variables:
            raise ScmsimError(
                f"The parameter {parameter!r} of {name!r} has a default, which makes it a "
                "constant, but it names a variable. Remove the default or rename the parameter."
            )
