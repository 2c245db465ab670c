"""Equations that cannot be tabulated run over whole columns, compiled unless the user opts out.

Python defines what an equation means. A pilot sample, run both ways, finds the kind of value that
it returns and checks that the compiled code agrees.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.compiler.bytecode import returned_labels
from scmsim.compiler.jit import with_line
from scmsim.compiler.kernel import COMPILE_ERRORS, Kernel, compile_failure
from scmsim.engine.nodes import Apply, Node, recoded
from scmsim.engine.pilot import PILOT_UNITS, on_pilot
from scmsim.equations.arithmetic import Arithmetic, arithmetic_of, network_of
from scmsim.equations.batched import BatchedEquation
from scmsim.equations.functions import Fault, Function, fault, results_of
from scmsim.equations.labels import arguments_of
from scmsim.equations.tabulate import checked_domain, common_width
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import BINARY, INTEGER, REAL, Array, Domain

#: An equation that is repeated at many visits is checked on fewer units after the first of them.
_FULL_PILOTS, _FEW_UNITS = 4, 32
_FEW_CHECKED = 16
_UNCOMPILED = "run it in plain Python by wrapping it in scmsim.uncompiled(...)"


def columnwise_function(name: str, term: Function, parents: Sequence[Node], vector: bool) -> Node:
    runner = _Runner(name, term, parents, vector)
    if term.compiled and not vector and runner.is_arithmetic(parents):
        node = Node(name, REAL, Apply(runner.run_arithmetic, term.call), tuple(parents))
    else:
        node = _as_written(name, runner, term, parents, vector)
    if term.values is None:
        return node
    remedy = f"Add it to values: {listing(term.values.values)}."
    return recoded(
        node, term.values, lambda v: f"The equation of {name!r} returned {v!r}. {remedy}"
    )


def _as_written(
    name: str, runner: "_Runner", term: Function, parents: Sequence[Node], vector: bool
) -> Node:
    domains = [parent.domain for parent in parents]
    kinds = (d if d.kind == "label" else (d.kind, d.finite) for d in domains)
    earlier = term.kernels.setdefault((vector, *kinds), [])
    units = _FEW_UNITS if len(earlier) >= _FULL_PILOTS else PILOT_UNITS

    def run(whole: list[Array]) -> tuple[list[Array], list[Any]]:
        columns = [column[:: PILOT_UNITS // units].copy() for column in whole]
        return columns, runner.in_python(columns)

    columns, results = on_pilot(parents, PILOT_UNITS, run)
    width = common_width(name, results) if vector else 0
    runner.domain = REAL if vector else _domain_seen(name, term, parents, results)
    if term.compiled:
        is_label = runner.domain.kind == "label"
        reused = earlier[-1] if earlier and not (is_label or vector) else None
        kernel = runner.compile(columns, results, width, reused)
        if not is_label:
            earlier.append(kernel)
    operation = Apply(runner.run_checked if term.compiled else runner.run_uncompiled, term.call)
    return Node(name, runner.domain, operation, tuple(parents), width)


def _domain_seen(name: str, term: Function, parents: Sequence[Node], results: list[Any]) -> Domain:
    if all(isinstance(result, bool) for result in results):
        return BINARY
    seen = checked_domain(name, results)
    if seen.kind != "label":
        return Domain(seen.kind)
    if term.values:
        return term.values
    written = returned_labels(term.code) if term.code else []
    unwritten = set(seen.values) - set(written)
    passed_on = [v for p in parents if unwritten & set(p.domain.values) for v in p.domain.values]
    return Domain("label", tuple(dict.fromkeys([*passed_on, *written, *sorted(seen.values)])))


def _code_of(value: str, labels: Sequence[str]) -> int:
    for code in range(len(labels)):
        if labels[code] == value:
            return code
    raise ValueError("an unknown label")


class _Runner:
    def __init__(self, name: str, term: Function, parents: Sequence[Node], vector: bool) -> None:
        self._name, self._term, self._vector = name, term, vector
        self._arguments = [arguments_of(parent) for parent in parents]
        self._parent_domains = [parent.domain for parent in parents]
        self._decoders = [d.array for d in self._parent_domains if d.finite and d.kind != "label"]
        self.domain, self._scale = REAL, 0.0

    def in_python(self, columns: Sequence[Array]) -> list[Any]:
        results = results_of(self._name, self._term, self._rows(columns), vector=self._vector)
        for result in results:
            if isinstance(result, Fault):
                raise ScmsimError(result.message)
        return results

    def run_uncompiled(self, out: Array, *columns: Array) -> None:
        results = self.in_python(columns)
        if self._vector:
            common_width(self._name, [*results, tuple(out[0])])
        for result in results:
            if not self._vector and not self._fits(result):
                raise ScmsimError(
                    f"The equation of {self._name!r} returned {result!r}, unlike all that it "
                    f"returned in a pilot of {PILOT_UNITS} units. Return one kind of number, or "
                    "list its labels with Equation(parents, function, values=[...])."
                )
        out[...] = [self.domain.codes[r] for r in results] if self.domain.finite else results

    def is_arithmetic(self, parents: Sequence[Node]) -> bool:
        """Whether the equation gives real numbers, and its record agrees with Python on a pilot."""
        if not parents or any(domain.kind == "label" for domain in self._parent_domains):
            return False
        self._arithmetic: Arithmetic | BatchedEquation
        if network := network_of(self._term.call, self._parent_domains):
            self._arithmetic = network
            return True
        if "arithmetic" not in (known := self._term.kernels):
            known["arithmetic"] = [arithmetic_of(self._term.call, len(parents))]
        if not (arithmetic := known["arithmetic"][0]):
            return False
        self._arithmetic = arithmetic

        def agrees(columns: list[Array]) -> bool:
            out = np.empty(PILOT_UNITS)
            arithmetic.fill_in_numpy(out, self._decoded(columns))
            units = ~np.isfinite(out)
            units[:: PILOT_UNITS // _FEW_CHECKED] = True
            results = self.in_python([column[units] for column in columns])
            is_real = any(isinstance(result, float) for result in results)
            is_near = np.isclose(out[units], results, 1e-9, 0) | ~np.isfinite(out[units])
            return is_real and bool(is_near.all())

        return on_pilot(parents, PILOT_UNITS, agrees)

    def run_arithmetic(self, out: Array, *columns: Array) -> None:
        """Python has the last word on a unit without a finite value, and can name the line."""
        if not self._arithmetic.fill(out, self._decoded(columns)):
            units = ~np.isfinite(out)
            out[units] = self.in_python([column[units] for column in columns])

    def _decoded(self, columns: Sequence[Array]) -> list[Array]:
        pairs = zip(columns, self._parent_domains, strict=True)
        return [
            column if domain.values == tuple(range(domain.size)) else domain.array.take(column)
            for column, domain in pairs
        ]

    def compile(
        self, columns: Sequence[Array], results: list[Any], width: int, kernel: Kernel | None
    ) -> Kernel:
        self._kernel = kernel or self._make_kernel(width)
        shape = (len(results), width) if width else (len(results),)
        out: Array = np.empty(shape, np.int32 if self.domain.finite else self.domain.number_type)
        # numba knows the type of every branch, and the pilot only of those that it took.
        kind = type(self.run_compiled(out, *columns))
        widest = REAL if kind is float else INTEGER if kind is int else self.domain
        if self.domain in (BINARY, INTEGER) and widest != self.domain and kind is not bool:
            self.domain = widest
            out = np.empty(shape, widest.number_type)
            self.run_compiled(out, *columns)
        self._require_same(columns, results, out)
        return self._kernel

    def run_checked(self, out: Array, *columns: Array) -> None:
        """Integers overflow at their extremes, so those units are worked out in Python too."""
        self.run_compiled(out, *columns)
        pairs = zip(columns, self._parent_domains, strict=True)
        counts = [column for column, domain in pairs if domain == INTEGER and len(column)]
        if units := [place for column in counts for place in (column.argmax(), column.argmin())]:
            own = [column[units] for column in columns]
            self._require_same(own, self.in_python(own), out[units])

    def _require_same(self, columns: Sequence[Array], results: list[Any], out: Array) -> None:
        found = [self.domain.codes.get(r, -1) for r in results] if self.domain.finite else results
        expected = np.array(found, float)
        self._scale = self._scale or float(np.median(abs(expected)))  # That of the pilot.
        differs = ~np.isclose(out, expected, rtol=1e-6, atol=1e-9 * self._scale)
        if differs.any():
            self._report_difference(columns, int(np.argwhere(differs)[0, 0]), results, out)

    def run_compiled(self, out: Array, *columns: Array) -> Any:
        arguments = (out, *columns, *self._decoders)
        kernel = self._specialised(arguments)
        try:
            last = kernel(*arguments)
            problem = "returned NaN or infinity"
            if out.dtype != np.float64 or np.isfinite(out).all():
                return last
        except Exception as error:
            problem = f"raised {type(error).__name__}: {with_line(error)}"
        # Python can say which unit it was, and at which line.
        self.run_uncompiled(out, *columns)
        raise ScmsimError(
            f"The equation of {self._name!r} {problem} when compiled. Rewrite it, or {_UNCOMPILED}."
        )

    def _make_kernel(self, width: int) -> Kernel:
        bindings: dict[str, Any] = {"equation": self._term.call}
        columns, decoders, arguments = [], [], []
        for i, domain in enumerate(self._parent_domains):
            columns.append(f"column{i}")
            if domain.kind == "label":
                bindings[f"values{i}"] = domain.values
            elif domain.finite:
                decoders.append(f"values{i}")
            arguments.append(f"values{i}[column{i}[i]]" if domain.finite else f"column{i}[i]")
        if width:
            store = [f"assert len(value) == {width}"]
            store += [f"out[i, {k}] = value[{k}]" for k in range(width)]
        elif self.domain.kind == "label":
            bindings |= {"labels": self.domain.values, "code_of": _code_of}
            store = ["out[i] = code_of(value, labels)"]
        else:
            store = ["out[i] = value"]
        lines = [
            f"def kernel({', '.join(['out', *columns, *decoders])}):",
            "    for i in range(len(out)):",
            f"        value = equation({', '.join(arguments)})",
            *(f"        {line}" for line in store),
            "    return" if width or self.domain.kind == "label" else "    return value",
        ]
        return Kernel("\n".join(lines) + "\n", bindings, checked=("equation",))

    def _specialised(self, arguments: tuple[Array, ...]) -> Any:
        try:
            return self._kernel.specialised(*arguments)
        except COMPILE_ERRORS as error:
            raise ScmsimError(
                f"numba cannot compile the equation of {self._name!r}"
                f"{compile_failure(error, self._term.code)}\nRewrite it, or {_UNCOMPILED}."
            ) from None

    def _report_difference(
        self, columns: Sequence[Array], unit: int, results: list[Any], out: Array
    ) -> None:
        what = f"gives {results[unit]!r} in Python but {out[unit].tolist()!r} when compiled"
        where = fault(self._name, self._term, self._rows(columns)[unit], what).message
        raise ScmsimError(
            f"{where.rpartition('. ')[0]}. They differ on integer overflow, an integer to a "
            "negative power, float32's rounding, and + or ~ on NumPy's booleans. Convert with "
            f"float() or int(), or {_UNCOMPILED}."
        )

    def _rows(self, columns: Sequence[Array]) -> list[tuple[Any, ...]]:
        lists = [
            [values[code] for code in column.tolist()] if values else column.tolist()
            for values, column in zip(self._arguments, columns, strict=True)
        ]
        return list(zip(*lists, strict=True))

    def _fits(self, result: Any) -> bool:
        if self.domain.finite:
            return result in self.domain.codes
        if isinstance(result, str):
            return False
        return self.domain == REAL or math.floor(result) == result
