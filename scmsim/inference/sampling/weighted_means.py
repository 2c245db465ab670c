"""Weighted means and their standard errors, added up block by block in constant memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scmsim.model.domain import Array

_TAIL, _ROUNDING = 300, 1e-13


class Grouped(NamedTuple):
    """For each cell of the grouping nodes: its probability, and each value's mean within it."""

    mass: Array
    mass_stderr: Array
    mean: Array  # [value, cell]
    stderr: Array
    effective: Array  # The effective sample size, infinite when exact.
    #: False if an equation failed in the search for rare events that the sample had missed.
    is_probed: bool = True
    #: If each cell was checked: larger than `stderr` where that may be far too small.
    cautious_stderr: Array | None = None

    @property
    def is_exact(self) -> bool:
        return bool(np.isinf(self.effective).all())

    def of_value(self, row: int) -> "Grouped":
        cautious = None if self.cautious_stderr is None else self.cautious_stderr[[row]]
        mean, stderr = self.mean[[row]], self.stderr[[row]]
        return self._replace(mean=mean, stderr=stderr, cautious_stderr=cautious)

    @property
    def typical_error(self) -> float:
        """The standard error in an average cell, of the value that has the largest."""
        return float(np.nansum(self.stderr * self.mass, axis=1).max())


class WeightedMeans:
    """Weights are kept relative to the largest so far, and values to their centre and reach."""

    def __init__(self, values: int, cells: int, *, each_cell: bool = False) -> None:
        self.total, self._squares = np.zeros((2, cells))
        self._first, self._mixed, self._second = np.zeros((3, values, cells))
        self._top, self.centre, self._reach = -np.inf, np.zeros(values), np.zeros(values)
        self._least, self._most = np.full(values, np.inf), np.full(values, -np.inf)
        #: For each value, the largest terms of its variance, in no order.
        self._largest = np.zeros((values, _TAIL))
        #: With `each_cell`, the sum and the largest of the terms of each cell's own variance.
        self._in_cells = np.zeros((2, values, cells)) if each_cell else None

    def add(
        self, log_weight: Array, cell: Array, columns: Sequence[Array], share: Array | None
    ) -> None:
        """With each unit's importance `share`, the errors are those that plain draws would have."""
        is_first, cells = self._top == -np.inf, len(self.total)
        shrink = np.exp(self._top - (top := max(self._top, log_weight.max())))
        self._top, weight = top, np.exp(log_weight - top)
        squares = weight**2 if share is None else weight**2 / share
        is_unweighted = share is None and log_weight.min() == top

        def by_cell(terms: Array) -> Any:
            return terms.sum() if cells == 1 else np.bincount(cell, terms, cells)

        self.total = self.total * shrink + (total := by_cell(weight))
        self._squares = self._squares * shrink**2 + (total if is_unweighted else by_cell(squares))
        for row, column in enumerate(columns):
            least, most = column.min(), column.max()
            if is_first:
                self.centre[row] = np.clip(weight / weight.sum() @ column, least, most)
            self._least[row] = min(self._least[row], least)
            self._most[row] = max(self._most[row], most)
            centre = self.centre[row]
            reach = max(self._reach[row], most - centre, centre - least)
            old, self._reach[row] = self._reach[row] / (reach or 1) * shrink, reach
            offset = column - centre
            offset /= reach or 1
            if is_unweighted:
                first = mixed = by_cell(offset)
                terms = offset**2
            else:
                first, mixed = by_cell(weight * offset), by_cell(terms := squares * offset)
                terms *= offset
            self._first[row] = self._first[row] * old + first
            self._mixed[row] = self._mixed[row] * old * shrink + mixed
            self._second[row] = self._second[row] * old**2 + by_cell(terms)
            if self._in_cells is not None:
                self._in_cells[:, row] *= old**2
                offset -= (self._first[row] / self.total.clip(1e-300))[cell]
                own = squares * np.where(abs(offset) > _ROUNDING, offset, 0) ** 2
                self._in_cells[0, row] += by_cell(own)
                np.maximum.at(self._in_cells[1, row], cell, own)
            kept = self._largest[row] * old**2
            kept = np.append(kept, terms[terms > kept.min()])
            self._largest[row] = np.partition(kept, -_TAIL)[-_TAIL:]

    @property
    def effective(self) -> float:
        return float(self.total.sum() ** 2 / self._squares.sum())

    @property
    def varied(self) -> Array:
        """For each value, whether any two draws differed by more than rounding."""
        size = np.maximum(abs(self._least), abs(self._most))
        return np.asarray(self._most - self._least > 1e-13 * size)

    @property
    def carriers(self) -> float:
        """About how many draws carry the variance of the value that has the fewest."""
        largest = self._largest.max(axis=1)
        counts = self._second.sum(axis=1) / largest.clip(1e-300)
        return float(counts[self.varied & (largest > 0)].min(initial=np.inf))

    @property
    def carriers_by_cell(self) -> Array | None:
        """[value, cell]: about how many draws carry the variance within the cell."""
        if self._in_cells is None:
            return None
        total, largest = self._in_cells
        return np.asarray(
            np.divide(total, largest, np.full(total.shape, np.inf), where=largest > 0)
        )

    @property
    def tail_shape(self) -> float:
        """Hill's estimate of the heaviest Pareto shape. From 1 there is no mean."""
        count = int(min(3 * self.effective**0.5, self.effective / 5, _TAIL))
        if count < 20:
            return 0.0
        tails = np.sort(self._largest[self.varied])[:, -count:]
        tails = tails[tails[:, 0] > 0]
        return float((np.log(tails) - np.log(tails[:, :1])).mean(axis=1).max(initial=0) / 2)

    def grouped(self) -> Grouped:
        """The standard error is 0 in a cell whose draws were all the same."""
        total, squares, reach = self.total, self._squares, self._reach[:, None]
        mass = total / total.sum()
        spread = squares * (1 - mass) ** 2 + (squares.sum() - squares) * mass**2
        # A state that was never drawn is not known to be impossible.
        mass_stderr = np.where(mass % 1, np.sqrt(spread) / total.sum(), 1 / self.effective)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = self._first / total
            scatter = self._second - 2 * mean * self._mixed + mean**2 * squares
            scatter *= (scatter > 1e-12 * self._second) & self.varied[:, None]
            stderr, effective = reach * np.sqrt(scatter) / total, np.nan_to_num(total**2 / squares)
        mean = self.centre[:, None] + reach * mean
        mean = mean.clip(self._least[:, None], self._most[:, None])
        return Grouped(mass, mass_stderr, mean, stderr, effective)

    def unseen_change(self, mean: Array) -> Array:
        """[value, cell]: by how much a draw might differ in a cell where none has."""
        own = np.where(mean == 0, 1, np.minimum(abs(mean), 1))
        return np.where(self.varied[:, None], (self._most - self._least)[:, None], own)
