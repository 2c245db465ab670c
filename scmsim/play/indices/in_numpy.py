"""An index rule's repetitions side by side in NumPy, with the compiled loop's bits."""

from typing import Any

import numpy as np

from scmsim.bandit.indices.formula import SHARED_UNIFORM, Code, T
from scmsim.bandit.indices.picking import (
    FIRST_NORMAL,
    FIRST_UNIFORM,
    FOR_ALL,
    FOR_TIES,
    address_of,
    advanced,
    noise_at,
    report_nan,
)
from scmsim.bandit.toolkit.moments import COUNT, ORIGIN, SQUARES, SUM
from scmsim.bandit.units import Units, reward_of
from scmsim.engine.addressed_variates import normals_in_numpy
from scmsim.model.domain import Array
from scmsim.play.delayed import due_after
from scmsim.play.indices.batch import Memory
from scmsim.play.lanes import Stretch


@np.errstate(all="ignore")
def played_in_numpy(
    code: Code,
    units: Units,
    groups: Array,
    stretch: Stretch,
    state: Any,
    memory: Memory,
    counters: Array,
) -> Array:
    """The [lane, trial] arms. A lane that has ended plays on, with the block's first units."""
    of_group, of_sums, of_arm = code.functions(on_arrays=True)
    lanes, beliefs, levels = np.arange(len(counters)), state.beliefs, state.levels.T
    levels, played = levels[:, : len(lanes)], np.empty((len(lanes), stretch.size), np.int64)
    places, zero, one = 2 * np.arange(state.arms), np.uint64(0), np.uint64(1)
    rows, kept, has_ended = levels[..., None], dict[Any, Array](), stretch.starts < 0
    rings = [ring[:, : len(lanes)] for ring in (memory.groups, memory.arms, memory.rewards)]
    for trial in range(stretch.size):
        unit = stretch.starts.clip(0) + trial
        group, uniform, normal = groups[unit], 0.0, 0.0
        n, total, squares = np.moveaxis(beliefs[lanes, group], 2, 0)
        levels[T] = n.sum(axis=1)
        if "shared_uniform" in code.inputs:
            levels[SHARED_UNIFORM] = noise_at(counters, FOR_ALL)
        if "uniform" in code.inputs:
            uniform = noise_at(counters[:, None], FIRST_UNIFORM + places)
        if "normal" in code.inputs:
            normal = normals_in_numpy(address_of(counters[:, None], FIRST_NORMAL + places))  # type: ignore[assignment]
        of_group(rows, zero, one)
        of_sums(rows, zero, one, kept, zero, n, total, squares)
        index = of_arm(rows, zero, one, kept, zero, uniform, normal)
        scores = np.where((n == 0) & code.tries_each_first, np.inf, index)
        scores[has_ended] = 0
        top = scores.max(axis=1, keepdims=True)
        if np.isnan(top).any():
            lane, arm = np.argwhere(np.isnan(scores))[0]
            report_nan(levels[:, lane], zero, one, *beliefs[lane, group[lane], arm])
        tied = (scores == top).cumsum(axis=1)
        drawn = (noise_at(counters, FOR_TIES) * tied[:, -1]).astype(np.int64)
        arm = played[:, trial] = (tied > drawn[:, None]).argmax(axis=1)
        now, size = stretch.first + trial, len(memory.arms)
        for ring, row in zip(rings, (group, arm, reward_of(units, unit, arm)), strict=True):
            ring[now % size] = row
        for due in due_after(now, memory.delay, memory.batch):
            if 0 < memory.window <= due:
                _learn(state, [ring[(due - memory.window) % size] for ring in rings], -1.0)
            _learn(state, [ring[due % size] for ring in rings], 1.0)
        counters[:] = advanced(counters, state.arms)
    return played


def _learn(state: Any, trial: list[Array], weight: float) -> None:
    """A `weight` of -1 takes an outcome out of the window."""
    group, arm, reward = trial
    levels, place = state.levels.T[:, : len(arm)], (np.arange(len(arm)), group, arm)
    if not state.anchored:
        levels[ORIGIN] = np.where(levels[COUNT] == 0, reward, levels[ORIGIN])
    added = np.ones((3, len(arm)))
    added[SUM] = reward - levels[ORIGIN]
    added[SQUARES] = added[SUM] * added[SUM]
    state.beliefs[place] += weight * added.T
    if weight > 0:
        levels[:ORIGIN] += added
    else:
        state.beliefs[place] *= state.beliefs[place][:, [COUNT]] > 0
