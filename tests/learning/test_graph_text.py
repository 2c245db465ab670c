"""A graph's text is read as that graph, or is refused."""

import itertools

import networkx as nx
import numpy as np
import pytest
from random_graphs import random_model, random_problem

from scmsim import SCM, Graph, ScmsimError


def parts(graph):
    hidden = set(map(frozenset, graph.bidirected.edges))
    return set(graph.variables), set(graph.directed.edges), hidden


@pytest.mark.parametrize("seed", range(25))
def test_a_written_graph_reads_back_the_same(seed, tmp_path):
    rng = np.random.default_rng(seed)
    size, arrows, hidden, *_ = random_problem(rng)
    world, names = random_model(rng, size, arrows, hidden), [f"V{v}" for v in range(size)]
    edges, pairs = ([(names[a], names[b]) for a, b in own] for own in (arrows, hidden))
    dot = [rng.choice([f"{a} -> {b}", f"{b} -> {a} [dir=back]"]) for a, b in edges]
    dot += ["subgraph { edge [dir=both]", *(f"{a} -> {b}" for a, b in pairs), "}", *names]
    texts = [world.to_dot(), world.to_dagitty(), Graph(world).to_dagitty()]
    texts += ["digraph {\n" + "\n".join(dot) + "\n}", "\n".join(nx.generate_gml(world.graph))]
    chains = [*(f"{b} <- {a}" for a, b in edges), *map("<->".join, pairs), *names]
    for text in (*texts, ", ".join(chains)):
        (tmp_path / "g").write_text(text)
        for source in (text, tmp_path / "g", str(tmp_path / "g")):
            assert parts(Graph(source)) == ({*names}, {*edges}, set(map(frozenset, pairs))), text


@pytest.mark.parametrize("name", ['a "b"', "c:d", "e\\", "f\ng", "node", "h -> {i}", "é"])
def test_odd_names_survive_in_dot(name):
    world = SCM({name: 0, "Y": 1})
    assert Graph(world.to_dot()).variables == [name, "Y"]


@pytest.mark.parametrize(
    ("text", "arrows"),
    [
        ('digraph { W [observed="no"]; W -> X; W -> Y; X -> Y }', "X -> Y, X <-> Y"),
        ('digraph { X; Y; node [observed="no"]; W -> {X Y} }', "X <-> Y"),
        ("digraph { subgraph s { node [latent=true]; W } W -> X; W -> Y }", "X <-> Y"),
        ("// a\ndigraph g { node [shape=box]; rankdir=LR; A:n -> B [dir=back] }", "B -> A"),
        ("digraph { {A B} -> X -> {M -> Y} }", "A -> X, B -> X -> M -> Y, X -> Y"),
        ("digraph { A -> B; edge [dir=back]; C -> D -> E }", "A -> B, E -> D -> C"),
        ("digraph { A -> subgraph s { B; C } }", "A -> B, A -> C"),
        ("dag { {A B} -> X -> {M Y} }", "A -> X, B -> X -> M, X -> Y"),
    ],
)
def test_what_text_means(text, arrows):
    assert parts(Graph(text)) == parts(Graph(arrows))


@pytest.mark.parametrize(
    "text",
    [
        "{A B} -> X -> {M Y}",
        "Z -> X Z -> Y",
        "dag { A -> B } C -> D }",
        "dag { A -> { B }",
        "dag { A -> B [dir=back] }",
        "dag { A -> U [latent] }",
        'dag { U [observed="no"] U -> A }',
        "dag { a {} [selected] }",
        "dag {" + "{" * 1200 + "a" + "}" * 1201,
        "digraph { A -> B } C -> D",
        "digraph { A -> B [dir=none] }",
        "digraph { A -- B }",
        "digraph { A [observed=perhaps] }",
        "graph { A -- B }",
        "absent.dot",
    ],
    ids=lambda text: text[:30],
)
def test_unclear_text_is_refused(text):
    with pytest.raises(ScmsimError):
        Graph(text)


@pytest.mark.parametrize("labels", [("(20, 50]", "(50, 80]"), ("[0,1)", "a (b)"), ("x[1]", "y)")])
def test_bif_labels_may_hold_brackets(labels, tmp_path):
    (tmp_path / "a.bif").write_text(
        "variable a {{ type discrete [2] {{ {0}, {1} }}; }}\n"
        "variable y {{ type discrete [2] {{ no, yes }}; }}\n"
        "probability (a) {{ table 0.4, 0.6; }}\n"
        "probability (y | a) {{ ({1}) 0.3, 0.7; ( {0} ) 0.7, 0.3; }}".format(*labels)
    )
    world = SCM.from_bif(tmp_path / "a.bif")
    assert world.probability({"y": "yes"}, given={"a": labels[1]}) == pytest.approx(0.7)


@pytest.mark.parametrize("seed", range(20))
def test_a_graph_answers_as_its_model_does(seed):
    rng = np.random.default_rng(seed)
    *shape, (y, *_), (x, *_), given = random_problem(rng)
    world = random_model(rng, *shape)
    graph = Graph(world.to_dagitty())
    assert graph.adjustment_sets(x, y) == world.adjustment_sets(x, y)
    assert graph.d_separated(x, y, given) == world.d_separated(x, y, given)
    for kind, among in itertools.product(("possibly-optimal", "minimal"), (None, [x, *given])):
        found, wanted = (own.intervention_sets(y, kind, among=among) for own in (graph, world))
        assert found == wanted
