"""A multinomial regression whose cost is linear in the number of labels.

A parent's labels make terms that are nearly all 0, so they are held as a sparse matrix.
"""

import numpy as np
import scipy

from scmsim.model.domain import Array

_RIDGE = 0.05
#: The search ends when a step adds this little log likelihood for each coefficient.
_SETTLED = 1e-4


def softmax_coefficients(matrix: Array, codes: Array, weights: Array, size: int) -> Array:
    """[value, term] for a [term, row] matrix whose first term is the intercept."""
    terms, rows = scipy.sparse.csr_array(matrix.T), np.arange(len(codes))
    weights = weights * min(1, 1e9 / weights.sum())
    shares = np.bincount(codes, weights, size).clip(1e-9) / weights.sum()
    start = np.zeros((len(matrix), size))
    start[0] = np.log(shares)
    # Steps are counted in rough standard errors, which makes the curvature alike for all.
    scale = (np.outer(matrix**2 @ weights, shares) + _RIDGE) ** -0.5

    def loss(steps: Array) -> tuple[float, Array]:
        change = steps.reshape(start.shape) * scale
        odds = terms @ (start + change)
        odds -= odds.max(axis=1, keepdims=True)
        own = odds[rows, codes]
        totals = np.exp(odds, out=odds).sum(axis=1)
        odds *= (weights / totals)[:, None]
        odds[rows, codes] -= weights
        value = weights @ (np.log(totals) - own) + _RIDGE / 2 * (change**2).sum()
        return value, ((terms.T @ odds + _RIDGE * change) * scale).ravel()

    steps = np.zeros(start.size)
    options = {"ftol": _SETTLED * start.size / max(loss(steps)[0], 1), "maxiter": 500}
    steps = scipy.optimize.minimize(loss, steps, jac=True, method="L-BFGS-B", options=options).x
    return np.asarray((start + steps.reshape(start.shape) * scale).T)
