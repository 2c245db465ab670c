"""Signs that rows are not independent: repeated patients, repeated rows, and clusters."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scmsim.data.covariates import is_identifier, joint_codes
from scmsim.data.doubts.sign import Sign, option, unexplained_columns
from scmsim.data.folds import own_generator
from scmsim.data.names import names_a_patient, names_a_place, surely_names_a_patient
from scmsim.data.trial import Trial
from scmsim.errors import listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

_VARIED = 10


def grouping_signs(trial: Trial) -> Iterator[Sign]:
    """At most one for patients, and one for clusters."""
    request, columns = trial.origin.request, unexplained_columns(trial)
    if request.cluster is not None:
        return
    unit = trial.unit
    if not request.patient and (
        sign := _repeated_patients(trial, columns) or _repeated_rows(trial, columns)
    ):
        yield sign
        (names,) = (reading["patient"] for reading in sign.readings.values())
        unit = joint_codes([trial.origin.column(name).codes for name in names])
    first = np.unique(unit, return_index=True)[1]
    groups = [c for c in columns if _holds_one_arm_each(c, first, trial.arm)]
    if groups:
        column = max(groups, key=lambda each: (names_a_place(each.name), len(each.distinct)))
        yield Sign(
            f"All patients with one value of {column.name!r} have the same arm. If whole groups "
            "were randomised, the intervals here are too narrow.",
            {f"with {column.name!r} as clusters": {"cluster": column.name}},
            f"If they were, pass {option('cluster', column.name)}. If it was recorded after "
            f"treatment, pass {option('exclude', [column.name])}.",
        )


def _repeated_patients(trial: Trial, columns: list[Column]) -> Sign | None:
    others = [*columns, *map(trial.origin.column, trial.origin.request.strata)]
    places = [column for column in others if names_a_place(column.name)]
    for column in columns:
        rows, patients = int((~column.missing).sum()), len(column.distinct)
        if not (
            names_a_patient(column.name) and patients < rows and _is_of_patients(column, trial)
        ):
            continue
        # Sites often number their patients from 1 each.
        if not any(joint_codes([column.codes, p.codes]).max() + 1 == len(trial) for p in places):
            return Sign(
                f"{column.name!r} has {patients:,} values in {rows:,} rows. If a patient has "
                "several rows, the intervals here take them for different patients.",
                {f"with {column.name!r} as the patient": {"patient": (column.name,)}},
                f"If so, pass {option('patient', column.name)}, or remove rows that were entered "
                f"twice. If it is no patient's number, pass {option('exclude', [column.name])}.",
            )
    return None


def _is_of_patients(column: Column, trial: Trial) -> bool:
    """A patient keeps one arm, but in a crossover, where the name must then leave no doubt."""
    count = len(column.distinct)
    if surely_names_a_patient(column.name):
        return count >= 4
    # A code such as visit_no or drug_id has too few values.
    pairs = joint_codes([column.codes, trial.arm]).max() + 1
    return bool(count >= max(_VARIED, len(trial) ** 0.5 / 2) and pairs <= 1.05 * (count + 1))


def _repeated_rows(trial: Trial, columns: list[Column]) -> Sign | None:
    """Rows agree on their varied columns and their arm far more often than chance has it."""
    baseline = [c for c in columns if len(c.distinct) >= _VARIED and not is_identifier(c)]
    outcome = trial.origin.column(trial.origin.outcome)
    generator = own_generator(0, "repeats")

    def repeats(codes: list[Array]) -> int:
        return len(trial) - 1 - int(joint_codes(codes).max())

    for varied in filter(None, (baseline, [*baseline, outcome])):
        codes, arm = [c.codes for c in varied], trial.arm
        found = repeats([*codes, arm])
        if found < max(5, len(trial) / 50):
            continue
        # Rows that agree by chance have the same arm by chance, whatever ties the columns together.
        expected = repeats([*codes, generator.permutation(arm)])
        across_arms = repeats(codes) - found
        is_rare = repeats([generator.permutation(c) for c in (*codes, arm)]) < found / 2
        if (
            is_rare
            and across_arms < found / 10
            and found - expected > 3 * (repeats(codes) - expected) ** 0.5
        ):
            names = tuple(c.name for c in varied)
            if varied is baseline and len(baseline) == 1:
                continue  # One column alone is a group, which the test for clusters finds.
            return Sign(
                f"{found:,} of {len(trial):,} rows repeat another's arm and {listing(names, 5)}. "
                "If they are the same patients, the intervals here are too narrow.",
                {"with such rows as one patient": {"patient": (*names, trial.origin.treatment)}},
                "Remove rows that were entered twice, or number the patients in a column and name "
                "it with patient= (--patient).",
            )
    return None


def _holds_one_arm_each(column: Column, rows: Array, arm: Array) -> bool:
    """Among `rows`, which are one for each patient. A few may have been recorded wrongly."""
    rows = rows[~column.missing[rows]]
    if not 0 < 1.5 * len(column.distinct) <= len(rows):
        return False
    counts = pd.DataFrame({"group": column.labels.codes[rows], "arm": arm[rows]}).value_counts()
    usual = counts[~counts.index.get_level_values("group").duplicated()]
    groups_by_arm = np.bincount(usual.index.get_level_values("arm"), minlength=arm.max() + 1)
    # A dose has one value for all controls, and so is no cluster.
    enough = names_a_place(column.name) or groups_by_arm.min() >= 2
    shared, strays = len(rows) - len(usual), len(rows) - usual.sum()
    minority = 1 - np.bincount(arm[rows]).max() / len(rows)
    return bool(enough and shared * minority >= 7 and strays <= 0.05 * shared * minority)
