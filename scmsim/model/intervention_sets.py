"""Where to intervene, from the graph alone (Lee and Bareinboim 2018).

Variables that cannot be set are projected out first, like latent ones.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, islice

import networkx as nx

from scmsim.errors import ScmsimError, require_known
from scmsim.model.graph import latent_projection

KINDS = ("possibly-optimal", "minimal", "all")


def intervention_sets(
    graph: nx.DiGraph, outcome: str, among: Sequence[str], kind: str, most: int
) -> list[tuple[str, ...]]:
    """Smallest first, and each in the order of `among`."""
    require_known(kind, KINDS, "kind of intervention set")
    if outcome in among:
        raise ScmsimError(f"{outcome!r} is the outcome, so it cannot be set. Leave it out.")
    marked = nx.DiGraph(graph)
    kept = {*among, outcome}
    nx.set_node_attributes(marked, {name: name not in kept for name in graph}, "latent")
    directed, bidirected = latent_projection(marked)
    sets: Iterator[Collection[str]]
    if kind == "all":
        sets = (names for size in range(len(among) + 1) for names in combinations(among, size))
    elif kind == "minimal":
        sets = _minimal(directed, outcome, among)
    else:
        sets = _possibly_optimal(directed, bidirected, outcome)
    found = list(islice(sets, most + 1))
    if len(found) > most:
        raise ScmsimError(
            f"There are more than {most:,} sets of the kind {kind!r}. Name fewer variables."
        )
    places = sorted((sorted(map(among.index, names)) for names in found), key=lambda p: (len(p), p))
    return [tuple(among[place] for place in chosen) for chosen in places]


def _ancestral(directed: nx.DiGraph, outcome: str, cut: Collection[str]) -> set[str]:
    """The outcome and its ancestors, once the edges into `cut` are gone."""
    found, stack = {outcome}, [outcome]
    while stack:
        parents = directed.pred[stack.pop()].keys() - found
        found |= parents
        stack += parents.difference(cut)
    return found


def _minimal(directed: nx.DiGraph, outcome: str, among: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Sets whose every member still reaches the outcome. Each one's subsets are minimal too."""
    queue: list[tuple[tuple[str, ...], int]] = [((), 0)]
    yield ()
    for names, start in queue:
        for place in range(start, len(among)):
            larger = (*names, among[place])
            if _ancestral(directed, outcome, larger).issuperset(larger):
                queue.append((larger, place + 1))
                yield larger


def _possibly_optimal(
    directed: nx.DiGraph, bidirected: nx.Graph, outcome: str
) -> Iterator[frozenset[str]]:
    """Each is the border of a territory. Setting one more variable inside shrinks the territory."""

    def territory_and_border(cut: Collection[str]) -> tuple[set[str], frozenset[str]]:
        free = _ancestral(directed, outcome, cut).difference(cut)
        territory, stack = {outcome}, [outcome]
        while stack:
            name = stack.pop()
            joined = ({*directed[name], *bidirected[name]} & free) - territory
            territory |= joined
            stack += joined
        parents = frozenset(parent for name in territory for parent in directed.pred[name])
        return territory, parents - territory

    queue = [territory_and_border(())]
    seen = {queue[0][1]}
    yield queue[0][1]
    for territory, border in queue:
        for name in territory - {outcome}:
            smaller = territory_and_border(border | {name})
            if smaller[1] not in seen:
                seen.add(smaller[1])
                queue.append(smaller)
                yield smaller[1]
