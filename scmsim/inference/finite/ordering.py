"""Choose the order in which to sum variables out, and learn its cost before any table is built."""

import heapq
import math
import random
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, lru_cache, partial
from itertools import combinations
from typing import NamedTuple

MOST_CELLS = 2**26
_WORTH_A_SECOND_TRY = 2**17
#: No other order will bring a table of this size within the limit.
_HOPELESS = 32 * MOST_CELLS
#: A step of the search places one variable, and is worth this many cells of the elimination.
_MOST_STEPS, _CELLS_A_STEP = 50_000, 2**14
_MOST_REMEMBERED_ENTRIES = 1000

Neighbours = dict[int, set[int]]


class TooCostlyError(Exception):
    pass


class _Plan(NamedTuple):
    order: list[int]
    total: int
    largest: int

    @property
    def affordable(self) -> bool:
        return self.largest <= MOST_CELLS and self.total <= 16 * MOST_CELLS


def elimination_order(
    scopes: Collection[Sequence[int]],
    sizes: Sequence[int],
    keep: Collection[int],
    *,
    for_a_tree: bool = False,
) -> tuple[Sequence[int], int]:
    """An order for all variables but `keep`, and the cells of the tables that it makes.

    A tree serves many queries, so it is worth a second try, but it is given up if both are costly.
    """
    shape = tuple(tuple(sorted(scope)) for scope in scopes), tuple(sizes), frozenset(keep)
    is_small = sum(map(len, scopes)) <= _MOST_REMEMBERED_ENTRIES
    return (_remembered if is_small else _searched)(*shape, for_a_tree)


def _searched(
    scopes: Sequence[Sequence[int]], sizes: Sequence[int], keep: Collection[int], for_a_tree: bool
) -> tuple[Sequence[int], int]:
    if any(_cells(scope, sizes) > MOST_CELLS for scope in (*scopes, keep)):
        raise TooCostlyError

    def table_size(variable: int, neighbours: Neighbours) -> float:
        return _cells(neighbours[variable], sizes) * sizes[variable]

    def weighted_fill(variable: int, neighbours: Neighbours) -> float:
        size = table_size(variable, neighbours)
        if size > _HOPELESS:
            return float("inf")
        pairs = combinations(neighbours[variable], 2)
        return sum(sizes[a] * sizes[b] for a, b in pairs if b not in neighbours[a]) + size * 1e-9

    generator = cache(partial(random.Random, 0))

    def shaken(variable: int, neighbours: Neighbours) -> float:
        score = weighted_fill if len(plans) % 2 else table_size
        return score(variable, neighbours) * generator().uniform(1, 2)

    def least_cost() -> float:
        return min((plan.total for plan in plans if plan and plan.affordable), default=math.inf)

    plans = [_greedy(scopes, sizes, keep, table_size)]
    if least_cost() > max(
        _WORTH_A_SECOND_TRY, 0 if for_a_tree else _CELLS_A_STEP // 2 * len(sizes)
    ):
        plans.append(_greedy(scopes, sizes, keep, weighted_fill))
    # Near the limit, luck with close scores changes the cost severalfold. Search while it can pay.
    while any(plans) and len(plans) * len(sizes) < min(
        0 if for_a_tree else _MOST_STEPS, least_cost() / _CELLS_A_STEP
    ):
        plans.append(_greedy(scopes, sizes, keep, shaken))
        # A clique costs the same in every order.
        if least_cost() == math.inf and len({p.largest for p in plans if p}) == 1 < len(plans) - 2:
            break
    for plan in plans:
        if plan and plan.affordable and plan.total == least_cost():
            return tuple(plan.order), plan.total
    raise TooCostlyError


#: Models on one graph, and questions with other values, have the same order. It keeps under 10 MB.
_remembered = lru_cache(128)(_searched)


def _cells(variables: Collection[int], sizes: Sequence[int]) -> int:
    """Each variable has two states or more, and a hub has thousands of neighbours."""
    if len(variables) > _HOPELESS.bit_length():
        return 2 * _HOPELESS
    return math.prod(map(sizes.__getitem__, variables))


def _greedy(
    scopes: Iterable[Sequence[int]],
    sizes: Sequence[int],
    keep: Collection[int],
    score: Callable[[int, Neighbours], float],
) -> _Plan | None:
    neighbours: Neighbours = {}
    for scope in scopes:
        for variable in scope:
            neighbours.setdefault(variable, set()).update(scope)
    for variable, around in neighbours.items():
        around.discard(variable)
    scores = {v: score(v, neighbours) for v in neighbours if v not in keep}
    queue = sorted((value, variable) for variable, value in scores.items())
    order, total, largest = [], 0, 0
    while queue:
        value, variable = heapq.heappop(queue)
        if scores.get(variable) != value:
            continue
        del scores[variable]
        around = neighbours.pop(variable)
        cells = _cells(around, sizes) * sizes[variable]
        if cells > _HOPELESS:
            return None
        order.append(variable)
        total, largest = total + cells, max(largest, cells)
        for other in around:
            neighbours[other] |= around
            neighbours[other].discard(other)
            neighbours[other].discard(variable)
        for other in around & scores.keys():
            scores[other] = score(other, neighbours)
            heapq.heappush(queue, (scores[other], other))
    return _Plan(order, total, largest)
