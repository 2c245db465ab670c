"""Find the header among a file's first rows, and a column among the header's names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

ROWS_SEARCHED = 200


class Header(NamedTuple):
    """Headers compare by how well they fit."""

    names_found: int
    spans_the_table: bool
    row: int


def folded(name: object) -> str:
    """A name without what people and R change freely: case, spaces, dots and underscores."""
    return re.sub(r"[\s._]+", " ", unicodedata.normalize("NFC", str(name))).strip(" '").casefold()


def best_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> Header:
    """The first row with most of the wanted names, preferring one that is as wide as the table."""
    names = set(map(folded, wanted))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)
    # R leaves the column of row names without a name.
    least = max(2, usual[0][0] - 1) if usual else 2
    candidates = (
        Header(len(names.intersection(map(folded, row))), count >= least, index)
        for index, (row, count) in enumerate(zip(rows, filled, strict=True))
        if count
    )
    return max(candidates, key=lambda header: header[:2], default=Header(0, False, -1))
