"""The sampling error of each patient's effect, which a certificate leaves out."""

from typing import Any

import numpy as np
import scipy

from scmsim.data.intervals import student
from scmsim.data.scores import Scores
from scmsim.data.trial import Trial
from scmsim.effects.neighbours import lowest_nearby
from scmsim.effects.windows import Windows
from scmsim.model.domain import Array

ALPHA = 0.05
_PATIENTS_A_GROUP, _MOST_GROUPS = 400, 5


def effect_ranges(
    trial: Trial, effect: Array, by_model: Array, variation_p_value: float, threshold: float
) -> tuple[Array, Array]:
    """Each spans two 95% intervals, since either alone can be narrow by accident.

    One is the model's own, by the jackknife over the folds' models, which `by_model` holds. The
    other is the trial's estimate for patients with the same decision and a like `effect` or, if
    there is no evidence of variation, for all patients.
    """
    group, count = np.zeros(len(effect), np.int64), 0
    sides = (effect > threshold, effect <= threshold) if variation_p_value <= ALPHA else ()
    for rows in sides:
        parts = int(np.clip(rows.sum() // _PATIENTS_A_GROUP, 1, _MOST_GROUPS))
        cuts: Any = np.quantile(effect[rows], np.arange(1, parts) / parts) if parts > 1 else []
        group[rows], count = count + np.searchsorted(cuts, effect[rows]), count + parts
    scores = Scores(trial, trial.outcomes.rewards)
    found = scores.by(group, count) if count else scores.by()
    folds = by_model.shape[1]
    reach = student(folds - 1) * np.sqrt((folds - 1) * by_model.var(axis=1))
    low = np.minimum(effect - reach, found.difference_low[group, 1])
    return low, np.maximum(effect + reach, found.difference_high[group, 1])


def local_ranges(
    trial: Trial, x: Array, means: Array, p_values: Array, threshold: float
) -> tuple[Array, Array]:
    """The bounds that the neighbours set where they deny a decision. Others are the effect itself.

    `means` are cross-fitted rewards under (control, treated), and `p_values` are of x's columns.
    """
    rewards, effect = trial.outcomes.rewards, np.diff(means)[:, 0]
    residual = rewards - means.mean(axis=1) - threshold * trial.arm
    weight, ends = Scores(trial, rewards).weight, []
    quantiles = scipy.stats.rankdata(x, axis=0) / len(x)
    for sign, rows in ((1, effect > threshold), (-1, effect <= threshold)):
        lowest = np.where(rows, -np.inf, np.inf)
        if np.bincount(trial.arm[rows], minlength=2).min() > 1:
            windows = Windows(
                trial.arm[rows], sign * residual[rows], weight[rows], trial.unit[rows]
            )
            margin = sign * (effect[rows] - threshold)
            lowest[rows] = lowest_nearby(windows, quantiles[rows], margin, p_values)
        # Neighbours who lack an arm set no bound, but no effect exceeds the outcomes' range.
        lowest = lowest.clip(min(-np.ptp(rewards) - sign * threshold, 0))
        ends.append(np.where(lowest <= 0, threshold + sign * lowest, effect))
    return ends[0], ends[1]
