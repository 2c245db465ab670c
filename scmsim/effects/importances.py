"""How much each feature matters, by models that each left out a fold of the patients."""

from collections.abc import Sequence

import numpy as np

from scmsim.effects.network import Network, outputs

_ROWS_SHUFFLED = 1000


def importances(
    networks: Sequence[Network],
    folds: np.ndarray,
    x: np.ndarray,
    columns: Sequence[slice],
    generator: np.random.Generator,
) -> np.ndarray:
    """[feature, (effect, control outcome)]: the standard deviation that is owed to each feature.

    That is the root of Sobol's total index, found by giving patients one another's values.
    """
    squares = np.zeros((len(columns), 2))
    for fold, network in enumerate(networks):
        rows = x[generator.permutation(np.flatnonzero(folds == fold))[:_ROWS_SHUFFLED]]
        before = outputs(network, rows)
        for place, span in enumerate(columns):
            shuffled = rows.copy()
            shuffled[:, span] = np.roll(rows[:, span], 1, axis=0)
            change = (outputs(network, shuffled) - before) @ [[-1, 1], [1, 0]]
            squares[place] += (change**2).mean(axis=0) / 2
    return np.sqrt(squares / len(networks))
