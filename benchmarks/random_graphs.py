"""Random graphs with hidden causes, their true effects, and a second test of identifiability."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd

from scmsim import SCM, Graph, ScmsimError, Table

NAPKIN = [(0, 1), (1, 2), (2, 3)], [(0, 2), (0, 3)]


def random_problem(rng, most=8):
    """A graph's edges, and outcomes, treatments and conditions. Most hold a chain or a napkin."""
    size, kind = int(rng.integers(4, most + 1)), rng.integers(3)
    pairs = list(itertools.combinations(range(size), 2))
    arrows, hidden = (
        {p for p in pairs if rng.random() < share}
        for share in rng.uniform(0.05, 0.3, 2) * [1 + (kind == 2), 1]
    )
    places = sorted(rng.choice(size, 4, replace=False).tolist())
    if kind == 0:
        arrows |= set(itertools.pairwise(range(size)))
        hidden = {(a, b) for a, b in pairs if b - a > 1 and rng.random() < 0.35}
    elif kind == 1:
        arrows, hidden = (
            own | {(places[a], places[b]) for a, b in more}
            for own, more in zip((arrows, hidden), NAPKIN, strict=True)
        )
    y, x = (places[3], places[2]) if kind == 1 else (size - 1, int(rng.integers(size - 1)))
    roles = {v: rng.choice(4, p=[0.08, 0.1, 0.1, 0.72]) for v in range(size)} | {y: 0, x: 1}
    return (
        size,
        sorted(arrows),
        sorted(hidden),
        *([f"V{v}" for v in roles if roles[v] == role] for role in range(3)),
    )


def random_model(rng, size, arrows, hidden):
    causes = {f"U{a}_{b}": Table([], rng.dirichlet([3, 3])) for a, b in hidden}
    states, tables = dict.fromkeys(causes, 2), {}
    for v in range(size):
        parents = [
            *(f"V{a}" for a, b in arrows if b == v),
            *(f"U{a}_{b}" for a, b in hidden if v in (a, b)),
        ]
        states[f"V{v}"] = 2 + (rng.random() < 0.15)
        chances = rng.dirichlet(np.full(states[f"V{v}"], 0.7), [states[p] for p in parents])
        tables[f"V{v}"] = Table(parents, 0.98 * chances + 0.02 / states[f"V{v}"])
    return SCM(causes | tables, causes)


def is_identifiable(world, outcomes, treatments, given):
    """By a search for an order of fixing (Richardson, Evans, Robins and Shpitser 2023).

    It shares no code with the library's algorithm, and tries every subset of the conditions.
    """
    directed, bidirected = world.latent_projection()

    def can_be_reached(part):
        left = set(directed)
        while fixable := [
            v
            for v in left - part
            if not nx.descendants(directed.subgraph(left), v)
            & nx.node_connected_component(bidirected.subgraph(left), v)
        ]:
            left.remove(fixable[0])
        return left == part

    for moved in itertools.chain(
        *(itertools.combinations(given, k) for k in range(len(given) + 1))
    ):
        kept, cut = (
            set(given) - set(moved),
            [*world.graph.in_edges(treatments), *world.graph.out_edges(moved)],
        )
        if nx.is_d_separator(
            nx.restricted_view(world.graph, (), cut),
            set(outcomes),
            set(moved),
            kept | set(treatments),
        ):
            rest = directed.subgraph(set(directed) - {*treatments, *moved})
            needed = set().union(*({v} | nx.ancestors(rest, v) for v in (*outcomes, *kept)))
            if all(map(can_be_reached, nx.connected_components(bidirected.subgraph(needed)))):
                return True
    return False


def sound_table(rng):
    """A random graph in which X affects Y, and a table of discrete or real causes that it fits."""
    n, causes = int(rng.choice([300, 1000, 3000])), [f"Z{i}" for i in range(rng.integers(1, 5))]
    edges = [pair for pair in itertools.combinations([*causes, "X", "Y"], 2) if rng.random() < 0.5]
    graph, columns = nx.DiGraph([*edges, ("X", "Y")]), {}
    graph.add_nodes_from(causes)
    for name in (*causes, "X", "Y"):
        mean = sum(rng.uniform(-0.6, 0.6) * columns[p] for p in graph.pred[name]) + np.zeros(n)
        is_binary = name == "X" or rng.random() < 0.5
        columns[name] = 1 * (rng.logistic(mean) > 0) if is_binary else rng.normal(mean)
    return Graph(graph), pd.DataFrame(columns)


def refusals(seeds):
    """For each seed's sound table, why `Graph.effect` refuses it, or None."""
    for seed in seeds:
        graph, table = sound_table(np.random.default_rng(seed))
        try:
            graph.effect(table, "X", "Y")
        except ScmsimError as refusal:
            yield str(refusal)
        else:
            yield None
