"""Blinded charts: what an actor is shown of each patient, and a column for the intent."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from scmsim.data.covariates import is_identifier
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
from scmsim.errors import ScmsimError, name_list
from scmsim.io.files import write_table
from scmsim.model.domain import Array
from scmsim.tables.headers import folded
from scmsim.tables.sheet import Data, Sheet, read_table
from scmsim.trial.analysis.answers import ANONYMOUS

#: The most often that any one kind of pattern is found by chance, where there is none.
FALSE_ALARM = 3e-4
_LONGEST_PERIOD = 24
_MOST_CHARACTERS = 20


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
    encoding: str | None = None,
    seed: int | None = None,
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
    sheet = read_table(data, [treatment, outcome, patient, *show], encoding=encoding)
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
    table = in_order_of_identifiers(table)
    for actor, path in zip(actors, paths, strict=True):
        chart = table.iloc[generator.permutation(len(table))].assign(**{actor: None})
        write_table(chart, path, private=True)
    return paths


def in_order_of_identifiers(shown: pd.DataFrame) -> pd.DataFrame:
    """Whoever knows a seed can undo its shuffle, and the order before it may follow the arm."""
    return shown.iloc[np.argsort(_padded(shown.iloc[:, 0].astype(str)), kind="stable")]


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
    places = [sheet.position(name) for name in (patient, *show)]
    shown = sheet.frame.iloc[:, places].set_axis([patient, *show], axis=1).apply(_typed)
    for name in show:
        if is_identifier(sheet.column(name)) and _telling_pattern(shown[name], assigned):
            raise leak_error(sheet.column(name), GIVES_ARM_AWAY, "show")
    if pattern := _telling_pattern(shown[patient], assigned):
        raise _renumbering_error(f"The {pattern} of {patient!r} would give the arm away")
    # One bin of sorted identifiers straddles the two outcomes.
    if restates(sheet.column(patient), observed, allowed=0.25):
        raise _renumbering_error(f"The order of {patient!r} would give the outcome away")
    return shown


def _renumbering_error(reason: str) -> ScmsimError:
    return ScmsimError(
        f"{reason}. Add a column of random codes to the trial's table and save it, as with "
        "table['code'] = numpy.random.default_rng().permutation(len(table)). Then name it with "
        "patient='code' (--patient code), for the charts and in the analysis."
    )


def _telling_pattern(identifiers: pd.Series, arm: Array) -> str | None:
    """What about the identifiers tells the arm, if anything does."""
    known = (arm >= 0) & identifiers.notna().to_numpy()
    texts, arm = identifiers[known].astype(str).str.removesuffix(".0"), arm[known]
    if not len(arm):
        return None
    numbers = texts.str.extract(r"(\d{1,15})\D*$")[0].fillna("0").astype("int64").to_numpy()
    orders = [np.argsort(_padded(texts), kind="stable")]
    if len(np.unique(numbers)) == len(numbers):
        orders.append(np.argsort(numbers))
    if np.array_equal(orders[0], orders[-1]):
        orders = orders[:1]
    in_order = [arm[order] for order in orders]
    tenth, lengths = np.arange(len(arm)) * 10 // len(arm), texts.str.len()
    width = min(lengths.max(), _MOST_CHARACTERS)
    stems = texts.str.replace(r"\d", "", regex=True)
    spellings = [lengths, stems, *(texts.str[place] for place in range(-width, width))]
    p_values = {
        "order": [excess(tenth >= cut, arms) for arms in in_order for cut in range(1, 10)],
        "parity": [excess(numbers % 2, arm)],
        "remainders": [excess(numbers % divisor, arm) for divisor in range(3, 13)],
        "characters": [excess(pd.factorize(part.fillna(""))[0], arm) for part in spellings],
        # Permuted blocks make neighbours differ, which tells nothing to one who knows no arm.
        "blocks": [
            excess(arms[:-lag], arms[lag:], alike_only=True)
            for arms in in_order
            for lag in range(1, min(_LONGEST_PERIOD, len(arm) // 2) + 1)
        ],
    }
    for pattern, found in p_values.items():
        if found and min(found) * len(found) < FALSE_ALARM:
            return pattern
    return None


def excess(codes: Array, arm: Array, *, alike_only: bool = False) -> float:
    """The p-value of some code's being too common in some arm, or `alike_only` in its own.

    Fisher's exact test of each cell, with Bonferroni's correction. Unlike χ², it holds far into
    the tail for rare codes and small trials.
    """
    if not len(arm):
        return 1.0
    width = int(arm.max()) + 1
    cells, counts = np.unique(codes.astype(np.int64) * width + arm, return_counts=True)
    code, own = np.divmod(cells, width)
    of_code, of_arm = np.bincount(codes), np.bincount(arm)
    tests = np.count_nonzero(of_arm) * (1 if alike_only else np.count_nonzero(of_code))
    tested = counts * len(arm) > of_code[code] * of_arm[own]
    if alike_only:
        tested &= code == own
    margins = of_code[code[tested]], of_arm[own[tested]]
    tails = scipy.stats.hypergeom.sf(counts[tested] - 1, len(arm), *margins)
    return min(float(tails.min(initial=1) * tests), 1.0)


def _padded(texts: pd.Series) -> Array:
    """So that P9 sorts before P10."""
    padded = texts.str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)
    return np.asarray(padded, str)


def _typed(cells: pd.Series) -> pd.Series:
    """Whole numbers that were read as text become numbers. 007 stays as it is."""
    whole = (
        cells.dtype == "string" and cells.str.fullmatch(r"0|-?[1-9]\d{0,14}").fillna(False).all()
    )
    return cells.astype("int64") if whole else cells
