"""Who benefits in a real trial, and whose decision a measurement error could change."""

import os
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scmsim import ScmsimError
from scmsim.data.features import two_arms, with_features
from scmsim.data.folds import stratified_folds
from scmsim.data.reading import read_trial
from scmsim.data.trial import Trial
from scmsim.effects.cross_fitting import average_effect, importances
from scmsim.effects.encoding import encoded, features_of, spans
from scmsim.effects.network import Network, outputs
from scmsim.effects.subgroup import Subgroup, find_rule, on_held_out
from scmsim.effects.variation import variation_test
from scmsim.errors import name_list, require_known, whole_number
from scmsim.io.files import write_table
from scmsim.io.progress import progress_bar
from scmsim.io.sections import as_text, write_html
from scmsim.io.tables import Data, read_table
from scmsim.nets.estimator import MODELS, fit_network

from ..certificates import checked_threshold, verdicts
from ..measurement import Errors, error_table, limits_of, starting_errors
from . import report
from .findings import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FOLDS = 5


class Audit(Findings):
    """What `audit` found. An effect is positive where the treated arm does better."""

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The patients' effects, by whether their decisions are certified."""
        from scmsim.io.figures import saved

        from .plots import effects_picture

        return saved(effects_picture(self), path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file."""
        sections = report.sections(self, most_rows=200, pictures=True)
        write_html(path, "Audit of a trial's treatment decisions", report.lead(self), sections)

    def write_patients(self, path: str | os.PathLike[str]) -> None:
        """Write `patients` as a .csv or .xlsx file, with each change in words."""
        table = self.patients.assign(change=self.patients["change"].map(report.change_text))
        write_table(table.reset_index(allow_duplicates=True), path)

    def write_starting_errors(self, path: str | os.PathLike[str]) -> None:
        """Write a guess at the measurement errors, to be corrected and passed as `errors`."""
        write_table(starting_errors(self._trial.frame), path)

    def __repr__(self) -> str:
        sections = report.sections(self, most_rows=8, pictures=False)
        return as_text(report.lead(self), sections)


def audit(
    data: Data,
    *,
    treatment: str,
    outcome: str,
    good: Any = None,
    arms: Sequence[Any] | None = None,
    features: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    errors: Errors | None = None,
    threshold: float | None = None,
    cost_of_treating: float | None = None,
    cost_of_not_treating: float | None = None,
    model: Literal["sparse", "paper"] = "sparse",
    decimal: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Audit:
    """Audit a randomised trial, given as a DataFrame or a file.

    `exclude` all that was measured after treatment. A patient is treated if their effect is above
    `threshold`: 0, or the cost of treating over that of not treating someone whom it would help.

    >>> generator = np.random.default_rng(0)
    >>> table = pd.DataFrame({"age": generator.integers(30, 90, 600), "rx": np.arange(600) % 2})
    >>> table["score"] = generator.normal(3 * table["rx"] * (table["age"] > 60))
    >>> audit(table, treatment="rx", outcome="score").variation_p_value < 0.001
    True
    >>> found = audit(table, treatment="rx", outcome="score", errors={"age": 1})
    >>> found.write_patients("patients.csv")
    >>> found.write_starting_errors("errors.csv")
    """
    require_known(model, MODELS, "model")
    delta = _threshold(threshold, cost_of_treating, cost_of_not_treating)
    seed = whole_number(seed, "seed", 0)
    named = None if features is None else name_list(features, "features")
    excluded = name_list(exclude, "exclude")
    sheet = read_table(data, [treatment, outcome, *(named or ()), *excluded], decimal)
    trial = two_arms(read_trial(sheet, treatment, outcome, good), arms)
    trial, screening = with_features(trial, named, excluded)
    treated, outcomes = trial.arm.astype(float), trial.outcomes
    if outcomes.binary and abs(delta) >= 1:
        raise ScmsimError(
            f"The threshold is {delta:g}, but an effect on a rate lies between -1 and 1. Give 5 "
            "percentage points as 0.05, and let treating cost less than not treating."
        )
    described = features_of(trial.covariates)
    given = starting_errors(trial.frame) if errors is None else errors
    error_rows = error_table(given, described, screening.left_out)
    x, reward = encoded(described, trial.covariates), outcomes.rewards
    generator = np.random.default_rng(seed)
    folds, networks, parts = stratified_folds(treated, FOLDS, generator), [], []

    def fit(rows: NDArray[Any]) -> Network:
        return fit_network(model, x[rows], treated[rows], reward[rows], outcomes.binary, seed)

    with progress_bar(FOLDS + 1, progress) as advance:
        for fold in range(FOLDS):
            networks.append(fit(folds != fold))
            own = x[folds == fold]
            limits = limits_of(error_rows, described, own)
            found = verdicts(networks[-1], outcomes.binary, described, own, limits, delta)
            parts.append(found.set_axis(np.flatnonzero(folds == fold)))
            advance(1)
        p_value, by_column = variation_test(x, treated, reward)
        subgroup = _subgroup(trial, x, fit, delta, generator)
        advance(1)
    patients, columns = pd.concat(parts).sort_index(), [span for _, span in spans(described)]
    average = average_effect(patients[["control", "treated"]].to_numpy(), treated, reward)
    patients[["control", "treated"]] *= outcomes.sign
    ranking = pd.DataFrame(
        importances(networks, folds, x, columns, generator),
        error_rows.index,
        ["predictive", "prognostic"],
    )
    ranking["p_value"] = [min(1, by_column[span].min() * len(by_column[span])) for span in columns]
    return Audit(
        average,
        p_value,
        ranking.sort_values("predictive", ascending=False, kind="stable"),
        subgroup,
        _named(patients, trial, screening.identifiers),
        delta,
        error_rows,
        screening.left_out,
        [*trial.notes, *report.cautions(screening, good is None, errors is None)],
        trial,
        screening,
    )


def _threshold(given: float | None, treating: float | None, not_treating: float | None) -> float:
    if treating is None and not_treating is None:
        return checked_threshold(0.0 if given is None else given)
    valid = isinstance(treating, Real) and isinstance(not_treating, Real)
    if given is not None or not valid or not 0 < (not_treating or 0) < np.inf:
        raise ScmsimError(
            "Give a threshold, or else both the cost of treating and that of not treating, which "
            "must be above 0."
        )
    return checked_threshold((treating or 0) / (not_treating or 1))


def _subgroup(
    trial: Trial,
    x: NDArray[Any],
    fit: Callable[[NDArray[Any]], Network],
    threshold: float,
    generator: np.random.Generator,
) -> Subgroup:
    """The folds' models have seen one another's patients, so the rule needs a model of its own."""
    finding = stratified_folds(trial.arm, 2, generator) == 0
    effects = np.diff(outputs(fit(finding), x[finding]))[:, 0]
    rule = find_rule(trial.frame[finding], effects - max(threshold, effects.mean()))
    return on_held_out(rule, trial.frame, trial.arm, trial.outcomes, ~finding)


def _named(patients: pd.DataFrame, trial: Trial, identifiers: pd.DataFrame) -> pd.DataFrame:
    patients.insert(0, "arm", np.array(trial.arms, object)[trial.arm])
    names = identifiers.rename(columns=lambda name: f"their {name}" if name in patients else name)
    return pd.concat([names, patients], axis=1).set_axis(trial.frame.index)
