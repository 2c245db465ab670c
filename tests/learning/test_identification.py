"""Formulas against true effects, and graphs against the ways that they are written."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_rate
from matplotlib.mathtext import MathTextParser
from pytest import approx
from random_graphs import is_identifiable, random_model, random_problem

from scmsim import SCM, Bernoulli, Graph, Linear, Normal, ScmsimError, ScmsimWarning, Uniform

NAPKIN = "W -> Z -> X -> Y, W <-> X, W <-> Y"


@pytest.mark.parametrize(
    "seeds",
    [range(250), pytest.param(range(250, 5000), marks=pytest.mark.long)],
    ids=["few", "many"],
)
def test_every_formula_is_right_and_none_is_missed(seeds):
    found = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        *shape, outcomes, treatments, given = random_problem(rng)
        world = random_model(rng, *shape)
        found.append(is_identifiable(world, outcomes, treatments, given))
        if not found[-1]:
            with pytest.raises(ScmsimError, match="not identifiable"):
                Graph(world).identify(outcomes, treatments, given)
            continue
        formula = Graph(world).identify(outcomes, treatments, given)
        event, do, seen = (
            {name: int(rng.integers(2)) for name in names}
            for names in (outcomes, treatments, given)
        )
        assert formula.probability(world, event, do=do, given=seen) == approx(
            world.probability(event, do=do, given=seen), rel=1e-9
        ), (seed, formula)
    assert 0.3 < np.mean(found) < 0.8


@pytest.mark.parametrize(
    ("graph", "text"),
    [
        ("X -> Y", "P(Y | X)"),
        ("Y -> X", "P(Y)"),
        ("Z -> X -> M -> Y, Z -> Y", "Σ_{Z} P(Y | Z, X) P(Z)"),
        ("X -> M -> N -> Y, X <-> Y", "Σ_{N} P(N | X) Σ_{X'} P(Y | X', N) P(X')"),
        (NAPKIN, "[Σ_{W} P(Y | W, Z, X) P(X | W, Z) P(W)] / [Σ_{W} P(X | W, Z) P(W)], for any Z"),
    ],
)
def test_textbook_formulas_come_out_simplified(graph, text):
    assert str(Graph(graph).identify("Y", do="X")) == f"P(Y | do(X)) = {text}"


def test_latex():
    assert Graph("X -> Y").identify("Y", "X").latex() == r"P(Y \mid \mathrm{do}(X)) = P(Y \mid X)"
    text = Graph(NAPKIN.replace("W", "birth_weight")).identify("Y", "X").latex()
    assert r"\frac{\sum_{\text{birth\_weight}}" in text
    assert MathTextParser("path").parse(f"${text}$").width > 0


@pytest.mark.parametrize(
    "source",
    [
        "X -> M -> Y; Y <-> X",
        'dag {\nbb="0,0,1,1"\nM [pos="-0.5,1"]\nX [exposure,pos="1,-2"]\n'
        'X -> M\nY <- M [pos="1,1"]\nU [latent]\nU -> {X Y}\n}',
        'dag{X->M->Y "X"<->Y}',
        SCM({"U": 0, "X": lambda U: U, "M": lambda X: X, "Y": lambda M, U: M}, ["U"]),
        Graph(nx.DiGraph(["XM", "MY", "UV", "VX", "UY"]), latent=["U", "V"]),
    ],
    ids=range(5),
)
def test_every_way_to_write_a_graph(source):
    graph = Graph(source)
    for each in (graph, eval(repr(graph)), Graph(graph.to_dagitty())):
        assert (set(each.directed.edges), [*map(set, each.bidirected.edges)]) == (
            {("X", "M"), ("M", "Y")},
            [{"X", "Y"}],
        )


def test_odd_names_survive():
    graph = Graph(nx.DiGraph([('a "b" = [c]', "d->e"), ("d->e", "x-1.5")]))
    assert list(eval(repr(graph)).directed.edges) == list(graph.directed.edges)


def test_independences_are_minimal_and_none_is_missed():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        world = random_model(rng, *random_problem(rng)[:3])
        graph = Graph(world)
        found = {frozenset((a, b)): set(given) for a, b, given in graph.independences().to_numpy()}
        for a, b in nx.complete_graph(graph.variables).edges:
            others = set(graph.variables) - {a, b}
            assert (frozenset((a, b)) in found) == (
                nx.find_minimal_d_separator(world.graph, a, b, restricted=others) is not None
            )
        assert all(
            nx.is_minimal_d_separator(world.graph, *pair, given) for pair, given in found.items()
        )


CHAINS = {
    "sparse": SCM(
        {
            "A": Uniform(0, 1),
            "B": lambda A: int(18 * A),
            "C": Bernoulli(lambda B: 0.1 + B / 25),
            "D": Bernoulli(lambda B: 0.05 + B / 50),
        },
        ["A"],
    ),
    "curved": SCM(
        {
            "B": Normal(0, 1),
            "C": Normal(lambda B: B * B / 2, 1),
            "D": Normal(lambda B: abs(B), lambda B: 1 + (B > 0)),
        }
    ),
    "mixed": SCM(
        {
            "B": Normal(0, 1),
            "C": Bernoulli(lambda B: 0.2 + 0.6 / (1 + np.exp(-B))),
            "D": Normal(Linear({"B": 1}), 1),
        }
    ),
}


@pytest.mark.parametrize("kind", CHAINS)
def test_a_true_independence_is_rejected_at_its_level(kind):
    graph, world = Graph("C <- B -> D"), CHAINS[kind]
    rejected = [
        graph.test(world.sample(120 if kind == "sparse" else 400, seed))["p_value"][0] < 0.05
        for seed in range(400)
    ]
    assert_rate(rejected, at_most=0.05, at_least=0.03)
    assert Graph("B -> C, D").test(world.sample(4000, 0))["adjusted_p_value"].min() < 0.01


def test_a_dependence_that_cancels_over_strata_is_found():
    rows = SCM(
        {"A": Bernoulli(0.5), "B": Bernoulli(0.5), "C": Bernoulli(lambda A, B: 0.2 + 0.6 * (A ^ B))}
    ).sample(300, 0)
    assert Graph("A <- B -> C").test(rows)["p_value"][0] < 1e-6


def test_a_formula_on_a_table_of_rows_of_counts_or_of_chances(tmp_path):
    world = random_model(np.random.default_rng(1), 4, [(0, 1), (1, 2), (2, 3)], [(0, 2), (0, 3)])
    formula, query = Graph(world).identify("V3", "V2"), {"event": {"V3": 1}, "do": {"V2": 0}}
    rows, truth = world.sample(20_000, 0), world.probability(**query)
    found = formula.probability(rows, **query)
    assert found == approx(truth, abs=SIGMAS * found.stderr)
    rows.value_counts().reset_index().rename(columns=str.lower).to_csv(
        tmp_path / "a.csv", sep=";", index=False
    )
    assert formula.probability(tmp_path / "a.csv", **query, weights="count") == approx(found)
    exact = formula.probability(
        world.distribution(list(rows)).reset_index(), **query, weights="probability"
    )
    assert (exact, exact.stderr) == (approx(truth), 0)


def test_an_empty_stratum_is_reported_only_if_it_is_needed():
    world = SCM(
        {
            "Z": Bernoulli(0.5),
            "X": Bernoulli(lambda Z: 0.5 * Z),
            "Y": Bernoulli(lambda X, Z: 0.2 + 0.3 * X + 0.2 * Z),
        }
    )
    formula = Graph(world).identify("Y", "X")
    assert formula.probability(world, {"Y": 1}, do={"X": 0}) == approx(0.3)
    for source in (world, world.sample(500, 0)):
        with pytest.raises(ScmsimError, match="has Z = 0, X = 1"):
            formula.probability(source, {"Y": 1}, do={"X": 1})
    with pytest.warns(ScmsimWarning, match="Fewer than 5 rows have Z = 0, X = 1"):
        Graph(world).effect(
            pd.concat([world.sample(500, 0), pd.DataFrame({"Z": [0], "X": 1, "Y": 1})]), "X", "Y"
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: Graph("Z -> X -> Y, X <-> Y").identify("Y", "X"),
            r"join 'X' to 'Y'.*graph\.bounds",
        ),
        (lambda: Graph("X -> Y -> X"), "cycle X -> Y -> X"),
        (lambda: Graph("X -> Y").identify("Y", "age"), "variable of the graph 'age'"),
        (lambda: Graph("X -> Y").identify("Y", "Y"), "one role"),
        (lambda: Graph("X -- Y"), "The arrows are"),
        (lambda: Graph("dag { X -- Y }"), "'--'"),
        (lambda: Graph("dag { X -> }"), "to nothing"),
        (lambda: Graph("pag { X -> Y }"), "Only a dag"),
        (lambda: Graph(nx.Graph(["XY"])), "or a DiGraph"),
        (
            lambda: Graph("Z -> X -> Y").test(pd.DataFrame({"X": [0], "Y": [1]})),
            r"no column 'Z'.*latent=\['Z'\]",
        ),
        (
            lambda: Graph("X -> Y").identify("Y", "X").probability(CHAINS["mixed"], {"Y": 1}),
            "do= must give a value",
        ),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ScmsimError, match=message):
        call()
