"""A graph of observed variables, with a bidirected edge wherever two share a hidden cause."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import networkx as nx

from scmsim.errors import ScmsimError, name_list, require_known
from scmsim.model.arrows import checked_graph, graph_from_text, unused_name
from scmsim.model.graph import latent_projection

MOST_VARIABLES = 2000


class MixedGraph:
    """`variables` are in an order that puts causes first."""

    def __init__(self, source: Any, latent: Iterable[str] = ()) -> None:
        hidden = name_list(latent, "latent")
        graph = _with_latents(source)
        for name in hidden:
            require_known(name, graph, "latent variable")
            graph.nodes[name]["latent"] = True
        self.directed, self.bidirected = map(nx.freeze, latent_projection(graph))
        if not 0 < len(self.directed) <= MOST_VARIABLES:
            raise ScmsimError(f"A graph has 1 to {MOST_VARIABLES:,} observed variables.")
        place = {name: i for i, name in enumerate(self.directed)}
        order = nx.lexicographical_topological_sort(self.directed, place.get)
        self.variables: list[str] = list(order)

    @cached_property
    def _with_hidden_causes(self) -> nx.DiGraph:
        graph = nx.DiGraph(self.directed)
        nx.set_node_attributes(graph, False, "latent")
        for pair in self.bidirected.edges:
            graph.add_node(cause := unused_name("_".join(["U", *pair]), graph), latent=True)
            graph.add_edges_from((cause, name) for name in pair)
        return graph


def with_hidden_causes(graph: MixedGraph) -> nx.DiGraph:
    """With a latent variable for each bidirected edge."""
    return graph._with_hidden_causes


def districts(graph: MixedGraph) -> list[list[str]]:
    """The groups that hidden causes join, each in causal order."""
    place = {name: i for i, name in enumerate(graph.variables)}
    groups = nx.connected_components(graph.bidirected)
    return [sorted(group, key=place.__getitem__) for group in groups]


def known_names(graph: MixedGraph, names: str | Iterable[str], what: str) -> tuple[str, ...]:
    found = name_list(names, what)
    for name in found:
        require_known(name, graph.directed, "variable of the graph")
    return found


def _with_latents(source: Any) -> nx.DiGraph:
    if isinstance(source, str):
        return graph_from_text(source)
    if isinstance(source, MixedGraph):
        return with_hidden_causes(source).copy()
    graph = checked_graph(source.graph if hasattr(source, "latent_projection") else source)
    if not all(isinstance(name, str) for name in graph):
        raise ScmsimError("A graph's nodes must be the names of columns. Relabel them as text.")
    copied = nx.DiGraph()
    # DoWhy marks a latent node with observed="no".
    copied.add_nodes_from(
        (name, {"latent": bool(marks.get("latent")) or marks.get("observed") == "no"})
        for name, marks in graph.nodes(data=True)
    )
    copied.add_edges_from(graph.edges())
    return copied
