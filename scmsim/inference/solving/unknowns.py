"""A standardised noise that an equation can be solved for."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from scmsim.inference.abduction_state import Settled, is_lost
from scmsim.inference.solving.expression import Standard
from scmsim.inference.solving.level_sets import Range, Stretches
from scmsim.model.domain import Array


class Unknown:
    """`column` starts as the value that each unit drew."""

    def __init__(self, standard: Standard, settled: Settled) -> None:
        self.noise, self._family, parameters = standard
        self._parameters = [
            np.full(settled.count, each) if isinstance(each, float) else settled.columns[each]
            for each in parameters
        ]
        (self._drawn,) = settled.peek([self.noise])
        self.column = self._natural = self._family.value(self._drawn, *self._parameters)

    @cached_property
    def range(self) -> Range:
        if self._family.gaussian:
            return Range(-1e6, -8.3, 8.3, 1e6)
        if self._family.name in ("Uniform", "Beta"):
            return Range(0.0, 0.0, 1.0, 1.0)
        if self._family.name in ("Exponential", "Gamma"):
            shape = self._parameters[0]
            usual = shape + 10 * np.sqrt(shape) + 30
            return Range(0.0, 0.0, usual, 1e4 * usual)
        assert self._family.law
        own = self._parameters if any(map(np.ptp, self._parameters)) else self._of(np.arange(1))
        least, most = self._family.law(*own).support()
        tails = (np.full(len(own[0]), v) for v in (1e-14, 1 - 1e-14))
        first, last = (self._family.value(noise, *own) for noise in tails)
        first, last = np.where(np.isinf(least), first, least), np.where(np.isinf(most), last, most)
        reach = 1e4 * (last - first)
        return Range(np.maximum(least, first - reach), first, last, np.minimum(most, last + reach))

    def log_density(self, unit: Array, place: Array) -> Any:
        assert self._family.log_density
        return self._family.log_density(place, *self._of(unit))

    def draw_within(self, flats: Stretches, uniform: Array) -> tuple[Array, Array]:
        """A draw from each stretch, and the log of the stretch's probability."""
        assert self._family.noise_of
        unit, low, high = flats
        if self._family.gaussian:  # The lower tail keeps its digits, so an upper one is mirrored.
            side = np.where(low > 0, -1, 1)
            first, last = scipy.special.ndtr([side * low, side * high])
            place = side * scipy.special.ndtri(first + (last - first) * uniform)
        else:
            first, last = (self._family.noise_of(end, *self._of(unit)) for end in (low, high))
            place = self._family.value(first + (last - first) * uniform, *self._of(unit))
        return place.clip(low, high), np.log(abs(last - first))

    def as_noise(self) -> tuple[Array, Array]:
        """The noise that gives `column`, and the units in which none can."""
        assert self._family.noise_of
        moved = np.flatnonzero(self.column != self._natural)
        noise, lost = self._drawn.copy(), np.zeros(len(self.column), bool)
        noise[moved] = self._family.noise_of(self.column[moved], *self._of(moved))
        lost[moved] = is_lost(self._family, noise[moved])
        return noise, lost

    def _of(self, unit: Array) -> list[Array]:
        return [parameter[unit] for parameter in self._parameters]
