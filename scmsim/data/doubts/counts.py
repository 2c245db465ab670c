"""The sign that each row of a table counts several patients."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from scmsim.data.covariates import joint_codes, numbers_or_none
from scmsim.data.doubts.sign import Sign, Verdict, option, unexplained_columns
from scmsim.data.names import names_a_harm, words_of
from scmsim.data.trial import Trial
from scmsim.model.domain import Array
from scmsim.tables.sheet import Sheet

COUNTING_WORDS = {
    "freq",
    "frequency",
    "count",
    "counts",
    "n",
    "num",
    "number",
    "total",
    "of",
    "patients",
}
COUNTING_WORDS |= {"cases", "subjects", "participants", "people", "persons", "pts", "fweight", "fw"}
_TOTALS = {"n", "total", "patients", "trials", "size", "randomised", "randomized", "of", "number"}
_EVENTS = {"r", "k", "x", "y", "successes", "responders", "responses", "cases", "cured"}
_MOST_COLUMNS = 12


def counted_rows(trial: Trial) -> Iterator[Sign]:
    request = trial.origin.request
    roles = [*request.columns, *request.baseline, *request.actors]
    if "weights" not in request.stated and (name := counting_column(trial.origin.sheet, roles)):
        reading = {"with each row counted so often": {"weights": name}}
        remedy = f"If it is, pass {option('weights', name)}. If not, pass {option('weights', [])}."
        yield Sign(on_counts(name), reading, remedy, Verdict.ASK)


def events_out_of_totals(trial: Trial) -> Iterator[Sign]:
    request, events = trial.origin.request, trial.outcomes.values
    is_named = names_a_harm(request.outcome) or _EVENTS & set(words_of(request.outcome))
    is_denied = "weights" in request.stated and request.weights is None
    if trial.outcomes.is_rate or is_denied or not (is_named and _are_counts(events)):
        return
    weights = [trial.origin.column(request.weights)] if request.weights else []
    for column in (*weights, *unexplained_columns(trial)):
        totals = numbers_or_none(column) if set(words_of(column.name) or "?") <= _TOTALS else None
        # In a table of how many patients had each outcome, every arm has the same few outcomes.
        is_tally = (
            bool(weights)
            and len(np.unique(events)) <= len(set(zip(trial.arm, events, strict=True))) / 1.8
        )
        if totals is not None and np.ptp(totals) and (events <= totals).all() and not is_tally:
            yield Sign(
                f"{request.outcome!r} looks like a count of events out of {column.name!r}, and a "
                "mean of such counts ignores the size of each group.",
                {},
                "Give each group a row for those with the event and one for those without, and "
                "name the column that counts them with weights= (--weights). If each row is one "
                f"patient, pass {option('weights', [])}.",
                Verdict.ASK,
            )
            return


def _are_counts(numbers: Array) -> bool:
    return bool(((numbers >= 0) & (numbers % 1 == 0)).all())


def on_counts(name: str) -> str:
    return f"Each row is another combination of values, and {name!r} looks like its count."


def counting_column(sheet: Sheet, roles: Collection[str]) -> str | None:
    """A column of whole numbers without a role, beside which the rows are a table's cells."""
    if len(sheet.names) > _MOST_COLUMNS:
        return None
    taken = {sheet.position(name) for name in roles if sheet.has(name)}
    columns = {p: sheet.column(name, p) for p, name in enumerate(sheet.names) if name}
    for place in sorted(columns.keys() - taken):
        # A row's number, or a share beside the count, is no part of its cell.
        cells = [
            c
            for p, c in columns.items()
            if p != place and (p in taken or len(c.distinct) <= len(sheet) / 2)
        ]
        words = set(words_of(sheet.names[place]))
        is_named, size = (
            bool(words) and words <= COUNTING_WORDS,
            math.prod(len(c.distinct) for c in cells),
        )
        is_full = len(sheet) >= 8 and size <= 1.25 * len(sheet) and len(cells) == len(columns) - 1
        is_tabled = all(len(cell.distinct) <= max(0.75 * len(sheet), 3) for cell in cells)
        if not (is_tabled and (is_named or is_full)) or len(columns[place].distinct) < 2:
            continue
        counts = numbers_or_none(columns[place])
        repeats = np.bincount(joint_codes([c.codes for c in cells]))
        # Several tables may be stacked, without a column that tells them apart.
        is_stacked = is_named and len(repeats) >= 4 and not np.ptp(repeats)
        if counts is None or not _are_counts(counts) or not (repeats.max() == 1 or is_stacked):
            continue
        is_numbering = len(columns[place].distinct) == len(sheet) > counts.max() - counts.min()
        if not is_numbering:
            return sheet.names[place]
    return None
