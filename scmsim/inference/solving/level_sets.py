"""Everywhere that a formula takes a value, along one input and for each unit.

The input's range is split until bounds show that the formula misses the value on a piece, or is
monotone there. A monotone piece holds at most one root or one flat stretch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from scmsim.inference.solving.bounds import Bounds, bounds_of
from scmsim.inference.solving.formula import Symbolic, columns_of
from scmsim.model.domain import Array

MOST_PIECES = 2**22
_DEEPEST_TAIL = 12
_NARROWEST = 1e-13


class TooIntricateError(Exception):
    pass


class Range(NamedTuple):
    """Beyond the `usual` ends no unit is ever drawn, so the search there may give up."""

    low: Any
    usual_low: Any
    usual_high: Any
    high: Any


class Stretches(NamedTuple):
    unit: Array
    low: Array
    high: Array


class Roots(NamedTuple):
    """At a `singular` one the formula only touches the value, where its density is infinite."""

    unit: Array
    place: Array
    singular: Array


@dataclass(frozen=True)
class LevelSet:
    """`value` = `target` along `unknown`. A flat stretch may miss the target by up to `reach`."""

    value: Symbolic
    slope: Symbolic
    slope_with_jumps: Symbolic
    rounding_error: Symbolic
    unknown: Symbolic
    known: dict[Symbolic, Array]
    target: Array
    reach: Array

    def of(self, units: Array) -> "LevelSet":
        known = {part: column[units] for part, column in self.known.items()}
        return replace(self, known=known, target=self.target[units], reach=self.reach[units])

    def at(self, places: Array, *formulas: Symbolic) -> list[Array]:
        return columns_of(formulas, self.known | {self.unknown: places}, len(places))

    def gap(self, places: Array) -> Array:
        return self.at(places, self.value)[0] - self.target

    def slope_at(self, places: Array) -> Array:
        return self.at(places, self.slope)[0]

    def is_root(self, places: Array) -> Array:
        value, error = self.at(places, self.value, self.rounding_error)
        return (abs(value - self.target) <= 2 * error) & np.isfinite(error)

    def over(self, low: Array, high: Array) -> list[Bounds]:
        known = {part: (column, column) for part, column in self.known.items()}
        return bounds_of([self.value, self.slope_with_jumps], known | {self.unknown: (low, high)})


def level_set(equation: LevelSet, within: Range, flats: bool) -> tuple[Roots, Stretches]:
    """The roots, and if asked the stretches that hold all the flat parts at the target."""
    within = Range(*(np.broadcast_to(end, len(equation.target)) for end in within))
    pieces, strict = _monotone_pieces(equation, within)
    (unit, low, high), on = pieces, equation.of(pieces.unit)
    first, last = on.gap(low), on.gap(high)
    rising = np.where(last < first, -1.0, 1.0)
    start = [np.clip(end, within.usual_low[unit], within.usual_high[unit]) for end in (low, high)]
    crossed = (rising * first <= on.reach) & (rising * last >= -on.reach)
    place, found = _roots(on, rising, pieces, start, crossed)
    slope = on.slope_at(place)
    singular, sloped = np.zeros_like(found), strict.copy()
    if len(doubtful := np.flatnonzero(found & ~strict)):
        near, steepness = on.of(doubtful), abs(slope[doubtful])
        step = np.clip(2 * near.reach / steepness, 1e-7, 1e-3)
        around = [abs(near.slope_at(place[doubtful] + side * step)) for side in (-1, 1)]
        sloped[doubtful] = (np.minimum(*around) > 0) & (step < 1e-3)
        singular[doubtful] = steepness < 1e-3 * np.minimum(*around)
    kept = np.flatnonzero(found & ((slope != 0) | singular))
    rest = np.flatnonzero(crossed & ~sloped & flats)
    stretches = _flats(on.of(rest), rising[rest], Stretches(*(part[rest] for part in pieces)))
    return _distinct(Roots(unit[kept], place[kept], singular[kept])), stretches


def _monotone_pieces(equation: LevelSet, within: Range) -> tuple[Stretches, Array]:
    """Those that may hold the target, and whether each is strictly monotone."""
    unit, low, high = np.arange(len(equation.target)), within.low, within.high
    found, work = [], 0
    for depth in range(2**10):
        on = equation.of(unit)
        (least, most), (flattest, steepest) = on.over(low, high)
        margin = on.reach + 1e-12 * abs(on.target)
        holds = (least <= on.target + margin) & (most >= on.target - margin)
        narrow = high - low <= _NARROWEST * np.maximum(1, abs(low))
        done = holds & ((flattest >= 0) | (steepest <= 0) | narrow)
        strict = np.broadcast_to((flattest > 0) | (steepest < 0), len(unit))
        found.append([part[done] for part in (unit, low, high, strict)])
        left, right = within.usual_low[unit], within.usual_high[unit]
        split = holds & ~done & ((depth < _DEEPEST_TAIL) | ((high > left) & (low < right)))
        unit, low, high, left, right = (part[split] for part in (unit, low, high, left, right))
        if not len(unit):
            break
        if (work := work + len(unit)) > 8 * MOST_PIECES or len(unit) > MOST_PIECES:
            raise TooIntricateError
        # Off centre, so that a round number is seldom a cut. Wide pieces are cut by their scale.
        cut = np.sinh(0.5013 * np.arcsinh(low) + 0.4987 * np.arcsinh(high)).clip(low, high)
        for end in (right, left):
            cut = np.where((low < end) & (end < high), end, cut)
        unit, low, high = np.tile(unit, 2), np.append(low, cut), np.append(cut, high)
    *pieces, strict = map(np.concatenate, zip(*found, strict=True))
    return Stretches(*pieces), strict


def _roots(
    on: LevelSet, rising: Array, pieces: Stretches, starts: list[Array], crossed: Array
) -> tuple[Array, Array]:
    """Newton's step from either end solves a straight piece. Bisection solves the rest."""
    place, found, left = pieces.low.copy(), np.zeros_like(crossed), np.flatnonzero(crossed)
    for start in starts:
        near, guess = on.of(left), start[left]
        for _ in range(2):
            value, slope = near.at(guess, near.value, near.slope)
            step = np.where(slope != 0, (value - near.target) / slope, 0)
            guess = np.fmin(np.fmax(guess - step, pieces.low[left]), pieces.high[left])
        solved = near.is_root(guess) & (near.slope_at(guess) != 0)
        place[left], found[left], left = guess, solved, left[~solved]
    near = on.of(left)
    known = {part: (column, column) for part, column in near.known.items()}
    ends = pieces.low[left], pieces.high[left]
    ((flattest, steepest),) = bounds_of([on.slope], known | {on.unknown: ends})
    left = left[np.broadcast_to((flattest != 0) | (steepest != 0), len(left))]  # Not a staircase.
    near, way = on.of(left), rising[left]
    place[left] = _first(lambda x: way * near.gap(x) >= 0, pieces.low[left], pieces.high[left])
    found[left] = near.is_root(place[left])
    return place, found


def _flats(on: LevelSet, rising: Array, pieces: Stretches) -> Stretches:
    """Each is all of a piece that is within reach, and so may have sloping margins."""
    unit, low, high = pieces
    ends = [low.copy(), high.copy()]
    for side, (end, other) in zip((1, -1), (ends, (ends[1], low)), strict=True):
        short = np.flatnonzero(side * rising * on.gap(end) < -on.reach)
        near, way = on.of(short), side * rising[short]
        end[short] = side * _first(
            lambda x: way * near.gap(side * x) >= -near.reach,  # noqa: B023
            side * end[short],
            side * other[short],
        )
    low, high = ends
    flat = np.zeros(len(unit), bool)
    for place in (low, (low + high) / 2, high):
        flat |= (on.slope_at(place) == 0) & (abs(on.gap(place)) <= on.reach)
    flat &= low < high
    return Stretches(unit[flat], low[flat], high[flat])


def _first(holds: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The least float at which it holds, or else `high`. Bisecting the bits suits every scale."""

    def flipped(bits: Array) -> Array:
        return bits ^ (bits >> 63 & (2**63 - 1))  # type: ignore[no-any-return]

    if not len(low):
        return high
    below, above = flipped(low.view(np.int64)) - 1, flipped(high.view(np.int64))
    for _ in range(64):
        middle = (below >> 1) + (above >> 1) + ((below | above) & 1)
        reached = holds(flipped(middle).view(np.float64))
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    return flipped(above).view(np.float64)


def _distinct(roots: Roots) -> Roots:
    """Neighbouring pieces can share a root."""
    if (np.diff(roots.unit) > 0).all():
        return roots
    unit, place, singular = (part[np.lexsort((roots.place, roots.unit))] for part in roots)
    near = np.diff(place) <= 10 * _NARROWEST * abs(place[1:]).clip(1)
    first = np.flatnonzero(np.append(True, ~near | (np.diff(unit) > 0)))
    return Roots(unit[first], place[first], np.logical_or.reduceat(singular, first))
