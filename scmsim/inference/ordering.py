"""Choose the order in which to sum variables out, and learn its cost before any table is built."""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import combinations

MOST_CELLS = 2**26
_WORTH_A_SECOND_TRY = 2**17

Neighbours = dict[int, set[int]]


class TooCostlyError(Exception):
    pass


def elimination_order(
    scopes: Collection[Sequence[int]], sizes: Sequence[int], keep: Collection[int]
) -> tuple[list[int], int]:
    """An order for all variables but `keep`, and the cells of the tables that it makes."""
    if any(_cells(scope, sizes) > MOST_CELLS for scope in (*scopes, keep)):
        raise TooCostlyError

    def table_size(variable: int, neighbours: Neighbours) -> float:
        return _cells(neighbours[variable], sizes) * sizes[variable]

    def weighted_fill(variable: int, neighbours: Neighbours) -> float:
        size = table_size(variable, neighbours)
        if size > MOST_CELLS:
            return float("inf")
        pairs = combinations(neighbours[variable], 2)
        return sum(sizes[a] * sizes[b] for a, b in pairs if b not in neighbours[a]) + size * 1e-9

    plans = [_greedy(scopes, sizes, keep, table_size)]
    if plans[0] is None or plans[0][1] > _WORTH_A_SECOND_TRY:
        plans.append(_greedy(scopes, sizes, keep, weighted_fill))
    affordable = [plan for plan in plans if plan and plan[1] <= 16 * MOST_CELLS]
    if not affordable:
        raise TooCostlyError
    return min(affordable, key=lambda plan: plan[1])


def _cells(variables: Iterable[int], sizes: Sequence[int]) -> int:
    cells = 1
    for variable in variables:
        cells *= sizes[variable]
        if cells > MOST_CELLS:  # The rest cannot matter, and a hub has thousands.
            break
    return cells


def _greedy(
    scopes: Iterable[Sequence[int]],
    sizes: Sequence[int],
    keep: Collection[int],
    score: Callable[[int, Neighbours], float],
) -> tuple[list[int], int] | None:
    neighbours: Neighbours = {}
    for scope in scopes:
        for variable in scope:
            neighbours.setdefault(variable, set()).update(v for v in scope if v != variable)
    scores = {v: score(v, neighbours) for v in neighbours if v not in keep}
    queue = sorted((value, variable) for variable, value in scores.items())
    order, total = [], 0
    while queue:
        value, variable = heapq.heappop(queue)
        if scores.get(variable) != value:
            continue
        del scores[variable]
        around = neighbours.pop(variable)
        cells = _cells(around, sizes) * sizes[variable]
        if cells > MOST_CELLS:
            return None
        order.append(variable)
        total += cells
        for other in around:
            neighbours[other] |= around
            neighbours[other] -= {other, variable}
        for other in around & scores.keys():
            scores[other] = score(other, neighbours)
            heapq.heappush(queue, (scores[other], other))
    return order, total
