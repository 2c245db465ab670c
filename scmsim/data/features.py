"""The two arms and the features of a trial's table, and why any other column is left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scmsim.data.reading import Outcomes, TrialTable, covariate_of, require_distinct
from scmsim.errors import ScmsimError, listing
from scmsim.io.columns import Column, key_of
from scmsim.trial.blinding import leak, refuse_leaks, unevenness

FEWEST_IN_AN_ARM = 40
_MOST_LABELS = 50
_MOSTLY_EMPTY = 0.8
_NAMES_A_PATIENT = re.compile(
    r"(.*[ _.-])?(u?subj|p|pt|pat|patient|subject|record|case)?[ _.-]?(id|idnum|no|nr)([ _.-].*)?"
    r"|rownames|index|unnamed.*|patient|subject|name|mrn"
)


@dataclass(frozen=True)
class AuditTable:
    """`features` has the patients of the two arms, under their rows' numbers in the file."""

    features: pd.DataFrame
    identifiers: pd.DataFrame
    treated: NDArray[Any]
    outcomes: Outcomes
    arms: tuple[Any, Any]
    rows_left_out: dict[str, int]
    columns_left_out: dict[str, str]
    uneven: list[str]


def audit_table(
    table: TrialTable,
    arms: Sequence[Any] | None,
    named: Sequence[str] | None,
    exclude: Sequence[str],
) -> AuditTable:
    sheet, (treated, control) = table.sheet, _two_arms(table, arms)
    kept = np.isin(table.arm, (treated, control))
    require_distinct(sheet, [table.treatment, table.outcome, *(named or ()), *exclude])
    refuse_leaks(sheet, table.treatment, table.outcome, named or (), "features")
    roles = set(map(sheet.position, (table.treatment, table.outcome)))
    excluded, wanted = (set(map(sheet.position, names)) for names in (exclude, named or ()))
    assigned, observed = sheet.column(table.treatment), sheet.column(table.outcome)
    features, identifiers, left_out, uneven = {}, {}, {}, []
    for place, name in enumerate(sheet.names):
        if place in roles:
            continue
        whole = Column.of(sheet, name or f"column {place + 1}", sheet.frame.iloc[:, place])
        column, reason = whole.only(table.kept).only(kept), None
        if place not in wanted and (not name or _is_identifier(whole)) and not whole.missing.all():
            identifiers[whole.name] = sheet.frame.iloc[:, place].to_numpy()[table.kept][kept]
            reason = "it identifies patients" if name else "it has no name"
        elif place in excluded or (named is not None and place not in wanted):
            reason = "as asked"
        elif place not in wanted:
            reason = _unfit(column) or leak(whole, assigned, observed)
        if reason:
            left_out[whole.name] = reason
            continue
        sheet.position(name)  # Two columns of one name are an error.
        features[name] = _values(column)
        if unevenness(column, table.arm[kept]) < 0.05 / len(sheet.names):
            uneven.append(name)
    if not features:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in left_out.items())
        raise ScmsimError(
            f"No column of {sheet.name} can serve as a feature ({reasons or 'none'})."
        )
    rows = (
        sheet.frame.index[table.kept][kept].set_names("row")
        if sheet.frame.index.nlevels == 1
        else None
    )
    others = {"in another arm": int((~kept).sum())} if not kept.all() else {}
    outcomes = replace(table.outcomes, values=table.outcomes.values[kept])
    if not np.ptp(outcomes.values):
        raise ScmsimError(f"{table.outcome!r} is the same for every patient of these two arms.")
    return AuditTable(
        pd.DataFrame(features, rows),
        pd.DataFrame(identifiers, rows),
        1.0 * (table.arm[kept] == treated),
        outcomes,
        (table.arms.values[treated], table.arms.values[control]),
        table.left_out | others,
        left_out,
        uneven,
    )


def _two_arms(table: TrialTable, arms: Sequence[Any] | None) -> list[int]:
    known, counts = table.arms, np.bincount(table.arm)
    codes: list[Any] = [1, 0] * (len(counts) == 2)
    if arms is not None:
        codes = [] if isinstance(arms, str) else [known.find(key_of(arm)) for arm in arms]
    if len(codes) != 2 or None in codes or codes[0] == codes[1]:
        raise ScmsimError(
            f"{table.treatment!r} has the arms {listing(known.values)}. Name two of them with "
            "arms=(treated, control), or --arms TREATED,CONTROL."
        )
    for code in codes:
        if counts[code] < FEWEST_IN_AN_ARM:
            raise ScmsimError(
                f"An audit needs {FEWEST_IN_AN_ARM} patients in each arm, and "
                f"{known.values[code]!r} has {counts[code]}."
            )
    return codes


def _is_identifier(column: Column) -> bool:
    """By its name, or because it is text or whole numbers in a run that never repeat."""
    known = column.codes[~column.missing]
    if _NAMES_A_PATIENT.fullmatch(column.name.casefold()) and 2 * len(column.distinct) > len(known):
        return True
    if len(column.distinct) < max(len(known), _MOST_LABELS):
        return False
    if not column.is_numeric:
        return True
    numbers = pd.to_numeric(pd.Series(column.distinct[known]), errors="coerce")
    in_a_run = numbers.is_monotonic_increasing or numbers.max() - numbers.min() < 10 * len(known)
    return bool((numbers % 1 == 0).all() and in_a_run)


def _unfit(column: Column) -> str | None:
    if column.missing.mean() > _MOSTLY_EMPTY:
        return f"it is {column.missing.mean():.0%} empty"
    if not column.is_numeric and len(column.labels.keys) > _MOST_LABELS:
        return f"it has {len(column.labels.keys):,} different labels, as free text or dates do"
    if len(column.distinct) + column.missing.any() < 2:
        return "it is the same for all"
    return None


def _values(column: Column) -> Any:
    covariate = covariate_of(column)
    if not covariate.labelled:
        return covariate.values
    return pd.Categorical.from_codes(covariate.values, list(map(str, covariate.labels)))
