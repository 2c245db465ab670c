"""Missing values: their codes, and inverse-probability weights where other columns explain them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from scmsim.data.covariates import MOST_LEVELS, covariate_of, joint_codes, numbers_or_none
from scmsim.data.doubts.outcome import far_heap, stray_codes
from scmsim.data.doubts.sign import FALSE_ALARM
from scmsim.data.encoding import terms_of
from scmsim.data.regression import logistic
from scmsim.errors import ScmsimError, listing, warn
from scmsim.model.domain import Array
from scmsim.tables.columns import Column
from scmsim.tables.sheet import Sheet

_MOST_VALUES, _BINS, _RELATED, _SELDOM = 20, 5, 0.05, 0.05


class Losses(NamedTuple):
    """The `kept` rows have all of `lacking`. Each `stands_for` so many that are alike in `by`."""

    lacking: list[str]
    kept: Array
    by: list[str]
    stands_for: Array


def with_codes_missing(
    sheet: Sheet, missing: Any, names: Sequence[str], weights: str | None
) -> Sheet:
    """Refuses a value such as 999 in a column of which `missing` says nothing."""
    codes = codes_by_column(missing, names)
    sheet, settled = sheet.with_missing(codes), set(map(sheet.position, codes))
    real = {sheet.position(name) for name, own in codes.items() if not own}
    counts = numbers_or_none(sheet.column(weights)) if weights else None
    if counts is None or not (counts >= 0).all() or (counts % 1).any():
        counts = np.ones(len(sheet))
    # Only the heaps' relative sizes matter, so a large table is thinned.
    repeats = np.ceil(counts * min(1, 1e6 / max(counts.sum(), 1))).astype(int)
    for name in names:
        column = sheet.column(name)
        numbers = None if column.is_categorical else numbers_or_none(column)
        if numbers is None or sheet.position(name) in real:
            continue
        known = numbers.repeat(repeats * ~np.isnan(numbers))
        heap = [] if sheet.position(name) in settled else far_heap(known)
        if len(known) and (found := stray_codes(known) or heap):
            raise ScmsimError(
                f"{name!r} is {listing(found)} in {counts[np.isin(numbers, found)].sum():,.0f} "
                "rows, apart from all its other values. That looks like a code for a missing "
                "value. If it is, pass "
                f"missing={codes | {name: [*codes.get(name, []), *found]}!r}. If they are real, "
                f"blank any other codes and pass missing={codes | {name: []}!r}."
            )
    return sheet


def codes_by_column(missing: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    """Codes that name no column are those of `names`."""
    if missing is None:
        return {}
    given = missing if isinstance(missing, Mapping) else dict.fromkeys(names, missing)
    return {name: list(c) if np.ndim(c) or isinstance(c, set) else [c] for name, c in given.items()}


def losses_of(
    sheet: Sheet,
    needed: Sequence[str],
    recorded: Sequence[str],
    weight: Array,
    people: Array,
    is_exact: bool,
) -> Losses | None:
    """The fullest column first, so that each may be missing by those before it."""
    columns = {name: sheet.column(name) for name in needed}
    lacking = [name for name in needed if columns[name].missing.any()]
    lacking.sort(key=lambda name: people[columns[name].missing].sum())
    complete = ~np.any([weight < 0, *(columns[name].missing for name in lacking)], axis=0)
    if not weight[complete].any():
        raise ScmsimError(f"No row of {sheet.name} has a weight and all of {listing(needed)}.")
    if not lacking:
        return None
    columns |= {name: sheet.column(name) for name in recorded}
    kept, by, stands_for = weight > 0, list[str](), np.ones(len(sheet))
    evidence = weight * 1e9 if is_exact else people
    for place, name in enumerate(lacking):
        is_seen = ~columns[name].missing[kept]
        others = {n: c.only(kept) for n, c in columns.items() if n not in lacking[place:]}
        if causes := _causes(others, is_seen, evidence[kept]):
            own = {cause: others[cause] for cause in causes}
            stands_for[kept] /= _chances(name, own, is_seen, (weight * stands_for)[kept])
            by += [cause for cause in causes if cause not in by]
        kept &= ~columns[name].missing
    like = f"those with the same {listing(by, 5)}" if by else "the rest"
    warn(
        f"Rows that lack a value of {listing(lacking, 5)} were left out: "
        f"{(~complete).sum():,} of {len(sheet):,}. That takes them to be like {like}."
    )
    return Losses(lacking, complete, by, stands_for)


def _causes(columns: Mapping[str, Column], is_seen: Array, people: Array) -> list[str]:
    """If any column or their combination predicts the loss, all that may."""
    bins = {name: codes for name, c in columns.items() if (codes := _bins(c)) is not None}
    if not bins or is_seen.all():
        return []
    alone = {name: _dependence(codes, is_seen, people) for name, codes in bins.items()}
    cells = joint_codes(list(bins.values()))
    has_room = 20 * (cells.max() + 1) <= people.sum()
    together = _dependence(cells, is_seen, people) if has_room else 1
    if min(*alone.values(), together) * (len(bins) + 1) > 5 * FALSE_ALARM:
        return []
    related = [name for name in bins if alone[name] < _RELATED]
    is_discrete = all(map(_is_discrete, columns.values()))
    return list(bins) if has_room and (is_discrete or not related) else related


def _is_discrete(column: Column) -> bool:
    return len(column.distinct) <= _MOST_VALUES or column.is_categorical or not column.is_numeric


def _bins(column: Column) -> Array | None:
    if _is_discrete(column):
        return column.labels.codes + 1 if len(column.distinct) <= MOST_LEVELS else None
    if (numbers := numbers_or_none(column)) is None:
        return None
    edges = np.nanquantile(numbers, np.arange(1, _BINS) / _BINS)
    return np.where(column.missing, _BINS, np.searchsorted(edges, numbers))


def _dependence(cell: Array, is_seen: Array, people: Array) -> float:
    """The p-value of the likelihood ratio test."""
    counts = np.array([np.bincount(cell, people * kind) for kind in (is_seen, ~is_seen)])
    counts = counts[:, counts.sum(axis=0) > 0]
    expected = counts.sum(axis=0) * counts.sum(axis=1, keepdims=True) / counts.sum()
    statistic = max(2 * scipy.special.rel_entr(counts, expected).sum(), 0)
    return float(scipy.special.chdtrc(max(counts.shape[1] - 1, 1), statistic))


def _chances(name: str, causes: Mapping[str, Column], is_seen: Array, weight: Array) -> Array:
    """Each row's chance of having the value: its cell's share, or else by logistic regression."""
    cell = joint_codes([np.asarray(_bins(column)) for column in causes.values()])
    chance = (np.bincount(cell, weight * is_seen) / np.bincount(cell, weight))[cell]
    is_few_cells = 20 * (cell.max() + 1) <= len(cell) or len(causes) == 1 or weight.max() > 1
    if all(map(_is_discrete, causes.values())) and (is_few_cells or chance.all()):
        unknown = chance == 0
    else:
        terms = terms_of({n: covariate_of(column) for n, column in causes.items()}, len(cell))
        matrix = np.hstack([terms.to_numpy(), _steps(terms.to_numpy(), is_seen, weight)])
        chance = logistic(matrix, np.ones(len(cell), bool), is_seen, weight)
        unknown = chance < _SELDOM
    if np.average(unknown, weights=weight) > min(0.02, 0.5 / max(weight.sum(), len(cell)) ** 0.5):
        raise ScmsimError(
            f"{name!r} is missing by {listing(causes, 5)}, and some kinds of row have it too "
            "seldom to stand for the rest. Recover those values, or leave out all rows of those "
            "kinds."
        )
    return np.where(unknown, _SELDOM, chance)


def _steps(terms: Array, is_seen: Array, weight: Array) -> Array:
    """Indicators of a small tree's leaves, for a loss that begins at a threshold."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(
        max_leaf_nodes=12,
        min_samples_leaf=30,
        min_impurity_decrease=12 * is_seen.var() / len(is_seen),  # A split's χ² is then over 12.
        random_state=0,
    )
    leaves = tree.fit(terms, is_seen, weight).apply(terms)
    return np.asarray(1.0 * (leaves[:, None] == np.unique(leaves)[1:]))
