"""A causal graph as text for other programs."""

from collections.abc import Iterable

import networkx as nx


def to_dot(graph: nx.DiGraph) -> str:
    return _listing(graph, "digraph", " [style=dashed]")


def to_dagitty(graph: nx.DiGraph, confounded: Iterable[tuple[str, str]] = ()) -> str:
    more = "".join(f"  {_quoted(first)} <-> {_quoted(second)}\n" for first, second in confounded)
    return _listing(graph, "dag", " [latent]").removesuffix("}\n") + more + "}\n"


def _listing(graph: nx.DiGraph, keyword: str, latent_mark: str) -> str:
    lines = [
        _quoted(n) + (latent_mark if latent else "") for n, latent in graph.nodes(data="latent")
    ]
    lines += [f"{_quoted(parent)} -> {_quoted(child)}" for parent, child in graph.edges]
    return "".join([f"{keyword} {{\n", *(f"  {line}\n" for line in lines), "}\n"])


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
