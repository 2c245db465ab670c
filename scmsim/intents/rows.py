"""Number the distinct rows of intents as they occur, so that 50 actors need no 2^50 groups."""

from typing import Any

import numpy as np

from scmsim.intents.keys import row_key
from scmsim.model.domain import Array


def new_index(capacity: int) -> Array:
    """An index for up to `capacity` different keys. `find_row` raises IndexError past that."""
    slots = 2
    while slots < 2 * capacity:
        slots *= 2
    # A hash table of (key, row number + 1), and last the count of rows and the capacity.
    index = np.zeros((slots + 1, 2), np.uint64)
    index[-1, 1] = capacity
    return index


def _slot(index: Array, key: Any) -> Any:
    """Where the key is, or else where it would go."""
    mask = np.uint64(len(index) - 2)
    slot = (key >> np.uint64(32)) & mask
    while index[slot, 1] and index[slot, 0] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


def known_row(index: Array, key: Any) -> int:
    """The key's row number, or -1."""
    return int(np.int64(index[_slot(index, key), 1])) - 1


def find_row(index: Array, key: Any) -> tuple[int, bool]:
    """The key's row number, and whether it is new."""
    slot = _slot(index, key)
    if index[slot, 1]:
        return int(np.int64(index[slot, 1])) - 1, False
    if index[-1, 0] == index[-1, 1]:
        raise IndexError("find_row met more keys than its new_index(capacity) has room for")
    index[-1, 0] += np.uint64(1)
    index[slot, 0], index[slot, 1] = key, index[-1, 0]
    return int(np.int64(index[-1, 0])) - 1, True


def distinct_rows(rows: Array, counts: Array, arms: int) -> tuple[Array, Array, Array]:
    """The distinct rows, the total count of each, and the one that each given row is."""
    most = int(min(len(rows), (arms + 1.0) ** rows.shape[1]))
    index, found = new_index(most), np.empty((most, rows.shape[1]), np.int16)
    totals, numbers = np.zeros(most), np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        number, new = find_row(index, row_key(0, rows[row]))
        if new:
            for actor in range(rows.shape[1]):
                found[number, actor] = rows[row, actor]
        totals[number] += counts[row]
        numbers[row] = number
    return found[: index[-1, 0]], totals[: index[-1, 0]], numbers
