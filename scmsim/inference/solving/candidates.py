"""The ways in which each unit could give an observed value, and the weight of each."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from scmsim.engine.noise import STEP, mix
from scmsim.inference.abduction_state import Settled
from scmsim.inference.rounding import EPSILON
from scmsim.inference.solving.bounds import bounds_of
from scmsim.inference.solving.expression import Expression
from scmsim.inference.solving.formula import ZERO, Symbolic, call, columns_of, derivatives, in_order
from scmsim.inference.solving.level_sets import (
    MOST_PIECES,
    LevelSet,
    Range,
    Roots,
    Stretches,
    TooIntricateError,
    level_set,
)
from scmsim.inference.solving.unknowns import Unknown
from scmsim.model.domain import Array

# How each way ranks: a lower one is infinitely likelier. An atom is a value with a probability of
# its own, and the last is an atom that misses by more than the value's digits allow.
ATOM, ROUNDED_ATOM, INFINITE_DENSITY, DENSITY, NEAR_MISS = 0.0, 2.0**-12, 0.5, 1.0, 1.25


class Candidates(NamedTuple):
    """Each gives `unit` the value by putting the unknown of that number at `place`."""

    unit: Array
    unknown: Array
    place: Array
    rank: Array
    log_weight: Array


class Inversion:
    """An expression, with each unit's inputs, and the value that it must take."""

    def __init__(self, expression: Expression, settled: Settled, target: Array, slack: Any) -> None:
        self.formula, self.slopes = expression.formula, derivatives(expression.formula)
        self.target, self.count = target.astype(float), len(target)
        self.known = {p: settled.columns[n].astype(float) for p, n in expression.inputs.items()}
        self.varying = {p: settled.varies.get(n, False) for p, n in expression.inputs.items()}
        self.unknowns: dict[Symbolic, Unknown] = {}
        for part, standard in expression.standards.items():
            unknown = Unknown(standard, settled)
            self.known[part] = unknown.column
            if settled.is_free(standard.noise):
                self.unknowns[part] = unknown
            else:
                noise = standard.noise
                self.varying[part] = settled.varies.get(noise, settled.any_varies(noise.parents))
        # To first order, how far arithmetic, and the rounding of evidence, can move the formula.
        sizes = (call("absolute", by) * call("inexact", p) for p, by in self.slopes.items())
        self.error = (sum(sizes, ZERO) + self._column("value", abs(self.target))) * EPSILON
        self.slack = self._column("slack", slack)
        for part, node in expression.inputs.items():
            steepness, (error, rounding) = self._steepness(part), settled.uncertainty(node)
            self.error += steepness * self._column((node, "error"), error)
            self.slack += steepness * self._column((node, "slack"), rounding)

    def at(self, *formulas: Symbolic, moved: Any = None) -> list[Array]:
        """For every unit, or where `moved` = (units, an unknown, its places) puts some of them."""
        if moved is None:
            return columns_of(formulas, self.known, self.count)
        unit, unknown, place = moved
        known = {part: column[unit] for part, column in self.known.items()} | {unknown: place}
        return columns_of(formulas, known, len(unit))

    def responds(self, parts: Sequence[Symbolic], moved: Any = None) -> Any:
        """Where a small change in any of these, as far as they can vary, changes the formula."""
        found: Any = np.zeros(self.count if moved is None else len(moved[0]), bool)
        parts = [part for part in parts if np.any(self.varying.get(part, True))]
        slopes = self.at(*(self.slopes.get(part, ZERO) for part in parts), moved=moved)
        for part, slope in zip(parts, slopes, strict=True):
            varies = np.broadcast_to(self.varying.get(part, True), self.count)
            found |= (slope != 0) & (varies if moved is None else varies[moved[0]])
        return found

    def atom_ranks(self, moved: Any = None) -> Array:
        """Infinite where the formula is not at an atom, or is at another."""
        value, error, slack = self.at(self.formula, self.error, self.slack, moved=moved)
        target = self.target if moved is None else self.target[moved[0]]
        gap = abs(value - target)
        roughly = 0.0 if self.slack is ZERO else 1e-6 * abs(target) + 1e-9
        ranks = [np.inf, ATOM, ROUNDED_ATOM, NEAR_MISS]
        sloped = self.responds([*self.unknowns, *self.varying], moved) | np.isinf(error)
        cases = [sloped, gap <= error, gap <= error + slack, gap <= roughly]
        return np.select(cases, ranks, np.inf)

    def candidates(self, generator: np.random.Generator) -> Candidates:
        """A root counts along the first unknown that moves the formula there, and so only once."""
        order, found, unit = self.order, [], np.arange(self.count)
        for number, part in enumerate(order):
            unknown = self.unknowns[part]
            roots, flats = self._level_set(part, unit, flats=not number)
            if not number:
                place, log_mass = unknown.draw_within(flats, generator.random(len(flats.unit)))
                ranks = self.atom_ranks((flats.unit, part, place))
                found.append((flats.unit, np.zeros_like(flats.unit), place, ranks, log_mass))
            moved = roots.unit, part, roots.place
            (slope,) = self.at(self.slopes[part], moved=moved)
            log_density = unknown.log_density(roots.unit, roots.place) - np.log(abs(slope))
            singular = roots.singular | (log_density == np.inf)
            ranks = np.where(singular, INFINITE_DENSITY, DENSITY)
            ranks[self.responds(order[:number], moved)] = np.inf
            numbers, log_density = np.full(len(ranks), number), np.where(singular, 0, log_density)
            found.append((roots.unit, numbers, roots.place, ranks, log_density))
            if number + 1 == len(order) or not len(unit := unit[~self._always_moves(part)[unit]]):
                break
        every = Candidates(*map(np.concatenate, zip(*found, strict=True)))
        possible = (every.rank < np.inf) & (every.log_weight > -np.inf)
        return Candidates(*(column[possible] for column in every))

    @cached_property
    def order(self) -> list[Symbolic]:
        """Any order is right. Solving for the strongest noise first gives the most even weights."""
        few = np.arange(min(self.count, 512))
        known = {part: column[few] for part, column in self.known.items()}
        wanted = [self.formula, *(self.slopes[part] for part in self.unknowns)]
        value, *slopes = columns_of(wanted, known, len(few))
        merits = {}
        for part, slope in zip(self.unknowns, slopes, strict=True):
            if not slope.any():
                shuffled = known | {part: np.roll(known[part], 1)}
                slope = columns_of([self.formula], shuffled, len(few))[0] - value
            straight = slope.all() and part not in in_order([self._slopes_with_jumps[part]])
            merits[part] = np.nan_to_num(abs(slope).mean()) * (30 if straight else 1)
        return sorted(merits, key=merits.__getitem__, reverse=True)

    @cached_property
    def _slopes_with_jumps(self) -> dict[Symbolic, Symbolic]:
        return derivatives(self.formula, jumps=True)

    def _steepness(self, part: Symbolic) -> Symbolic:
        slope = self.slopes.get(part, ZERO)
        return ZERO if slope is ZERO else call("absolute", slope)

    def _column(self, name: Any, values: Any) -> Symbolic:
        if not np.any(values):
            return ZERO
        self.known[call("input", data=name)] = np.broadcast_to(values, self.count)
        return call("input", data=name)

    def _always_moves(self, part: Symbolic) -> Array:
        known: Any = {other: (column, column) for other, column in self.known.items()}
        known |= {other: map(np.asarray, each.range[1:3]) for other, each in self.unknowns.items()}
        ((low, high),) = bounds_of([self.slopes[part]], {p: tuple(e) for p, e in known.items()})
        return np.broadcast_to((low > 0) | (high < 0), self.count)

    def _level_set(self, part: Symbolic, unit: Array, flats: bool) -> tuple[Roots, Stretches]:
        """Units with the same inputs are solved once."""
        formulas = self.formula, self.slopes[part], self._slopes_with_jumps[part], self.error
        fixed = _parts_without(part, formulas)
        *columns, error, slack = self.at(*fixed, self.error, self.slack)
        reach = 2.0 ** np.ceil(np.log2(np.nan_to_num(4 * error + 1.01 * slack)))
        ends = [np.broadcast_to(end, self.count) for end in self.unknowns[part].range]
        key = reduce(_hashed, (c[unit] for c in (*columns, self.target, reach, *ends[1:3])), STEP)
        _, first, like = np.unique(key, return_index=True, return_inverse=True)
        known = dict(zip(fixed, columns, strict=True))
        equation = LevelSet(*formulas, part, known, self.target, reach).of(unit[first])
        roots, stretches = level_set(equation, Range(*(end[unit[first]] for end in ends)), flats)
        return Roots(*_copied(roots, unit, like)), Stretches(*_copied(stretches, unit, like))


def _parts_without(unknown: Symbolic, formulas: Sequence[Symbolic]) -> list[Symbolic]:
    """The largest parts that do not involve the unknown."""
    involved, fixed = {unknown}, dict[Symbolic, None]()
    for part in in_order(formulas):
        if involved.intersection(part.parents):
            involved.add(part)
            fixed |= dict.fromkeys(part.parents)
    parts = fixed | dict.fromkeys(formulas)
    return [part for part in parts if part not in involved and part.operation != "constant"]


def _hashed(key: Any, column: Array) -> Any:
    return mix(key + column.astype(float).view(np.uint64))


def _copied(found: Sequence[Array], unit: Array, like: Array) -> list[Array]:
    """From what was found for each distinct unit, to each `unit` that is `like` one."""
    counts = np.bincount(found[0], minlength=like.max() + 1)
    starts, counts = (np.cumsum(counts) - counts)[like], counts[like]
    if counts.sum() > 8 * MOST_PIECES:
        raise TooIntricateError
    rows = np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
    rows = np.argsort(found[0], kind="stable")[rows]
    return [unit.repeat(counts), *(column[rows] for column in found[1:])]
