"""The search for who benefits: effect models, the test of variation, a subgroup, certificates."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from scmsim.auditing.measurement import Errors, error_table, starting_errors
from scmsim.data.folds import as_if_randomised, folds_of
from scmsim.data.intervals import Interval
from scmsim.data.scores import Scores
from scmsim.data.trial import Trial
from scmsim.effects.encoding import encoded, features_of, spans
from scmsim.effects.importances import importances
from scmsim.effects.network import Network, outputs
from scmsim.effects.subgroup import Subgroup, find_rule, on_held_out
from scmsim.effects.support import effect_ranges, local_ranges
from scmsim.effects.variation import variation_test, within_clusters
from scmsim.nets.estimator import fit_network
from scmsim.progress import progress_bar

FOLDS = 5
FEWEST_IN_AN_ARM = 40
_FEWEST_CLUSTERS = 4
_IMPORTANCES = ["predictive", "prognostic"]
#: From (network, binary, features, x, errors, threshold), each patient's decision and its status.
Certifier = Callable[..., pd.DataFrame]
UNKNOWN = Interval(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Search:
    """The defaults stand for a search that was not made."""

    patients: pd.DataFrame
    subgroup: Subgroup
    variation_p_value: float = np.nan
    features: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=[*_IMPORTANCES, "p_value"], dtype=float)
    )
    errors: pd.DataFrame = field(default_factory=lambda: error_table({}, []))
    #: Narrowed by the models, which only a simply randomised trial allows.
    average_effect: Interval | None = None

    @classmethod
    def not_made(cls, rows: int) -> "Search":
        nobody = Subgroup("", np.zeros(rows, bool), UNKNOWN, UNKNOWN, UNKNOWN, (0, 0))
        return cls(pd.DataFrame(index=range(rows)), nobody)

    def without_decisions(self) -> "Search":
        """Only what holds whichever way the outcome is good."""
        blank = Search.not_made(len(self.patients))
        return replace(
            self, patients=self.patients[["control", "treated"]].copy(), subgroup=blank.subgroup
        )


def obstacle_to_search(trial: Trial, seed: int) -> str | None:
    if len(trial.arms) > 2:
        return "it compares two arms. Name them with arms=(treated, control) (--arms)"
    follow_up, request = trial.outcomes.follow_up, trial.origin.request
    if not request.stated & {"features", "exclude"}:
        return (
            "it may use only columns that were recorded before treatment. Name those with "
            "features= (--features), or the later ones with exclude= (--exclude)"
        )
    if not trial.covariates:
        return "no column can serve as a feature"
    if request.entry is not None:
        return "late entry gives only whole arms' risks"
    if follow_up and follow_up.competing.any():
        return "a patient's lower risk of this event may come from a higher risk of a competing one"
    usable = as_if_randomised(trial, seed)
    for place, arm in enumerate(trial.arms):
        rows = usable & (trial.arm == place)
        if rows.sum() < FEWEST_IN_AN_ARM:
            kind = "patients" if trial.design.chance is None else "comparable patients"
            return f"it needs {FEWEST_IN_AN_ARM} {kind} in each arm, and {arm!r} has {rows.sum()}"
        if (clusters := len(np.unique(trial.unit[rows]))) < _FEWEST_CLUSTERS:
            return f"it needs {_FEWEST_CLUSTERS} clusters in each arm, and {arm!r} has {clusters}"
    return None


def search(
    trial: Trial,
    errors: Errors | None,
    unused: Collection[str],
    threshold: float,
    model: str,
    seed: int,
    progress: bool,
    certify: Certifier,
) -> Search:
    described, outcomes = features_of(trial.covariates), trial.outcomes
    given = starting_errors(trial.frame) if errors is None else errors
    error_rows = error_table(given, described, unused)
    x, treated, reward = encoded(described, trial.covariates), 1.0 * trial.arm, outcomes.rewards
    generator, usable = np.random.default_rng(seed), as_if_randomised(trial, seed)
    folds, networks, parts = folds_of(trial, FOLDS, generator), list[Network](), []

    def fit(rows: np.ndarray) -> Network:
        rows = rows & usable
        return fit_network(model, x[rows], treated[rows], reward[rows], outcomes.binary, seed)

    with progress_bar(FOLDS + 1, progress) as advance:
        for fold in range(FOLDS):
            networks.append(fit(folds != fold))
            own = x[folds == fold]
            found = certify(networks[-1], outcomes.binary, described, own, error_rows, threshold)
            parts.append(found.set_axis(np.flatnonzero(folds == fold)))
            advance(1)
        tested = within_clusters(trial, usable)
        p_value, by_column = variation_test(x[usable], treated[usable], tested)
        # The folds' models have seen one another's patients, so the rule needs one of its own.
        finding = folds_of(trial, 2, generator) == 0
        effects = np.diff(outputs(fit(finding), x[finding]))[:, 0]
        rule = find_rule(trial.frame[finding], effects - max(threshold, effects.mean()))
        advance(1)
    patients, columns = pd.concat(parts).sort_index(), [span for _, span in spans(described)]
    is_plain = trial.design.is_simple and not outcomes.follow_up
    means = patients[["control", "treated"]].to_numpy()
    average = Scores(trial, reward, predicted=means).by().gain() if is_plain else None
    patients[["control", "treated"]] *= outcomes.sign
    _add_support(patients, trial, networks, x, p_value, by_column, threshold)
    owed = importances(networks, folds, x, columns, generator)
    ranking = pd.DataFrame(owed, error_rows.index, _IMPORTANCES)
    ranking["p_value"] = [min(1, by_column[span].min() * len(by_column[span])) for span in columns]
    ranking = ranking.sort_values("predictive", ascending=False, kind="stable")
    subgroup = on_held_out(rule, trial, ~finding)
    return Search(patients, subgroup, p_value, ranking, error_rows, average)


def _add_support(
    patients: pd.DataFrame,
    trial: Trial,
    networks: Sequence[Network],
    x: np.ndarray,
    p_value: float,
    by_column: np.ndarray,
    threshold: float,
) -> None:
    effect = patients["effect"].to_numpy()
    by_model = np.column_stack([np.diff(outputs(network, x)) for network in networks])
    low, high = effect_ranges(trial, effect, by_model, p_value, threshold)
    means = patients[["control", "treated"]].to_numpy() * trial.outcomes.sign
    near_low, near_high = local_ranges(trial, x, means, by_column, threshold)
    low, high = np.minimum(low, near_low), np.maximum(high, near_high)
    patients["effect_low"], patients["effect_high"] = low, high
    patients["supported"] = np.where(effect > threshold, low > threshold, high < threshold)
