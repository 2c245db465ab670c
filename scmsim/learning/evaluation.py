"""A formula's value, from the joint distributions of small sets of discrete variables.

A chance given an empty stratum is unknown. It matters unless another factor is exactly 0 there, so
each table carries a second one that says which of its entries are unknown.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import opt_einsum

from scmsim.errors import ScmsimError, listing
from scmsim.learning.algebra import Chance, Product, Sum, free_in
from scmsim.learning.bit_graph import BitGraph, members
from scmsim.model.domain import Array, Value

MOST_CELLS = 2**24
#: From names in causal order, their masses with a first axis of resamples, on any scale.
Joint = Callable[[Sequence[str]], Array]


class ResampledFactor(NamedTuple):
    """The axes are the resample, and then the variables of `free` in order."""

    free: int
    value: Array
    unknown: Array


class Evaluation:
    """Strata with less mass than `least` count as empty: those that `only` lists, or else all."""

    def __init__(
        self,
        graph: BitGraph,
        values: Mapping[str, Sequence[Value]],
        joint: Joint,
        least: float = 0,
        only: Any = None,
    ) -> None:
        self._graph, self._values, self._joint = graph, values, joint
        self._least, self._only = least, only
        self._found: dict[Chance | Sum, ResampledFactor] = {}
        #: Each factor's strata that count as empty, by their places.
        self.empty: list[tuple[Chance, int]] = []
        self.largest = 1

    def at(self, product: Product, settings: Mapping[str, Array]) -> Array:
        """[resample]: the sum over the set variables' values, with those weights. NaN if unknown.

        Any other free variable may take any value, so its values are averaged by their chances.
        """
        table = self._contracted(product, free_in(product))
        value, unknown, names = table.value, table.unknown, self._graph.names(table.free)
        for place in reversed([place for place, name in enumerate(names) if name in settings]):
            weights = settings[names.pop(place)]
            value = np.tensordot(value, weights, (place + 1, 0))
            unknown = np.tensordot(unknown, weights != 0, (place + 1, 0))
        shares = (self._joint(names) if names else np.ones(len(value))) * (unknown == 0)
        shares = shares.reshape(len(value), -1)
        totals = (shares * value.reshape(shares.shape)).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return np.asarray(totals / shares.sum(axis=1))

    def stratum_needed(self, value_by: Callable[["Evaluation"], Array]) -> str | None:
        """In words, an empty stratum that leaves the value unknown, found by bisection."""
        low, high = 0, len(self.empty)

        def is_unknown(count: int) -> bool:
            only = set(self.empty[:count])
            again = Evaluation(self._graph, self._values, self._joint, self._least, only)
            return bool(np.isnan(value_by(again)).any())

        if not high or is_unknown(0):
            return None
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if is_unknown(middle) else (middle, high)
        chance, cell = self.empty[low]
        names = self._graph.names(chance.given)
        settings = zip(names, np.unravel_index(cell, self._shape(chance.given)), strict=True)
        return ", ".join(f"{n} = {self._values[n][int(code)]!r}" for n, code in settings)

    def _shape(self, group: int) -> tuple[int, ...]:
        shape = tuple(len(self._values[name]) for name in self._graph.names(group))
        self.largest = max(self.largest, math.prod(shape))
        if self.largest > MOST_CELLS or len(shape) > 30:
            raise ScmsimError(
                f"The formula needs a table over {listing(self._graph.names(group), 8)}, with more "
                f"than {MOST_CELLS:,} cells. Group their values, or use a smaller graph."
            )
        return shape

    def _table(self, factor: Chance | Sum) -> ResampledFactor:
        if factor not in self._found:
            self._shape(factor.free)
            if isinstance(factor, Chance):
                self._found[factor] = self._chance(factor)
            else:
                self._found[factor] = self._contracted(factor.body, factor.free)
        return self._found[factor]

    def _chance(self, chance: Chance) -> ResampledFactor:
        mass = self._joint(self._graph.names(chance.free))
        heads = tuple(axis for axis, bit in enumerate(members(chance.free), 1) if bit & chance.of)
        total = mass.sum(axis=heads, keepdims=True)
        empty = total[:1] <= self._least
        self.empty += [(chance, cell) for cell in np.flatnonzero(empty).tolist()]
        # Where a stratum is not to count as empty, any positive chance will do.
        value = np.divide(mass, total, out=np.full(mass.shape, 0.5), where=total > 0)
        if self._only is not None:
            listed = [cell for each, cell in self._only if each is chance]
            empty = empty & np.isin(range(empty.size), listed).reshape(empty.shape)
        return ResampledFactor(chance.free, value, np.broadcast_to(empty, (1, *mass.shape[1:])))

    def _contracted(self, product: Product, free: int) -> ResampledFactor:
        tables = list(self._powers(product))
        if not tables:
            return ResampledFactor(0, np.ones(1), np.zeros(1, bool))

        def contract(arrays: Sequence[Array]) -> Array:
            operands: list[Any] = []
            for table, array in zip(tables, arrays, strict=True):
                operands += [array, [0, *members(table.free)]]
            path, plan = opt_einsum.contract_path(*operands, [0, *members(free)], optimize="greedy")
            self.largest = max(self.largest, int(plan.largest_intermediate) // len(arrays[0]))
            self._shape(free)
            return np.asarray(opt_einsum.contract(*operands, [0, *members(free)], optimize=path))

        value = contract([table.value for table in tables])
        unknown = np.zeros((1, *value.shape[1:]), bool)
        for place in (place for place, table in enumerate(tables) if table.unknown.any()):
            matters = [1.0 * (t.unknown | (t.value[:1] > 0)) for t in tables]
            matters[place] = 1.0 * tables[place].unknown
            unknown |= contract(matters) > 0
        return ResampledFactor(free, value, unknown)

    def _powers(self, product: Product) -> Iterator[ResampledFactor]:
        """Where a denominator is 0 so is its numerator, which then says nothing."""
        tables = {factor: self._table(factor) for factor in product}
        for factor, power in product.items():
            free, value, unknown = tables[factor]
            if power < 0:
                unknown, value = unknown | (value[:1] == 0), np.where(value > 0, value, 1)
            yield ResampledFactor(free, value**power, unknown)
