"""A real trial's main effect, who benefits, and whose decision a measurement error could change."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scmsim.auditing import report
from scmsim.auditing.findings import Findings
from scmsim.auditing.measurement import checked_threshold, starting_errors
from scmsim.auditing.search import UNKNOWN, Certifier, Search, obstacle_to_search, search
from scmsim.data.doubts.assignment import unclear_control
from scmsim.data.doubts.chances import unstable_weights
from scmsim.data.doubts.outcome import has_direction, named_for_a_harm
from scmsim.data.doubts.raising import settled_trial
from scmsim.data.features import with_features
from scmsim.data.leaks import Leaks
from scmsim.data.main_effect.balance import balance_table, overlap_table
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.main_effect.report import assumptions
from scmsim.data.main_effect.subgroups import subgroup_table
from scmsim.data.request import Request
from scmsim.data.survival import require_full_follow_up
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError, name_list, require_known, whole_number
from scmsim.io.files import write_table
from scmsim.io.outputs import replacing_own, require_replaceable
from scmsim.io.sections import Displayed, Section, write_html
from scmsim.nets.estimator import MODELS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Audit(Findings, Displayed):
    """What `audit` found. An effect is positive where the treated arm does better."""

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The patients' effects, by whether their decisions are certified."""
        from scmsim.auditing.plots import effects_picture
        from scmsim.io.figures import saved

        if not self._has_decisions:
            raise ScmsimError(f"There are no patients' effects to draw. {self.notes[-1]}")
        return saved(effects_picture(self), path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file, without identifiers."""
        sections = report.sections(self, most_rows=200, pictures=True)
        with replacing_own(path, self._trial.origin.digest):
            write_html(path, "Audit of a trial", report.lead(self), sections, private=True)

    def write_patients(self, path: str | os.PathLike[str]) -> None:
        """Write `patients` as a .csv or .xlsx file, with each change in words."""
        table = self.patients.set_axis(self._row_numbers)
        if "change" in table:
            table["change"] = table["change"].map(report.change_text)
        with replacing_own(path, self._trial.origin.digest):
            write_table(table.reset_index(allow_duplicates=True), path, private=True)

    def write_starting_errors(self, path: str | os.PathLike[str]) -> None:
        """Write a guess at the measurement errors, to be corrected and passed as `errors`."""
        with replacing_own(path, self._trial.origin.digest):
            write_table(starting_errors(self._trial.frame), path, private=True)

    def _parts(self, pictures: bool) -> tuple[list[str], list[Section]]:
        sections = report.sections(self, most_rows=8, pictures=pictures)
        return (report.lead(self), sections)


def audited(
    arguments: dict[str, Any], request: Request, certify: Certifier, caveats: list[str]
) -> Audit:
    """`arguments` are those of `scmsim.attacks.audit`. The `caveats` are about certificates."""
    model = arguments["model"]
    errors = arguments["errors"]
    seed = whole_number(arguments["seed"], "seed", 0)
    require_known(model, MODELS, "model")
    delta = _threshold(
        *(arguments[name] for name in ("threshold", "cost_of_treating", "cost_of_not_treating"))
    )
    prespecified = name_list(arguments["subgroups"], "subgroups")
    searches = unclear_control, named_for_a_harm, unstable_weights
    trial = settled_trial(arguments["data"], replace(request, context=prespecified), searches)
    trial, left_out = with_features(trial)
    Leaks(trial).refuse(prespecified, "subgroups")
    if prespecified:
        require_full_follow_up(trial, "subgroups=")
    if trial.outcomes.is_rate and abs(delta) >= 1:
        raise ScmsimError(
            f"The threshold is {delta:g}, but an effect on a rate lies between -1 and 1. Give 5 "
            "percentage points as 0.05, and let treating cost less than not treating."
        )
    main, observational = MainEffect(trial), trial.design.is_observational
    by_subgroup = subgroup_table(main, prespecified)
    notes, decides = trial.all_notes, has_direction(request)
    if obstacle := obstacle_to_search(trial, seed):
        found = Search.not_made(len(trial))
        notes.append(f"The search for who benefits was not made, as {obstacle}.")
    else:
        found = search(trial, errors, left_out, delta, model, seed, arguments["progress"], certify)
        if decides:
            notes += [*report.search_cautions(errors is None), *caveats]
        else:
            found = found.without_decisions()
            notes.append(
                "No decisions were made, as that needs to know which outcome is good. Name it with "
                "good= (--good)."
            )
    return Audit(
        average_effect=found.average_effect or (main.gain() if len(trial.arms) == 2 else UNKNOWN),
        arms=main.arms,
        contrasts=main.contrasts,
        subgroups=by_subgroup,
        estimates=main.estimates if observational else None,
        overlap=overlap_table(trial) if observational else None,
        balance=balance_table(trial) if observational else None,
        variation_p_value=found.variation_p_value,
        features=found.features,
        subgroup=found.subgroup,
        patients=_named(found.patients, trial, request.patient),
        threshold=delta,
        errors=found.errors,
        left_out=left_out,
        doubts=list(trial.doubts),
        assumptions=assumptions(trial),
        notes=notes,
        _main=main,
        _arguments=arguments,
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


def _named(patients: pd.DataFrame, trial: Trial, identifier: Sequence[str]) -> pd.DataFrame:
    """With the one column that the user named as `patient`."""
    sheet = trial.origin.sheet
    patients.insert(0, "arm", np.array(trial.arms, object)[trial.arm])
    for place in map(sheet.position, identifier):
        name, cells = sheet.names[place], sheet.frame.iloc[:, place].to_numpy()
        patients.insert(0, f"their {name}" if name in patients else name, cells[trial.origin.kept])
    return patients.set_axis(trial.frame.index)


def require_room(found: Audit, paths: Iterable[str | os.PathLike[str]]) -> None:
    """Before any of several files is written."""
    for path in paths:
        require_replaceable(path, found._trial.origin.digest)


def as_document(found: Audit) -> dict[str, Any]:
    """What `scmsim audit --json` prints."""
    subgroup, counts = found.subgroup, Counter(found.patients.get("status", ()))
    control, *others = found._trial.arms
    intervals = {
        name: getattr(subgroup, name)._asdict() for name in ("inside", "outside", "difference")
    }
    return {
        "rows": len(found.patients),
        "arms": {"treated": others[0] if len(others) == 1 else others, "control": control},
        "doubts": found.doubts,
        "assumptions": found.assumptions,
        "by_arm": found.arms,
        "contrasts": found.contrasts.reset_index().to_dict("records"),
        "subgroups": found.subgroups.to_dict("records"),
        "estimates": found.estimates,
        "overlap": found.overlap,
        "balance": found.balance,
        "supported": sum(found.patients.get("supported", ())),
        "good": found._trial.outcomes.meaning,
        "average_effect": found.average_effect._asdict(),
        "variation": {"p_value": found.variation_p_value},
        "features": found.features,
        "subgroup": {"rule": subgroup.rule, "held_out": subgroup.held_out, **intervals},
        "threshold": found.threshold,
        "patients": {name: counts.get(name, 0) for name in ("certified", "flagged", "undecided")},
        "errors": found.errors,
        "left_out": {"rows": found._trial.left_out, "columns": found.left_out},
        "notes": found.notes,
    }
