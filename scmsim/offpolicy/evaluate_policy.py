"""What fixed policies would have achieved on the patients of a log."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.covariates import covariate_of
from scmsim.data.doubts.assignment import drifting_arm
from scmsim.data.doubts.raising import raise_doubts
from scmsim.data.leaks import Leaks
from scmsim.data.main_effect.report import assumptions, opening_doubts
from scmsim.data.reading import read_trial, with_covariates
from scmsim.data.regression import terms_of
from scmsim.data.request import Codes, Names, Request
from scmsim.data.trial import Covariate, Trial
from scmsim.errors import ScmsimError, name_list, warn
from scmsim.io.amounts import Scale, left_out_text
from scmsim.io.sections import Displayed, Section
from scmsim.model.domain import Array
from scmsim.offpolicy.policies import chances_under
from scmsim.offpolicy.policy_value import LoggedOutcomes
from scmsim.offpolicy.support import require_support
from scmsim.tables.sheet import Data, read_table

FEWEST_EFFECTIVE = 10
_ROWS_A_TERM = 10


@dataclass(frozen=True, repr=False)
class PolicyValues(Displayed):
    """`table` has each policy's doubly robust `mean` outcome, from `low` to `high`.

    Beside it are the `inverse_propensity` and `self_normalised` estimates, and the `effective_n`.
    """

    table: pd.DataFrame
    rows: int
    log_mean: float
    doubts: list[str]
    assumptions: list[str]
    notes: list[str]
    _scale: Scale

    def _parts(self, pictures: bool) -> tuple[list[str], list[Section]]:
        scale, table = self._scale, self.table
        columns = {
            "policy": table.index,
            "good outcomes" if scale.percent else "mean": scale.intervals(table.iloc[:, :3]),
            "inverse propensity": table["inverse_propensity"].map(scale.number).array,
            "self-normalised": table["self_normalised"].map(scale.number).array,
            "effective rows": table["effective_n"].map("{:,.0f}".format).array,
        }
        text = (
            f"The log itself gave {scale.number(self.log_mean)}. The first estimate is doubly "
            "robust, with a 95% interval."
        )
        section = Section("Each policy", [text, " ".join(self.assumptions)], pd.DataFrame(columns))
        return ([*opening_doubts(self.doubts), *self.notes], [section])


def evaluate_policy(
    data: Data,
    policies: Mapping[str, Any],
    *,
    treatment: str,
    outcome: str,
    context: Names = (),
    good: Any = None,
    strata: Names = (),
    cluster: str | None = None,
    patient: str | None = None,
    propensity: str | None = None,
    confounders: Names = (),
    time: str | None = None,
    at: float | None = None,
    event: Any = None,
    missing: Codes = None,
    exclude: Names = (),
    decimal: str | None = None,
) -> PolicyValues:
    """Estimate each policy's mean outcome from a log, whose rows are in the order of time.

    A policy is an arm, a dictionary of arms' chances, or a function of `context` columns that
    returns either. `propensity` names the chance of the arm that each row got. The rest of the
    design is named as for `scmsim.attacks.audit`.

    >>> log = pd.DataFrame({"age": [50, 70] * 100, "rx": ["a", "a", "b", "b"] * 50, "p": 0.5})
    >>> log["y"] = 1 * ((log["age"] > 60) == (log["rx"] == "b"))
    >>> policies = {"by age": lambda age: "b" if age > 60 else "a", "always a": "a"}
    >>> roles = {"treatment": "rx", "outcome": "y", "propensity": "p", "context": ["age"]}
    >>> evaluate_policy(log, policies, **roles).table["mean"].round(2).tolist()
    [1.0, 0.5]
    """
    request, columns = Request.of(locals()), name_list(context, "context")
    if not isinstance(policies, Mapping) or not policies:
        raise ScmsimError("Give a dictionary of named policies, as in {'mine': lambda age: ...}.")
    sheet = read_table(data, [*request.columns, *columns], decimal)
    trial = with_covariates(read_trial(sheet, request), columns)
    Leaks(trial).refuse(columns, "context")
    chances = {
        name: chances_under(name, policy, trial, columns) for name, policy in policies.items()
    }
    for name, own in chances.items():
        require_support(name, own, trial)
    doubts, outcomes = (
        raise_doubts(trial, also=[drifting_arm]),
        LoggedOutcomes(trial, _terms(trial)),
    )
    table = pd.DataFrame(map(outcomes.value_of, chances.values()), pd.Index(chances, name="policy"))
    if trial.outcomes.is_rate:
        table[["mean", "low", "high"]] = table[["mean", "low", "high"]].clip(0, 1)
    cautions = [
        f"The log's weights for {name!r} are worth only {count:.1f} rows, so its figures are rough."
        for name, count in table.pop("stabilised_n").items()
        if count < FEWEST_EFFECTIVE
    ]
    if outcomes.drifts:
        cautions.append(
            "Outcomes change along the log together with the chances, so all rows count alike. If "
            "an agent chose the arms, the intervals may then be too narrow."
        )
    for caution in cautions:
        warn(caution)
    read = f"{len(trial):,} rows; {trial.outcomes.meaning}. {left_out_text(trial.left_out)}"
    notes, mean = [*cautions, read, *trial.all_notes], float(trial.outcomes.values.mean())
    return PolicyValues(
        table, len(trial), mean, doubts, assumptions(trial), notes, trial.outcomes.scale
    )


def _terms(trial: Trial) -> Array:
    """Any terms give a valid estimate, so a short log drops the last ones."""
    request = trial.origin.request
    adjusted = {
        n: covariate_of(trial.origin.column(n))
        for n in request.confounders or request.strata * trial.design.is_observational
    }
    if trial.design.stratum is not None and trial.design.stratum.max() < 100:
        labels = range(trial.design.stratum.max() + 1)
        adjusted["the stratum"] = Covariate(trial.design.stratum, True, labels)
    terms = terms_of({**adjusted, **trial.covariates}, len(trial))
    return np.asarray(terms)[:, : len(trial) // len(trial.arms) // _ROWS_A_TERM]
