"""Recorded arithmetic as numbered steps, and those as Python for numba or for NumPy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.engine.elementary import exp_within_reach, log_of_positive
from scmsim.engine.terms import Term

LEAVES = ("input", "literal", "setting")
FUNCTIONS: dict[str, Any] = {"sqrt": np.sqrt, "floor": np.floor, "abs": np.abs}
FUNCTIONS |= {"log": log_of_positive, "exp": exp_within_reach}


class Formula:
    """Each step is an operation and the places of earlier steps. Step i is called `v{i}`."""

    def __init__(self, result: Term) -> None:
        self.settings: list[float] = []
        self.steps: list[tuple[Any, ...]] = []
        #: For each step, the file and the line that wrote it, and the inputs that it depends on.
        self.places: list[tuple[str, int]] = []
        self.reads: list[set[str]] = []
        self._numbers: dict[Any, int] = {}
        self.last = self._place_of(result)
        #: The functions that are called one number at a time, and where each is written.
        self.ufuncs = {
            step[0]: place
            for step, place in zip(self.steps, self.places, strict=True)
            if isinstance(step[0], np.ufunc)
        }

    def spelt(self, place: int) -> str:
        """The expression of a step that is no leaf."""
        operation, *given = self.steps[place]
        parts = [f"v{part}" for part in given]
        if isinstance(operation, np.ufunc):
            return f"1.0 * ufunc{list(self.ufuncs).index(operation)}({', '.join(parts)})"
        if operation.isalpha():
            return f"{operation}({', '.join(parts)})"
        return f" {operation} ".join(parts)

    def _place_of(self, term: Term) -> int:
        """Steps that are alike are made one."""
        if id(term) in self._numbers:
            return self._numbers[id(term)]
        operation, arguments = term.operation, term.arguments
        if operation == "setting":
            self.settings.append(arguments[0])
            arguments = (len(self.settings) - 1,)
        elif operation == "literal":
            arguments = (repr(arguments[0]),)
        elif operation != "input":
            arguments = tuple(map(self._place_of, arguments))
        place = self._numbers.setdefault((operation, *arguments), len(self.steps))
        if place == len(self.steps):
            parts = [] if operation in LEAVES else [self.reads[part] for part in arguments]
            self.reads.append(set(arguments) if operation == "input" else set().union(*parts))
            self.steps.append((operation, *arguments))
            self.places.append(term.place)
        self._numbers[id(term)] = place
        return place


def defined(source: str, ufuncs: Sequence[np.ufunc] = (), *, on_arrays: bool) -> dict[str, Any]:
    """The source holds no text of the user's: only these names, numbered values and numbers."""
    scope: dict[str, Any] = {"__name__": "formula", "inf": math.inf, "nan": math.nan}
    scope |= {"where": np.where if on_arrays else _where, "unsigned": np.uint64, **FUNCTIONS}
    scope |= {f"ufunc{place}": ufunc for place, ufunc in enumerate(ufuncs)}
    exec(compile(source, "<formula>", "exec"), scope)
    return scope


def _where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no
