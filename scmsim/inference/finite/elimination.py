"""Variable elimination over plain tables, in logarithms wherever a product could underflow."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import opt_einsum

from scmsim.model.domain import Array

_LOG_SMALLEST_SAFE = -650
_WORTH_PLANNING = 2**14


class Factor(NamedTuple):
    """A table with one axis for each variable of `scope`, which ascends."""

    scope: tuple[int, ...]
    table: Array

    def over(self, scope: Sequence[int]) -> Array:
        """The table, ready to broadcast over a wider scope."""
        return self.table[tuple(slice(None) if v in self.scope else None for v in scope)]


def factor(scope: Sequence[int], table: Array) -> Factor:
    axes = sorted(range(len(scope)), key=scope.__getitem__)
    return Factor(tuple(scope[axis] for axis in axes), table.transpose(axes))


def marginal(factors: Sequence[Factor], order: Sequence[int]) -> tuple[Factor, float]:
    """Sum out `order`. Returns the rest, normalised, and the log of what it summed to."""
    # No non-zero product is smaller than that of each table's smallest non-zero entry.
    floor = sum(math.log(f.table.min(where=f.table > 0, initial=1.0)) for f in factors)
    in_logs = floor < _LOG_SMALLEST_SAFE
    *_, (_, rest) = buckets(logarithms(factors) if in_logs else factors, order, in_logs)
    scope, table = product(rest, in_logs)
    shift = 0.0
    if in_logs:
        shift = max(float(table.max()), -1e300)
        table = np.exp(table - shift)
    total = float(table.sum())
    if total == 0:
        return Factor(scope, table), -math.inf
    return Factor(scope, table / total), shift + math.log(total)


def logarithms(factors: Sequence[Factor]) -> list[Factor]:
    with np.errstate(divide="ignore"):
        return [Factor(scope, np.log(table)) for scope, table in factors]


def buckets(
    factors: Sequence[Factor], order: Sequence[int], in_logs: bool
) -> Iterator[tuple[int | None, list[Factor]]]:
    """Each variable with the factors that mention it when its turn comes; last, what remains."""
    turn = {variable: index for index, variable in enumerate(order)}
    waiting: dict[int, list[Factor]] = defaultdict(list)

    def place(item: Factor) -> None:
        first = min((turn[v] for v in item.scope if v in turn), default=len(order))
        waiting[first].append(item)

    for item in factors:
        place(item)
    for index, variable in enumerate(order):
        bucket = waiting.pop(index)
        yield variable, bucket
        place(_sum_out(variable, bucket, in_logs))
    yield None, waiting[len(order)]


def product(factors: Sequence[Factor], in_logs: bool) -> Factor:
    scope = tuple(sorted({variable for item in factors for variable in item.scope}))
    table = np.array(0.0 if in_logs else 1.0)
    for item in sorted(factors, key=lambda item: item.table.size):
        spread = item.over(scope)
        table = table + spread if in_logs else table * spread
    return Factor(scope, table)


def _sum_out(variable: int, bucket: Sequence[Factor], in_logs: bool) -> Factor:
    sizes = {v: size for f in bucket for v, size in zip(f.scope, f.table.shape, strict=True)}
    rest = tuple(sorted(sizes.keys() - {variable}))
    if 1 < len(bucket) < 30 and math.prod(sizes.values()) > _WORTH_PLANNING:
        if not in_logs:
            return Factor(rest, _contracted(bucket, rest))
        # The whole product may underflow where this part of it, rescaled, cannot.
        tops = [item.table.max(initial=-1e300) for item in bucket]
        lows = [item.table.min(where=item.table > -np.inf, initial=np.inf) for item in bucket]
        if sum(lows) - sum(tops) > _LOG_SMALLEST_SAFE:
            pairs = zip(bucket, tops, strict=True)
            plain = [Factor(scope, np.exp(table - top)) for (scope, table), top in pairs]
            with np.errstate(divide="ignore"):
                return Factor(rest, np.asarray(np.log(_contracted(plain, rest)) + sum(tops)))
    scope, table = product(bucket, in_logs)
    reduce = np.logaddexp.reduce if in_logs else np.add.reduce
    return Factor(rest, np.asarray(reduce(table, axis=scope.index(variable))))


def _contracted(bucket: Sequence[Factor], rest: tuple[int, ...]) -> Array:
    operands = [part for item in bucket for part in (item.table, item.scope)]
    return np.asarray(opt_einsum.contract(*operands, rest, optimize="greedy"))
