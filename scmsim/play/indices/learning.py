"""Bring the sums and the records of a batch up to date with an outcome in each lane."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.bandit.indices.formula import Code
from scmsim.bandit.toolkit.moments import ORIGIN
from scmsim.compiler.intrinsics import flat
from scmsim.model.domain import Array
from scmsim.play.indices.batch import (
    FIRST_ARM,
    FRESH,
    LANES,
    ONE,
    OUTCOME,
    OUTCOMES,
    RECORD,
    SQUARES,
    SUM,
    SUMS,
    THREE,
    TWO,
    UNTRIED,
    WIDTH,
    ZERO,
    Batch,
    Memory,
    N,
)

ORIGINS = np.uint64(ORIGIN) * WIDTH


def starting(code: Code) -> Callable[..., None]:
    (of_group, of_sums, _), per_arm = code.functions(), code.kept

    def start(batch: Batch) -> None:
        beliefs, records, present, levels, _, _, room, _ = batch
        of_group(levels, ZERO, WIDTH)
        of_sums(levels, ZERO, WIDTH, room, FRESH, np.float64(0), np.float64(0), np.float64(0))
        for field in range(records.shape[2]):
            blank = float(beliefs.shape[2] * (field == UNTRIED))
            if per_arm and field >= FIRST_ARM:
                blank = room[np.int64(FRESH) + (field - np.int64(FIRST_ARM)) % per_arm * LANES]
            for lane in range(len(records)):
                present[field * LANES + lane] = blank
                for group in range(records.shape[1]):
                    records[lane, group, field] = blank

    return start


def learning(code: Code) -> Callable[..., None]:
    of_sums, per_arm = code.functions().of_sums, np.uint64(code.kept)

    def learn(
        batch: Batch, lanes: Array, filled: Any, memory: Memory, slot: Any, weight: float
    ) -> None:
        """A `weight` of 1 takes in the trial in that slot of the memory, and -1 takes it out."""
        beliefs, records, present, levels, _, _, room, places = batch
        groups, arms = np.uint64(beliefs.shape[1]), np.uint64(beliefs.shape[2])
        sums, fields, size, stride = flat(beliefs), flat(records), np.uint64(records.shape[2]), ONE
        if groups == 1:
            fields, size, stride = present, ONE, WIDTH
        lane: Any
        row: Any
        for lane in range(filled):
            own = lane * groups + memory.groups[slot, lane]
            places[RECORD + lane] = own * size
            places[SUMS + lane] = (own * arms + memory.arms[slot, lane]) * THREE
            room[OUTCOME + lane] = memory.rewards[slot, lane] - levels[ORIGINS + lane]
        for lane in lanes:
            at, record = places[SUMS + lane], places[RECORD + lane]
            n, total, squares = add(sums, at, room[OUTCOME + lane], weight)
            fields[record + OUTCOMES * stride] += weight
            if n + n == 1 + weight:  # The arm has its first outcome, or has lost its last.
                fields[record + UNTRIED * stride] -= weight
                sums[at + ONE], sums[at + TWO] = total, squares = total * n, squares * n
            room[N + lane], room[SUM + lane], room[SQUARES + lane] = n, total, squares
        for lane in range(filled):
            n, total, squares = room[N + lane], room[SUM + lane], room[SQUARES + lane]
            of_sums(levels, lane, WIDTH, room, FRESH + lane, n, total, squares)
            places[RECORD + lane] += (FIRST_ARM + memory.arms[slot, lane] * per_arm) * stride
        for lane in lanes:
            at = places[RECORD + lane]
            for row in range(per_arm):
                fields[at + row * stride] = room[FRESH + row * WIDTH + lane]
        if weight > 0:  # As in `sliding.observe`, the pooled sums have no window.
            for lane in range(filled):
                outcome = room[OUTCOME + lane]
                levels[lane] += 1
                levels[WIDTH + lane] += outcome
                levels[TWO * WIDTH + lane] += outcome * outcome

    return learn


def add(sums: Array, at: Any, outcome: float, weight: float) -> tuple[float, float, float]:
    weighted = weight * outcome
    added = sums[at] + weight, sums[at + ONE] + weighted, sums[at + TWO] + weighted * outcome
    sums[at], sums[at + ONE], sums[at + TWO] = added
    return added
