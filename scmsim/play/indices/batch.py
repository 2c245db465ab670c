"""What up to `LANES` repetitions of an index rule carry from trial to trial, a lane each.

LLVM vectorises a loop over lanes only with unsigned indices, no call and no branch but a select.
So most arrays here are flat, and made of rows of `LANES` numbers. A look-up or an update by a
lane's own arm is a loop of its own, whose addresses an earlier loop has worked out in vectors.
What the spare lanes compute is never read.
"""

from typing import NamedTuple

import numpy as np

from scmsim.bandit.indices.formula import Code
from scmsim.compiler.vectors import FIELDS
from scmsim.engine.assembly import aligned
from scmsim.model.domain import Array
from scmsim.play.lanes import Schedule

LANES = 64
ZERO, ONE, TWO, THREE, WIDTH = np.array([0, 1, 2, 3, LANES], np.uint64)
_ROWS = np.arange(14, dtype=np.uint64) * WIDTH
#: Where the rows of `room` start. TOTALS has three, and FRESH has `of_sums` of the arm played.
TOP, BEST, OUTCOME, N, SUM, SQUARES, REWARD, FIRST_REWARD, YARDSTICK, MEAN, TOTALS = _ROWS[:11]
FRESH = _ROWS[13]
#: The same of `places`. RECORD and SUMS are addresses.
GROUP, PLAYED, RECORD, SUMS, SPARE = _ROWS[:5]
#: The fields of a record. Each arm's `of_sums` follow them.
OUTCOMES, UNTRIED, FIRST_ARM = ZERO, ONE, TWO


class Memory(NamedTuple):
    """A ring of the latest trials, whose outcomes wait to be learned or to leave the window."""

    delay: int
    batch: int
    #: How many outcomes count, or 0 for all.
    window: int
    groups: Array  # [trial, lane]
    arms: Array
    rewards: Array

    @classmethod
    def blank(cls, schedule: Schedule, window: int, lanes: int) -> "Memory":
        shape = max(schedule.most_waiting, 1) + window, lanes + -lanes % 8
        rings = (np.zeros(shape, kind) for kind in (np.uint32, np.uint32, float))
        return cls(schedule.delay, schedule.batch, window, *rings)


class Batch(NamedTuple):
    beliefs: Array  # [lane, group, arm, sum]
    records: Array  # [lane, group, field]
    #: The record of each lane's present group, as rows. With one group it is all that is used.
    present: Array
    levels: Array
    counters: Array
    scores: Array
    room: Array
    places: Array

    @classmethod
    def around(cls, beliefs: Array, levels: int, code: Code) -> "Batch":
        lanes, groups, arms, _ = beliefs.shape
        size = int(FIRST_ARM) + arms * code.kept
        size += -size % FIELDS
        records, room = np.zeros((lanes, groups, size)), _rows(int(FRESH // WIDTH) + code.kept)
        counters, places = (_rows(count).view(np.uint64) for count in (1, 5))
        return cls(
            beliefs, records, _rows(size), _rows(levels), counters, _rows(arms), room, places
        )


def _rows(count: int) -> Array:
    rows = aligned(count * LANES)
    rows[:] = 0
    return rows
