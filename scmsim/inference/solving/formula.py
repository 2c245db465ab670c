"""Formulas over columns of numbers: their operations, values and derivatives."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import scipy

from scmsim.engine.nodes import ancestors
from scmsim.model.domain import Array


@dataclass(frozen=True, eq=False, repr=False)
class Symbolic:
    """`data` is a constant's value, an exponent, a table, or what an input stands for."""

    operation: str
    parents: tuple["Symbolic", ...] = ()
    data: Any = None

    def __add__(self, other: Any) -> "Symbolic":
        return other if self is ZERO and isinstance(other, Symbolic) else call("add", self, other)

    def __sub__(self, other: Any) -> "Symbolic":
        return self + as_formula(other) * -1.0

    def __mul__(self, other: Any) -> "Symbolic":
        factor = as_formula(other)
        if ZERO in (self, factor):
            return ZERO
        if self is factor:  # Interval arithmetic would not know that the two are one.
            return self**2.0
        return factor if self is ONE else self if factor is ONE else call("multiply", self, factor)

    def __truediv__(self, other: Any) -> "Symbolic":
        return call("divide", self, other)

    def __pow__(self, exponent: float) -> "Symbolic":
        return ONE if exponent == 0 else call("power", self, data=float(exponent))


# Equal formulas are one object, so that a repeated part is evaluated once and can be recognised.
_made: WeakValueDictionary[Any, Symbolic] = WeakValueDictionary()


def call(operation: str, *arguments: Any, data: Any = None) -> Symbolic:
    parents = tuple(map(as_formula, arguments))
    key = operation, parents, id(data) if isinstance(data, np.ndarray) else data
    return _made.setdefault(key, Symbolic(operation, parents, data))


def as_formula(value: Any) -> Symbolic:
    return value if isinstance(value, Symbolic) else call("constant", data=float(value))


ZERO: Symbolic = as_formula(0)
ONE: Symbolic = as_formula(1)


def times(a: Any, b: Any) -> Any:
    """Zero times anything is zero, so that a branch that is not taken adds nothing."""
    product = a * b
    return np.where((a == 0) | (b == 0), 0.0, product) if np.isnan(product).any() else product


def _special(name: str) -> Callable[[Any], Any]:
    return lambda x: getattr(scipy.special, name)(x)


def _bell(x: Symbolic, width: float) -> Any:
    return call("exp", x**2.0 * (-1 / width)) * (math.pi * width) ** -0.5


#: Each smooth increasing function, its domain, and its derivative from its argument and value.
INCREASING: dict[str, tuple[Any, tuple[float, float], Callable[[Symbolic, Symbolic], Symbolic]]] = {
    "exp": (np.exp, (-np.inf, np.inf), lambda x, y: y),
    "expm1": (np.expm1, (-np.inf, np.inf), lambda x, y: call("exp", x)),
    "log": (np.log, (0, np.inf), lambda x, y: ONE / x),
    "log1p": (np.log1p, (-1, np.inf), lambda x, y: ONE / (x + 1)),
    "tanh": (np.tanh, (-np.inf, np.inf), lambda x, y: ONE - y**2.0),
    "arctanh": (np.arctanh, (-1, 1), lambda x, y: ONE / (ONE - x**2.0)),
    "arctan": (np.arctan, (-np.inf, np.inf), lambda x, y: ONE / (x**2.0 + 1)),
    "sinh": (np.sinh, (-np.inf, np.inf), lambda x, y: (y**2.0 + 1) ** 0.5),
    "arcsinh": (np.arcsinh, (-np.inf, np.inf), lambda x, y: (x**2.0 + 1) ** -0.5),
    "cbrt": (np.cbrt, (-np.inf, np.inf), lambda x, y: y**-2.0 / 3),
    "expit": (_special("expit"), (-np.inf, np.inf), lambda x, y: y * (ONE - y)),
    "logit": (_special("logit"), (0, 1), lambda x, y: ONE / (x * (ONE - x))),
    "erf": (_special("erf"), (-np.inf, np.inf), lambda x, y: _bell(x, 1) * 2),
    "ndtr": (_special("ndtr"), (-np.inf, np.inf), lambda x, y: _bell(x, 2)),
    "ndtri": (_special("ndtri"), (0, 1), lambda x, y: ONE / _bell(y, 2)),
}
#: The operations that are constant between their jumps.
STEPS = ("floor", "rint", "less", "table")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "multiply": times,
    "divide": np.divide,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "where": np.where,
    "less": lambda a, b: 1.0 * (a < b),
    "absolute": np.abs,
    # The size of a number that may have been rounded. Small whole numbers have not been.
    "inexact": lambda x: abs(x) * ((abs(x) > 2**20) | (x != np.rint(x))),
    "floor": np.floor,
    "rint": np.rint,
    "sin": np.sin,
    "cos": np.cos,
    "variable": lambda x: x,  # It marks a random variable of the model.
    "jump": lambda step: 0.0,  # A step's derivative: infinite across a jump, and otherwise 0.
    **{name: function for name, (function, _, _) in INCREASING.items()},
}


def in_order(formulas: Iterable[Symbolic], stop: Collection[Symbolic] = ()) -> list[Symbolic]:
    """These and all their parts, each after its own."""
    return ancestors(formulas, stop)  # type: ignore[arg-type, return-value]


def apply(part: Symbolic, *arguments: Any) -> Any:
    if part.operation == "constant":
        return np.float64(part.data)
    if part.operation == "power":
        return arguments[0] ** part.data
    if part.operation == "table":
        return part.data.take(np.asarray(arguments[0]).astype(np.int64), mode="clip")
    return FUNCTIONS[part.operation](*arguments)


def values_of(formulas: Collection[Symbolic], known: Mapping[Symbolic, Any]) -> list[Any]:
    """`known` holds the inputs, and perhaps other parts."""
    found: dict[Symbolic, Any] = {}
    with np.errstate(all="ignore"):
        for part in in_order(formulas, known):
            if part in known:
                found[part] = known[part]
            else:
                found[part] = apply(part, *map(found.__getitem__, part.parents))
    return [found[formula] for formula in formulas]


def columns_of(
    formulas: Collection[Symbolic], known: Mapping[Symbolic, Any], count: int
) -> list[Array]:
    return [np.broadcast_to(value, count) for value in values_of(formulas, known)]


def derivatives(
    formula: Symbolic, *, jumps: bool = False, stop: Collection[Symbolic] = ()
) -> dict[Symbolic, Symbolic]:
    """The formula's derivative by each of its parts, going no deeper than `stop`.

    With `jumps`, the bounds of a derivative are infinite on an interval that may hold a jump.
    """
    parts = in_order([formula], stop)
    found = dict.fromkeys(parts, ZERO) | {formula: ONE}
    for part in reversed(parts):
        if part.parents and part not in stop and (jumps or part.operation not in STEPS):
            pairs = list(zip(part.parents, _partials(part), strict=True))
            if part.operation == "where" and not jumps:
                del pairs[0]  # Only at a jump does the condition move the value.
            for parent, partial in pairs:
                found[parent] += found[part] * partial
    return found


def _partials(part: Symbolic) -> tuple[Symbolic, ...]:
    name, (a, *rest) = part.operation, part.parents
    if name in INCREASING:
        return (INCREASING[name][2](a, part),)
    match name:
        case "add":
            return ONE, ONE
        case "multiply":
            return rest[0], a
        case "divide":
            return ONE / rest[0], part / rest[0] * -1.0
        case "power":
            return (a ** (part.data - 1) * part.data,)
        case "minimum" | "maximum":
            second = call("less", *((rest[0], a) if name == "minimum" else (a, rest[0])))
            return ONE - second, second
        case "where":
            return rest[0] - rest[1], a, ONE - a
        case "absolute":
            return (ONE - call("less", a, 0) * 2,)
        case "sin":
            return (call("cos", a),)
        case "cos":
            return (call("sin", a) * -1.0,)
        case "less":
            return call("jump", part) * -1.0, call("jump", part)
        case "floor" | "rint":
            return (call("jump", part),)
        case "table":
            steps = np.diff(part.data)
            rises, falls = (steps > 0).any(), (steps < 0).any()
            jump = call("jump", part)
            return (jump - jump if rises and falls else jump * (-1.0 if falls else 1.0),)
    return (ONE,)
