"""A causal graph as text for other programs."""

from collections.abc import Iterable, Mapping

import networkx as nx


def to_dot(graph: nx.DiGraph) -> str:
    return _listing(graph, "digraph", " [style=dashed]")


def to_dagitty(graph: nx.DiGraph, confounded: Iterable[tuple[str, str]] = ()) -> str:
    more = "".join(f"  {_quoted(first)} <-> {_quoted(second)}\n" for first, second in confounded)
    return _listing(graph, "dag", " [latent]").removesuffix("}\n") + more + "}\n"


def _listing(graph: nx.DiGraph, keyword: str, latent_mark: str) -> str:
    lines = [
        _quoted(name) + (latent_mark if marks.get("latent") else "") + _selected_mark(marks)
        for name, marks in graph.nodes(data=True)
    ]
    lines += [f"{_quoted(parent)} -> {_quoted(child)}" for parent, child in graph.edges]
    return "".join([f"{keyword} {{\n", *(f"  {line}\n" for line in lines), "}\n"])


def _selected_mark(marks: Mapping[str, bool]) -> str:
    return " [selected]" if marks.get("selected") else ""


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
