"""Variable elimination over plain tables, in logarithms wherever a product could underflow."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import opt_einsum

from scmsim.model.domain import Array

_LOG_SMALLEST_SAFE = -650
#: A sum of products of probabilities that comes to this much has lost no digit to underflow.
BEYOND_UNDERFLOW = 1e-270
_WORTH_PLANNING, MOST_OPERANDS = 2**14, 30


class Factor(NamedTuple):
    """A table with one axis for each variable of `scope`, which ascends."""

    scope: tuple[int, ...]
    table: Array

    def over(self, scope: Sequence[int]) -> Array:
        """The table, ready to broadcast over a wider scope."""
        return self.table[tuple(slice(None) if v in self.scope else None for v in scope)]


def factor(scope: Sequence[int], table: Array) -> Factor:
    if (ascending := sorted(scope)) != scope:
        table = table.transpose([scope.index(variable) for variable in ascending])
    return Factor(tuple(ascending), table)


def marginal(
    factors: Sequence[Factor], order: Sequence[int] | None, kept: Sequence[int]
) -> tuple[Factor, float]:
    """Sum out `order`, or without one all at once. Returns the rest, normalised, and log sum."""
    if order is None:
        scope, table = tuple(sorted(kept)), _contracted(factors, sorted(kept))
    else:
        *_, (_, rest) = buckets(factors, order, in_logs=False)
        scope, table = product(rest, in_logs=False)
    shift = 0.0
    if table.min() < BEYOND_UNDERFLOW and may_underflow(factors):
        every = sorted({variable for item in factors for variable in item.scope} - set(kept))
        *_, (_, rest) = buckets(logarithms(factors), order or every, in_logs=True)
        scope, table = product(rest, in_logs=True)
        shift = max(float(table.max()), -1e300)
        table = np.exp(table - shift)
    total = float(table.sum())
    if total == 0:
        return Factor(scope, table), -math.inf
    return Factor(scope, table / total), shift + math.log(total)


def may_underflow(factors: Sequence[Factor]) -> bool:
    """No non-zero product is smaller than that of each table's smallest non-zero entry."""
    entries = np.concatenate([item.table.ravel() for item in factors])
    starts = np.cumsum([0, *(item.table.size for item in factors[:-1])])
    least = np.minimum.reduceat(np.where(entries > 0, entries, 1.0), starts)
    return bool(np.log(least).sum() < _LOG_SMALLEST_SAFE)


def logarithms(factors: Sequence[Factor]) -> list[Factor]:
    with np.errstate(divide="ignore"):
        return [Factor(scope, np.log(table)) for scope, table in factors]


def buckets(
    factors: Sequence[Factor], order: Sequence[int], in_logs: bool
) -> Iterator[tuple[int | None, list[Factor]]]:
    """Each variable with the factors that mention it when its turn comes; last, what remains."""
    turn = {variable: index for index, variable in enumerate(order)}
    waiting, last = defaultdict[int, list[Factor]](list), len(order)

    def place(item: Factor) -> None:
        first = min([turn.get(variable, last) for variable in item.scope], default=last)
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
    is_large = len(bucket) > 1 and math.prod(sizes.values()) > _WORTH_PLANNING
    if len(bucket) < MOST_OPERANDS and not in_logs:
        return Factor(rest, _contracted(bucket, rest, is_large=is_large))
    if len(bucket) < MOST_OPERANDS and is_large:
        # The whole product may underflow where this part of it, rescaled, cannot.
        tops = [item.table.max(initial=-1e300) for item in bucket]
        lows = [item.table.min(where=item.table > -np.inf, initial=np.inf) for item in bucket]
        if sum(lows) - sum(tops) > _LOG_SMALLEST_SAFE:
            pairs = zip(bucket, tops, strict=True)
            plain = [Factor(scope, np.exp(table - top)) for (scope, table), top in pairs]
            with np.errstate(divide="ignore"):
                return Factor(
                    rest, np.asarray(np.log(_contracted(plain, rest, is_large=True)) + sum(tops))
                )
    scope, table = product(bucket, in_logs)
    reduce = np.logaddexp.reduce if in_logs else np.add.reduce
    return Factor(rest, np.asarray(reduce(table, axis=scope.index(variable))))


def _contracted(factors: Sequence[Factor], rest: Sequence[int], *, is_large: bool = False) -> Array:
    labels, operands = dict[int, int](), list[Any]()
    for scope, table in factors:
        operands += table, [labels.setdefault(variable, len(labels)) for variable in scope]
    operands.append([labels[variable] for variable in rest])
    if is_large:
        return np.asarray(opt_einsum.contract(*operands, optimize="greedy"))
    return np.asarray(np.einsum(*operands))
