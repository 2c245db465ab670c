"""A graph of observed variables, with a bidirected edge wherever two share a hidden cause."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import networkx as nx

from scmsim.errors import ScmsimError, name_list, require_known
from scmsim.model.arrows import graph_from_text, unused_name
from scmsim.model.graph import latent_projection
from scmsim.model.graph_formats import causal_reading, read_dot, read_gml

MOST_VARIABLES = 2000
_COMMENTS = r"(?:\s|//.*+|#.*+|/\*[\s\S]*?\*/)*+"
_DOT = re.compile(rf'(?i){_COMMENTS}(strict\s+)?(di)?graph\b\s*+("[^"]*"|\w*+){_COMMENTS}\{{')
_GML = re.compile(rf'{_COMMENTS}(\w+[ \t]+("[^"]*"|[\d.]+)\s+)*graph\s*\[')
_FILE_NAME = re.compile(r"[^\n<>{}]*\.(dot|gv|gml|graphml|dag|dagitty|txt|bif|xml|json|csv)", re.I)


class MixedGraph:
    """`variables` are in an order that puts causes first."""

    def __init__(self, source: Any, latent: Iterable[str] = ()) -> None:
        hidden = name_list(latent, "latent")
        graph = _with_latents(source)
        for name in hidden:
            require_known(name, graph, "latent variable")
            graph.nodes[name]["latent"] = True
        self._selected = [name for name, mark in graph.nodes(data="selected") if mark]
        for name in self._selected:  # It needs no column, but its arrows must stay.
            graph.nodes[name]["latent"] = False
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
        graph.add_nodes_from(self._selected, selected=True)
        for pair in self.bidirected.edges:
            graph.add_node(cause := unused_name("_".join(["U", *pair]), graph), latent=True)
            graph.add_edges_from((cause, name) for name in pair)
        return graph


def with_hidden_causes(graph: MixedGraph) -> nx.DiGraph:
    """With a latent variable for each bidirected edge."""
    return graph._with_hidden_causes


def selected(graph: MixedGraph) -> list[str]:
    """The variables that are marked as having chosen a table's rows."""
    return graph._selected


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
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _names_a_file(source)):
        source = _text_of(Path(source))
    if isinstance(source, MixedGraph):
        return with_hidden_causes(source).copy()
    if not isinstance(source, str):
        return causal_reading(source.graph if hasattr(source, "latent_projection") else source)
    if _DOT.match(source):
        return causal_reading(read_dot(source))
    if _GML.match(source):
        return causal_reading(read_gml(source))
    return graph_from_text(source)


def _names_a_file(text: str) -> bool:
    """A bare word is a variable, whatever files lie about."""
    return bool(_FILE_NAME.fullmatch(text) or (not text.isidentifier() and os.path.isfile(text)))


def _text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as problem:
        raise ScmsimError(
            f"The graph's file {path} cannot be read ({problem}). Name a UTF-8 file of arrows, "
            "dagitty, DOT or GML."
        ) from None
