"""One doubt about a table, and the columns that are searched for such signs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from scmsim.data.trial import Trial
from scmsim.tables.columns import Column

#: How often each test may fire on an ordinary trial. Together they stay well below 5%.
FALSE_ALARM = 0.005


class Sign(NamedTuple):
    """Each of the other `readings` is a description, and the options that it changes."""

    seen: str
    readings: Mapping[str, Mapping[str, Any]]
    remedy: str


def unexplained_columns(trial: Trial, also: Sequence[str] = ()) -> list[Column]:
    """Those that can be named and have no role, less the excluded ones that are not in `also`."""
    sheet, request = trial.origin.sheet, trial.origin.request
    names = [name for name in (*request.exclude, *trial.actors) if name not in also]
    skipped = {sheet.position(name) for name in names if sheet.has(name)}
    return [
        column
        for place, column in trial.origin.columns()
        if place not in skipped and sheet.names[place] and sheet.names.count(column.name) == 1
        if len(column.distinct)
    ]


def option(name: str, value: Any) -> str:
    """In Python's spelling, and in the command line's."""
    words = ",".join(map(str, value)) if isinstance(value, list) else value
    return f"{name}={value!r} (--{name} {words})"
