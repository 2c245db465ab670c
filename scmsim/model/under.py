"""Interventions, and variables in the worlds that they make."""

from collections.abc import Mapping
from typing import Any

from scmsim.errors import ScmsimError


class Under:
    """A variable under an intervention: `Under("Y", X=1)` is Y had X been 1.

    An intervention's value may itself be an `Under`, which nests one world in another.

    >>> Under("Y", T=1, M=Under("M", T=0))
    Y[T=1, M=M[T=0]]
    """

    def __init__(self, variable: str, do: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        self.variable = variable
        self.do = interventions(do, named)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.do.items())
        return f"{self.variable}[{settings}]"


def interventions(
    do: Mapping[str, Any] | None, named: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """One dictionary from the two ways to write an intervention."""
    if do is not None and not isinstance(do, Mapping):
        raise ScmsimError(f"An intervention is a dictionary such as {{'X': 1}}, not {do!r}.")
    do, named = do or {}, named or {}
    if twice := do.keys() & named.keys():
        raise ScmsimError(f"{min(twice)!r} is set twice in one intervention. Keep one of the two.")
    return {**do, **named}
