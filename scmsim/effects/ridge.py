"""A candidate of many coefficients, which share a normal prior whose width is averaged over."""

import numpy as np

from scmsim.effects.products import gram
from scmsim.model.domain import Array

# How much the candidate may explain, in units of the noise's variance.
_STRENGTHS = 3.0 ** np.arange(1.5, 16)
_LOG_PRIOR = np.log(_STRENGTHS**-0.25 / (_STRENGTHS**-0.25).sum())


class Ridge:
    """A regression on `values @ mix`, turned so that its coefficients are independent.

    `scatter` replaces the weights where the noise is larger than they say.
    """

    def __init__(self, values: Array, weights: Array, scatter: Array, mix: Array) -> None:
        whole = gram(values, weights)
        mean = whole[0, 1:] / whole[0, 0]
        covariance = whole[1:, 1:] - np.outer(whole[0, 1:], mean)
        sizes, directions = np.linalg.eigh(mix.T @ covariance @ mix)
        kept = sizes > 1e-6 * max(sizes.max(), 0)
        self._directions, self._sizes = mix @ directions[:, kept], sizes[kept]
        centring = np.vstack([-mean @ self._directions, self._directions])
        robust = (gram(values, scatter) @ centring * centring).sum(axis=0)
        self._variances = np.maximum(self._sizes, robust)
        strengths = np.outer(_STRENGTHS, self._sizes / self._sizes.sum())
        self._shrink = strengths / (1 + strengths)
        self._tolls = _LOG_PRIOR - 0.5 * np.log1p(strengths).sum(axis=1)

    def posterior(self, sums: Array, noise: float) -> tuple[float, Array]:
        """From the values' sums against the residual: the log Bayes factor, and coefficients."""
        projected = sums @ self._directions
        scores = self._tolls + 0.5 * self._shrink @ (projected**2 / (self._variances * noise))
        chances = np.exp(scores - scores.max())
        shrink = chances @ self._shrink / chances.sum()
        coefficients = self._directions @ (shrink * projected / self._sizes)
        return float(np.log(chances.sum()) + scores.max()), coefficients
