"""A stand-in for a number, which records the formula that Python computes from it."""

import bisect
import math
import numbers
import operator
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np

from scmsim.inference.solving.formula import INCREASING, ONE, Symbolic, as_formula, call

#: Which way the run in progress takes a branch on this condition.
decide: ContextVar[Callable[[Symbolic], bool]] = ContextVar("decide")


def formula_of(value: Any) -> Symbolic:
    if isinstance(value, Tracer):
        return value.formula
    if isinstance(value, np.ndarray) and not value.ndim:
        return formula_of(value.item())
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"{value!r} is not a number")
    return as_formula(value)


def _traced(rule: Callable[..., Symbolic], truth: bool = False) -> Callable[..., Any]:
    return lambda *values: Tracer(rule(*map(formula_of, values)), truth)


def _power(base: Symbolic, exponent: Symbolic) -> Symbolic:
    if exponent.operation == "constant":
        return base ** float(exponent.data)
    return call("exp", exponent * call("log", base))


def _ceiling(x: Symbolic) -> Symbolic:
    return call("floor", x * -1.0) * -1.0


def _differ(a: Symbolic, b: Symbolic) -> Symbolic:
    return call("less", a, b) + call("less", b, a)


_NUMBERS: dict[str, Callable[..., Symbolic]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": _power,
    "floor_divide": lambda a, b: call("floor", a / b),
    "remainder": lambda a, b: a - b * call("floor", a / b),
    "negative": lambda x: x * -1.0,
    "positive": lambda x: x,
    "square": lambda x: x**2.0,
    "sqrt": lambda x: x**0.5,
    "hypot": lambda a, b: (a**2.0 + b**2.0) ** 0.5,
    "ceil": _ceiling,
    "trunc": lambda x: call("maximum", call("floor", x), 0) + call("minimum", _ceiling(x), 0),
    "sign": lambda x: call("less", 0, x) - call("less", x, 0),
    "copysign": lambda a, b: call("absolute", a) * (ONE - call("less", b, 0) * 2),
    "log2": lambda x: call("log", x) / math.log(2),
    "log10": lambda x: call("log", x) / math.log(10),
    "exp2": lambda x: call("exp", x * math.log(2)),
    "cosh": lambda x: (call("sinh", x) ** 2.0 + 1) ** 0.5,
    "tan": lambda x: call("sin", x) / call("cos", x),
    "erfc": lambda x: call("ndtr", x * -math.sqrt(2)) * 2,
    **{name: partial(call, name) for name in (*INCREASING, "floor", "rint", "sin", "cos")},
    **{name: partial(call, name) for name in ("absolute", "minimum", "maximum")},
}
_TRUTHS: dict[str, Callable[..., Symbolic]] = {
    "less": partial(call, "less"),
    "greater": lambda a, b: call("less", b, a),
    "less_equal": lambda a, b: ONE - call("less", b, a),
    "greater_equal": lambda a, b: ONE - call("less", a, b),
    "equal": lambda a, b: ONE - _differ(a, b),
    "not_equal": _differ,
}
#: By the names that NumPy, SciPy and `math` give them.
_RULES = {name: _traced(rule) for name, rule in _NUMBERS.items()}
_RULES |= {name: _traced(rule, truth=True) for name, rule in _TRUTHS.items()}
_ALIASES = {"fabs": "absolute", "fmin": "minimum", "fmax": "maximum", "pow": "power"}
_ALIASES |= {"atan": "arctan", "atanh": "arctanh", "asinh": "arcsinh"}
_RULES |= {alias: _RULES[name] for alias, name in _ALIASES.items()}


def _method(name: str, swapped: bool = False) -> Any:
    return lambda *values: _RULES[name](*(reversed(values) if swapped else values))


def _logical(combine: Callable[[int, int], int]) -> Any:
    """`&`, `|` and `^` of two conditions, by branching on each."""
    return lambda *values: combine(*map(int, values))


class Tracer:
    """What it cannot record raises TypeError. A `truth` is a condition, worth 0 or 1."""

    def __init__(self, formula: Symbolic, truth: bool = False) -> None:
        self.formula, self.truth = formula, truth

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _method("floor_divide", True)
    __mod__, __rmod__ = _method("remainder"), _method("remainder", True)
    __pow__, __rpow__ = _method("power"), _method("power", True)
    __neg__, __pos__, __abs__ = map(_method, ("negative", "positive", "absolute"))
    __floor__, __ceil__ = map(_method, ("floor", "ceil"))
    __lt__, __gt__, __le__, __ge__, __eq__, __ne__ = map(_method, _TRUTHS)
    __and__ = __rand__ = _logical(operator.and_)
    __or__ = __ror__ = _logical(operator.or_)
    __xor__ = __rxor__ = _logical(operator.xor)

    def __bool__(self) -> bool:
        return decide.get()(self.formula if self.truth else _differ(self.formula, as_formula(0)))

    def __index__(self) -> int:
        if not self.truth:
            raise TypeError("an index that is not a condition")
        return int(bool(self))

    def __round__(self, digits: int | None = None) -> Any:
        scale = 10.0 ** abs(digits or 0)
        if digits is None or digits >= 0:
            return _RULES["rint"](self * scale) / scale
        return _RULES["rint"](self / scale) * scale

    def __array_ufunc__(self, function: Any, method: str, *values: Any, **settings: Any) -> Any:
        known = method == "__call__" and not settings and function.__name__ in _RULES
        return _RULES[function.__name__](*values) if known else NotImplemented

    def __array_function__(self, function: Any, types: Any, values: Any, settings: Any) -> Any:
        rules: Any = {np.clip: _clip, np.round: _round, np.around: _round, np.where: _where}
        rules[np.interp] = _interpolated
        return rules[function](*values, **settings) if function in rules else NotImplemented


def _clip(x: Any, a_min: Any = None, a_max: Any = None) -> Any:
    x = x if a_min is None else _RULES["maximum"](x, a_min)
    return x if a_max is None else _RULES["minimum"](x, a_max)


def _round(x: Any, decimals: int = 0) -> Any:
    return round(x, decimals)


def _where(condition: Any, a: Any, b: Any) -> Any:
    return a if condition else b


def _interpolated(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, heights = [*map(float, xp)], [*map(float, fp)]
    after = bisect.bisect(knots, x)
    if after == 0:
        return heights[0] if left is None else left
    if after == len(knots):
        return heights[-1] if right is None else right
    slope = (heights[after] - heights[after - 1]) / (knots[after] - knots[after - 1])
    return slope * (x - knots[after - 1]) + heights[after - 1]


def _logarithm(x: Any, base: Any = None) -> Any:
    return _RULES["log"](x) if base is None else _RULES["log"](x) / _RULES["log"](base)


def _on_tracers(original: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    def function(*values: Any, **settings: Any) -> Any:
        if len(values) == 1 and original in (min, max):
            values = (list(values[0]),)
        listed = values[0] if values and isinstance(values[0], list) else values
        if not any(isinstance(value, Tracer) for value in listed):
            return original(*values, **settings)
        return rule(*listed, **settings)

    return function


#: Stand-ins for the functions that would insist on a real number, or would branch needlessly.
STAND_INS: dict[Any, Callable[..., Any]] = {
    original: _on_tracers(original, rule)
    for original, rule in {
        **{getattr(math, name): rule for name, rule in _RULES.items() if hasattr(math, name)},
        math.log: _logarithm,
        min: lambda *values: reduce(_RULES["minimum"], values),
        max: lambda *values: reduce(_RULES["maximum"], values),
        int: lambda x: x if x.truth else _RULES["trunc"](x),
        float: lambda x: x,
    }.items()
    if original is not math.remainder  # It is not the remainder that NumPy means.
}
