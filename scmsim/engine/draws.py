"""Draw states from a table: each is the number of its cell's thresholds that the noise has reached.

The noise's first 31 bits settle all but one comparison in 2^31, and eight of them fit a vector.
A tile with such a tie is drawn again from the whole noise, so the two ways give the same states.
"""

from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.compiler.vectors import LANES, MOST_CELLS, count_if_above
from scmsim.engine.noise import STEP, mix
from scmsim.model.domain import Array

#: With more thresholds than this, bisection on the whole noise is faster.
MOST_CUTS = 12


def coarse_thresholds(thresholds: Array) -> Array:
    """From [cell, cut] to the first 31 bits of each, as [cut, cell] with whole vectors of cells."""
    cells, cuts = thresholds.shape
    coarse = np.zeros((cuts, cells + -cells % LANES), np.int32)
    coarse[:, :cells] = np.fmin(thresholds.T * 2.0**31, 2**31 - 1)
    return coarse


@seldom
def coarse_noise(counter: Any, out: Array) -> None:
    for i in range(len(out)):
        out[i] = mix(counter) >> np.uint64(33)
        counter += STEP


def draw_coarsely(
    table: Array, size: int, cuts: int, cells: Array, noise: Array, out: Array
) -> bool:
    """Returns whether every unit is settled. The table has `size` cells."""
    width, tied = size + -size % LANES, False
    whole = len(out) - len(out) % LANES if size <= MOST_CELLS else 0
    out[whole:] = 0
    for cut in range(cuts):
        row = table[cut * width : (cut + 1) * width]
        tied |= count_if_above(row, cells, noise, out[:whole], cut > 0)
        for i in range(np.uint64(whole), np.uint64(len(out))):
            out[i] += noise[i] > row[cells[i]]
            tied |= noise[i] == row[cells[i]]
    return not tied


def draw_exactly(table: Array, cuts: int, cells: Array, noise: Array, out: Array) -> None:
    """By bisection. The table is [cell, cut].

    All units take each step together. LLVM would give one unit's steps branches, which mispredict.
    """
    out[:] = 0
    span = cuts
    while span > 0:
        half = max(span >> 1, 1)
        for i in range(len(out)):
            out[i] += half * (noise[i] >= table[np.uint64(cells[i] * cuts + out[i] + half - 1)])
        span -= half
