"""Means and standard errors that add up group by group (Chan, Golub and LeVeque 1979)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.model.domain import Array


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Any
    squared_deviations: Any

    @classmethod
    def of(cls, values: Array, axis: int) -> "Moments":
        count = values.shape[axis]
        return cls(count, values.mean(axis), values.var(axis) * count)

    def merged(self, other: "Moments") -> "Moments":
        count, shift = self.count + other.count, other.mean - self.mean
        between = shift**2 * self.count * other.count / count
        return Moments(
            count,
            self.mean + shift * (other.count / count),
            self.squared_deviations + other.squared_deviations + between,
        )

    @property
    def stderr(self) -> Any:
        """NaN for a single repetition, whose spread is unknown."""
        return np.sqrt(self.squared_deviations / ((self.count - 1) * self.count or np.nan))
