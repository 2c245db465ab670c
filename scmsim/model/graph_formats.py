"""DOT and GML as networkx graphs, and what their attributes say of a cause or an arrow."""

import re
import warnings
from collections.abc import Mapping
from itertools import product
from typing import Any

import networkx as nx

from scmsim.errors import ScmsimError, error_text
from scmsim.model.arrows import HIDDEN_MARKS, unquoted, with_confounders

_NO, _YES = ("no", "false", "0", "0.0", "none"), ("yes", "true", "1", "1.0", "")
_QUOTED_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\[\s\S])*"|//.*|#.*|/\*[\s\S]*?\*/')
Marks = Mapping[str, Any]


def read_gml(text: str) -> nx.DiGraph:
    has_labels = re.search(r"\bnode\s*\[[^]]*\blabel\b", text)
    try:
        return nx.parse_gml(text, label="label" if has_labels else "id")
    except Exception as problem:  # Damaged text gives errors of many kinds.
        raise ScmsimError(f"The GML cannot be read ({error_text(problem)}). Correct it.") from None


def read_dot(text: str) -> nx.DiGraph:
    """networkx's `from_pydot` drops subgraphs and defaults, so pydot's statements are walked."""
    with warnings.catch_warnings(action="ignore"):  # Of pydot's use of pyparsing's old names.
        from pydot.dot_parser import GraphParser

    graph = nx.MultiDiGraph()
    try:
        parsed = GraphParser.parser.parse_string(text, parse_all=True)
    except Exception as problem:  # pyparsing's errors, and too deep a recursion.
        raise ScmsimError(
            f"The DOT cannot be read ({str(problem)[:200]}). Correct it, and quote unusual names. "
            "A hidden common cause is A -> B [dir=both]."
        ) from None
    # pydot reads -- in a digraph as an arrow.
    has_undirected = "--" in _QUOTED_OR_COMMENT.sub("", text)
    if len(parsed) > 1 or parsed[0].get_type().lower() != "digraph" or has_undirected:
        raise ScmsimError("The DOT must hold one digraph. Direct every edge, and keep one graph.")
    _add_statements(graph, parsed[0].obj_dict, {"node": {}, "edge": {}})
    if parsed[0].obj_dict["strict"] and len(set(graph.edges())) < len(graph.edges):
        raise ScmsimError("A strict digraph merges the edges that it repeats. Remove 'strict'.")
    return graph


def _add_statements(graph: nx.MultiDiGraph, block: Marks, outer: Marks) -> list[str]:
    """Returns the block's nodes. A default holds from its statement to the end of its block."""
    defaults, names = dict(outer), list[str]()

    def ends(end: Any) -> list[str]:
        if not isinstance(end, str):
            return _add_statements(graph, end, defaults)
        if end.startswith("<"):
            raise ScmsimError(f"The DOT names a node by the HTML {end}. Give it a plain name.")
        without_port = re.match(r'"(?:[^"\\]|\\[\s\S])*"|[^:]*', end)
        name = unquoted(without_port[0] if without_port else end)
        if name not in graph:
            graph.add_nodes_from([(name, defaults["node"])])
        return [name]

    statements = [
        (kind, statement)
        for kind in ("nodes", "edges", "subgraphs")
        for alike in block[kind].values()
        for statement in alike
    ]
    for kind, statement in sorted(statements, key=lambda pair: pair[1]["sequence"]):
        marks = {unquoted(k): unquoted(v or "true") for k, v in statement["attributes"].items()}
        if kind == "subgraphs":
            names += ends(statement)
        elif kind == "edges":
            tails, heads = map(ends, statement["points"])
            graph.add_edges_from(
                (*pair, None, defaults["edge"] | marks) for pair in product(tails, heads)
            )
            names += [*tails, *heads]
        elif (keyword := statement["name"].lower()) in ("node", "edge", "graph"):
            defaults[keyword] = defaults.get(keyword, {}) | marks
        else:
            names += ends(statement["name"])
            graph.nodes[names[-1]].update(marks)
    return list(dict.fromkeys(names))


def causal_reading(source: nx.DiGraph) -> nx.DiGraph:
    """With plain arrows, and with only the attributes `latent` and `selected`."""
    if not isinstance(source, nx.DiGraph):
        raise ScmsimError(
            f"A graph is text such as 'X -> Y', a file or a DiGraph, not {source!r}. GML needs "
            "'directed 1'."
        )
    if not all(isinstance(name, str) for name in source):
        raise ScmsimError("A graph's nodes must be the names of columns. Relabel them as text.")
    graph, confounded = nx.DiGraph(), []
    for name, marks in source.nodes(data=True):
        is_selected = _flag(name, marks, "selected", False)
        graph.add_node(name, latent=_is_hidden(name, marks), selected=is_selected)
    for tail, head, marks in source.edges(data=True):
        direction = _text(marks.get("dir", "forward"))
        looks = {_text(marks.get(key, "")) for key in ("arrowhead", "arrowtail", "style")}
        if direction not in ("forward", "back", "both") or looks & {"none", "invis"}:
            raise ScmsimError(
                f"The edge between {tail!r} and {head!r} is not drawn as an arrow. Remove it, or "
                "give it only dir=forward, dir=back or, for a hidden common cause, dir=both."
            )
        if direction == "both":
            confounded.append((tail, head))
        else:
            graph.add_edge(*((tail, head) if direction == "forward" else (head, tail)))
    return with_confounders(graph, confounded)


def _is_hidden(name: str, marks: Marks) -> bool:
    """DoWhy writes observed="no" or a label, and `to_dot` a dashed outline."""
    is_drawn_so = "dashed" in _text(marks.get("style", "")) and "latent" not in marks
    is_labelled_so = _text(marks.get("label", "")).startswith("unobserved")
    is_observed = _flag(name, marks, "observed", not (is_drawn_so or is_labelled_so))
    return not is_observed or any(_flag(name, marks, key, False) for key in HIDDEN_MARKS)


def _flag(name: str, marks: Marks, key: str, default: bool) -> bool:
    if key not in marks:
        return default
    if _text(marks[key]) not in (*_NO, *_YES):
        raise ScmsimError(f"The node {name!r} has {key}={marks[key]!r}. Write yes or no.")
    return _text(marks[key]) in _YES


def _text(value: Any) -> str:
    return str(value).strip('"').lower()
