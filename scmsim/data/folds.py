"""Split a trial's patients into folds, for cross-fitting and for the jackknife."""

import numpy as np

from scmsim.model.domain import Array


def stratified_folds(arm: Array, folds: int, generator: np.random.Generator) -> Array:
    """A fold number for each patient. Every fold has the trial's mix of arms."""
    order = generator.permutation(len(arm))
    return np.argsort(order[np.argsort(arm[order], kind="stable")]) % folds
