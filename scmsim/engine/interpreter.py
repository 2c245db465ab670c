"""The generic kernel. It runs tables, noise and linear algebra from data, compiling nothing anew.

It works a tile of units at a time, so that each step finds its inputs in the fastest cache.
A slot is (offset, moves): a column that nobody reads afterwards reuses one tile and does not move.
"""

import math
from typing import Any

import numpy as np

from scmsim.engine.intrinsics import borrowed
from scmsim.engine.noise import STEP, mix, uniform_at
from scmsim.engine.normal import normal_quantiles
from scmsim.model.domain import Array

TILE = 512

NOISE, GAUSSIAN, SUM, SHIFT_AND_SCALE, CHECK, CELL, CODE, NUMBER, DRAW, DRAW_FLIPPED = range(10)
# The columns of a step. Its inputs are rows FIRST_INPUT to LAST_INPUT of (offset, moves, size).
KIND, OUT, MOVES, FIRST_INPUT, LAST_INPUT, TABLE, CELLS, STATES, ADDRESS = range(9)

_LONGEST_SCAN = 8


def run_steps(
    steps: Array,
    inputs: Array,
    tables: Array,
    keys: Array,
    first_unit: int,
    count: int,
    codes: Array,
    numbers: Array,
    cell_tile: Array,
    scratch: Array,
) -> tuple[int, int]:
    """Evaluate `count` units under each key. Returns the failing (step, cell), or (-1, 0)."""
    cell_tile, scratch = borrowed(cell_tile), borrowed(scratch)
    steps, inputs, tables = borrowed(steps), borrowed(inputs), borrowed(tables)
    codes, numbers, entries = borrowed(codes), borrowed(numbers), tables.view(np.int64)
    for lane in range(len(keys)):
        for start in range(0, count, TILE):
            n, at = min(TILE, count - start), lane * count + start
            cells = cell_tile[:n]
            for index in range(len(steps)):
                step = steps[index]
                kind, table = step[KIND], step[TABLE]
                reads = inputs[step[FIRST_INPUT] : step[LAST_INPUT]]
                to = step[OUT] + at * step[MOVES]
                if kind == NOISE:
                    key = mix(keys[lane] ^ np.uint64(step[ADDRESS]))
                    _noise(key + np.uint64(first_unit + start) * STEP, numbers[to : to + n])
                elif kind == GAUSSIAN:
                    noise = _column(numbers, reads[0], at, n)
                    normal_quantiles(noise, numbers[to : to + n], cells, scratch)
                elif kind <= SHIFT_AND_SCALE:
                    out = numbers[to : to + n]
                    if kind == SUM:
                        _weighted_sum(tables[table:], reads, numbers, at, out)
                    else:
                        _shift_and_scale(reads, numbers, at, out)
                    if _overflowed(out):
                        return index, -1
                elif kind <= NUMBER:
                    _find_cells(reads, codes, at, cells)
                    if kind == CELL:
                        _copy(cells, codes[to : to + n])
                    elif kind == CODE:
                        _gather(entries[table:], step[CELLS], cells, codes[to : to + n])
                    elif kind == NUMBER:
                        _gather(tables[table:], step[CELLS], cells, numbers[to : to + n])
                    else:
                        for cell in cells:
                            if entries[table + cell]:
                                return index, np.int64(cell)  # type: ignore[return-value]
                else:
                    _find_cells(reads[1:], codes, at, cells)
                    noise, drawn = _column(numbers, reads[0], at, n), codes[to : to + n]
                    if step[STATES] == 2:
                        _toss(
                            tables[table:], step[CELLS], cells, noise, kind == DRAW_FLIPPED, drawn
                        )
                    else:
                        _draw(tables[table:], step[STATES] - 1, cells, noise, drawn)
    return -1, 0


def _column(buffer: Array, slot: Array, at: int, n: int) -> Array:
    start = slot[0] + at * slot[1]
    return buffer[start : start + n]


def _noise(counter: Any, out: Array) -> None:
    for i in range(len(out)):
        out[i] = uniform_at(counter)
        counter += STEP


def _weighted_sum(weights: Array, reads: Array, numbers: Array, at: int, out: Array) -> None:
    out[:] = weights[0]
    for term in range(len(reads)):
        weight, column = weights[term + 1], _column(numbers, reads[term], at, len(out))
        for i in range(len(out)):
            out[i] += weight * column[i]


def _shift_and_scale(reads: Array, numbers: Array, at: int, out: Array) -> None:
    noise = _column(numbers, reads[0], at, len(out))
    mean = _column(numbers, reads[1], at, len(out))
    sd = _column(numbers, reads[2], at, len(out))
    for i in range(len(out)):
        out[i] = mean[i] + sd[i] * noise[i]


def _overflowed(column: Array) -> bool:
    found = 0
    for i in range(len(column)):
        found += not abs(column[i]) < math.inf
    return found > 0


def _find_cells(reads: Array, codes: Array, at: int, cells: Array) -> None:
    if not len(reads):
        cells[:] = 0
        return
    _copy(_column(codes, reads[0], at, len(cells)), cells)
    for axis in range(1, len(reads)):
        size, column = np.uint32(reads[axis, 2]), _column(codes, reads[axis], at, len(cells))
        for i in range(len(cells)):
            cells[i] = cells[i] * size + np.uint32(column[i])


def _copy(column: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = column[i]


def _gather(table: Array, size: int, cells: Array, out: Array) -> None:
    """Picking among a few entries vectorises; a look-up does not."""
    if size > 2:
        for i in range(len(out)):
            out[i] = table[cells[i]]
        return
    a, b = table[0], table[size - 1]
    for i in range(len(out)):
        out[i] = b if cells[i] else a


def _toss(table: Array, size: int, cells: Array, noise: Array, flipped: bool, out: Array) -> None:
    """Draw one of two states."""
    a, b, c, d = table[0], table[min(1, size - 1)], table[min(2, size - 1)], table[size - 1]
    if size == 1:
        for i in range(len(out)):
            out[i] = (noise[i] >= a) != flipped
    elif size <= 4:
        for i in range(len(out)):
            odd = cells[i] & 1
            cut = (d if odd else c) if cells[i] & 2 else (b if odd else a)
            out[i] = (noise[i] >= cut) != flipped
    else:
        for i in range(len(out)):
            out[i] = (noise[i] >= table[cells[i]]) != flipped


def _draw(table: Array, cuts: int, cells: Array, noise: Array, out: Array) -> None:
    """Count the thresholds that the noise has reached. The table is [cell, cut]."""
    one, two = np.uint64(1), np.uint64(2)
    if cuts == 2:  # Three and four states are common enough to deserve a single pass.
        for i in range(len(out)):
            at, v = cells[i] * two, noise[i]
            out[i] = np.int32(v >= table[at]) + np.int32(v >= table[at + one])
        return
    if cuts == 3:
        for i in range(len(out)):
            at, v = cells[i] * (one + two), noise[i]
            out[i] = np.int32(v >= table[at]) + (v >= table[at + one]) + (v >= table[at + two])
        return
    out[:] = 0
    if cuts > _LONGEST_SCAN:
        for i in range(len(out)):
            row = table[cells[i] * cuts :]
            low, span = 0, cuts
            while span > 1:
                half = span >> 1
                low += half * (noise[i] >= row[np.uint64(low + half - 1)])
                span -= half
            out[i] = low + (noise[i] >= row[np.uint64(low)])
        return
    for cut in range(cuts):
        column = table[cut:]
        for i in range(len(out)):
            out[i] += noise[i] >= column[cells[i] * np.uint64(cuts)]
