"""Questions that the graph alone answers. Latent nodes carry the attribute `latent`."""

from collections.abc import Collection, Sequence
from itertools import chain, combinations

import networkx as nx

from scmsim.errors import ScmsimError, listing


def observed(graph: nx.DiGraph) -> list[str]:
    return [name for name, latent in graph.nodes(data="latent") if not latent]


def reached(graph: nx.DiGraph, sources: Collection[str]) -> set[str]:
    """The sources and their descendants."""
    return {name for layer in nx.bfs_layers(graph, list(sources)) for name in layer}


def d_separated(
    graph: nx.DiGraph, first: Sequence[str], second: Sequence[str], given: Sequence[str]
) -> bool:
    for one, other in combinations((first, second, given), 2):
        if shared := sorted(set(one) & set(other)):
            raise ScmsimError(f"{listing(shared)} stands in two of the three sets. Keep it in one.")
    return bool(nx.is_d_separator(graph, set(first), set(second), set(given)))


def latent_projection(graph: nx.DiGraph) -> tuple[nx.DiGraph, nx.Graph]:
    """The directed edges and the bidirected ones among the observed variables."""
    visible = dict.fromkeys(observed(graph))
    # The observed variables that each node reaches through latent ones alone.
    reach: dict[str, dict[str, None]] = {}
    for name in reversed(list(nx.topological_sort(graph))):
        ends = ([child] if child in visible else reach[child] for child in graph[name])
        reach[name] = dict.fromkeys(chain.from_iterable(ends))
    directed, bidirected = nx.DiGraph(), nx.Graph()
    directed.add_nodes_from(visible)
    bidirected.add_nodes_from(visible)
    for name in graph:
        if name in visible:
            directed.add_edges_from((name, end) for end in reach[name])
        else:
            bidirected.add_edges_from(combinations(reach[name], 2))
    return directed, bidirected
