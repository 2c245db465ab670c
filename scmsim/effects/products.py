"""Every product of two atoms at once: boxes, bumps and interactions.

Each atom enters as itself, as its complement or less its mean, so arrays here are
[way, atom, way, atom]. Sums over patients come from one small matrix product.
"""

import numpy as np

from scmsim.effects.atoms import Atoms
from scmsim.model.domain import Array

MOST_ATOMS = 300
FEWEST_PATIENTS = 10
_ROWS_AT_ONCE = 2**13


def gram(values: Array, weights: Array, squares: bool = False) -> Array:
    """Of the columns 1, values and perhaps values², with these weights on the rows."""
    total = np.zeros((1 + (1 + squares) * values.shape[1],) * 2)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        part = values[start : start + _ROWS_AT_ONCE]
        part = np.hstack(
            [np.ones_like(part, shape=(len(part), 1)), part, *([part * part] * squares)]
        )
        own = weights[start : start + _ROWS_AT_ONCE, None].astype(np.float32)
        if own.min() >= 0:  # A matrix times its own transpose takes half the time.
            part *= np.sqrt(own)
            total += part.T @ part
        else:
            total += (part * own).T @ part
    return total


class Products:
    """`spread` is each product's weighted sum of squares about its mean, and `prior` its share.

    `variance` is that of its sum against the noise: `spread`, or more where `noise` is over
    `tolerance` times the average.
    Features are screened by the `response` too, since a residual hides those already fitted.
    """

    def __init__(
        self,
        atoms: Atoms,
        weights: Array,
        noise: Array,
        response: Array | None = None,
        tolerance: float = 1.0,
    ) -> None:
        signals = [noise] if response is None else [noise, response]
        self.chosen = _most_promising(atoms, weights, signals)
        self.values = np.ascontiguousarray(atoms.values[:, self.chosen])
        means, feature = atoms.means[self.chosen], atoms.feature[self.chosen]
        self._offsets = np.stack([-means, 1 - means, 0 * means])
        sums, squares = self._moments(weights)
        mean = sums / weights.sum()
        spread = squares - sums * mean
        scatter = (weights * noise) ** 2
        scatter *= weights.sum() / (tolerance * scatter.sum() or 1)
        sums, squares = self._moments(scatter)
        variance = np.maximum(spread, squares - 2 * mean * sums + mean**2 * scatter.sum())
        # A product that is all but constant cannot be estimated.
        sizes = np.sqrt(np.einsum("i,ij,ij->j", weights, self.values, self.values) / weights.sum())
        least = FEWEST_PATIENTS * weights.mean() * np.minimum(4 * np.outer(sizes, sizes), 1) ** 2
        usable = (spread > least[:, None] + 1e-6 * weights.sum()) & np.tri(len(means), dtype=bool)[
            :, None
        ]
        share = 1 / np.bincount(feature)[feature]
        prior = usable * np.outer(share, share)[:, None]
        self.prior = (prior / (prior.sum() or 1)).astype(np.float32)
        self.spread, self.variance = (
            np.where(usable, values, np.inf).astype(np.float32) for values in (spread, variance)
        )

    def sums(self, weighted: Array) -> Array:
        return self._of_gram(gram(self.values, weighted).astype(np.float32))

    def expanded(self, coefficients: Array) -> tuple[Array, Array]:
        """Their sum as the quadratic and linear coefficients of the chosen atoms."""
        offsets = self._offsets.astype(np.float32)
        by_second, by_first = coefficients.sum(axis=0), coefficients.sum(axis=2)
        linear = np.einsum("avb,vb->a", by_second, offsets) + np.einsum(
            "uab,ua->b", by_first, offsets
        )
        return by_second.sum(axis=1), -linear

    def _of_gram(self, whole: Array) -> Array:
        offsets = self._offsets.astype(whole.dtype)
        half = whole[1:] - offsets[:, :, None] * whole[0]
        return np.asarray(half[:, :, None, 1:] - half[:, :, None, :1] * offsets)

    def _moments(self, weights: Array) -> tuple[Array, Array]:
        whole, count = gram(self.values, weights, squares=True), len(self.chosen)

        def squared(rows: Array) -> Array:
            """(a - offset)² along the first axis."""
            offsets = self._offsets.reshape(3, count, *[1] * (rows.ndim - 1))
            return np.asarray(
                rows[1 + count :] - 2 * offsets * rows[1 : 1 + count] + offsets**2 * rows[0]
            )

        squares = squared(np.moveaxis(squared(whole), -1, 0))
        return self._of_gram(whole[: 1 + count, : 1 + count]), squares


def _most_promising(atoms: Atoms, weights: Array, signals: list[Array]) -> Array:
    """Of many features, those with the strongest marginal association with any of the signals."""
    if len(atoms.feature) <= MOST_ATOMS:
        return np.arange(len(atoms.feature))
    scores = (((weights * np.array(signals)).astype(np.float32) @ atoms.values) ** 2).max(axis=0)
    scores /= np.einsum("ia,ia->a", atoms.values, atoms.values)
    best = np.zeros(atoms.feature.max() + 1)
    np.maximum.at(best, atoms.feature, scores)
    return np.sort(np.argsort(-best[atoms.feature], kind="stable")[:MOST_ATOMS])
