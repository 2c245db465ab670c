"""A discrete variable's table of probabilities, by counting."""

import math
from collections.abc import Sequence

import numpy as np

from scmsim.errors import ScmsimError, listing
from scmsim.learning.rows import Rows
from scmsim.model.distributions import Table
from scmsim.model.domain import Array

MOST_CELLS = 2**22


def counts_of(rows: Rows, name: str, parents: Sequence[str], weights: Array | None = None) -> Array:
    """[cell of the parents, value]"""
    size = math.prod(rows.shape([*parents, name]))
    if size > MOST_CELLS:
        raise ScmsimError(
            f"A table of {name!r} given {listing(parents, 8)} has over {MOST_CELLS:,} cells. Group "
            "their values."
        )
    weights = rows.weights if weights is None else weights
    counts = np.bincount(rows.cells([*parents, name]), weights, size)
    return counts.reshape(-1, len(rows[name].values))


def table_of(rows: Rows, name: str, parents: Sequence[str]) -> tuple[Table, int]:
    """And the number of the parents' settings that no row has, which get the overall shares."""
    counts = counts_of(rows, name, parents)
    unseen = counts.sum(axis=1, keepdims=True) == 0
    counts = np.where(unseen, counts.sum(axis=0), counts)
    chances = (counts / counts.sum(axis=1, keepdims=True)).reshape(rows.shape([*parents, name]))
    return Table(parents, chances, rows[name].values), int(unseen.sum())
