"""Questions that the graph alone answers. Latent nodes carry the attribute `latent`."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import networkx as nx

from scmsim.errors import ScmsimError, listing


def observed(graph: nx.DiGraph) -> list[str]:
    return [name for name, latent in graph.nodes(data="latent") if not latent]


def d_separated(
    graph: nx.DiGraph, first: Sequence[str], second: Sequence[str], given: Sequence[str]
) -> bool:
    for one, other in combinations((first, second, given), 2):
        if shared := sorted(set(one) & set(other)):
            raise ScmsimError(f"{listing(shared)} stands in two of the three sets. Keep it in one.")
    return bool(nx.is_d_separator(graph, set(first), set(second), set(given)))


def adjustment_sets(graph: nx.DiGraph, treatment: str, outcome: str, most: int) -> list[set[str]]:
    """The minimal sets of observed variables that meet the back-door criterion."""
    if treatment == outcome:
        raise ScmsimError(f"{treatment!r} cannot be both the treatment and the outcome.")
    allowed = set(observed(graph)) - nx.descendants(graph, treatment) - {treatment, outcome}
    back_doors = nx.restricted_view(graph, (), list(graph.out_edges(treatment)))
    relevant = (
        {treatment, outcome}
        | nx.ancestors(back_doors, treatment)
        | nx.ancestors(back_doors, outcome)
    )
    moral = nx.moral_graph(back_doors.subgraph(relevant))
    # Paths may pass through what cannot be adjusted for, so its neighbours are as good as joined.
    for name in relevant - allowed - {treatment, outcome}:
        moral.add_edges_from(combinations(list(moral[name]), 2))
        moral.remove_node(name)
    found = list(islice(_minimal_separators(moral, treatment, outcome), most + 1))
    if len(found) > most:
        raise ScmsimError(f"There are more than {most:,} minimal adjustment sets. Raise most=.")
    return [set(names) for names in sorted(found, key=lambda names: (len(names), sorted(names)))]


def _minimal_separators(graph: nx.Graph, source: str, target: str) -> Iterator[frozenset[str]]:
    """Start next to the source, and push each separator toward the target a node at a time."""

    def closest_to(side: set[str]) -> frozenset[str]:
        blocked = side | nx.node_boundary(graph, side)
        beyond = nx.node_connected_component(nx.restricted_view(graph, blocked, ()), target)
        return frozenset(nx.node_boundary(graph, beyond))

    if graph.has_edge(source, target):
        return
    queue = [closest_to({source})]
    seen = set(queue)
    for separator in queue:
        yield separator
        side = nx.node_connected_component(nx.restricted_view(graph, separator, ()), source)
        for name in sorted(separator - set(graph[target])):
            if (further := closest_to(side | {name})) not in seen:
                seen.add(further)
                queue.append(further)


def latent_projection(graph: nx.DiGraph) -> tuple[nx.DiGraph, nx.Graph]:
    """The directed edges and the bidirected ones among the observed variables."""
    visible = dict.fromkeys(observed(graph))
    # The observed variables that each node reaches through latent ones alone.
    reach: dict[str, dict[str, None]] = {}
    for name in reversed(list(nx.topological_sort(graph))):
        reach[name] = {
            end: None
            for child in graph[name]
            for end in ([child] if child in visible else reach[child])
        }
    directed, bidirected = nx.DiGraph(), nx.Graph()
    directed.add_nodes_from(visible)
    bidirected.add_nodes_from(visible)
    for name in graph:
        if name in visible:
            directed.add_edges_from((name, end) for end in reach[name])
        else:
            bidirected.add_edges_from(combinations(reach[name], 2))
    return directed, bidirected
