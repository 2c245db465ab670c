"""Sets to adjust for, by the complete criterion of Shpitser, VanderWeele and Robins 2010.

A set is valid if it holds no descendant of a mediator, and blocks every path that is left once the
causal paths' first edges are cut.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import networkx as nx

from scmsim.errors import ScmsimError, listing
from scmsim.model.graph import observed, reached


def adjustment_sets(
    graph: nx.DiGraph, treatments: Sequence[str], outcome: str, most: int
) -> list[set[str]]:
    """The minimal ones among the observed variables."""
    back_doors, allowed = _back_doors(graph, treatments, outcome)
    moral, source = nx.moral_graph(back_doors), treatments[0]
    # Paths may pass through what cannot be adjusted for, so its neighbours are as good as joined.
    moral.add_edges_from((source, other) for other in treatments[1:])
    for name in set(moral) - allowed - {source, outcome}:
        moral.add_edges_from(combinations(list(moral[name]), 2))
        moral.remove_node(name)
    found = list(islice(_minimal_separators(moral, source, outcome), most + 1))
    if len(found) > most:
        raise ScmsimError(
            f"There are more than {most:,} minimal adjustment sets. Raise most=, or ask "
            "adjustment_set for the most efficient one."
        )
    return [set(names) for names in sorted(found, key=lambda names: (len(names), sorted(names)))]


def efficient_set(graph: nx.DiGraph, treatments: Sequence[str], outcome: str) -> set[str]:
    """The allowed variables nearest to the outcome in the moral graph, found in linear time.

    Without latent variables they are the other parents of the outcome and its mediators (Henckel,
    Perković and Maathuis 2022; with latent ones, Smucler, Sapienza and Rotnitzky 2022).
    """
    back_doors, allowed = _back_doors(graph, treatments, outcome)
    met, families, stack = {outcome}, set[str](), [outcome]
    while stack:
        name = stack.pop()
        for child in {name, *back_doors[name]} - families:
            new = {child, *back_doors.pred[child]} - met
            families.add(child)
            met |= new
            stack += new - allowed
    if confounded := [name for name in treatments if name in met]:
        raise ScmsimError(
            f"No set of observed variables removes the confounding of {listing(confounded)} and "
            f"{outcome!r}: it runs through a latent variable, or through one that a treatment "
            "affects. Adjustment cannot give this effect."
        )
    return met & allowed


def is_adjustment_set(
    graph: nx.DiGraph, treatments: Sequence[str], outcome: str, names: set[str]
) -> bool:
    back_doors, allowed = _back_doors(graph, treatments, outcome)
    if not names <= allowed & set(back_doors):
        return False
    return bool(nx.is_d_separator(back_doors, set(treatments), {outcome}, names))


def _back_doors(
    graph: nx.DiGraph, treatments: Sequence[str], outcome: str
) -> tuple[nx.DiGraph, set[str]]:
    """The ancestors' graph without the causal paths' first edges, and what may be adjusted for."""
    if outcome in treatments or not treatments:
        raise ScmsimError(f"Name at least one treatment, and not the outcome {outcome!r}.")
    between = nx.restricted_view(graph, treatments, ())
    first_edges = list(graph.out_edges(treatments))
    affected = reached(between, {child for _, child in first_edges} - set(treatments))
    mediators = affected & reached(between.reverse(copy=False), [outcome])
    back_doors = graph.subgraph(reached(graph.reverse(copy=False), [*treatments, outcome])).copy()
    back_doors.remove_edges_from(edge for edge in first_edges if edge[1] in mediators)
    forbidden = reached(graph, mediators) | {*treatments, outcome}
    return back_doors, set(observed(graph)) - forbidden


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
