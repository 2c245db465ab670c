"""From the names that a repeated equation reads to the variables and constants of one visit."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from scmsim.compiler.bytecode import returned_labels
from scmsim.errors import ScmsimError, listing
from scmsim.model.distributions import Distribution, parts_of
from scmsim.model.domain import BINARY, Domain, Value, declared_domain, domain_of
from scmsim.model.visits import LAST, NUMBER, AtVisit, is_constant


class Fixed(NamedTuple):
    """A value that an equation reads as a parent, so that all visits share its compiled code.

    Without a value it is a start variable, to be read with the states of the later visits.
    """

    value: Value | None
    domain: Domain


def resolved(
    read: str, at: AtVisit, variables: Collection[str], starts: Mapping[str, Fixed]
) -> tuple[str, Fixed | None]:
    """The parent's name, and its value if it is no variable. `starts` are the model's own."""
    name, stem, number = f"{at.stem}{at.number}", read.removesuffix(LAST), at.number
    is_repeated = stem in at.each or (read not in variables and f"{stem}1" in variables)
    if read in variables and (read == NUMBER or (is_repeated and stem != read)):
        raise ScmsimError(f"{name!r} reads {read!r}, which visits supplies. Rename your {read!r}.")
    if read == NUMBER:
        return read, Fixed(number, domain_of([number]))
    # A start value may read the baseline variable of its own name.
    if not is_repeated or (not number and read in variables):
        return read, None
    parent = f"{stem}{number - (stem != read)}"
    if stem in at.start and parent == f"{stem}0" and is_constant(at.start[stem]):
        if parent in variables:
            raise ScmsimError(
                f"{parent!r} is a variable, and start= would overwrite it. Leave {stem!r} out of "
                f"start= to begin from {parent!r}, or rename that."
            )
        return parent, _start_of(stem, at)
    if parent not in variables and parent not in starts and number <= 1:
        raise ScmsimError(
            f"{name!r} reads {read!r}, which has no value before the first visit. Give it one, "
            f"as in start={{{stem!r}: 0}}."
        )
    if parent in variables:
        states = states_of(stem, at) if parent == f"{stem}0" and number else None
        return parent, Fixed(None, states) if states else None
    return parent, starts.get(parent)


def states_of(stem: str, at: AtVisit) -> Domain | None:
    """Those that it has at every visit, where its declaration shows them."""
    declaration = at.each.get(stem)
    if isinstance(declaration, Distribution) and parts_of(declaration).family == "Bernoulli":
        return BINARY
    if (listed := _listed_states(declaration)) is None:
        return labels_of(stem, at)
    return declared_domain(listed, f"The states of {stem!r}")


def _listed_states(declaration: Any) -> Any:
    if isinstance(declaration, Distribution):
        return parts_of(declaration).labels
    return getattr(declaration, "values", None)


def labels_of(stem: str, at: AtVisit) -> Domain | None:
    """Those that a function returns at some visit, though an early one may not reach them all."""
    declaration, start = at.each.get(stem), at.start.get(stem)
    code = getattr(getattr(declaration, "function", declaration), "__code__", None)
    if not code or getattr(declaration, "values", None) is not None:
        return None
    declared = parts_of(start).labels if isinstance(start, Distribution) else None
    labels = [start] if isinstance(start, str) else list(declared or ())
    labels = [label for label in (*labels, *returned_labels(code)) if isinstance(label, str)]
    return domain_of(sorted(labels)) if labels else None


def _start_of(stem: str, at: AtVisit) -> Fixed:
    """It has the variable's states where those are known, so that tables and labels fit it."""
    own, states = declared_domain([at.start[stem]], f"The start of {stem!r}"), states_of(stem, at)
    if states and (code := states.find(own.values[0])) is not None:
        return Fixed(states.values[code], states)
    if states and "label" in (states.kind, own.kind):
        raise ScmsimError(
            f"{stem!r} starts at {own.values[0]!r}, which is not one of its states: "
            f"{listing(states.values)}."
        )
    return Fixed(own.values[0], own)
