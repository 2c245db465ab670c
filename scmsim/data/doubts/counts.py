"""The sign that each row of a table counts several patients."""

import math
from collections.abc import Collection, Iterator

from scmsim.data.covariates import joint_codes, numbers_or_none
from scmsim.data.doubts.sign import Sign, Verdict, option
from scmsim.data.names import words_of
from scmsim.data.trial import Trial
from scmsim.tables.sheet import Sheet

_COUNTS = {"freq", "frequency", "count", "counts", "n", "num", "number", "total", "of", "patients"}
_COUNTS |= {"cases", "subjects", "participants", "people", "persons", "pts", "fweight", "fw"}
_MOST_COLUMNS = 12


def counted_rows(trial: Trial) -> Iterator[Sign]:
    request = trial.origin.request
    roles = [*request.columns, *request.baseline, *request.actors]
    if "weights" not in request.stated and (name := counting_column(trial.origin.sheet, roles)):
        reading = {"with each row counted so often": {"weights": name}}
        remedy = f"If it is, pass {option('weights', name)}. If not, pass {option('weights', [])}."
        yield Sign(on_counts(name), reading, remedy, Verdict.ASK)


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
        is_named, size = bool(words) and words <= _COUNTS, math.prod(len(c.distinct) for c in cells)
        is_full = len(sheet) >= 8 and size <= 1.25 * len(sheet) and len(cells) == len(columns) - 1
        is_tabled = all(len(cell.distinct) <= max(0.75 * len(sheet), 3) for cell in cells)
        if not (is_tabled and (is_named or is_full)) or len(columns[place].distinct) < 2:
            continue
        counts, kinds = (
            numbers_or_none(columns[place]),
            joint_codes([c.codes for c in cells]).max() + 1,
        )
        if counts is None or not ((counts >= 0) & (counts % 1 == 0)).all() or kinds < len(sheet):
            continue
        is_numbering = len(columns[place].distinct) == len(sheet) > counts.max() - counts.min()
        if not is_numbering:
            return sheet.names[place]
    return None
