"""A user's function, frozen, and what it gives when Python calls it."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from scmsim.compiler.bytecode import adds_a_comparison, inverts_a_comparison
from scmsim.compiler.snapshot import Snapshot
from scmsim.compiler.values import Typed
from scmsim.engine.nodes import Node
from scmsim.equations.labels import NoSuchLabelError, check_written_comparisons
from scmsim.errors import ScmsimError
from scmsim.model.domain import Domain, declared_domain, plain_value
from scmsim.model.equations import Equation, is_compiled, takes_parents_by_name

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


@dataclass(frozen=True, eq=False)
class Function:
    parents: tuple[str, ...]
    call: Callable[..., Any]  # Takes the parents by position, and nothing else.
    code: CodeType | None
    parameters: tuple[str, ...]  # What `code` calls the parents.
    constants: tuple[str, ...]  # Parameters with a default, which must not name a variable.
    values: Domain | None
    compiled: bool
    #: By the kinds of its parents, its kernel for each time that it was lowered. Visits share this.
    kernels: dict[Any, list[Any]] = field(default_factory=dict)

    @property
    def may_add_numpy_booleans(self) -> bool:
        """NumPy's True + True is True. Python's and numba's is 2."""
        return bool(self.code and adds_a_comparison(self.code) and _reads_numpy(self.call))

    def check_against(self, name: str, parents: Sequence[Node]) -> None:
        if self.code is None:
            return
        try:
            check_written_comparisons(self.code, zip(self.parameters, parents, strict=False))
        except NoSuchLabelError as problem:
            raise ScmsimError(f"The equation of {name!r} {problem}") from None


class _Slot(str):
    """Stands for a parent among a call's arguments."""


@dataclass(frozen=True)
class Fault:
    """Why a call gave no value."""

    message: str


def frozen_function(name: str, equation: Equation, snapshot: Snapshot) -> Function:
    try:
        function = snapshot.of(equation.function)
    except ScmsimError as problem:
        raise ScmsimError(f"The equation of {name!r} cannot be used. {problem}") from None
    written = function.func if isinstance(function, functools.partial) else function
    code = getattr(written.function if isinstance(written, Typed) else written, "__code__", None)
    if code and inverts_a_comparison(code):
        raise ScmsimError(
            f"The equation of {name!r} applies ~ to a comparison, which in Python gives -1 or -2. "
            "Write `not` instead."
        )
    by_name = takes_parents_by_name(equation)
    plain = code is not None and isinstance(function, FunctionType)
    positional = code.co_varnames[: code.co_argcount] if code and plain else ()
    signature = inspect.signature(equation.function).parameters if by_name else {}
    values = equation.values
    return Function(
        equation.parents,
        _positional(name, equation, function),
        code,
        equation.parents if by_name else positional,
        tuple(parameter for parameter in signature if parameter not in equation.parents),
        None if values is None else declared_domain(values, f"The values of {name!r}"),
        is_compiled(equation),
    )


def _positional(name: str, equation: Equation, function: Any) -> Callable[..., Any]:
    """A function of the parents alone. numba cannot supply defaults or a partial's arguments.

    The names in the wrapper that this may write are part of a stored study's fingerprint.
    """
    if _takes_just(function, equation):  # As most do, and signatures are slow to read.
        return function  # type: ignore[no-any-return]
    slots = [_Slot(f"parent{i}") for i in range(len(equation.parents))]
    leading, fixed = (), {}
    if isinstance(function, functools.partial):
        function, leading, fixed = function.func, function.args, function.keywords
    written = function.function if isinstance(function, Typed) else function
    arguments, keywords = (*leading, *slots), fixed
    if isinstance(written, FunctionType):
        signature = inspect.signature(written, follow_wrapped=False)
        by_keyword = {
            parent: slot
            for parent, slot in zip(equation.parents, slots, strict=True)
            if takes_parents_by_name(equation)
            and parent in signature.parameters
            and signature.parameters[parent].kind != inspect.Parameter.POSITIONAL_ONLY
        }
        by_position = [slot for slot in slots if slot not in by_keyword.values()]
        try:
            bound = signature.bind(*leading, *by_position, **fixed, **by_keyword)
        except TypeError as problem:
            raise ScmsimError(
                f"The equation of {name!r} lists {len(slots)} parents, which its function cannot "
                f"take ({problem}). Give it one parameter a parent."
            ) from None
        bound.apply_defaults()
        arguments, keywords = bound.args, bound.kwargs
        code = written.__code__
        if keywords and written is function and not code.co_flags & _STARRED:
            code = code.replace(co_argcount=len(bound.arguments), co_kwonlyargcount=0)
            written = FunctionType(code, written.__globals__, closure=written.__closure__)
            function = written
            arguments, keywords = tuple(bound.arguments.values()), {}
    if not keywords and all(isinstance(a, _Slot) for a in arguments) and written is function:
        return function
    scope = {"function": function, "__name__": "scmsim_equation"}

    def spelt(argument: Any) -> str:
        if isinstance(argument, _Slot):
            return argument
        scope[f"constant{len(scope)}"] = argument
        return f"constant{len(scope) - 1}"

    call = [*map(spelt, arguments), *(f"{key}={spelt(value)}" for key, value in keywords.items())]
    return eval(f"lambda {', '.join(slots)}: function({', '.join(call)})", scope)  # type: ignore[no-any-return]


def _takes_just(function: Any, equation: Equation) -> bool:
    """Whether it is a plain function whose only parameters take the parents, in order."""
    if not isinstance(function, FunctionType) or function.__defaults__:
        return False
    code = function.__code__
    if takes_parents_by_name(equation) and code.co_varnames[: code.co_argcount] != equation.parents:
        return False
    spare = len(equation.parents) - code.co_argcount
    has_room = spare == 0 or (spare > 0 and bool(code.co_flags & inspect.CO_VARARGS))
    return has_room and not code.co_kwonlyargcount


def _reads_numpy(value: Any, depth: int = 3) -> bool:
    if isinstance(value, FunctionType) and depth:
        slots = [slot.cell_contents for slot in value.__closure__ or ()]
        return any(_reads_numpy(item, depth - 1) for item in (*value.__globals__.values(), *slots))
    return value is np or isinstance(value, np.ndarray | np.generic | np.ufunc)


def results_of(
    name: str, function: Function, rows: Iterable[Sequence[Any]], *, vector: bool
) -> list[Any]:
    """For each row of arguments a plain value or bool, a tuple of floats, or a Fault."""
    results = []
    with np.errstate(all="ignore"):
        for row in rows:
            try:
                result = function.call(*row)
            except NoSuchLabelError as problem:
                raise ScmsimError(f"The equation of {name!r} {problem}") from None
            except Exception as problem:
                what = f"raised {type(problem).__name__}: {problem}{_place(function, problem)}"
                results.append(fault(name, function, row, what))
                continue
            try:
                results.append(_checked(result, function.values, vector))
            except ValueError as problem:
                results.append(fault(name, function, row, f"returned {problem}"))
    return results


def fault(name: str, function: Function, row: Sequence[Any], what: str) -> Fault:
    where = ", ".join(f"{p}={value!r}" for p, value in zip(function.parents, row, strict=True))
    return Fault(
        f"The equation of {name!r}{' at ' if where else ''}{where} {what}. "
        "Make it hold for every value that its parents can take."
    )


def _checked(result: Any, values: Domain | None, vector: bool) -> Any:
    if vector:
        if np.ndim(result) != 1 or any(isinstance(item, str) for item in result):
            raise ValueError(f"{result!r}, where a list of probabilities is needed")
        return tuple(float(plain_value(item)) for item in result)
    value = plain_value(result)
    if values is not None and value not in values.codes:
        raise ValueError(f"{value!r}, which is not among its values {list(values.values)}")
    return bool(value) if isinstance(result, bool | np.bool_) else value


def _place(function: Function, problem: Exception) -> str:
    file = function.code.co_filename if function.code else None
    frames = [f for f in traceback.extract_tb(problem.__traceback__) if f.filename == file]
    return f" ({file}, line {frames[-1].lineno})" if frames else ""
