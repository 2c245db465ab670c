"""The sign that both models of a doubly robust estimate miss how the confounders act."""

from collections.abc import Iterator

import numpy as np

from scmsim.data.doubts.sign import Sign, Verdict
from scmsim.data.folds import folds_of
from scmsim.data.scores import Scores
from scmsim.data.trial import Trial
from scmsim.model.domain import Array

_FEWEST_IN_AN_ARM, _ROWS_A_TREE = 50, 4000


def missed_confounding(trial: Trial) -> Iterator[Sign]:
    """If either model is right, a better one of the outcome leaves the estimate where it is."""
    design = trial.design
    if (
        not design.is_observational
        or design.has_cells
        or design.terms is None
        or not design.terms.shape[1]
    ):
        return
    terms, arms = design.terms.to_numpy(), len(trial.arms)
    half = folds_of(trial, 2, np.random.default_rng(0))
    if np.bincount(trial.arm * 2 + half, minlength=2 * arms).min() < _FEWEST_IN_AN_ARM / 2:
        return
    values, moves, errors = trial.outcomes.recorded, [], []
    predicted = Scores(trial, values).model.predicted
    for arm in range(arms):
        rows = trial.arm == arm
        residual = values - predicted[:, arm]
        weight = rows / trial.chance / np.mean(rows / trial.chance)
        moves.append(_by_forest(terms, residual, rows, half) * (1 - weight))
        errors.append(residual * weight)
    for arm in range(1, arms):
        move = moves[arm] - moves[0]
        noise, stderr = (_stderr(part, trial) for part in (move, errors[arm] - errors[0]))
        if abs(move.mean()) > max(3 * noise, stderr, 1e-9 * values.std()):
            yield Sign(
                "The confounders act in a way that the models miss, such as a threshold in "
                "several of them. A forest's model of the outcome moves the difference by "
                f"{move.mean():+.2g}, and the estimate's bias may be larger than that.",
                {},
                "Give codes as categories, group or transform the measurements, or add their "
                "products as confounders.",
                Verdict.ASK,
            )
            return


def _by_forest(terms: Array, residual: Array, rows: Array, half: Array) -> Array:
    """Each row's residual, as predicted from those of the `rows` that are in the other half."""
    from sklearn.ensemble import ExtraTreesRegressor

    found = np.empty(len(residual))
    for side in range(2):
        known = rows & (half != side)
        forest = ExtraTreesRegressor(
            16,
            min_samples_leaf=8,
            bootstrap=True,
            max_samples=min(int(known.sum()), _ROWS_A_TREE),
            random_state=0,
        )
        found[half == side] = forest.fit(terms[known], residual[known]).predict(terms[half == side])
    return found


def _stderr(scores: Array, trial: Trial) -> float:
    return float(np.linalg.norm(np.bincount(trial.unit, scores - scores.mean())) / len(trial))
