"""Signs that rows are not independent: repeated patients, repeated rows, and clusters."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy

from scmsim.data.covariates import is_identifier, joint_codes, numbers_or_none
from scmsim.data.doubts.assignment import is_said_to_be_simple
from scmsim.data.doubts.sign import Sign, Verdict, option, unexplained_columns
from scmsim.data.folds import own_generator
from scmsim.data.names import names_a_patient, names_a_place, surely_names_a_patient, words_of
from scmsim.data.trial import Trial
from scmsim.errors import listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

_VARIED, _MOST_PERIODS = 10, 60


def repeated_patients(trial: Trial) -> Iterator[Sign]:
    """An excluded column counts too, if it plainly numbers the patients."""
    request = trial.origin.request
    if request.cluster is None and request.weights is None and "patient" not in request.stated:
        columns = unexplained_columns(trial, [*filter(surely_names_a_patient, request.exclude)])
        if sign := _repeated_patients(trial, columns) or _repeated_rows(trial, columns):
            yield sign


def clusters(trial: Trial) -> Iterator[Sign]:
    request = trial.origin.request
    if "cluster" in request.stated:
        return
    columns = unexplained_columns(trial, [*filter(_names_a_group, request.exclude)])
    first = np.unique(trial.unit, return_index=True)[1]
    if request.weights:  # The patients whom one row counts are alike in every column.
        first = np.unique(trial.origin.sheet.frame.index[trial.origin.kept], return_index=True)[1]
    groups = [c for c in columns if _holds_one_arm_each(c, first, trial.arm)]
    if not groups:
        yield from _repetitions(trial, columns)
        yield from _clusters_over_time(trial, columns, first)
        return
    column = max(groups, key=lambda each: (_names_a_group(each.name), len(each.distinct)))
    is_plain = _names_a_group(column.name) and len(column.distinct) >= 2 * len(trial.arms)
    if is_plain or not is_said_to_be_simple(trial):
        yield Sign(
            f"All patients with one value of {column.name!r} have the same arm, as when whole "
            "groups are randomised.",
            {f"with {column.name!r} as clusters": {"cluster": column.name}},
            f"If they were, pass {option('cluster', column.name)}. If not, pass "
            f"{option('cluster', [])}.",
            Verdict.TAKE if is_plain else Verdict.ASK_IF_IT_MATTERS,
        )


def _repetitions(trial: Trial, columns: list[Column]) -> Iterator[Sign]:
    """A study's log may hold several repetitions, each in a world of its own."""
    for column in (each for each in columns if words_of(each.name) == ["repetition"]):
        rows = pd.DataFrame({"arm": trial.arm, "group": column.codes, "y": trial.outcomes.values})
        by_arm, by_group = (rows.groupby(keys)["y"] for keys in (["arm"], ["arm", "group"]))
        total, within = (
            ((rows["y"] - each.transform("mean")) ** 2).sum() for each in (by_arm, by_group)
        )
        between, left = by_group.ngroups - by_arm.ngroups, len(rows) - by_group.ngroups
        if min(between, left) > 0 and (
            total - within
        ) * left > within * between * scipy.stats.f.isf(1e-3, between, left):
            yield Sign(
                f"The arms' outcomes differ between the values of {column.name!r}.",
                {f"with {column.name!r} as clusters": {"cluster": column.name}},
                f"To average over the worlds, pass {option('cluster', column.name)}. For just "
                f"these, pass {option('cluster', [])}.",
                Verdict.TAKE,
            )


def _clusters_over_time(trial: Trial, columns: list[Column], rows: Array) -> Iterator[Sign]:
    """In a stepped wedge or a cluster crossover, each group has one arm at a time."""
    named = [*columns, *map(trial.origin.column, trial.origin.request.strata)]
    periods = list(filter(_may_be_periods, named))
    for group, period in itertools.product(
        filter(lambda c: _names_a_group(c.name), named), periods
    ):
        cells = joint_codes([group.codes, period.codes])
        # A dose settles the arm without any group.
        is_plain = _strays(period.codes[rows], trial.arm[rows]) > 0.05 * len(rows)
        if is_plain and _are_pure(cells[rows], trial.arm[rows]):
            yield Sign(
                f"All patients with one {group.name!r} and {period.name!r} have the same arm, as "
                "in a stepped wedge or a cluster crossover.",
                {f"with {group.name!r} as clusters": {"cluster": group.name}},
                f"If so, pass {option('cluster', group.name)} and "
                f"{option('strata', [period.name])}. If not, pass {option('cluster', [])}.",
                Verdict.ASK,
            )
            return


def _may_be_periods(column: Column) -> bool:
    """The chance of a row's own arm, which also settles that arm within a site, is a fraction."""
    numbers = numbers_or_none(column)
    return 1 < len(column.distinct) <= _MOST_PERIODS and (
        numbers is None or not (numbers % 1 > 0).any()
    )


def _names_a_group(name: str) -> bool:
    return names_a_place(name) or words_of(name)[1:] == ["id"]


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
                f"{column.name!r} has {patients:,} values in {rows:,} rows, as when a patient "
                "has several.",
                {f"with {column.name!r} as the patient": {"patient": (column.name,)}},
                f"If so, pass {option('patient', column.name)}, or remove rows that were entered "
                f"twice. If each row is another patient, pass {option('patient', [])}.",
                Verdict.TAKE if surely_names_a_patient(column.name) else Verdict.ASK_IF_IT_MATTERS,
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
                "If they are the same patients, the intervals are too narrow.",
                {"with such rows as one patient": {"patient": (*names, trial.origin.treatment)}},
                "Remove rows that were entered twice, or number the patients in a column and name "
                "it with patient= (--patient). If each row is another patient, pass "
                f"{option('patient', [])}.",
            )
    return None


def _holds_one_arm_each(column: Column, rows: Array, arm: Array) -> bool:
    """Among `rows`, which are one for each patient. A few may have been recorded wrongly."""
    rows = rows[~column.missing[rows]]
    if not 0 < 1.5 * len(column.distinct) <= len(rows):
        return False
    groups, arm = column.labels.codes[rows], arm[rows]
    usual = _usual_arms(groups, arm).index.get_level_values("arm")
    # A dose has one value for all controls, and so is no cluster.
    enough = names_a_place(column.name) or np.bincount(usual, minlength=arm.max() + 1).min() >= 2
    return bool(enough and _are_pure(groups, arm))


def _are_pure(groups: Array, arm: Array) -> bool:
    shared = len(arm) - len(np.unique(groups))
    by_chance = shared * (1 - np.bincount(arm).max() / len(arm))
    return bool(by_chance >= 7 and _strays(groups, arm) <= 0.05 * by_chance)


def _strays(groups: Array, arm: Array) -> int:
    return len(arm) - int(_usual_arms(groups, arm).sum())


def _usual_arms(groups: Array, arm: Array) -> pd.Series:
    """The count of each group's commonest arm."""
    counts = pd.DataFrame({"group": groups, "arm": arm}).value_counts()
    return counts[~counts.index.get_level_values("group").duplicated()]
