"""A query on a world with a clock is about some time, which its evidence may give."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

from scmsim.engine.nodes import Node, clocks_of
from scmsim.equations.world import World
from scmsim.errors import ScmsimError, whole_number
from scmsim.inference.conditions import Between
from scmsim.model.distributions import Categorical, identity
from scmsim.model.equations import Equation

MOST_TIMES = 10**6


def at_stated_time(world: World, *events: Any) -> World:
    """With its clocks set to the time in any of the events, or to each of several times alike."""
    for event, clock in product(events, world.clocks):
        if isinstance(event, Mapping) and event.get(clock, ...) is not ...:
            times = _times(clock, event[clock])
            setting = Categorical(np.full(len(times), 1 / len(times)), times)
            others = {name: Equation([clock], identity) for name in world.clocks}
            return world.intervened(others | {clock: setting if len(times) > 1 else times[0]})
    return world


def _times(clock: str, wanted: Any) -> Any:
    if not isinstance(wanted, Between):
        several = wanted if isinstance(wanted, set | frozenset) and wanted else [wanted]
        return sorted(whole_number(time, f"The time {clock!r}", 0) for time in several)
    first, last = np.ceil(max(wanted.low, 0)), np.floor(wanted.high)
    if not 0 <= last - first < MOST_TIMES:
        raise ScmsimError(
            f"A range of {clock!r} must hold 1 to {MOST_TIMES:,} times, not {wanted}."
        )
    return range(int(first), int(last) + 1)


def require_a_time(nodes: Iterable[Node]) -> None:
    if clocks := clocks_of(nodes):
        name = clocks[0].name
        raise ScmsimError(
            f"The answer changes with the clock {name!r}, so say when. Ask it of "
            f"world.do({{{name!r}: 0}}), with any time in place of 0, or pass "
            f"given={{{name!r}: 0}} to a query that takes evidence."
        )
