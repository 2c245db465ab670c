"""Step the repetitions of a batch through each trial together."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from scmsim.bandit.indices.formula import Code
from scmsim.bandit.units import OPTIMAL, REALIZED, REGRET, Units, means_of, reward_of, scored
from scmsim.compiler.intrinsics import borrowed, flat
from scmsim.compiler.vectors import records_as_rows
from scmsim.model.domain import Array
from scmsim.play.delayed import due_after
from scmsim.play.indices.batch import (
    FIRST_REWARD,
    GROUP,
    MEAN,
    PLAYED,
    RECORD,
    REWARD,
    SUMS,
    THREE,
    TOTALS,
    WIDTH,
    YARDSTICK,
    ZERO,
    Batch,
    Memory,
)
from scmsim.play.indices.choosing import choosing
from scmsim.play.indices.learning import ORIGINS, add, learning, starting
from scmsim.play.tally import Tally

_REGRET, _REALIZED, _OPTIMAL = TOTALS + np.array([REGRET, REALIZED, OPTIMAL], np.uint64) * WIDTH


@cache
def compiled_loop(code: Code) -> Callable[..., None]:
    start, choose, learn = starting(code), choosing(code), learning(code)
    is_vectorised = not code.ufuncs

    def play(
        units: Units,
        groups: Array,
        lanes: Array,
        starts: Array,
        first: int,
        count: int,
        marks: Array,
        tally: Tally,
        anchored: bool,
        batch: Batch,
        memory: Memory,
    ) -> None:
        """Trials `first` to `first + count` of the running `lanes`, whose units are at `starts`."""
        units, groups, tally = borrowed(units), borrowed(groups), borrowed(tally)
        lanes, starts, memory = borrowed(lanes), borrowed(starts.view(np.uint64)), borrowed(memory)
        batch, mark = borrowed(batch), 0
        # LLVM would unroll a loop of a constant length, and then not vectorise it.
        whole = lanes[-1] + np.uint64(8) & ~np.uint64(7)
        filled, room = whole if is_vectorised else lanes[-1] + np.uint64(1), batch.room
        if first == 0:
            start(batch)
        for lane in lanes:
            if first == 0:
                tally.origins[lane] = reward_of(units, starts[lane], ZERO)
            room[FIRST_REWARD + lane] = tally.origins[lane]
            for part in range(3):
                room[TOTALS + np.uint64(part) * WIDTH + lane] = tally.totals[lane, part]
        for trial in range(first, first + count):
            step, slot = np.uint64(trial - first), np.uint64(trial % len(memory.arms))
            if batch.records.shape[1] > 1:
                _meet_groups(batch, lanes, whole, groups, starts, step)
            choose(batch, lanes, filled)
            for lane in lanes:
                unit, arm = starts[lane] + step, batch.places[PLAYED + lane]
                room[REWARD + lane] = reward_of(units, unit, arm)
                room[YARDSTICK + lane], room[MEAN + lane] = means_of(units, unit, arm)
            if not anchored and trial == 0:
                for lane in lanes:
                    batch.levels[ORIGINS + lane] = room[REWARD + lane]
            _note(batch, lanes, filled, memory, slot, flat(tally.sums))
            for due in due_after(trial, memory.delay, memory.batch):
                # One that leaves the window goes first. As a loop, `learn` is compiled once.
                for leaving in range(int(0 < memory.window <= due), -1, -1):
                    its = np.uint64((due - leaving * memory.window) % len(memory.arms))
                    learn(batch, lanes, filled, memory, its, 1.0 - 2 * leaving)
            while marks[mark] <= trial:
                mark += 1
            if marks[mark] == trial + 1:
                for lane in lanes:
                    tally.curves[lane, 0, mark] = room[_REGRET + lane]
                    tally.curves[lane, 1, mark] = room[_OPTIMAL + lane]
        for lane in lanes:
            for part in range(3):
                tally.totals[lane, part] = room[TOTALS + np.uint64(part) * WIDTH + lane]

    return play


def _meet_groups(
    batch: Batch, lanes: Array, whole: Any, groups: Array, starts: Array, step: Any
) -> None:
    records, places = batch.records, batch.places
    many, size = np.uint64(records.shape[1]), np.uint64(records.shape[2])
    lane: Any
    for lane in range(whole):
        places[RECORD + lane] = 0  # A lane that is not running must still have a record to read.
    for lane in lanes:
        places[GROUP + lane] = group = np.uint64(groups[starts[lane] + step])
        places[RECORD + lane] = (lane * many + group) * size
    records_as_rows(batch.present, WIDTH, flat(records), places[RECORD : RECORD + whole], size)


def _note(batch: Batch, lanes: Array, filled: Any, memory: Memory, slot: Any, sums: Array) -> None:
    """Score the arms just played, and put them in the memory and in the tally's `sums`."""
    room, places, arms = batch.room, batch.places, np.uint64(batch.beliefs.shape[2])
    lane: Any
    for lane in range(filled):
        memory.groups[slot, lane], memory.arms[slot, lane] = (
            places[GROUP + lane],
            places[PLAYED + lane],
        )
        memory.rewards[slot, lane] = room[REWARD + lane]
    for lane in range(filled):
        reward = room[REWARD + lane]
        gap, shortfall, is_best = scored(room[YARDSTICK + lane], room[MEAN + lane], reward)
        room[_REGRET + lane] += gap
        room[_REALIZED + lane] += shortfall
        room[_OPTIMAL + lane] += is_best
        room[REWARD + lane] = reward - room[FIRST_REWARD + lane]
        places[SUMS + lane] = (lane * arms + places[PLAYED + lane]) * THREE
    for lane in lanes:
        add(sums, places[SUMS + lane], room[REWARD + lane], 1.0)
