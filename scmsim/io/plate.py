"""A graph with visits, rolled up so that each repeated variable is drawn once."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import networkx as nx

from scmsim.model.graph import reached


class Rolled(NamedTuple):
    """`plate` are the variables of visit t. An edge has a `note` if only some visits have it."""

    graph: nx.DiGraph
    plate: list[str]
    visits: int


def rolled(graph: nx.DiGraph, visits: Mapping[str, tuple[str, int]]) -> Rolled:
    """The graph as it is, if it has no visits or another variable lies between two of them."""
    count = max((number for _, number in visits.values()), default=0)
    found, times = nx.DiGraph(), defaultdict[tuple[str, str], set[int]](set)

    def added(name: str, now: int) -> str:
        stem, number = visits.get(name, (name, 0))
        lag = f"−{now - number}" if now > number else ""
        shown = f"{stem}(t{lag})" if number else name
        found.add_node(shown, latent=graph.nodes[name]["latent"], earlier=bool(lag and number))
        return shown

    plate = [added(name, 0) for name in visits]
    for child in graph:
        now = visits.get(child, (child, 0))[1]
        end = added(child, now)
        for parent in graph.pred[child]:
            is_start = parent not in visits and parent.endswith("0") and f"{parent[:-1]}1" in visits
            if now == 1 and is_start:
                found.add_edge(parent, added(f"{parent[:-1]}1", 2), note="t = 1")
            else:
                times[added(parent, now), end].add(now or visits.get(parent, (parent, 0))[1])
    for (start, end), own in times.items():
        is_always = own == {0} or len(own) >= count - found.nodes[start]["earlier"]
        listed = sorted(own) if len(own) < 4 else [min(own), "…", max(own)]
        found.add_edge(start, end, note="" if is_always else f"t = {', '.join(map(str, listed))}")
    after = reached(found, set(plate)) - set(plate)
    reenters = any(child in plate for name in after for child in found[name])
    if count < 2 or reenters or not nx.is_directed_acyclic_graph(found):
        return Rolled(graph, [], 0)
    return Rolled(found, list(dict.fromkeys(plate)), count)
