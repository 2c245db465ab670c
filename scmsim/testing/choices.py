"""Sizes and probabilities, drawn so that they reach the corners and shrink to round numbers."""

import itertools
import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from scmsim.errors import ScmsimError, needing_extra, whole_number

with needing_extra("testing"):
    from hypothesis import strategies as st
    from hypothesis.control import current_build_context

__all__ = ["st"]

#: An upper limit, or (least, most).
Size: TypeAlias = int | tuple[int, int]
Option = TypeVar("Option")

MOST_STATES = 10
MOST_CELLS = 100_000

# A row is the gaps between cuts of [0, 1], in thousandths. Each grain uses more of this list: the
# coarse ones make ties common, and the finest has the rare states. Grain 0 is coins and functions.
_CUTS = [500, 0, 1000, 250, 750, 100, 900, 200, 800, 300, 700, 400, 600, 10, 990, 1, 999, 370, 830]
_GRAINS = (0, 3, 5, 13, len(_CUTS), len(_CUTS))
_OWN_GRAINS = _GRAINS + (len(_CUTS),) * 10
_CHUNK = st.binary(min_size=64, max_size=64)
# What is left of the last chunk, for each example in progress.
_TAPES: WeakKeyDictionary[object, list[int]] = WeakKeyDictionary()


def size_range(size: Size, what: str, least: int, most: int) -> range:
    ends = size if isinstance(size, tuple | list) and len(size) == 2 else (least, size)
    low = whole_number(ends[0], what, least, most)
    return range(low, whole_number(ends[1], what, low, most) + 1)


def lay_tape(tape: bytes) -> None:
    """The next choices are read from it, and not drawn by hypothesis."""
    _TAPES[current_build_context()] = list(tape)


def has_hypothesis_chosen() -> bool:
    """In this example, as it does for any strategy that is not ours."""
    return bool(current_build_context().data.length)


class Choices:
    """An example's choices, a byte each. What is absent from a model takes its choices too, so
    that dropping it moves none of the rest.

    All strategies read one tape. A draw for each choice would cost more than the model does, and
    hypothesis would spend most examples on copying one draw over another.
    """

    def __init__(self, draw: st.DrawFn) -> None:
        self._draw, self._tape = draw, _TAPES.setdefault(current_build_context(), [])

    def byte(self) -> int:
        if not self._tape:
            self._tape.extend(reversed(self._draw(_CHUNK)))
        return self._tape.pop()

    def pick(self, options: Sequence[Option]) -> Option:
        """It shrinks toward the first."""
        place, reach = self.byte(), 256
        while reach < len(options):
            place, reach = place + reach * self.byte(), 256 * reach
        return options[place % len(options)]


class Tables(Choices):
    """The tables of one model, which are all coarse together."""

    def __init__(self, draw: st.DrawFn) -> None:
        super().__init__(draw)
        self._grain = self.pick(_GRAINS)

    def table(self, parents: Sequence[tuple[int, int]], states: int, positive: bool) -> list[Any]:
        """Nested lists of probabilities. Each parent is (a number of its own, its states).

        A row is a hash of its parents' states, so it stays as parents and states are dropped.
        """
        grain = min(self._grain, self.pick(_OWN_GRAINS))
        seed = self.pick(range(2**16))
        if states * math.prod(size for _, size in parents) > MOST_CELLS:
            raise ScmsimError(
                f"A table has over {MOST_CELLS:,} cells. Use fewer states or parents."
            )
        if not grain and not parents:
            share = next(share for share in (500, 250, 200, 100) if share * states <= 1000)
            return _gaps([share * (i + 1) for i in range(states - 1)])

        kinds, cells = _kinds_of_row(states, grain, positive), [0]
        for number, size in parents:
            steps = range(0, size * MOST_STATES**number, MOST_STATES**number)
            cells = [cell + step for cell in cells for step in steps]
        rows: list[Any] = [
            _row((hash((seed, c, 0)) >> 8) % kinds, states, grain, positive) for c in cells
        ]
        for _, size in reversed(parents):
            rows = [rows[start : start + size] for start in range(0, len(rows), size)]
        return rows[0]  # type: ignore[no-any-return]


def _kinds_of_row(states: int, grain: int, positive: bool) -> int:
    size = len(_pool(grain, states - 1 if positive else 0))
    if not grain:
        return states
    return math.perm(size, states - 1) if positive else int(size ** (states - 1))


@lru_cache(4096)
def _row(digits: int, states: int, grain: int, positive: bool) -> list[float]:
    if not grain:
        small = (100 if states < 6 else 10) if positive else 0
        large = 1000 - small * (states - 1)
        return [(large if state == digits else small) / 1000 for state in range(states)]
    pool, cuts = _pool(grain, states - 1 if positive else 0).copy(), []
    for _ in range(states - 1):
        digits, place = divmod(digits, len(pool))
        cuts.append(pool.pop(place) if positive else pool[place])
    return _gaps(sorted(cuts))


def _gaps(cuts: list[int]) -> list[float]:
    return [(b - a) / 1000 for a, b in itertools.pairwise([0, *cuts, 1000])]


@cache
def _pool(grain: int, distinct: int) -> list[int]:
    if not distinct:
        return _CUTS[:grain]
    return [cut for cut in _CUTS if 0 < cut < 1000][: max(grain - 2, distinct + 2)]
