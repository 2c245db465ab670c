"""Sums and products of conditional probabilities, simplified as they are built.

A sum binds its variables, so one name may be free outside it and summed within.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from scmsim.learning.bit_graph import BitGraph, members

#: In a longer product, terms are seldom merged, and the search for them is slow.
_MOST_TO_MERGE = 12


@dataclass(frozen=True, eq=False)
class Chance:
    """P(of | given). `free` is both sets."""

    of: int
    given: int
    free: int


@dataclass(frozen=True, eq=False)
class Sum:
    over: int
    body: "Product"
    free: int


#: Each factor and its power, which is negative in a denominator.
Product: TypeAlias = Mapping[Chance | Sum, int]


def times(*products: Product, over: Product | None = None) -> Product:
    powers = Counter[Any]()
    for product in products:
        powers.update(product)
    powers.subtract(over or {})
    return {factor: power for factor, power in powers.items() if power}


def free_in(factors: Iterable[Chance | Sum]) -> int:
    found = 0
    for factor in factors:
        found |= factor.free
    return found


class Algebra:
    """Equal factors are one object, so that they cancel."""

    def __init__(self, graph: BitGraph) -> None:
        self.graph, self._made = graph, dict[Any, Any]()

    def chance(self, of: int, given: int) -> Product:
        return {self._made.setdefault((of, given), Chance(of, given, of | given)): 1} if of else {}

    def pruned(self, of: int, given: int) -> Product:
        """Without the conditions that the graph makes needless."""
        if given.bit_count() <= _MOST_TO_MERGE:
            for bit in members(given):
                if self.graph.separated(of, bit, given ^ bit):
                    given ^= bit
        return self.chance(of, given)

    def summed(self, over: int, product: Product) -> Product:
        """Each variable of `over` must be free in the product."""
        key = over, frozenset(product.items())
        if key not in self._made:
            self._made[key] = self._simplified(over, dict(product))
        return self._made[key]  # type: ignore[no-any-return]

    def _simplified(self, over: int, product: Product) -> Product:
        before = 0
        while over != before:
            before = over
            for bit in reversed(list(members(over))):
                readers = [factor for factor in product if factor.free & bit]
                if any(product[factor] != 1 for factor in readers):
                    continue
                merged = self._without(bit, readers, len(product) <= _MOST_TO_MERGE)
                if merged is None:
                    continue
                kept = free_in(merged) | free_in(f for f in product if f not in readers)
                if not over & ~bit & free_in(readers) & ~kept:  # No other summed variable is lost.
                    product = times(product, merged, over=dict.fromkeys(readers, 1))
                    over ^= bit
        while over:  # Factors that share no summed variable go into separate sums.
            group, size = over & -over, 0
            while size != group:
                size, body = group, {f: power for f, power in product.items() if f.free & group}
                group |= free_in(body) & over
            key = group, frozenset(body.items()), "a sum"
            total = self._made.setdefault(key, Sum(group, body, free_in(body) & ~group))
            product, over = times(product, {total: 1}, over=body), over ^ group
        return product

    def _without(self, bit: int, readers: list[Chance | Sum], merges: bool) -> Product | None:
        """The sum over one variable of the factors that read it, if that needs no new sum."""
        first, *rest = readers
        if isinstance(first, Sum) and not rest:
            return self.summed(first.over | bit, first.body)
        chances = [factor for factor in readers if isinstance(factor, Chance)]
        if len(chances) < len(readers) or sum(bool(c.of & bit) for c in chances) != 1:
            return None
        if rest and not merges:
            return None
        # The chain rule, where the graph lets each be conditioned on all that the others are.
        chances.sort(key=lambda chance: (not chance.of & bit, chance.of))
        heads = sum(chance.of for chance in chances)
        given = known = free_in(chances) & ~heads
        for chance in chances:
            extra = known & ~chance.given
            if chance.given & ~known or chance.of & known:
                return None
            if extra and not self.graph.separated(chance.of, extra, chance.given):
                return None
            known |= chance.of
        return (self.pruned if merges else self.chance)(heads ^ bit, given) if heads ^ bit else {}
