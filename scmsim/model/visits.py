"""Equations that repeat at each visit, as plain declarations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from scmsim.errors import ScmsimError, whole_number

MOST_UNROLLED = 50_000
LAST, NUMBER = "_last", "visit"


@dataclass(frozen=True, eq=False)
class AtVisit:
    """The variable `stem` at one visit. Its declaration still reads names without numbers."""

    stem: str
    number: int
    declaration: Any
    #: What the call of `visits` was given.
    start: Mapping[str, Any]
    each: Mapping[str, Any]


class _Name(str):
    """A dictionary keeps a key's first object and its last value, so a clash can be seen."""

    declaration: AtVisit


def visits(
    n: int, *, start: Mapping[str, Any] | None = None, each: Mapping[str, Any]
) -> dict[str, Any]:
    """The variables of `each` at visits 1 to `n`, named L1, L2 and so on.

    An equation reads L as this visit's value, L_last as the one before, and `visit` as the number.
    `start` gives the values before the first visit. One that is no constant is the variable L0.

    >>> from scmsim import SCM
    >>> world = SCM(visits(3, start={"L": 10}, each={"L": lambda L_last, visit: L_last + visit}))
    >>> world.sample(1, seed=0)
       L1  L2  L3
    0  11  13  16
    """
    start = {} if start is None else start
    for given in (start, each):
        if not isinstance(given, Mapping) or not all(isinstance(stem, str) for stem in given):
            raise ScmsimError(f"start= and each= are dictionaries of equations, not {given!r}.")
    count = whole_number(n, "The number of visits", 1, MOST_UNROLLED // max(len(each), 1))
    start, each = dict(start), dict(each)
    for stem in each:
        if stem == NUMBER or stem.endswith(LAST):
            raise ScmsimError(f"visits gives the name {stem!r} a meaning of its own. Rename it.")
    if stray := start.keys() - each.keys():
        raise ScmsimError(
            f"start= gives {min(stray)!r}, which is not in each=. Correct the name, or declare it "
            "beside the visits."
        )
    drawn = {stem: given for stem, given in start.items() if not is_constant(given)}
    found: dict[str, Any] = {}
    for number in range(count + 1):
        for stem, declaration in (each if number else drawn).items():
            name = _Name(f"{stem}{number}")
            name.declaration = AtVisit(stem, number, declaration, start, each)
            if name in found:
                raise ScmsimError(
                    f"visits would name two variables {name!r}: those of {found[name].stem!r} and "
                    f"of {stem!r}. End one of those names with a letter or _."
                )
            found[name] = name.declaration
    return found


def is_constant(declaration: Any) -> bool:
    return isinstance(declaration, int | float | str) or getattr(declaration, "shape", None) == ()


def with_plain_names(declarations: Mapping[str, Any]) -> dict[str, Any]:
    for name, declaration in declarations.items():
        of_visits = declaration if isinstance(declaration, AtVisit) else None
        if getattr(name, "declaration", None) is not of_visits:
            raise ScmsimError(
                f"{name!r} is declared twice, once by visits, so one would overwrite the other. "
                "Rename yours. To change one visit, use do(), or let its equation read `visit`."
            )
    return {str.__str__(name)[:]: declaration for name, declaration in declarations.items()}
