"""The generic kernel. It runs tables, noise and linear algebra from data, compiling nothing anew.

It works a tile of units at a time, so that each step finds its inputs in the fastest cache.
A slot is (offset, moves): a column that nobody reads afterwards reuses one tile and does not move.
"""

import math
from typing import Any

import numpy as np

from scmsim.compiler.intrinsics import borrowed
from scmsim.compiler.jit import seldom
from scmsim.engine.draws import coarse_noise, draw_coarsely, draw_exactly
from scmsim.engine.elementary import expits
from scmsim.engine.families import is_probability
from scmsim.engine.noise import STEP, mix, uniform_at
from scmsim.engine.normal import normal_quantiles
from scmsim.model.domain import Array

TILE = 1024

NOISE, COARSE_NOISE, TICK, EXPORT, EXPORT_INTEGERS = range(5)
GAUSSIAN, EXPIT, BERNOULLI, SUM, SHIFT_AND_SCALE = range(5, 10)
CHECK, CELL, CODE, NUMBER, DRAW = range(10, 15)
# The columns of a step. Its inputs are rows FIRST_INPUT to LAST_INPUT of (offset, moves, size).
KIND, OUT, MOVES, FIRST_INPUT, LAST_INPUT, TABLE, CELLS, STATES, ADDRESS = range(9)
# A draw has two more: its coarse thresholds' place or 0, and whether its states run backwards.
# ADDRESS is that of a step's noise, or an export's offset.
COARSE_TABLE, FLIPPED = 9, 10


def run_steps(
    steps: Array,
    inputs: Array,
    tables: Array,
    keys: Array,
    first_unit: int,
    count: int,
    codes: Array,
    numbers: Array,
    sinks: tuple[Array, Array, Array],
    cell_tile: Array,
    scratch: Array,
    has_reals: bool | None,
) -> tuple[int, int]:
    """Evaluate `count` units under each key. Returns (-1, 0), or else the step that fails.

    With that step comes its table's cell, or the place of an invalid probability. For a finite
    model `has_reals` is None, and numba then leaves out the arithmetic on real numbers.
    """
    byte_sink, integer_sink, real_sink = borrowed(sinks[0]), borrowed(sinks[1]), borrowed(sinks[2])
    cell_tile, scratch = borrowed(cell_tile), borrowed(scratch)
    steps, inputs, tables = borrowed(steps), borrowed(inputs), borrowed(tables)
    codes, numbers, entries = borrowed(codes), borrowed(numbers), tables.view(np.int64)
    short_tables, short_numbers = tables.view(np.int32), numbers.view(np.int32)
    unsigned, whole_numbers = codes.view(np.uint32), numbers.view(np.int64)
    for lane in range(len(keys)):
        for start in range(0, count, TILE):
            n, at = min(TILE, count - start), lane * count + start
            tile = cell_tile[:n]
            for index in range(len(steps)):
                step = steps[index]
                kind, table = step[KIND], step[TABLE]
                reads = inputs[step[FIRST_INPUT] : step[LAST_INPUT]]
                to = step[OUT] + at * step[MOVES]
                key = mix(keys[lane] ^ np.uint64(step[ADDRESS]))
                counter = key + np.uint64(first_unit + start) * STEP
                if kind == NOISE:
                    _noise(counter, numbers[to : to + n])
                elif kind == COARSE_NOISE:
                    coarse_noise(counter, short_numbers[2 * to : 2 * to + n])
                elif kind == TICK:
                    _count_from(first_unit + start, whole_numbers[to : to + n])
                elif kind == EXPORT:
                    to = step[ADDRESS] + first_unit + start
                    if step[STATES]:
                        _copy(_column(codes, reads[0], at, n), byte_sink[to : to + n])
                    else:
                        _copy(_column(numbers, reads[0], at, n), real_sink[to : to + n])
                elif kind == EXPORT_INTEGERS:
                    to = step[ADDRESS] + first_unit + start
                    _copy(_column(codes, reads[0], at, n), integer_sink[to : to + n])
                elif has_reals is not None and kind <= SHIFT_AND_SCALE:
                    out = numbers[to : to + n]
                    if kind == EXPIT:
                        expits(_column(numbers, reads[0], at, n), out)
                    elif kind == GAUSSIAN:
                        normal_quantiles(_column(numbers, reads[0], at, n), out, tile, scratch)
                    elif kind == BERNOULLI:
                        chances = _column(numbers, reads[1], at, n)
                        noise = _column(numbers, reads[0], at, n)
                        invalid = _toss(noise, chances, codes[to : to + n])
                        if invalid >= 0:
                            return index, reads[1, 0] + at * reads[1, 1] + invalid
                    else:
                        if kind == SUM:
                            _weighted_sum(tables[table:], reads, numbers, at, out)
                        else:
                            _shift_and_scale(reads, numbers, at, out)
                        if _overflowed(out):
                            return index, -1
                elif kind <= NUMBER:
                    cells = _cells(reads, unsigned, at, tile)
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
                    cells = _cells(reads[1:], unsigned, at, tile)
                    noise, drawn = _column(numbers, reads[0], at, n), codes[to : to + n]
                    cuts, settled = step[STATES] - 1, False
                    if step[COARSE_TABLE]:
                        coarse = short_tables[2 * step[COARSE_TABLE] :]
                        first_bits = short_numbers[2 * reads[0, 0] :]
                        settled = draw_coarsely(coarse, step[CELLS], cuts, cells, first_bits, drawn)
                        noise = scratch[:n]
                        if not settled:
                            _noise(counter, noise)
                    if not settled:
                        draw_exactly(tables[table:], cuts, cells, noise, drawn)
                    if step[FLIPPED]:
                        for i in range(n):
                            drawn[i] = cuts - drawn[i]
    return -1, 0


def _column(buffer: Array, slot: Array, at: int, n: int) -> Array:
    start = slot[0] + at * slot[1]
    return buffer[start : start + n]


@seldom
def _noise(counter: Any, out: Array) -> None:
    for i in range(len(out)):
        out[i] = uniform_at(counter)
        counter += STEP


def _count_from(first: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = first + i


@seldom
def _toss(noise: Array, chances: Array, out: Array) -> int:
    """Returns the place of a chance that is no probability, or -1."""
    invalid = 0
    for i in range(len(out)):
        out[i] = noise[i] < chances[i]
        invalid += not is_probability(chances[i])
    if invalid:
        for i in range(len(out)):
            if not is_probability(chances[i]):
                return i
    return -1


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


def _cells(reads: Array, codes: Array, at: int, tile: Array) -> Array:
    """The cell of each unit's parents. That of one parent is its own column."""
    if not len(reads):
        tile[:] = 0
        return tile
    cells = _column(codes, reads[0], at, len(tile))
    for axis in range(1, len(reads)):
        size, column = np.uint32(reads[axis, 2]), _column(codes, reads[axis], at, len(tile))
        if axis == 1:
            for i in range(len(tile)):
                tile[i] = cells[i] * size + column[i]
        else:
            for i in range(len(tile)):
                tile[i] = tile[i] * size + column[i]
    return tile if len(reads) > 1 else cells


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
