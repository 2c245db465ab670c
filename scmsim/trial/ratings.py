"""Intent classes from ratings alone, with no treatment or outcome."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.reading import MOST_ARMS
from scmsim.data.trial import Arms
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.intents.classes import Grouping
from scmsim.io.amounts import left_out_text
from scmsim.io.sections import Displayed, Section
from scmsim.tables.columns import key_of
from scmsim.tables.sheet import Data, read_table
from scmsim.trial.analysis.answers import Statement, intents_matrix, long_columns, statements
from scmsim.trial.analysis.report import classes_section


@dataclass(frozen=True, repr=False)
class Classes(Displayed):
    """`classes` lists each class's actors, and `actors` has their error rates."""

    classes: list[list[str]]
    actors: pd.DataFrame
    rows: int
    arms: list[Any]
    notes: list[str]

    def _parts(self, pictures: bool) -> tuple[list[str], list[Section]]:
        opening = f"{self.rows:,} patients, rated {listing(self.arms)}."
        return ([opening, *self.notes], [classes_section(self.actors)])


def find_classes(
    data: Data,
    intents: Iterable[str] | None = None,
    *,
    patient: str | None = None,
    long: Sequence[str] | None = None,
    arm_names: Mapping[Any, Any] | None = None,
    tolerance: float | None = None,
    encoding: str | None = None,
) -> Classes:
    """Group actors by their ratings. By default every column but `patient` is an actor's.

    A table with a row a rating takes `long=(the actor's column, the rating's column)`.

    >>> import pandas as pd
    >>> one, other = [0, 1] * 50, [0, 0, 1, 1] * 25
    >>> find_classes(pd.DataFrame({"a": one, "b": other, "c": one})).classes
    [['a', 'c'], ['b']]
    """
    actors = None if intents is None else name_list(intents, "intents")
    columns, keys = long_columns(long), [patient] if patient else []
    if columns and not patient:
        raise ScmsimError("A long table needs patient= (--patient), the column of who was rated.")
    wanted = [*keys, *(columns or actors or ())]
    sheet = read_table(data, wanted, encoding=encoding)
    sheet.require_distinct(wanted)
    patients = np.arange(len(sheet))
    if patient:
        rated = sheet.column(patient)
        if rated.missing.any():
            raise rated.complaint(
                rated.missing, "is missing, and each rating needs one. Fill it in"
            )
        patients = rated.labels.codes
    said = list(statements(sheet, patients, actors, columns, keys))
    arms, count = _ratings_used(said, arm_names or {}), int(patients.max()) + 1
    notes = [left_out_text(sheet.left_out)] if sheet.left_out else []
    names, matrix = intents_matrix(said, actors, count, arms, arm_names, notes)
    grouping = Grouping(matrix, max(len(arms.values), 2), tolerance)
    notes += grouping.notes(names)
    return Classes(grouping.names(names), grouping.actors_table(names), count, arms.values, notes)


def _ratings_used(said: Sequence[Statement], arm_names: Mapping[Any, Any]) -> Arms:
    renamed, arms = set(map(key_of, arm_names)), Arms([], {})
    found = [(key_of(arm), arm) for arm in arm_names.values() if arm is not None]
    for statement in said:
        labels = statement.column.labels
        if len(labels.keys) > min(MOST_ARMS, max(10, len(labels.codes) // 2)):
            raise ScmsimError(
                f"The column {statement.column.name!r} has {len(labels.keys):,} different values, "
                "too many for ratings. If it identifies patients, name it with patient= "
                "(--patient). For a table with a row a rating, add long= (--long)."
            )
        found += [
            pair for pair in zip(labels.keys, labels.values, strict=True) if pair[0] not in renamed
        ]
    for key, value in sorted(found, key=lambda pair: (len(pair[0]), pair[0])):
        if arms.find(key) is None:
            arms.keys[key] = len(arms.values)
            arms.values.append(value)
    if len(arms.values) > MOST_ARMS:
        raise ScmsimError(f"There are over {MOST_ARMS} ratings. Merge some with arm_names=.")
    return arms
