"""An equation that is plain arithmetic is recorded once, and need not be compiled as written.

Its exponentials and logarithms then vectorise, its numbers are data, and a small job runs in NumPy
with the same bits.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Kernel
from scmsim.compiler.snapshot import Snapshot
from scmsim.compiler.values import from_library, rebuilt
from scmsim.engine.formula import Formula, defined
from scmsim.engine.terms import Term, number
from scmsim.model.domain import Array

_LIKE_NUMPY = {name: getattr(np, name) for name in ("exp", "log", "log1p", "sqrt")}
_MATH = SimpleNamespace(**_LIKE_NUMPY, pi=math.pi, e=math.e)
#: Python alone can tell what a function does with these.
_UNSEEN = {"isinstance", "type", "print", "hasattr", "getattr"}
_LOOP = """
def loop(out, settings, {columns}):
    finite = 0
    for i in range(len(out)):
        out[i] = result = value(settings, {entries})
        finite += abs(result) < inf
    return finite == len(out)
"""


class Arithmetic:
    """A unit at which it divides by 0 gets NaN."""

    def __init__(self, formula: Formula, parents: int) -> None:
        self._parents, self._settings = parents, tuple(formula.settings)
        lines = [f"def value(settings, {', '.join(f'x{i}' for i in range(parents))}):"]
        divisors = dict.fromkeys(step[2] for step in formula.steps if step[0] == "/")
        for place, (operation, *given) in enumerate(formula.steps):
            if operation == "setting":
                lines.append(f"v{place} = settings[{given[0]}]")
            elif operation in ("input", "literal"):
                lines.append(f"v{place} = 1.0 * {given[0]}")
            else:
                lines.append(f"v{place} = {formula.spelt(place)}")
        lines.append(f"result = v{formula.last}")
        lines += [f"result = where(v{place} == 0, nan, result)" for place in divisors]
        self._source = "\n    ".join([*lines, "return result"])
        self._operations = len(lines) + 30 * sum(
            step[0] in ("exp", "log") for step in formula.steps
        )

    def fill(self, out: Array, columns: Sequence[Array]) -> bool:
        """Returns whether all are finite."""
        kernel = _functions(self._source, self._parents)[1]
        seconds = self._operations * (1e-6 + 1e-9 * len(out))
        if kernel.is_loaded or not WITHOUT_COMPILING.covers(seconds):
            return bool(kernel(out, self._settings, *columns))
        return self.fill_in_numpy(out, columns)

    @np.errstate(all="ignore")
    def fill_in_numpy(self, out: Array, columns: Sequence[Array]) -> bool:
        out[:] = _functions(self._source, self._parents)[0](self._settings, *columns)
        return bool(np.isfinite(out).all())


def arithmetic_of(function: Callable[..., Any], parents: int) -> Arithmetic | None:
    """None if it branches on a parent, looks one up, or calls what would not vectorise."""
    try:
        stand_ins = (Term("input", f"x{i}") for i in range(parents))
        formula = Formula(number(_with_numpy(function)(*stand_ins)))
    except Exception:
        return None
    return None if formula.ufuncs else Arithmetic(formula, parents)


def _with_numpy(value: Any) -> Any:
    """A copy of a function that calls NumPy's exp and the like, which stand-ins can follow."""
    if value is math:
        return _MATH
    if isinstance(value, FunctionType) and not from_library(value):
        if value.__code__.co_exceptiontable or _UNSEEN.intersection(value.__code__.co_names):
            raise TypeError("It could tell a stand-in from a number.")
        return rebuilt(value, _with_numpy, lambda clone: None)
    name = getattr(value, "__name__", None) if callable(value) else None
    return _LIKE_NUMPY[name] if name in _LIKE_NUMPY and value is getattr(math, name) else value


@lru_cache(256)
def _functions(source: str, parents: int) -> tuple[Callable[..., Any], Kernel]:
    columns = ", ".join(f"x{i}" for i in range(parents))
    loop = _LOOP.format(columns=columns, entries=", ".join(f"x{i}[i]" for i in range(parents)))
    bindings = {"loop": Snapshot().of(defined(source + loop, on_arrays=False)["loop"])}
    call = f"def kernel(out, settings, {columns}):\n    return loop(out, settings, {columns})\n"
    return defined(source, on_arrays=True)["value"], Kernel(call, bindings)
