"""Split a trial's patients into groups that each keep its allocation."""

import numpy as np

from scmsim.model.domain import Array


def dealt(arm: Array, hands: int, generator: np.random.Generator) -> Array:
    """Each patient's hand, at random, with the arms in proportion."""
    order = generator.permutation(len(arm))
    return np.argsort(order[np.argsort(arm[order], kind="stable")]) % hands
