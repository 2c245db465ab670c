"""Effects and bounds from tables, against published figures and the truth of random models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_rate
from pytest import approx
from random_graphs import random_model, random_problem

from scmsim import (
    SCM,
    Bernoulli,
    Categorical,
    Graph,
    Linear,
    Logistic,
    Normal,
    ScmsimError,
    ScmsimWarning,
    Table,
)

DATA = Path(__file__).parents[3] / "shared/data"
needs_data = pytest.mark.skipif(
    not DATA.exists(), reason="The public data are not in ../shared/data."
)
BOW, INSTRUMENT = Graph("X -> Y, X <-> Y"), Graph("Z -> X -> Y, X <-> Y")


def counts(*numbers):
    return pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": numbers})


def distribution_of(world):
    return world.distribution(Graph(world).variables).reset_index().drop(columns="stderr")


@needs_data
def test_nhefs():
    causes = "sex race age education smokeintensity smokeyrs exercise active wt71"
    graph = Graph(f"dag {{ {{{causes}}} -> {{qsmk wt82_71}} qsmk -> wt82_71 }}")
    with pytest.warns(ScmsimWarning, match="63 of 1,629"):
        found = graph.effect(DATA / "observational/nhefs.csv", "qsmk", "wt82_71")
    assert found == approx((3.44, 2.41, 4.47), abs=0.15)


WORLDS = {
    "front door": SCM(
        {
            "U": Bernoulli(0.5),
            "X": Bernoulli(lambda U: 0.2 + 0.6 * U),
            "M": Bernoulli(lambda X: 0.2 + 0.5 * X),
            "Y": Normal(lambda M, U: 50 + 3 * M - 4 * U, 1),
        },
        ["U"],
    ),
    "real covariates": SCM(
        {
            "A": Normal(0, 1),
            "B": Categorical([0.5, 0.5], ["f", "m"]),
            "X": Bernoulli(Logistic({"A": 0.7})),
            "Y": Normal(lambda A, B, X: A * A + (B == "m") + 2 * X, 1),
        }
    ),
    "two values": SCM(
        {
            "A": Normal(0, 1),
            "X": Bernoulli(Logistic({"A": 0.7})),
            "E": Bernoulli(Logistic({"A": 1, "X": 1})),
            "Y": lambda E: 5 - 3 * E,
        },
        ["E"],
    ),
    "a real instrument": SCM(
        {"Z": Normal(0, 1), "X": Bernoulli(Logistic({"Z": 1})), "Y": Normal(Linear({"X": 1}), 1)}
    ),
}


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.parametrize("tables", [40, pytest.param(1000, marks=pytest.mark.long)])
@pytest.mark.filterwarnings("ignore::scmsim.ScmsimWarning")
def test_intervals_hold_the_effect(name, tables):
    world = WORLDS[name]
    graph, truth = Graph(world), world.effect("X", "Y")
    found = np.array([graph.effect(world.sample(600, seed), "X", "Y") for seed in range(tables)])
    assert_rate((found[:, 1] < truth) & (truth < found[:, 2]), at_least=0.94, at_most=0.96)
    assert found[:, 0].mean() == approx(truth, abs=SIGMAS * found[:, 0].std() / tables**0.5)


def test_labels_and_several_treatments():
    rows = counts(70, 30, 40, 60).replace(
        {"X": {1: "drug", 0: "placebo"}, "Y": {1: "Yes", 0: "no"}}
    )
    assert Graph("X -> Y").effect(
        rows, "X", "Y", arms=("DRUG", "placebo"), weights="n"
    ).estimate == approx(0.3)
    assert Graph("X -> Y").effect(
        rows, "X", {"Y": "no"}, arms=("drug", "placebo"), weights="n"
    ).estimate == approx(-0.3)
    world = random_model(np.random.default_rng(0), 4, [(0, 1), (1, 2), (2, 3), (0, 3)], [(1, 3)])
    arms = (1, 1), (0, 1)
    found = Graph(world).effect(
        distribution_of(world), ["V0", "V2"], "V3", arms=arms, weights="probability"
    )
    assert found == approx((world.effect(["V0", "V2"], "V3", arms=arms),) * 3)


def test_a_level_without_an_arm_is_reported():
    rows = WORLDS["real covariates"].sample(600, 0)
    rows["B"] = np.where((rows["X"] == 0) & (rows.index < 12), "x", rows["B"])
    with pytest.warns(ScmsimWarning, match="No row has X = 1 and B = 'x'"):
        Graph(WORLDS["real covariates"]).effect(rows, "X", "Y")


@needs_data
def test_vitamin_a():
    table = pd.read_csv(DATA / "trials/vitamin_a.csv")
    found = Graph("assigned -> took -> good, took <-> good").bounds(
        table, "took", "good", weights="count"
    )
    assert (found.low, found.high, found.sharp) == (
        approx(-0.194623, abs=1e-6),
        approx(0.005394, abs=1e-6),
        True,
    )
    assert [world.effect("took", "good") for world in found.witnesses] == approx(
        [found.low, found.high]
    )


def test_probabilities_of_causation():
    found = Graph("X -> Y").bounds(counts(60, 40, 40, 60), "X", "Y", of="PNS", weights="n")
    assert (found.low, found.high, found.sharp) == approx((0.2, 0.6, True))
    both = {"trial": counts(16, 984, 14, 986), "weights": "n"}
    for kind, ends in {"PNS": (0.002, 0.016), "PN": (1, 1)}.items():
        found = BOW.bounds(counts(2, 998, 28, 972), "X", "Y", of=kind, **both)
        assert (found.low, found.high) == approx(ends)
        assert [w.causation("X", "Y").loc[kind, "probability"] for w in found.witnesses] == approx(
            ends
        )


@pytest.mark.parametrize("arms", [2, 3])
def test_tian_and_pearls_bounds_are_the_linear_programmes(arms):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        tables = {
            "U": Table([], rng.dirichlet([1] * 3)),
            "X": Table(["U"], rng.dirichlet([0.5] * arms, 3)),
            "Y": Table(["U", "X"], rng.dirichlet([0.4] * 2, (3, arms))),
        }
        world = SCM(tables, ["U"])
        trial = distribution_of(world.do(X=Categorical([0.5, 0.5])))
        for kind, (value, _, *ends) in world.causation("X", "Y", arms=(1, 0)).iterrows():
            found = BOW.bounds(
                distribution_of(world),
                "X",
                "Y",
                of=kind,
                trial=trial,
                arms=(1, 0),
                weights="probability",
            )
            assert (found.low, found.high) == approx(ends, abs=1e-7)
            assert ends[0] - 1e-9 <= value <= ends[1] + 1e-9


@pytest.mark.parametrize(
    "seeds", [range(80), pytest.param(range(80, 1500), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_bounds_hold_the_truth_and_witnesses_reach_them(seeds):
    kinds = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        *shape, (y, *_), (x, *_), _ = random_problem(rng, most=5)
        world, of = random_model(rng, *shape), "effect" if seed % 3 else "PNS"
        graph, table = Graph(world), distribution_of(world)

        def value(model, x=x, y=y, of=of):
            return (
                model.effect(x, {y: 1}, arms=(1, 0))
                if of == "effect"
                else model.causation(x, y, arms=(1, 0)).loc[of, "probability"]
            )

        try:
            found = graph.bounds(table, x, {y: 1}, of=of, arms=(1, 0), weights="probability")
        except ScmsimError as refusal:
            kinds.append(str(refusal)[:33])
            continue
        assert found.low - 1e-7 <= value(world) <= found.high + 1e-7, seed
        kinds.append("witnessed" if found.witnesses else "valid")
        for witness, end in zip(found.witnesses or (), (found.low, found.high), strict=False):
            assert value(witness) == approx(end, abs=1e-7), seed
            assert witness.distribution(graph.variables)["probability"].tolist() == approx(
                table["probability"].tolist(), abs=1e-7
            )
            assert all(graph.bidirected.has_edge(*edge) for edge in Graph(witness).bidirected.edges)
    assert (
        {"witnessed", "valid"}
        <= set(kinds)
        <= {"witnessed", "valid", "The linear programme is too large"}
    )


@pytest.mark.parametrize("tables", [40, pytest.param(1000, marks=pytest.mark.long)])
def test_the_sampling_error_of_bounds(tables):
    world = SCM(
        {
            "U": Bernoulli(0.4),
            "Z": Bernoulli(0.5),
            "X": Bernoulli(lambda Z, U: 0.1 + 0.5 * Z + 0.3 * U),
            "Y": Bernoulli(lambda X, U: 0.2 + 0.2 * X + 0.4 * U),
        },
        ["U"],
    )
    true = INSTRUMENT.bounds(distribution_of(world), "X", "Y", weights="probability")
    found = np.array(
        [INSTRUMENT.bounds(world.sample(1000, seed), "X", "Y").interval for seed in range(tables)]
    )
    assert_rate((found[:, 0] < true.low) & (true.high < found[:, 1]), at_least=0.93, at_most=0.97)


def test_data_that_contradict_an_instrument():
    table = pd.DataFrame({"Z": [0, 0, 0, 1, 1, 1], "X": [0, 0, 1] * 2, "Y": [0, 1, 0] * 2})
    with pytest.raises(ScmsimError, match="contradict the graph"):
        INSTRUMENT.bounds(table.assign(n=[800, 100, 100, 100, 800, 100]), "X", "Y", weights="n")
    with pytest.warns(ScmsimWarning, match="may contradict"):
        INSTRUMENT.bounds(table.assign(n=[52, 38, 10, 38, 52, 10]), "X", "Y", weights="n")
    with pytest.raises(ScmsimError, match="the table and the trial together"):
        BOW.bounds(
            counts(900, 100, 900, 100), "X", "Y", trial=counts(100, 900, 100, 900), weights="n"
        )


def test_an_arm_that_a_stratum_never_gets_widens_the_bounds():
    table = pd.DataFrame(
        {
            "Z": [0, 0, 1, 1, 1, 1],
            "X": [0, 0, 0, 0, 1, 1],
            "Y": [0, 1] * 3,
            "n": [80, 20, 25, 25, 10, 40],
        }
    )
    found = Graph("Z -> X -> Y <- Z").bounds(table, "X", "Y", weights="n")
    assert (found.low, found.high) == approx((0.15 - 0.1, 0.15 + 0.4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: INSTRUMENT.bounds(rows % 12, "X", "Y", arms=(1, 0)), "too large"),
        (lambda rows: BOW.bounds(rows.assign(X=rows["X"] % 2), "X", "Y"), "'Y' has many values"),
        (lambda rows: BOW.bounds(rows % 3, "X", "Y"), r"arms=\(treated"),
        (lambda rows: BOW.bounds(rows % 3, "X", "Y", arms=(1, 0), of="PN"), "needs an event"),
        (lambda rows: BOW.bounds(rows % 2, "Z", "Y"), "variable of the graph 'Z'"),
        (lambda rows: BOW.effect(rows % 2, "X", "Y"), "graph.bounds"),
        (lambda rows: Graph("X -> Y").effect(rows, "X", "Y"), "too many values"),
        (lambda rows: Graph("X -> Y").effect(rows % 2, "X", "Y", arms=(2, 0)), "never 2"),
        (
            lambda rows: Graph("X -> Y").effect(rows % 2 - 1, "X", "Y", weights="Z"),
            "row .*must be a count",
        ),
        (
            lambda rows: Graph("X -> Z -> Y, X <-> Y").effect(
                rows.assign(X=rows["X"] % 2), "X", "Y"
            ),
            "'Z' has many",
        ),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ScmsimError, match=message):
        call(pd.DataFrame(np.random.default_rng(0).integers(100, size=(500, 3)), columns=[*"ZXY"]))
