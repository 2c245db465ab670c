"""Actors' intents, from the trial's own table or from files that came back, wide or long."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from scmsim.data.trial import Arms
from scmsim.errors import ScmsimError, listing, name_list, suggestion
from scmsim.model.domain import Array
from scmsim.tables.columns import Column, key_of
from scmsim.tables.headers import folded
from scmsim.tables.sheet import Data, Sheet, read_table
from scmsim.tables.statistical_files import READERS
from scmsim.tables.workbooks import WORKBOOKS

Answers: TypeAlias = Data | Sequence[Data]

MOST_ACTORS = 200
MOST_INTENTS = 2 * 10**8
#: A column of this name belongs to the actor whom its file is named after.
ANONYMOUS = "intent"
_TABLES = (".csv", ".tsv", ".gz", ".parquet", *WORKBOOKS, *READERS)


@dataclass(frozen=True)
class Statement:
    """One actor's column of intents, and the patient that each of its rows is about (-1: none)."""

    actor: str
    column: Column
    patients: Array


def read_answers(answers: Answers, wanted: Sequence[str], like: Sheet) -> list[Sheet]:
    """A folder stands for the tables in it. They are read as the trial's sheet was."""
    given = [answers] if isinstance(answers, pd.DataFrame | str | os.PathLike) else list(answers)
    tables: list[Data] = []
    for item in given:
        if isinstance(item, str | os.PathLike) and Path(item).is_dir():
            files = sorted(Path(item).glob("[!.~]*"))
            tables += [file for file in files if file.suffix.lower() in _TABLES]
        else:
            tables.append(item)
    if not tables:
        raise ScmsimError(f"There is no table of answers in {listing(map(str, given))}.")
    return [read_table(table, wanted, like.decimal, like.encoding) for table in tables]


def long_columns(long: Sequence[str] | None) -> tuple[str, ...]:
    names = () if long is None else name_list(long, "long")
    if long is not None and len(names) != 2:
        raise ScmsimError(f"long= names two columns, the actor's and the intent's, not {long!r}.")
    return names


def patients_among(known: pd.Index, column: Column, notes: list[str]) -> Array:
    """Each row's place among the known patients, or -1."""
    places = np.append(known.get_indexer(column.labels.keys), -1)[column.labels.codes]
    strangers, name = (places < 0) & ~column.missing, Path(column.sheet.name).name
    if strangers.any():
        complaint = column.complaint(strangers, "is not a patient of the trial")
        if 2 * strangers.sum() >= len(places):
            raise ScmsimError(f"{complaint} Use the trial's own numbers, such as {known[0]!r}.")
        # A note goes into reports, which hold no identifier and no folder.
        notes.append(
            f"{name}: rows about no patient of the trial were left out: {strangers.sum():,}, from "
            f"row {column.rows[strangers.argmax()]}."
        )
    if lacking := int(column.missing.sum()):
        notes.append(f"{name}: {lacking:,} rows with no patient were left out.")
    return places


def statements(
    sheet: Sheet,
    patients: Array,
    actors: Sequence[str] | None,
    long: Sequence[str],
    ignored: Sequence[str] = (),
) -> Iterator[Statement]:
    """Those of these actors, or else of all. A wide table's `ignored` columns are no actors'."""
    asked = {folded(actor): actor for actor in actors or ()}
    skipped = {"", *map(folded, ignored)}
    if long:
        who, what = map(sheet.column, long)
        if (nameless := who.missing & ~what.missing).any():
            raise who.complaint(nameless, "names no actor. Fill it in")
        for code, name in enumerate(map(str, who.labels.values)):
            if actors is None or folded(name) in asked:
                rows = who.labels.codes == code
                yield Statement(asked.get(folded(name), name), what.only(rows), patients[rows])
        return
    if actors is None:
        names = [name for name in sheet.names if folded(name) not in skipped]
    else:
        names = [actor for actor in actors if sheet.has(actor)]
        if not names and folded(sheet.stem) in asked:
            names = [ANONYMOUS]
    for name in names:
        actor = name
        if folded(name) == ANONYMOUS and ANONYMOUS not in asked:
            actor = asked.get(folded(sheet.stem), sheet.stem)
        yield Statement(actor, sheet.column(name), patients)


def intents_matrix(
    said: Sequence[Statement],
    actors: Sequence[str] | None,
    patients: int,
    arms: Arms,
    arm_names: Mapping[Any, Any] | None,
    notes: list[str],
) -> tuple[tuple[str, ...], Array]:
    """The actors, and the arm that each intends for each patient."""
    by_actor: dict[str, list[Statement]] = {}
    spellings: dict[str, str] = {}
    for statement in said:
        name = statement.actor
        name = name if actors else spellings.setdefault(folded(name), name)
        by_actor.setdefault(name, []).append(statement)
    names = tuple(actors or by_actor)
    if not 0 < len(names) <= MOST_ACTORS or len(names) * patients > MOST_INTENTS:
        raise ScmsimError(
            f"An analysis takes 1 to {MOST_ACTORS} actors and {MOST_INTENTS:,} intents, but there "
            f"are {len(names):,} actors and {patients:,} patients. List the actors with intents=."
        )
    renamed = _renamed(arm_names or {}, arms)
    matrix = np.full((patients, len(names)), -1, np.int16, order="F")
    for place, name in enumerate(names):
        if name not in by_actor:
            raise ScmsimError(
                f"No table holds the intents of {name!r}. {suggestion(name, by_actor)}"
            )
        who = np.concatenate([statement.patients for statement in by_actor[name]])
        what = np.concatenate([_arm_codes(s.column, arms, renamed) for s in by_actor[name]])
        given = (who >= 0) & (what >= 0)
        who, what = who[given], what[given]
        if not len(who):
            raise ScmsimError(
                f"{name!r} has stated no intent. List the other actors with intents=."
            )
        matrix[who, place] = what
        if len(who) > (matrix[:, place] >= 0).sum():
            who, what = _most_frequent(who, what)
            matrix[who, place] = what
            notes.append(
                f"Actor {name!r} answered more than once for a patient. The most frequent answer "
                "counts, or of equally frequent ones the first."
            )
    return names, matrix


def _renamed(arm_names: Mapping[Any, Any], arms: Arms) -> dict[str, int]:
    renamed = {}
    for word, arm in arm_names.items():
        code = -1 if arm is None else arms.find(key_of(arm))
        if code is None:
            raise ScmsimError(
                f"arm_names maps {word!r} to {arm!r}, but the arms are {listing(arms.values)}."
            )
        renamed[key_of(word)] = code
    return renamed


def _arm_codes(column: Column, arms: Arms, renamed: Mapping[str, int]) -> Array:
    labels = column.labels
    found = [renamed[key] if key in renamed else arms.find(key) for key in labels.keys]
    if None in found:
        raise column.complaint(
            labels.codes == found.index(None),
            f"is none of the arms {listing(arms.values)}. Say which it means with arm_names= "
            "(--arm-name WORD=ARM, or WORD= for no answer)",
        )
    return np.array([*found, -1], np.int16)[labels.codes]


def _most_frequent(who: Array, what: Array) -> tuple[Array, Array]:
    answers = pd.DataFrame({"who": who, "what": what})
    counts = answers.groupby(["who", "what"], sort=False).size()
    best = counts.sort_values(ascending=False, kind="stable").reset_index().drop_duplicates("who")
    return best["who"].to_numpy(), best["what"].to_numpy()
