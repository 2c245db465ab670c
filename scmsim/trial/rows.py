"""Number the distinct rows of intents as they occur, so that 50 actors need no 2^50 cells.

A row is known by a 64-bit hash alone. Among ten million different rows, the chance that any two
are confused is below one in 100,000.
"""

from typing import Any

import numpy as np

from scmsim.engine.noise import STEP, mix
from scmsim.model.domain import Array

_MULTIPLIERS = mix(np.arange(1, 1025, dtype=np.uint64) * STEP) | np.uint64(1)


def new_index(capacity: int) -> Array:
    """An empty hash table of (key, row number + 1). Its last entry counts the rows."""
    slots = 2
    while slots < 2 * capacity:
        slots *= 2
    return np.zeros((slots + 1, 2), np.uint64)


def row_key(context: int, intents: Array) -> Any:
    """For up to 1,024 intents. It is a sum because its terms need not wait for one another."""
    key = np.uint64(context) * STEP
    for actor in range(len(intents)):
        key += np.uint64(intents[actor] + 1) * _MULTIPLIERS[actor & 1023]
    return key * STEP


def find_row(index: Array, key: Any) -> tuple[int, bool]:
    """The key's row number, and whether it is new."""
    mask = np.uint64(len(index) - 2)
    slot = (key >> np.uint64(32)) & mask
    while index[slot, 1]:
        if index[slot, 0] == key:
            return int(np.int64(index[slot, 1])) - 1, False
        slot = (slot + np.uint64(1)) & mask
    index[-1, 0] += np.uint64(1)
    index[slot, 0], index[slot, 1] = key, index[-1, 0]
    return int(np.int64(index[-1, 0])) - 1, True


def distinct_rows(rows: Array, counts: Array, actors: Array) -> tuple[Array, Array, Array]:
    """The distinct rows of some actors' columns, their counts, and the one that each row is."""
    highest = 0
    for row in range(len(rows)):
        for actor in actors:
            highest = max(highest, rows[row, actor])
    most = int(min(len(rows), (highest + 2.0) ** len(actors)))
    index = new_index(most)
    found = np.empty((most + 1, len(actors)), rows.dtype)
    totals, numbers = np.zeros(most), np.empty(len(rows), np.int64)
    size = 0
    for row in range(len(rows)):
        for place in range(len(actors)):
            found[size, place] = rows[row, actors[place]]
        number, new = find_row(index, row_key(0, found[size]))
        size += new
        totals[number] += counts[row]
        numbers[row] = number
    return found[:size], totals[:size], numbers
