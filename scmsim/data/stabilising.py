"""Weights that keep intervals valid on a log whose agent drove some chances toward 0.

There a few late rows have huge inverse propensities, and no normal interval holds. So each row's
residual gets less weight the larger its variance, as foreseen from earlier rows alone (Hadad,
Hirshberg, Zhan, Wager and Athey 2021).
"""

import numpy as np
import pandas as pd
import scipy

from scmsim.data.trial import Trial
from scmsim.model.domain import Array

#: How many rows a variance is remembered for.
_MEMORY = 20
_DRIFT = 1e-3
_NEAR_ZERO = 0.03
_MOST_OF_VARIANCE = 0.2


def stabilising_weights(trial: Trial, policy: Array, residual: Array) -> Array | None:
    """For a policy's [row, arm] chances. None if the outcomes change along with the weights."""
    variance = pd.Series((policy**2 / _logged(trial)).sum(axis=1))
    foreseen = variance.ewm(span=_MEMORY).mean().shift(fill_value=len(trial.arms)).to_numpy()
    weight: Array = foreseen**-0.5
    sums = np.bincount(trial.unit, (weight - weight.mean()) * residual)
    drifts = abs(sums.sum()) > -scipy.special.ndtri(_DRIFT / 2) * np.sqrt(sums @ sums)
    return None if drifts else weight


def rests_on_few_rows(trial: Trial, policy: Array) -> bool:
    """Whether, with plain weights, one row could carry so much variance that no interval holds."""
    ratios = policy / _logged(trial)
    return bool((ratios**2).max() > _MOST_OF_VARIANCE * (ratios * policy).sum())


def _logged(trial: Trial) -> Array:
    """[row, arm] chances. Any guess at the other arms' keeps the weights foreseeable."""
    if trial.design.chances is not None:
        return trial.design.chances.clip(1e-6)
    others = (1 - trial.chance) / (len(trial.arms) - 1)
    is_own = trial.arm[:, None] == np.arange(len(trial.arms))
    return np.where(is_own, trial.chance[:, None], others[:, None]).clip(1e-6)


def by_own_arm(trial: Trial) -> Array | None:
    """Each row's weight for the mean of its own arm. None if plain weights serve, or must."""
    if not comes_near_zero(trial):
        return None
    values, arm, found = trial.outcomes.values, trial.arm, np.empty(len(trial))
    residual = values - (np.bincount(arm, values) / np.bincount(arm))[arm]
    for place, always in enumerate(np.eye(len(trial.arms))):
        weight = stabilising_weights(trial, always, residual * (arm == place))
        if weight is None:
            return None
        found[arm == place] = weight[arm == place]
    return found


def comes_near_zero(trial: Trial) -> bool:
    is_rare = trial.chance < _NEAR_ZERO * 2 / len(trial.arms)
    return bool(np.mean(trial.chance > 1 - _NEAR_ZERO) > 0.05 or is_rare.any())
