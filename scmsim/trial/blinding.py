"""Blinded charts: what an actor is shown of each patient, and a column for the intent."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from scmsim.data.reading import require_distinct
from scmsim.engine.noise import checked_seed
from scmsim.errors import ScmsimError, name_list, warn
from scmsim.io.columns import Column
from scmsim.io.files import write_table
from scmsim.io.headers import folded
from scmsim.io.tables import Data, Sheet, read_table
from scmsim.model.domain import Array
from scmsim.trial.analysis.answers import ANONYMOUS, patient_keys

#: Randomisation makes a p-value this small a one-in-a-million event for a baseline column.
LEAK = 1e-6
_BINS = 10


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
    table = blinded(sheet, treatment, outcome, patient, show)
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


def blinded(
    sheet: Sheet, treatment: str, outcome: str, patient: str, show: Sequence[str]
) -> pd.DataFrame:
    """The patient's key and the columns to show, if none of them gives the trial away."""
    if not show or ANONYMOUS in map(folded, show):
        raise ScmsimError(
            f"show= lists what actors see: at least one column, and no {ANONYMOUS!r}."
        )
    for name in show:
        if sheet.position(name) in map(sheet.position, (treatment, outcome)):
            raise ScmsimError(f"Actors must not see {name!r}. Leave it out of show=.")
    require_distinct(sheet, [treatment, outcome, patient, *show])
    patient_keys(sheet.column(patient))
    refuse_leaks(sheet, treatment, outcome, show, "show")
    if unevenness(sheet.column(patient), sheet.column(treatment).labels.codes) < LEAK:
        warn(f"The order of {patient!r} gives the arm away. Number the patients anew, at random.")
    places = [sheet.position(name) for name in (patient, *show)]
    return sheet.frame.iloc[:, places].set_axis([patient, *show], axis=1).apply(_typed)


def refuse_leaks(
    sheet: Sheet, treatment: str, outcome: str, names: Sequence[str], argument: str
) -> None:
    """These columns are meant to have been known before randomisation."""
    require_distinct(sheet, [treatment, outcome, *names])
    assigned, observed = sheet.column(treatment), sheet.column(outcome)
    for name in names:
        if reason := leak(sheet.column(name), assigned, observed):
            raise ScmsimError(f"{name!r}{reason.removeprefix('it')}. Leave it out of {argument}=.")


def leak(column: Column, assigned: Column, observed: Column) -> str | None:
    if unevenness(column, assigned.labels.codes) < LEAK:
        return "it gives the arm away, which nothing known before randomisation would"
    return "it restates the outcome" if _restates(column, observed) else None


def unevenness(column: Column, arm: Array) -> float:
    """The p-value of the column's being alike in all arms."""
    return association(arm, _binned(column))


def _typed(cells: pd.Series) -> pd.Series:
    """Whole numbers that were read as text become numbers. 007 stays as it is."""
    whole = (
        cells.dtype == "string" and cells.str.fullmatch(r"0|-?[1-9]\d{0,14}").fillna(False).all()
    )
    return cells.astype("int64") if whole else cells


def association(first: Array, second: Array) -> float:
    """The p-value of χ² for two columns of codes. Rare codes, which mislead it, are left out."""
    known = (first >= 0) & (second >= 0)
    if not known.any():
        return 1.0
    width = int(second.max()) + 1
    cells = first[known].astype(np.int64) * width + second[known]
    counts = np.bincount(cells, minlength=(int(first.max()) + 1) * width).reshape(-1, width)
    counts = counts[counts.sum(axis=1) >= 10][:, counts.sum(axis=0) >= 10]
    if min(counts.shape) < 2 or not counts.sum(axis=0).all() or not counts.sum(axis=1).all():
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(scipy.special.chdtrc(df, ((counts - expected) ** 2 / expected).sum()))


def _binned(column: Column) -> Array:
    """Codes of few values. Being missing is a value, since it can give the arm away too."""
    labels = column.labels
    if len(labels.keys) <= 5 * _BINS and not column.is_numeric:
        return labels.codes + 1
    numbers = pd.to_numeric(
        pd.Series([key.replace(",", ".") for key in labels.keys]), errors="coerce"
    )
    ranks = (numbers if numbers.notna().all() else pd.Series(labels.keys)).rank().to_numpy(int)
    counts = np.bincount(ranks[labels.codes[~column.missing]], minlength=len(ranks) + 1)
    bins = (np.cumsum(counts) - counts / 2) * _BINS // max(counts.sum(), 1) + 1
    return np.append(bins[ranks], 0).astype(np.int64)[labels.codes]


def _restates(column: Column, outcome: Column) -> bool:
    """Whether the column's value, or its being missing, all but settles the outcome."""
    known = ~outcome.missing
    shown, result = _binned(column)[known], _binned(outcome)[known]
    if association(shown, result) >= LEAK:
        return False
    counts = pd.crosstab(shown, result).to_numpy()
    unexplained = counts.sum() - counts.max(axis=1).sum()
    return bool(unexplained <= 0.02 * (counts.sum() - counts.sum(axis=0).max()))
