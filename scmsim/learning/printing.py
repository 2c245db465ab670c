"""A formula as text and as LaTeX. A summed variable whose name is in use gets a prime."""

import re
from collections.abc import Mapping

from scmsim.learning.algebra import Chance, Product, Sum, free_in
from scmsim.learning.bit_graph import BitGraph, members

_LONGEST = 20_000
_IN_LATEX = {c: "\\" + c for c in "#$%&_{}"}
_IN_LATEX |= {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}


class Printer:
    def __init__(self, graph: BitGraph, latex: bool) -> None:
        self._graph, self._latex, self._room = graph, latex, _LONGEST

    def equation(self, sets: list[int], product: Product) -> str:
        outcomes, treatments, given = sets
        named = outcomes | treatments | given
        primes = dict.fromkeys(members(named | free_in(product)), 0)
        do, seen = self._names(treatments, primes), self._names(given, primes)
        if do:
            do = rf"\mathrm{{do}}({do})" if self._latex else f"do({do})"
        query = self._chance(self._names(outcomes, primes), ", ".join(filter(None, [do, seen])))
        text = f"{query} = {self._product(product, primes)}"
        if spare := self._names(free_in(product) & ~named, primes):
            text += rf", \quad \text{{for any }} {spare}" if self._latex else f", for any {spare}"
        return text

    def _product(self, product: Product, primes: Mapping[int, int]) -> str:
        def side(sign: int) -> list[Chance | Sum]:
            factors = [f for f, power in product.items() for _ in range(power * sign)]
            return sorted(
                factors,
                key=lambda f: (isinstance(f, Sum), -f.of if isinstance(f, Chance) else f.over),
            )

        above, below = side(1), side(-1)
        top, bottom = self._factors(above, primes) or "1", self._factors(below, primes)
        if not below:
            return top
        if self._latex:
            return rf"\frac{{{top}}}{{{bottom}}}"
        top = f"[{top}]" if above and isinstance(above[-1], Sum) else top
        is_single = len(below) == 1 and isinstance(below[0], Chance)
        return f"{top} / {bottom}" if is_single else f"{top} / [{bottom}]"

    def _factors(self, factors: list[Chance | Sum], primes: Mapping[int, int]) -> str:
        parts: list[str] = []
        for place, factor in enumerate(factors, 1):
            self._room -= 10 + 4 * factor.free.bit_count()
            if self._room < 0:
                return " ".join([*parts, r"\ldots" if self._latex else "…"])
            if isinstance(factor, Chance):
                of, given = self._names(factor.of, primes), self._names(factor.given, primes)
                parts.append(self._chance(of, given))
                continue
            inner = {**primes, **{bit: primes.get(bit, -1) + 1 for bit in members(factor.over)}}
            over, body = self._names(factor.over, inner), self._product(factor.body, inner)
            total = rf"\sum_{{{over}}} {body}" if self._latex else f"Σ_{{{over}}} {body}"
            brackets = (r"\left[", r"\right]") if self._latex else "[]"
            parts.append(total if place == len(factors) else total.join(brackets))
        return " ".join(parts)

    def _chance(self, of: str, given: str) -> str:
        bar = r"\mid" if self._latex else "|"
        return f"P({of} {bar} {given})" if given else f"P({of})"

    def _names(self, group: int, primes: Mapping[int, int]) -> str:
        names = zip(self._graph.names(group), members(group), strict=True)
        return ", ".join((_latex(n) if self._latex else n) + "'" * primes[bit] for n, bit in names)


def _latex(name: str) -> str:
    escaped = name.translate(str.maketrans(_IN_LATEX))
    return name if re.fullmatch("[A-Za-z]", name) else rf"\text{{{escaped}}}"
