"""Atoms: the default effect model's basis functions. Each maps one feature to [0, 1].

A feature with two values is its own atom. Any other has a nearly straight line, five gentle steps,
and sharp steps that lie closer together where the patients do.
"""

import numpy as np
import scipy

from scmsim.effects.network import IDENTITY, SIGMOID, Layer
from scmsim.model.domain import Array

_MOST_VALUES = 2 * 10**8
_ROWS_AT_ONCE = 2**13


class Atoms:
    """`values` is [patient, atom], centred by `means`. Atoms lie in the order of their `feature`.

    `lines` has each feature's straightest atom. `curves` has, for each feature of several values,
    its atoms and a matrix whose columns weigh them into smooth shapes, the smoothest first.
    A feature with a long tail has one of the `long_lines` too, which is straight to its very end.
    """

    def __init__(self, x: Array) -> None:
        cuts = int(np.clip(min(1.05 * len(x) ** (1 / 3), _MOST_VALUES / x.size - 6), 5, 25))
        units: list[tuple[int, int, float, float]] = []
        self.lines: list[int] = []
        self.long_lines: list[int] = []
        self.curves: list[tuple[Array, Array]] = []
        for feature, column in enumerate(x.T):
            distinct, first = np.unique(column), len(units)
            if len(distinct) == 2:
                units.append((feature, IDENTITY, distinct[0], distinct[1] - distinct[0]))
            elif len(distinct) > 2:
                gentle, sharp = _gentle(column), _sharp(column, distinct, cuts)
                units += [(feature, SIGMOID, *step) for step in (*gentle, *sharp)]
                middle, reach = gentle[0]
                if (furthest := abs(column - middle).max()) > 1.7 * reach:
                    self.long_lines.append(len(units))
                    units.append((feature, SIGMOID, middle, 10 * furthest))
                self.curves.append(
                    (first + len(gentle) + np.arange(len(sharp)), _shapes(len(sharp)))
                )
            if len(distinct) > 1:
                self.lines.append(first)
        table = np.reshape(units, (-1, 4))
        self.feature, self._kinds = table[:, 0].astype(int), table[:, 1].astype(int)
        self._centres, self._widths, self._features = table[:, 2], table[:, 3], x.shape[1]
        self.values = np.empty((len(x), len(units)), np.float32)
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            inputs = (x[rows, self.feature] - self._centres) / self._widths
            self.values[rows] = np.where(
                self._kinds == SIGMOID, scipy.special.expit(inputs), inputs
            )
        self.means = self.values.mean(axis=0, dtype=float)
        self.values -= self.means.astype(np.float32)

    def layer(self) -> Layer:
        """The atoms as a layer of a network, not centred."""
        weight = np.zeros((self._features, len(self.feature)))
        weight[self.feature, np.arange(len(self.feature))] = 1 / self._widths
        return Layer(weight, -self._centres / self._widths, self._kinds)


def _gentle(column: Array) -> list[tuple[float, float]]:
    """Each is (centre, width). The line levels off, so that a wild value has no wild effect."""
    low, *sextiles, high = np.quantile(column, [0.005, *np.arange(1, 6) / 6, 0.995])
    reach = max(high - sextiles[2], sextiles[2] - low) or np.ptp(column)
    width = (sextiles[-1] - sextiles[0]) / 8
    return [(sextiles[2], reach), *((centre, width) for centre in np.unique(sextiles) if width)]


def _sharp(column: Array, distinct: Array, count: int) -> list[tuple[float, float]]:
    positions = np.linspace(-1, 1, count)
    shares = scipy.special.ndtr(1.7 * positions + 0.6 * positions**3)
    below = np.searchsorted(distinct, np.quantile(column, shares, method="lower"))
    below = np.arange(len(distinct) - 1) if len(distinct) <= count + 1 else below
    below = np.unique(np.minimum(below, len(distinct) - 2))
    centres = (distinct[below] + distinct[below + 1]) / 2
    gaps = np.diff(centres) if len(centres) > 1 else distinct[below + 1] - distinct[below]
    nearer = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))[: len(centres)]
    return list(zip(centres, nearer / (6 if len(distinct) <= count + 1 else 3.5), strict=True))


def _shapes(steps: int) -> Array:
    """The steps' heights are a curve's slopes, which are taken to change slowly along it."""
    places = np.linspace(-1, 1, steps)
    sizes, shapes = np.linalg.eigh(np.exp(-0.5 * ((places[:, None] - places) / 0.35) ** 2))
    return np.asarray((shapes * np.sqrt(sizes.clip(0)))[:, ::-1][:, :8])
