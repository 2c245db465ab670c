"""The complete algorithm for P(y | do(x), z) of Shpitser and Pearl 2006, in Tian and Pearl's form.

A kernel is the distribution of some variables were all others set. It has a factor for each: that
variable's chance given the earlier ones.
"""

from collections.abc import Sequence

from scmsim.errors import ScmsimError, listing
from scmsim.learning.algebra import Algebra, Product, free_in, times
from scmsim.learning.bit_graph import BitGraph, members

Kernel = dict[int, Product]
_MOST_TO_ADJUST_FOR = 6


class NotIdentifiableError(ScmsimError):
    pass


def identified(graph: BitGraph, outcomes: int, treatments: int, given: int) -> Product:
    algebra = Algebra(graph)

    # By the second rule of the do-calculus, to see some variables is the same as to set them.
    def is_movable(bit: int) -> bool:
        return graph.separated(outcomes, bit, treatments | given ^ bit, treatments, bit)

    while movable := next(filter(is_movable, members(given)), 0):
        treatments, given = treatments | movable, given ^ movable
    joint = _effect(algebra, outcomes | given, treatments)
    return times(joint, over=algebra.summed(outcomes, joint)) if given else joint


def _effect(algebra: Algebra, outcomes: int, treatments: int) -> Product:
    graph = algebra.graph
    relevant = graph.ancestors(outcomes, graph.everything)
    needed = graph.ancestors(outcomes, relevant & ~treatments)
    treatments &= graph.parents(needed)
    if (adjusted := _by_adjustment(algebra, outcomes, treatments, needed)) is not None:
        return adjusted
    kernels: list[Kernel] = []
    for part in graph.districts(needed):
        whole = graph.district(part, relevant)
        observed = {bit: _observed_factor(algebra, bit, relevant) for bit in members(whole)}
        kernels.append(_narrowed(algebra, observed, part, treatments))
    kernel = dict(sorted(pair for each in kernels for pair in each.items()))
    return _marginal(algebra, kernel, outcomes)


def _by_adjustment(algebra: Algebra, outcomes: int, treatments: int, needed: int) -> Product | None:
    """The familiar formula, where a few variables close every back door."""
    graph = algebra.graph
    affected = 0
    for bit in members(graph.everything):
        if bit & treatments or graph.parents(bit) & affected:
            affected |= bit
    chosen = graph.ancestors(outcomes | treatments, graph.everything) & ~affected
    if outcomes & ~affected or not graph.separated(outcomes, treatments, chosen, 0, treatments):
        return None if treatments else algebra.chance(outcomes, 0)
    # To drop the treatment's own causes first leaves the set that is nearest to the outcome.
    for bit in (*members(chosen & ~needed), *members(chosen & needed)):
        if graph.separated(outcomes, treatments, chosen ^ bit, 0, treatments):
            chosen ^= bit
    if chosen.bit_count() > _MOST_TO_ADJUST_FOR:
        return None
    terms = times(algebra.pruned(outcomes, treatments | chosen), algebra.chance(chosen, 0))
    return algebra.summed(chosen, terms)


def _observed_factor(algebra: Algebra, bit: int, relevant: int) -> Product:
    """Of all that is earlier, only its district among those and that district's parents matter."""
    district = algebra.graph.district(bit, relevant & (2 * bit - 1))
    return algebra.chance(bit, (district | algebra.graph.parents(district)) ^ bit)


def _narrowed(algebra: Algebra, kernel: Kernel, part: int, treatments: int) -> Kernel:
    """From a district's kernel to that of a part of it, by way of ever smaller districts."""
    graph = algebra.graph
    while (whole := sum(kernel)) != part:
        kept = graph.ancestors(part, whole)
        if kept == whole:
            raise _hedge(*map(graph.names, (whole, part, whole & treatments)))
        kernel = {
            bit: times(
                _marginal(algebra, kernel, kept & (2 * bit - 1)),
                over=_marginal(algebra, kernel, kept & (bit - 1)),
            )
            if whole & ~kept & (bit - 1)
            else kernel[bit]
            for bit in members(graph.district(part, kept))
        }
    return kernel


def _marginal(algebra: Algebra, kernel: Kernel, kept: int) -> Product:
    """A factor that no later one reads sums to 1 over its variable, and so is left out."""
    factors, read, over = [], 0, 0
    for bit in reversed(kernel):
        if bit & (kept | read):
            factors.append(kernel[bit])
            read, over = read | free_in(kernel[bit]), over | bit & ~kept
    return algebra.summed(over, times(*factors[::-1]))


def _hedge(whole: Sequence[str], part: Sequence[str], treatments: Sequence[str]) -> ScmsimError:
    return NotIdentifiableError(
        f"The effect is not identifiable: hidden causes join {listing(treatments or whole)} to "
        f"{listing(part)}, which it affects, and no observed variable separates the two. (The "
        f"hedge is {listing(whole)}.) Models that agree on every table differ on this effect. Use "
        "graph.bounds for the range that a table allows."
    )
