"""What fixed policies would have achieved on the patients of a log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import pandas as pd

from scmsim.data.doubts.chances import ON_UNSTABLE, UNSTABLE
from scmsim.data.doubts.raising import settled_trial
from scmsim.data.encoding import terms_of
from scmsim.data.leaks import Leaks
from scmsim.data.main_effect.report import assumptions, minor_doubts
from scmsim.data.reading import with_covariates
from scmsim.data.request import DesignArguments, Names, Request, takes_design
from scmsim.data.scores import Scores
from scmsim.data.survival import require_full_follow_up
from scmsim.data.trial import Covariate, Trial
from scmsim.errors import ScmsimError, name_list, warn
from scmsim.io.amounts import Scale, left_out_text
from scmsim.io.sections import Displayed, Section
from scmsim.offpolicy.policies import chances_under
from scmsim.offpolicy.policy_value import value_of
from scmsim.offpolicy.support import require_support
from scmsim.tables.sheet import Data

FEWEST_EFFECTIVE = 10
_ROWS_A_TERM, _MOST_STRATA = 10, 100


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
        return ([*self.notes, *minor_doubts(self.doubts)], [section])


@takes_design
def evaluate_policy(
    data: Data,
    policies: Mapping[str, Any],
    *,
    treatment: str,
    outcome: str,
    context: Names = (),
    **design: Unpack[DesignArguments],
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
    columns = name_list(context, "context")
    request = Request.of(treatment, outcome, design, context=columns)
    if not isinstance(policies, Mapping) or not policies:
        raise ScmsimError("Give a dictionary of named policies, as in {'mine': lambda age: ...}.")
    trial = with_covariates(settled_trial(data, request), columns)
    require_full_follow_up(trial, "evaluate_policy")
    Leaks(trial).refuse(columns, "context")
    chances = {
        name: chances_under(name, policy, trial, columns) for name, policy in policies.items()
    }
    for name, own in chances.items():
        require_support(name, own, trial)
    scores = _scores(trial)
    values = [value_of(scores, own) for own in chances.values()]
    table = pd.DataFrame(values, pd.Index(chances, name="policy"))
    if (unstable := table.pop("is_unstable")).any():
        raise ScmsimError(f"{unstable.idxmax()!r} cannot be valued. {UNSTABLE} {ON_UNSTABLE}")
    cautions = [
        f"The log's weights for {name!r} are worth only {count:.1f} rows, so its interval is wide."
        for name, count in table.pop("stabilised_n").items()
        if count < FEWEST_EFFECTIVE
    ]
    for caution in cautions:
        warn(caution)
    read = f"{len(trial):,} rows; {trial.outcomes.meaning}. {left_out_text(trial.left_out)}"
    notes, mean = [*cautions, read, *trial.all_notes], float(trial.outcomes.values.mean())
    return PolicyValues(
        table, len(trial), mean, list(trial.doubts), assumptions(trial), notes, trial.outcomes.scale
    )


def _scores(trial: Trial) -> Scores:
    """Each row is a decision. In a randomised log the outcome model also reads the context."""
    design = replace(trial.design, patient=None)
    if trial.covariates and not (design.is_observational or trial.origin.request.confounders):
        covariates = dict(trial.covariates)
        if 0 < trial.strata.max() < _MOST_STRATA:
            labels = range(trial.strata.max() + 1)
            covariates = {"the stratum": Covariate(trial.strata, True, labels)} | covariates
        # Any terms give a valid estimate, so a short log drops the last ones.
        most = len(trial) // len(trial.arms) // _ROWS_A_TERM
        design = replace(design, terms=terms_of(covariates, len(trial)).iloc[:, :most])
    return Scores(replace(trial, design=design), trial.outcomes.values)
