"""A mixed graph whose sets of variables are the bits of an integer, which makes them quick."""

from collections.abc import Iterable, Iterator

from scmsim.model.mixed_graph import MixedGraph


def members(group: int) -> Iterator[int]:
    """Each as a set of its own, causes first."""
    while group:
        yield (lowest := group & -group)
        group ^= lowest


class BitGraph:
    def __init__(self, graph: MixedGraph) -> None:
        self._bits = {name: 1 << place for place, name in enumerate(graph.variables)}
        self._names, self.everything = graph.variables, (1 << len(graph.variables)) - 1
        self._parents = {bit: self.of(graph.directed.pred[n]) for n, bit in self._bits.items()}
        self._siblings = {bit: self.of(graph.bidirected[name]) for name, bit in self._bits.items()}
        self._children = {bit: self.of(graph.directed.succ[n]) for n, bit in self._bits.items()}

    def of(self, names: Iterable[str]) -> int:
        return sum(map(self._bits.__getitem__, names))

    def names(self, group: int) -> list[str]:
        return [self._names[bit.bit_length() - 1] for bit in members(group)]

    def parents(self, group: int) -> int:
        found = 0
        for bit in members(group):
            found |= self._parents[bit]
        return found

    def ancestors(self, group: int, within: int) -> int:
        """With the group itself, along paths that stay `within`."""
        return _closure(group, within, self._parents)

    def moral_neighbours(self, start: int, among: int, within: int) -> int:
        """Those `among` that a path from `start` meets first, in the moral graph of `within`."""
        met, new, joined = start, start, 0
        while new and among & ~met:
            family = new
            for bit in members(new):
                family |= self._children[bit]
            family = self.district(family & within & ~joined, within)
            joined |= family
            new = (family | self.parents(family)) & ~met
            met |= new
            new &= ~among
        return met & among

    def district(self, group: int, within: int) -> int:
        return _closure(group, within, self._siblings)

    def districts(self, within: int) -> Iterator[int]:
        while within:
            yield (found := self.district(within & -within, within))
            within ^= found

    def separated(
        self,
        first: int,
        second: int,
        given: int,
        set_from_outside: int = 0,
        without_children: int = 0,
    ) -> bool:
        """m-separation, once the edges into one set and those out of another are cut."""
        free = self.everything & ~set_from_outside
        named = first | second | given
        relevant = self.ancestors(named & free, free & ~without_children) | named
        # In the moral graph, each district is joined with its parents.
        cliques = [d | self.parents(d) & ~without_children for d in self.districts(relevant & free)]
        reached, before = first, 0
        while reached != before and not reached & second:
            before = reached
            for clique in cliques:
                if clique & reached:
                    reached |= clique & ~given
        return not reached & second


def _closure(group: int, within: int, neighbours: dict[int, int]) -> int:
    new = group
    while new:
        found = 0
        for bit in members(new):
            found |= neighbours[bit]
        new = found & within & ~group
        group |= new
    return group
