"""A policy's mean outcome from a log: by inverse propensity, self-normalised, and doubly robust."""

from typing import NamedTuple

import numpy as np

from scmsim.data.covariates import joint_codes
from scmsim.data.intervals import Z, rate_interval, student
from scmsim.data.scores import Scores
from scmsim.data.stabilising import comes_near_zero, rests_on_few_rows, stabilising_weights
from scmsim.model.domain import Array

#: Shrink the residual variance toward the model's, with a prior weight of 50 rows and 8 degrees of
#: freedom, since a few residuals cannot show it. Both were set by simulating Thompson sampling.
_MODEL_ROWS, _MODEL_FREEDOM = 50, 8
_FEW_EVENTS = 40


class Value(NamedTuple):
    """The first three are doubly robust."""

    mean: float
    low: float
    high: float
    inverse_propensity: float
    self_normalised: float
    effective_n: float
    #: The same for the weights of the doubly robust estimate.
    stabilised_n: float
    #: Whether it needs stabilising weights, which outcomes that change along the log rule out.
    is_unstable: bool


def value_of(scores: Scores, chances: Array) -> Value:
    """Of the policy with these [row, arm] chances. For one arm it is that arm's mean."""
    trial, model, values = scores.trial, scores.model, scores.values
    residual = scores.residuals(model.predicted)
    ratio = chances[np.arange(len(trial)), trial.arm] / trial.chance
    needs_weights = trial.design.is_known and comes_near_zero(trial)
    stabilising = stabilising_weights(trial, chances, residual) if needs_weights else None
    share = ratio if stabilising is None else ratio * stabilising
    share = share / share.sum()
    direct = (chances * model.predicted).sum(axis=1)
    mean = float(direct.mean() + share @ residual)
    # Each outcome moves the estimate through its residual, and through the outcome model.
    weight = share.copy()
    for arm in range(len(trial.arms)):
        rows = trial.arm == arm
        weight[rows] += model.sensitivity(arm, chances[:, arm] / len(trial) - share * rows)
    reach = _reach(scores, weight, residual, (direct - direct.mean()) / len(trial))
    plain = float(ratio @ values / len(trial)), float(ratio @ values / ratio.sum())
    counts = float(ratio.sum() ** 2 / (ratio @ ratio)), float(1 / (share @ share))
    low, high = mean - reach, mean + reach
    if trial.outcomes.is_rate:
        mean, rows = min(max(mean, 0), 1), 1 / (weight @ weight)
        count = mean * (1 - mean) * (Z / reach) ** 2 if 0 < mean < 1 and reach else rows
        # Few events show too little spread, so the interval is that of a rate in so many rows.
        if min(mean, 1 - mean) * rows < _FEW_EVENTS and stabilising is None:
            low, high = map(float, rate_interval(np.float64(mean), count))
        low, high = max(low, 0), min(high, 1)
    is_unstable = needs_weights and stabilising is None and rests_on_few_rows(trial, chances)
    return Value(mean, low, high, *plain, *counts, is_unstable)


def _reach(scores: Scores, weight: Array, residual: Array, of_context: Array) -> float:
    trial, leverage = scores.trial, scores.model.leverage.clip(max=0.9)
    squares = np.bincount(trial.unit, weight**2)
    count = squares.sum() ** 2 / (squares @ squares)
    if trial.design.cluster is not None:
        cell = joint_codes([trial.unit, trial.arm])
        leverage = np.maximum(leverage, np.bincount(cell)[cell] / np.bincount(trial.arm)[trial.arm])
        sums = np.bincount(trial.unit, weight * residual / np.sqrt(1 - leverage) + of_context)
        return float(student(max(count - 1, 1)) * np.sqrt(sums @ sums))
    residual = residual / np.sqrt(1 - leverage)
    # An arm that was dropped after a few like outcomes seems to have no spread, so two ordinary
    # outcomes are added to its own.
    if trial.outcomes.binary:
        own = scores.model.predicted[np.arange(len(trial)), trial.arm]
        rate = (own.clip(0, 1) + leverage) / (1 + 2 * leverage)
        variance = rate * (1 - rate)
    else:
        totals = np.bincount(trial.arm, residual**2) + 2 * scores.values.var()
        variance = (totals / (np.bincount(trial.arm) + 2))[trial.arm]
    noise = weight**2 @ (count * residual**2 + _MODEL_ROWS * variance) / (count + _MODEL_ROWS)
    # An amount's variance is known no better than the rows that were used can tell.
    freedom = min(
        count + _MODEL_FREEDOM, np.inf if trial.outcomes.binary else np.count_nonzero(weight)
    )
    return float(student(freedom) * np.sqrt(noise + of_context @ of_context))
