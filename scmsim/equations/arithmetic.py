"""An equation that is plain arithmetic is recorded once, and need not be compiled as written.

Its exponentials and logarithms then vectorise, its numbers are data, and a small job runs in NumPy
with the same bits. A long one, or one that calls a function such as tanh, always runs in NumPy.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Kernel
from scmsim.compiler.snapshot import Snapshot
from scmsim.engine.formula import LEAVES, Formula, defined
from scmsim.engine.terms import TRUTHS
from scmsim.equations.batched import BatchedEquation
from scmsim.equations.recording import for_stand_ins, recorded
from scmsim.model.domain import Array, Domain

_MOST_COMPILED_STEPS, _MOST_STEPS, _ROWS_AT_ONCE = 150, 5000, 4096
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
        self._source, self._ufuncs = _source_of(formula, parents), tuple(formula.ufuncs)
        self._may_compile = not self._ufuncs and len(formula.steps) <= _MOST_COMPILED_STEPS
        self._operations = sum(30 if step[0] in ("exp", "log") else 1 for step in formula.steps)

    def fill(self, out: Array, columns: Sequence[Array]) -> bool:
        """Returns whether all are finite."""
        if self._may_compile:
            kernel = _kernel(self._source, self._parents)
            seconds = self._operations * (1e-6 + 1e-9 * len(out))
            if kernel.is_loaded or not WITHOUT_COMPILING.covers(seconds):
                return bool(kernel(out, self._settings, *columns))
        return self.fill_in_numpy(out, columns)

    @np.errstate(all="ignore")
    def fill_in_numpy(self, out: Array, columns: Sequence[Array]) -> bool:
        value, settings = _on_arrays(self._source, self._ufuncs), np.array(self._settings)
        for start in range(0, len(out), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            out[rows] = value(settings, *(column[rows] for column in columns))
        return bool(np.isfinite(out).all())


def arithmetic_of(function: Callable[..., Any], parents: int) -> Arithmetic | None:
    """None if it looks a parent up, branches too often, or calls what stand-ins cannot follow."""
    try:
        formula = Formula(recorded(for_stand_ins(function), parents))
    except Exception:
        return None
    is_plain = all(ufunc.nin == 1 or ufunc is np.power for ufunc in formula.ufuncs)
    return Arithmetic(formula, parents) if is_plain and len(formula.steps) <= _MOST_STEPS else None


def network_of(function: Callable[..., Any], parents: Sequence[Domain]) -> BatchedEquation | None:
    """None unless it multiplies by a matrix, and agrees with Python at two arbitrary points.

    It has no branches, so those show as much as a pilot of its parents would.
    """
    columns = [_arbitrary(domain, place) for place, domain in enumerate(parents)]
    try:
        network = BatchedEquation(for_stand_ins(function))
        found = network.called(columns)
        if not found.layered or found.values.ndim != 1:
            return None
        rows = zip(*(column.tolist() for column in columns), strict=True)
        with np.errstate(all="ignore"):
            pairs = [(function(*row), own) for row, own in zip(rows, found.values, strict=True)]
    except Exception:
        return None
    agrees = all(isinstance(a, float) and math.isclose(a, b, rel_tol=1e-9) for a, b in pairs)
    return network if agrees else None


@lru_cache(1024)
def _arbitrary(domain: Domain, place: int) -> Array:
    generator = np.random.default_rng(place)
    if domain.finite:
        return domain.array[(place + np.arange(2)) % domain.size]
    return (generator.normal(size=2) * [0.5, 3]).astype(domain.number_type)


def _source_of(formula: Formula, parents: int) -> str:
    lines = [f"def value(settings, {', '.join(f'x{i}' for i in range(parents))}):"]
    for place, (operation, *given) in enumerate(formula.steps):
        if operation in LEAVES:
            value = f"settings[{given[0]}]" if operation == "setting" else f"1.0 * {given[0]}"
        else:
            value = formula.spelt(place)
        if operation == "/":
            value = f"where(v{given[1]} == 0, nan, {value})"
        lines.append(f"v{place} = {value}")
    lines.append(f"result = v{formula.last}")
    # A comparison would lose the NaN of a division by 0.
    compared: set[int] = set()
    for place, (operation, *given) in reversed(list(enumerate(formula.steps))):
        if operation in TRUTHS or (place in compared and operation not in LEAVES):
            compared.update(given)
            if operation == "/":
                lines.append(f"result = where(v{given[1]} == 0, nan, result)")
    return "\n    ".join([*lines, "return result"])


@lru_cache(256)
def _on_arrays(source: str, ufuncs: tuple[np.ufunc, ...]) -> Any:
    return defined(source, ufuncs, on_arrays=True)["value"]


@lru_cache(256)
def _kernel(source: str, parents: int) -> Kernel:
    columns = ", ".join(f"x{i}" for i in range(parents))
    loop = _LOOP.format(columns=columns, entries=", ".join(f"x{i}[i]" for i in range(parents)))
    bindings = {"loop": Snapshot().of(defined(source + loop, on_arrays=False)["loop"])}
    call = f"def kernel(out, settings, {columns}):\n    return loop(out, settings, {columns})\n"
    return Kernel(call, bindings)
