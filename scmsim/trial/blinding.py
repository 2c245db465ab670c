"""Blinded charts: what an actor is shown of each patient, and a column for the intent."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scmsim.data.leaks import (
    GIVES_ARM_AWAY,
    LEAK,
    RESTATES,
    binned,
    leak_error,
    restates,
    unevenness,
)
from scmsim.data.reading import patient_keys
from scmsim.data.request import Request
from scmsim.engine.noise import checked_seed
from scmsim.errors import ScmsimError, name_list, warn
from scmsim.io.files import write_table
from scmsim.tables.headers import folded
from scmsim.tables.sheet import Data, Sheet, read_table
from scmsim.trial.analysis.answers import ANONYMOUS


def charts(
    data: Data,
    *,
    treatment: str,
    outcome: str,
    patient: str,
    show: Iterable[str],
    actors: Iterable[str],
    out: str | os.PathLike[str],
    excel: bool = False,
    seed: int | None = 0,
) -> list[Path]:
    """Write a file for each actor into the folder `out`, with the patients in a random order.

    >>> import tempfile
    >>> table = pd.DataFrame({"id": [1, 2], "rx": ["a", "b"], "y": [0, 1], "age": [61, 47]})
    >>> roles = {"treatment": "rx", "outcome": "y", "patient": "id"}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in charts(table, **roles, show=["age"], actors=["dr"], out=folder)]
    ['dr.csv']
    """
    show, actors = name_list(show, "show"), name_list(actors, "actors")
    sheet = read_table(data, [treatment, outcome, patient, *show])
    table = blinded(sheet, Request(treatment, outcome, patient=(patient,)), show)
    taken = [folded(name) for name in (*sheet.names, *actors)]
    for actor in actors:
        if not re.fullmatch(r"\w[\w .'-]*", actor) or taken.count(folded(actor)) > 1:
            raise ScmsimError(
                f"{actor!r} cannot name a file and a new column. Use letters and digits, and a "
                "name that no other actor or column has."
            )
    if not actors:
        raise ScmsimError("Name at least one actor.")
    paths = [Path(out, f"{actor}.{'xlsx' if excel else 'csv'}") for actor in actors]
    refuse_to_replace(paths)
    generator = np.random.default_rng(checked_seed(seed))
    for actor, path in zip(actors, paths, strict=True):
        write_table(table.iloc[generator.permutation(len(table))].assign(**{actor: None}), path)
    return paths


def refuse_to_replace(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise ScmsimError(f"{path} exists, and may hold answers. Move it, or write elsewhere.")


def blinded(sheet: Sheet, request: Request, show: Sequence[str]) -> pd.DataFrame:
    """The patient's key and the columns to show, if none of them gives the trial away."""
    treatment, outcome, (patient,) = request.treatment, request.outcome, request.patient
    if not show or ANONYMOUS in map(folded, show):
        raise ScmsimError(
            f"show= lists what actors see: at least one column, and no {ANONYMOUS!r}."
        )
    for name in show:
        if sheet.position(name) in map(sheet.position, (treatment, outcome)):
            raise ScmsimError(f"Actors must not see {name!r}. Leave it out of show=.")
    sheet.require_distinct([treatment, outcome, patient, *show])
    patient_keys(sheet.column(patient))
    assigned, observed = sheet.column(treatment).labels.codes, binned(sheet.column(outcome))
    for column in map(sheet.column, show):
        is_of_design = column.name in (*request.strata, *request.confounders)
        if not is_of_design and unevenness(column, assigned) < LEAK:
            raise leak_error(column, GIVES_ARM_AWAY, "show")
        if restates(column, observed):
            raise leak_error(column, RESTATES, "show")
    if unevenness(sheet.column(patient), assigned) < LEAK:
        warn(f"The order of {patient!r} gives the arm away. Number the patients anew, at random.")
    places = [sheet.position(name) for name in (patient, *show)]
    return sheet.frame.iloc[:, places].set_axis([patient, *show], axis=1).apply(_typed)


def _typed(cells: pd.Series) -> pd.Series:
    """Whole numbers that were read as text become numbers. 007 stays as it is."""
    whole = (
        cells.dtype == "string" and cells.str.fullmatch(r"0|-?[1-9]\d{0,14}").fillna(False).all()
    )
    return cells.astype("int64") if whole else cells
