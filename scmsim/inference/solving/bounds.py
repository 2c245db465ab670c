"""Interval arithmetic: bounds on a formula over whole ranges of its inputs."""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

import numpy as np

from scmsim.inference.solving.formula import INCREASING, Symbolic, apply, in_order, times

#: The least and the greatest value.
Bounds = tuple[Any, Any]


def bounds_of(formulas: Collection[Symbolic], known: Mapping[Symbolic, Bounds]) -> list[Bounds]:
    found: dict[Symbolic, Bounds] = {}
    with np.errstate(all="ignore"):
        for part in in_order(formulas, known):
            if part in known:
                found[part] = known[part]
                continue
            low, high = _bounds(part, *map(found.__getitem__, part.parents))
            if low is high and not np.isnan(low).any():
                found[part] = low, high
                continue
            # An undefined end, such as infinity minus infinity, could be anything.
            found[part] = np.fmax(low, -np.inf), np.fmin(high, np.inf)
    return [found[formula] for formula in formulas]


def _bounds(part: Symbolic, *arguments: Bounds) -> Bounds:
    name = part.operation
    if name == "jump":
        low, high = arguments[0]
        return 0.0, np.where(low < high, np.inf, 0.0)
    if all(low is high for low, high in arguments):
        value = apply(part, *(low for low, _ in arguments))
        return value, value
    (low, high), *rest = arguments
    if name in INCREASING:
        function, domain, _ = INCREASING[name]
        return function(np.clip(low, *domain)), function(np.clip(high, *domain))
    match name:
        case "multiply":
            return _hull(*(times(a, b) for a in arguments[0] for b in rest[0]))
        case "divide":
            pole = (rest[0][0] <= 0) & (rest[0][1] >= 0)
            return _unless(pole, _hull(*(a / b for a in arguments[0] for b in rest[0])))
        case "absolute":
            return _magnitude(low, high)
        case "power":
            return _power(low, high, part.data)
        case "less":
            return 1.0 * (high < rest[0][0]), 1.0 * (low < rest[0][1])
        case "where":
            either = _hull(*rest[0], *rest[1])
            ends = zip(rest[0], rest[1], either, strict=True)
            low, high = (np.where(low > 0, a, np.where(high > 0, c, b)) for a, b, c in ends)
            return low, high
        case "sin" | "cos":
            shift = np.pi / 2 if name == "sin" else 0.0
            return _wave(low - shift, high - shift)
        case "table":
            least, most = _hull(apply(part, low), apply(part, high))
            steps = np.diff(part.data)
            skips = (high - low > 1) & (steps > 0).any() & (steps < 0).any()
            return np.where(skips, part.data.min(), least), np.where(skips, part.data.max(), most)
    lows, highs = zip(*arguments, strict=True)  # The rest never fall as an argument rises.
    return apply(part, *lows), apply(part, *highs)


def _hull(*values: Any) -> Bounds:
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _unless(unbounded: Any, bounds: Bounds) -> Bounds:
    return np.where(unbounded, -np.inf, bounds[0]), np.where(unbounded, np.inf, bounds[1])


def _magnitude(low: Any, high: Any) -> Bounds:
    return np.maximum(np.maximum(low, -high), 0.0), np.maximum(-low, high)


def _power(low: Any, high: Any, exponent: float) -> Bounds:
    if exponent % 2 == 1:
        pole = (exponent < 0) & (low <= 0) & (high >= 0)
        return _unless(pole, _hull(low**exponent, high**exponent))
    ends = _magnitude(low, high) if exponent % 2 == 0 else (low.clip(0), high.clip(0))
    return _hull(*(end**exponent for end in ends))


def _wave(low: Any, high: Any) -> Bounds:
    """Of the cosine, whose peaks lie at whole turns."""
    least, most = _hull(np.cos(low), np.cos(high))
    first, last = low / (2 * np.pi), high / (2 * np.pi)
    trough, peak = (np.floor(last + shift) >= first + shift for shift in (0.5, 0.0))
    return np.where(trough, -1.0, least), np.where(peak, 1.0, most)
