"""Stand-ins for the numbers that an index or an equation reads, which record its arithmetic.

Most of NumPy's functions are spelt here in a few operations that vectorise, and that give the same
bits in NumPy as in compiled code.
"""

import math
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, reduce
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

TRUTHS = {"<", "<=", "==", "!=", "&", "|", "^"}
#: While this is set, it says which way to go where a function branches on a term.
DECIDING = ContextVar[Callable[["Term"], bool]]("deciding")


class NotElementwiseError(TypeError):
    pass


class Term(NDArrayOperatorsMixin):
    """An `operation` on other terms, or else an "input", a "literal" or a "setting".

    A setting is a number of the user's. It stays data, so that to change it compiles nothing.
    """

    def __init__(self, operation: Any, *arguments: Any) -> None:
        self.operation, self.arguments = operation, arguments
        frame: Any = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
            frame = frame.f_back
        self.place = frame.f_code.co_filename, frame.f_lineno

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.nout != 1 or options.keys() - {"out"}:
            self._refuse(f"{ufunc.__name__}.{method}" if method != "__call__" else ufunc.__name__)
        is_equation = DECIDING.get(None) is not None
        if is_equation and any(isinstance(each, np.ndarray) and each.ndim for each in given):
            return ufunc(*(np.asarray(each, object) for each in given))
        if ufunc in (np.power, np.float_power) and isinstance(given[1], Real):
            return _raised(number(given[0]), float(given[1]))
        if ufunc in _BITWISE and not all(map(_is_flag, given)):
            self._refuse(f"{ufunc.__name__} of anything but comparisons")
        if ufunc in _LOGICAL:
            return _LOGICAL[ufunc](*map(_truth, given))
        spelt: Any = _SPELT.get(ufunc, lambda *terms: Term(ufunc, *terms))
        return spelt(*map(number, given))

    def __array_function__(self, function: Any, _: Any, given: Any, options: Any) -> "Term":
        if function is np.where and len(given) == 3:
            return _where(_truth(given[0]), *map(number, given[1:]))
        if function is np.clip:
            return number(given[0]).clip(*given[1:], *options.values())
        self._refuse(f"np.{function.__name__}")

    def __add__(self, other: Any) -> Any:
        """Sums and products are most of a network, and NumPy's dispatch is slow."""
        return (
            Term("+", number(self), number(other)) if type(other) in _PLAIN else np.add(self, other)
        )

    def __mul__(self, other: Any) -> Any:
        is_plain = type(other) in _PLAIN
        return Term("*", number(self), number(other)) if is_plain else np.multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def clip(self, min: Any = None, max: Any = None) -> "Term":
        above = self if min is None else _larger(self, number(min))
        return above if max is None else _smaller(above, number(max))

    def __getattr__(self, name: str) -> Any:
        """NumPy asks each item of an array of objects for a method such as `tanh`."""
        if not isinstance(ufunc := vars(np).get(name), np.ufunc):
            raise AttributeError(name)
        return partial(ufunc, self)

    def __bool__(self) -> bool:
        if decide := DECIDING.get(None):
            return decide(self)
        raise NotElementwiseError(
            "An index is worked out for many arms at once, so it cannot use if, and, or, min or "
            "max on their numbers. Use np.where, &, |, np.minimum or np.maximum."
        )

    def _refuse(self, what: str = "That function") -> NoReturn:
        raise NotElementwiseError(
            f"{what} is not elementwise arithmetic on one arm's numbers. Use NumPy's ufuncs, such "
            "as np.sqrt in place of math.sqrt. A rule that needs more can subclass Rule."
        )

    def __float__(self) -> NoReturn:
        self._refuse()

    __index__ = __iter__ = __float__


_PLAIN = Term, float, int, np.float64
_LIBRARIES = __name__, "numpy", "functools", "scmsim.bandit.indices"


def literal(value: float) -> Any:
    return Term("literal", float(value))


def number(value: Any) -> Term:
    if isinstance(value, Term):
        return _where(value, literal(1), literal(0)) if _is_truth(value) else value
    if type(value) is not float and not isinstance(value, Real | np.bool_):
        raise NotElementwiseError(
            f"An index takes single numbers, and not {value!r}. A rule with a number for each arm "
            "can subclass Rule."
        )
    return Term("setting", float(value))


def _is_truth(term: Term) -> bool:
    return isinstance(term.operation, str) and term.operation in TRUTHS


def _is_flag(value: Any) -> bool:
    return _is_truth(value) if isinstance(value, Term) else isinstance(value, bool | np.bool_)


def _truth(value: Any) -> Term:
    is_ready = isinstance(value, Term) and _is_truth(value)
    return value if is_ready else Term("!=", number(value), literal(0))


def _where(condition: Any, yes: Term, no: Term) -> Term:
    return Term("where", condition, yes, no)


def _larger(a: Term, b: Term) -> Term:
    """NaN if either is."""
    return _where((b < a) | (a != a), a, b)


def _smaller(a: Term, b: Term) -> Term:
    return _where((a < b) | (a != a), a, b)


def _log(x: Term) -> Term:
    zero, infinity = literal(0), literal(math.inf)
    beyond = _where(x == zero, literal(-math.inf), _where(x == infinity, x, literal(math.nan)))
    is_tiny = x < literal(sys.float_info.min)
    found = Term("log", _where(is_tiny, x * literal(2**60), x))
    found = _where(is_tiny, found - literal(60 * math.log(2)), found)
    return _where((zero < x) & (x < infinity), found, beyond)


def _exp(x: Term) -> Term:
    low, high = literal(-708), literal(709)
    within = Term("exp", _smaller(_larger(x, low), high))
    return _where(x < low, literal(0), _where(high < x, literal(math.inf), within))


def _log1p(x: Term) -> Term:
    """Goldberg's correction for the rounding of 1 + x."""
    one = literal(1)
    rounded = one + x
    return _where(rounded == one, x, _log(rounded) * _where(x < one, x / (rounded - one), one))


def _raised(x: Term, power: float) -> Term:
    if power < 0 and (2 * power) % 1 == 0 and power >= -8:
        return literal(1) / _raised(x, -power)  # type: ignore[no-any-return]
    if 0 <= power <= 8 and (2 * power) % 1 == 0:
        factors = [x] * int(power) + [Term("sqrt", x)] * (power % 1 > 0)
        return reduce(_operator("*"), factors) if factors else literal(1)
    if power % 1 == 0:
        return Term(np.power, x, number(power))
    return _exp(number(power) * _log(x))


def _operator(symbol: str) -> Callable[..., Term]:
    return lambda *terms: Term(symbol, *terms)


_SPELT: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _operator("+"),
    np.subtract: _operator("-"),
    np.multiply: _operator("*"),
    np.divide: _operator("/"),
    np.less: _operator("<"),
    np.less_equal: _operator("<="),
    np.equal: _operator("=="),
    np.not_equal: _operator("!="),
    np.greater: lambda a, b: Term("<", b, a),
    np.greater_equal: lambda a, b: Term("<=", b, a),
    np.sqrt: _operator("sqrt"),
    np.floor: _operator("floor"),
    np.absolute: _operator("abs"),
    np.negative: lambda x: literal(-1) * x,
    np.positive: lambda x: x,
    np.ceil: lambda x: -Term("floor", -x),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: literal(1) / x,
    np.maximum: _larger,
    np.minimum: _smaller,
    np.isnan: lambda x: x != x,
    np.isfinite: lambda x: abs(x) < literal(math.inf),
    np.isinf: lambda x: abs(x) == literal(math.inf),
    np.log: _log,
    np.log2: lambda x: _log(x) / literal(math.log(2)),
    np.log10: lambda x: _log(x) / literal(math.log(10)),
    np.log1p: _log1p,
    np.exp: _exp,
}
_BITWISE = np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert
_LOGICAL: dict[np.ufunc, Callable[..., Term]] = {
    **dict.fromkeys([np.logical_and, np.bitwise_and], _operator("&")),
    **dict.fromkeys([np.logical_or, np.bitwise_or], _operator("|")),
    **dict.fromkeys([np.logical_xor, np.bitwise_xor], _operator("^")),
    **dict.fromkeys([np.logical_not, np.invert], lambda x: Term("==", number(x), literal(0))),
}
