"""An agent's chance of an arm, estimated by letting a copy of it choose again and again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.bandit.stopping import is_stop
from scmsim.bandit.units import Units
from scmsim.model.domain import Array
from scmsim.play.inlining import Functions, is_arm
from scmsim.play.prepared import Prepared

DRAWS = 999
_PAGE = 256


def choosing_again(agent: Functions) -> Callable[..., Any]:
    choose, _ = agent.on_units(by_rows=True)

    def drive(
        state: Any,
        rng: Array,
        lane: int,
        units: Units,
        unit: int,
        pages: Array,
        changed: Array,
        saved: Array,
        arms: Array,
    ) -> tuple[bool, int, None]:
        """`state` is a view of `pages`. Before each choice, those that it changes are put back."""
        for draw in range(len(arms)):
            for place in range(len(changed)):
                for word in range(pages.shape[1]):
                    pages[changed[place], word] = saved[place, word]
            arm, _ = choose(state, units, unit, rng)
            if not (is_arm(units, arm) or is_stop(arm)):
                return False, arm, None
            arms[draw] = arm
        return True, 0, None

    return drive


def paged_state(agent: Prepared) -> tuple[Array, list[Any]]:
    """Room for one lane of its state, as views of one [page, word] array."""
    fields = agent.new_state(1)
    sizes = [-(-field.nbytes // _PAGE) if isinstance(field, np.ndarray) else 0 for field in fields]
    pages, starts = np.zeros((sum(sizes), _PAGE // 8), np.uint64), np.cumsum([0, *sizes])
    return pages, [
        np.ndarray(f.shape, f.dtype, pages, start * _PAGE) if isinstance(f, np.ndarray) else f
        for f, start in zip(fields, starts, strict=False)
    ]


def sampled_arms(
    agent: Prepared,
    original: Array,
    copy: tuple[Array, list[Any]],
    unit: tuple[Units, int],
    rng: Array,
) -> Array:
    """Independent choices from the state whose pages are `original`, which stays as it is."""
    (pages, state), changed = copy, np.empty(0, np.int64)
    np.copyto(pages, original)
    # One choice shows which pages a choice writes to. Any that others reach join them.
    draws = 1
    while True:
        arms = np.empty(draws, np.int64)
        arguments = *unit, pages, changed, original[changed], arms
        agent.play(choosing_again, state, rng.reshape(1, 1).copy(), *arguments)
        written = np.unique(np.flatnonzero(pages != original) // pages.shape[1])
        if draws == DRAWS and np.isin(written, changed).all():
            return arms[arms >= 0]  # Of the choices that did not stop.
        pages[written], changed, draws = original[written], np.union1d(changed, written), DRAWS


def share_of(arm: int, others: Array) -> float:
    """Counting the real choice too makes the inverse of this all but unbiased."""
    return (int((others == arm).sum()) + 1) / (len(others) + 1)
