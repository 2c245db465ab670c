"""Causal graphs: written as text, or drawn at random."""

import itertools
from collections.abc import Iterable

import networkx as nx

from scmsim.errors import ScmsimError, name_list
from scmsim.model.arrows import graph_from_text, plain_names
from scmsim.testing.choices import Choices, Size, size_range, st

MOST_VARIABLES = 12


class PrintableGraph(nx.DiGraph):  # type: ignore[misc]
    """Prints as the call that rebuilds it."""

    def __repr__(self) -> str:
        parts = [*(f"{a} -> {b}" for a, b in self.edges), *nx.isolates(self)]
        hidden = [name for name, latent in self.nodes(data="latent") if latent]
        settings = f", latent={hidden!r}" if hidden else ""
        return f"causal_graph({', '.join(parts)!r}{settings})"


def causal_graph(arrows: str, latent: Iterable[str] = ()) -> nx.DiGraph:
    """A graph from chains of arrows. `A <-> B` adds a latent cause of both, `U_A_B`.

    >>> causal_graph("X -> M -> Y, X <-> Y")
    causal_graph('X -> M, M -> Y, U_X_Y -> X, U_X_Y -> Y', latent=['U_X_Y'])
    """
    return PrintableGraph(graph_from_text(arrows, latent))


def graphs(
    variables: Iterable[str] = ("X", "Y"), *, others: Size = 2, confounders: Size = 2
) -> st.SearchStrategy[nx.DiGraph]:
    """Acyclic graphs in which none of `variables` causes an earlier one.

    `others` are observed too (Z1, ...), anywhere in the order. Each of the `confounders` (U1, ...)
    is a latent cause of two observed variables.

    >>> from scmsim.testing import falsify
    >>> bool(falsify(lambda graph: not nx.has_path(graph, "Y", "X"), graph=graphs()))
    True
    """
    named = plain_names(name_list(variables, "variables"), "Each variable")
    extra = size_range(others, "others", 0, MOST_VARIABLES)
    if not 0 < len(named) + extra[0] <= len(named) + extra[-1] <= MOST_VARIABLES:
        raise ScmsimError(f"Graphs have 1 to {MOST_VARIABLES} observed variables.")
    return _graphs(named, extra, size_range(confounders, "confounders", 0, MOST_VARIABLES))


@st.composite
def _graphs(draw: st.DrawFn, named: list[str], others: range, confounders: range) -> nx.DiGraph:
    count = len(named) + others[-1]
    choices = Choices(draw)

    def present(prefix: str, sizes: range) -> list[str | None]:
        names = (name for i in itertools.count(1) if (name := f"{prefix}{i}") not in named)
        kept = [choices.pick((False, True, True)) or i < sizes[0] for i in range(sizes[-1])]
        return [next(names) if keep else None for keep in kept]

    observed, hidden = [*named, *present("Z", others)], present("U", confounders)
    order = list(range(len(named)))
    for slot in range(len(named), count):
        order.insert(choices.pick(range(slot + 1)), slot)
    graph = PrintableGraph(slots=[*observed, *hidden])
    graph.add_nodes_from(filter(None, observed), latent=False)
    for pair in itertools.combinations(range(count), 2):
        first, second = (observed[slot] for slot in sorted(pair, key=order.index))
        if choices.pick((False, True)) and first and second:
            graph.add_edge(first, second)
    pairs = list(itertools.combinations(graph, 2))
    for name in hidden:
        children = choices.pick(pairs or [()])
        if name and children:
            graph.add_node(name, latent=True)
            graph.add_edges_from((name, child) for child in children)
    return graph
