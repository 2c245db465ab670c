"""How good a model's predictions are. Each takes [..., patient, (control, treated)] means."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy

from scmsim.data.regression import least_squares
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.nets.patients import Patients

#: Table 1 of Papangelou et al.: (y0, y1), the treatment's status and the decision.
SCENARIOS = {
    "A": ((0, 1), "essential", "treat"),
    "B": ((1, 1), "unnecessary", "no further action"),
    "C": ((0, 0), "ineffective", "search for an alternative"),
    "D": ((1, 0), "harmful", "do not treat"),
}


def evaluate(predictions: Array, patients: Patients) -> pd.DataFrame:
    """A row a realisation, with each measure that these patients allow.

    PEHE is a mean squared error: `pehe` against the true effect, `pehe_outcomes` against y1 - y0,
    and `pehe_neighbours` with the nearest neighbour's outcome for the unseen one.

    >>> from scmsim.scenarios import adversarial_patients
    >>> patients = adversarial_patients.patients(2000)
    >>> float(evaluate(patients.means, patients)["pehe"].iloc[0])
    0.0
    """
    means, effect = _checked(predictions, patients)
    treated, outcome = patients.treatment == 1, patients.outcome
    factual = np.where(treated, means[..., 1], means[..., 0])
    rows = {"factual_loss": (factual - outcome) ** 2}
    if patients.binary:
        rows["factual_loss"] = -np.log(np.where(outcome, factual, 1 - factual).clip(1e-16))
        rows["accuracy"] = (factual > 0.5) == outcome
    if patients.means is not None:
        rows["pehe"] = (effect - patients.effect) ** 2
    if patients.potential is not None:
        rows["pehe_outcomes"] = (effect - np.diff(patients.potential)[..., 0]) ** 2
    if patients.neighbours is not None:
        guess = np.where(treated, 1, -1) * (outcome - patients.neighbour_outcome)
        rows["pehe_neighbours"] = (effect - guess) ** 2
    rows["average_effect"] = effect
    table = {name: patients._stacked(values).mean(axis=1) for name, values in rows.items()}
    if patients.subgroup is not None:
        table["subgroup_auc"] = _auc(
            patients._stacked(effect), patients._stacked(patients.subgroup)
        )
    return pd.DataFrame(table, pd.Index(patients.realisations, name="realisation"))


def subgroup_curve(
    predictions: Array, patients: Patients, thresholds: Iterable[float] | None = None
) -> pd.DataFrame:
    """For each δ, the true and false positive rates of "effect > δ", over the realisations.

    >>> patients = Patients([[0], [1]], [0, 1], [0, 1], subgroup=[0, 1])
    >>> curve = subgroup_curve(np.array([[0.5, 0.5], [0.2, 0.9]]), patients, [0.1])
    >>> curve[["tpr", "fpr"]].to_numpy().tolist()
    [[1.0, 0.0]]
    """
    if patients.subgroup is None:
        raise ScmsimError("These patients have no true subgroup. Simulate them with subgroup=.")
    effect, inside = map(patients._stacked, (_checked(predictions, patients)[1], patients.subgroup))
    if thresholds is None:
        thresholds = [-np.inf, *np.quantile(effect, np.linspace(0.01, 1, 100))]
    deltas = np.fromiter(thresholds, float)
    table: dict[str, Array] = {}
    for name, value in (("tpr", 1), ("fpr", 0)):
        groups = [np.sort(row[flags == value]) for row, flags in zip(effect, inside, strict=True)]
        rates = pd.DataFrame(
            [1 - np.searchsorted(g, deltas, "right") / len(g) for g in groups if len(g)],
            columns=range(len(deltas)),
        )
        table |= {name: rates.mean().to_numpy(), f"{name}_stderr": rates.sem().to_numpy()}
    return pd.DataFrame(table, pd.Index(deltas, name="threshold"))


def decisions(predictions: Array) -> Array:
    """Each patient's scenario of Table 1, from "A" to "D". Outcomes of 0 and 1 serve too.

    >>> decisions(np.array([[0.2, 0.9], [0.8, 0.3]])).tolist()
    ['A', 'D']
    """
    chances = np.asarray(predictions, float)
    if chances.shape[-1:] != (2,) or not ((chances >= 0) & (chances <= 1)).all():
        raise ScmsimError("Table 1 needs probabilities, with a last axis of (control, treated).")
    letters = np.empty((2, 2), "U1")
    for letter, (outcomes, _, _) in SCENARIOS.items():
        letters[outcomes] = letter
    return np.asarray(letters[1 * (chances[..., 0] > 0.5), 1 * (chances[..., 1] > 0.5)])


def predictive_strength(patients: Patients) -> pd.DataFrame:
    """A row a realisation: how strongly each feature changes the effect, as a squared z-score.

    Outcomes are cleared of linear main effects, and each feature is tried as a line and as a cut
    at each quartile. The treatment must have been randomised.

    >>> from scmsim.scenarios import adversarial_patients
    >>> patients = adversarial_patients.patients(2000)
    >>> sorted(predictive_strength(patients).iloc[0].nlargest(2).index)
    ['X1', 'X2']
    """
    rows = []
    for x, arm, outcome in zip(
        *map(patients._stacked, (patients.x, patients.treatment, patients.outcome)), strict=True
    ):
        terms = np.column_stack(
            [np.ones(len(x)), arm, (x - x.mean(axis=0)) / x.std(axis=0).clip(1e-300)]
        )
        signal = (arm - arm.mean()) * (outcome - terms @ least_squares(terms.T, outcome))
        shapes = np.array(
            [x - x[0], *(x > cut for cut in np.quantile(x, [0.25, 0.5, 0.75], axis=0))]
        )
        shapes -= shapes.mean(axis=1, keepdims=True)
        rows.append(((signal @ shapes) ** 2 / (signal**2 @ shapes**2 + 1e-300)).max(axis=0))
    return pd.DataFrame(
        rows, pd.Index(patients.realisations, name="realisation"), list(patients.features)
    )


def _checked(predictions: Any, patients: Patients) -> tuple[Array, Array]:
    """The means, and the effects."""
    means, shape = np.asarray(predictions, float), (*patients.outcome.shape, 2)
    if means.shape != shape:
        raise ScmsimError(f"Predictions must have the shape {shape}, not {means.shape}.")
    inside = (means >= 0) & (means <= 1) if patients.binary else np.isfinite(means)
    if not inside.all():
        kind = "probabilities, not logits" if patients.binary else "finite"
        raise ScmsimError(f"Predictions must be {kind}, but one is {means[~inside][0]}.")
    return means, means[..., 1] - means[..., 0]


def _auc(scores: Array, inside: Array) -> Array:
    """Mann and Whitney's form of the area under the curve. NaN if all or none are inside."""
    members = inside.sum(axis=1)
    pairs = members * (inside.shape[1] - members)
    wins = (scipy.stats.rankdata(scores, axis=1) * inside).sum(axis=1) - members * (members + 1) / 2
    return wins / np.where(pairs > 0, pairs, np.nan)  # type: ignore[no-any-return]
