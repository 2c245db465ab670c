"""A 64-bit hash of a unit's context and intents.

Among ten million different rows, the chance that any two are confused is below one in 100,000.
The hash is a sum, so the intents' part is made once for all agents, a column at a time.
"""

from typing import Any

import numpy as np

from scmsim.engine.noise import STEP, mix
from scmsim.model.domain import Array

_MULTIPLIERS = mix(np.arange(1, 1025, dtype=np.uint64) * STEP) | np.uint64(1)


def row_key(context: int, intents: Array) -> Any:
    """The `seen.key` of such a unit. For up to 1,024 intents.

    Missing ones at the end may be left off.
    """
    key = np.uint64(0)
    for actor in range(len(intents)):
        key += _term(actor, intents[actor])
    return in_context(key, context)


def fill_keys(intents: Array, out: Array) -> None:
    """From [actor, unit], each unit's key in the context 0."""
    out[:] = 0
    for actor in range(len(intents)):
        column = intents[actor]
        for unit in range(len(out)):
            out[unit] += _term(actor, column[unit])


def keys_of(rows: Array) -> Array:
    """The same in NumPy, from [unit, actor]."""
    return (rows + 1).astype(np.uint64) @ _MULTIPLIERS[: rows.shape[1]]  # type: ignore[no-any-return]


def in_context(key: Any, context: int) -> Any:
    return key + np.uint64(context) * STEP


def _term(actor: int, intent: int) -> Any:
    return np.uint64(np.uint32(intent + 1)) * _MULTIPLIERS[actor & 1023]
