"""Call an equation on stand-ins for its parents, down each of its branches."""

import math
from collections.abc import Callable
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from scmsim.compiler.values import from_library, rebuilt
from scmsim.engine.terms import DECIDING, Term, number
from scmsim.equations.batched import Batched

_MOST_CALLS = 64
#: Python alone can tell what a function does with these.
_UNSEEN = {"isinstance", "type", "print", "hasattr", "getattr"}
_OF_MATH = ("exp", "log", "log1p", "sqrt", "sin", "cos", "tanh")
_MATH = SimpleNamespace(**{name: getattr(np, name) for name in _OF_MATH}, pi=math.pi, e=math.e)


class _UndecidedError(Exception):
    pass


def recorded(function: Callable[..., Any], parents: int) -> Term:
    """Of the inputs x0, x1 and so on. It raises if the function does more than arithmetic.

    The function is a copy from `for_stand_ins`.
    """
    calls = iter(range(_MOST_CALLS))
    inputs = [Term("input", f"x{place}") for place in range(parents)]

    def after(taken: list[bool]) -> Any:
        turns = iter(taken)

        def decide(condition: Term) -> bool:
            if (turn := next(turns, None)) is None:
                raise _UndecidedError(condition)
            return turn

        next(calls)
        token = DECIDING.set(decide)
        try:
            return number(function(*inputs))
        except _UndecidedError as branch:
            return np.where(branch.args[0], after([*taken, True]), after([*taken, False]))
        finally:
            DECIDING.reset(token)

    return after([])  # type: ignore[no-any-return]


def for_stand_ins(value: Any) -> Any:
    """A copy of a function whose float, math and NumPy take stand-ins."""
    if value is math or value is np:
        return _MATH if value is math else _NUMPY
    if isinstance(value, FunctionType) and not from_library(value):
        if value.__code__.co_exceptiontable or _UNSEEN.intersection(value.__code__.co_names):
            raise TypeError("It could tell a stand-in from a number.")
        clone = rebuilt(value, for_stand_ins, lambda clone: None)
        clone.__globals__.setdefault("float", _float)
        return clone
    name = getattr(value, "__name__", "") if callable(value) else ""
    return getattr(np, name) if name in _OF_MATH and value is getattr(math, name) else value


def _float(value: Any) -> Any:
    return value if isinstance(value, Term | Batched) else float(value)


class _NumPy:
    """NumPy, but for the few functions that would not hand a stand-in its turn."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(np, name)
        vars(self)[name] = found = partial(_OWN[name], function) if name in _OWN else function
        return found


def _array(function: Any, items: Any, *dtype: Any, **options: Any) -> Any:
    is_batched = isinstance(items, Batched) or (
        isinstance(items, list | tuple) and any(isinstance(item, Batched) for item in items)
    )
    if isinstance(items, Batched) and function is np.asarray:
        return items[:]
    if is_batched and {*dtype, *options.values()} <= {float, _float, np.float64}:
        return Batched.stacked(list(items))
    return function(items, *dtype, **options)


def _extreme(function: Any, *pair: Any) -> Any:
    """On arrays of objects, NumPy's own `maximum` would branch for each item."""
    if any(isinstance(each, Batched) for each in pair):
        return function(*pair)
    return np.frompyfunc(function, 2, 1)(*(np.asarray(each, object) for each in pair))


_OWN: dict[str, Any] = {
    "array": _array,
    "asarray": _array,
    "maximum": _extreme,
    "minimum": _extreme,
}
_NUMPY = _NumPy()
