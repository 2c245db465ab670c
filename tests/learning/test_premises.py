"""Selected, incomplete and contradicting tables: each answer is right, or is refused."""

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean, assert_rate, long_if
from pytest import approx
from random_graphs import refusals
from scipy.special import expit

from scmsim import Graph, ScmsimError

pytestmark = pytest.mark.filterwarnings("ignore::scmsim.ScmsimWarning")
ADJUSTED = Graph("Z -> X -> Y, Z -> Y")


def coin(rng, chance, n=None):
    return 1 * (rng.random(n or len(chance)) < chance)


def every_answer(graph, table, **told):
    formula = graph.identify("Y", "X")
    yield lambda: graph.effect(table, "X", "Y", **told)
    yield lambda: graph.bounds(table, "X", "Y", **told)
    yield lambda: formula.probability(table, {"Y": 1}, do={"X": 1}, **told)


def assert_near(found, truth):
    assert found.estimate == approx(truth, abs=SIGMAS * (found.high - found.low) / 3.92)


def trial(n=4000):
    rng = np.random.default_rng(0)
    x = coin(rng, 0.5, n)
    return pd.DataFrame({"X": x, "Y": coin(rng, 0.3 + 0.2 * x)})


def test_selected_rows():
    marked = Graph("dag { S [selected] X -> Y -> S }")
    for graph, table in ((marked, trial()), (Graph("X -> Y -> S"), trial().assign(S=1))):
        for answer in every_answer(Graph(graph.to_dagitty()), table):
            with pytest.raises(ScmsimError, match="chosen by it"):
                answer()
    assert_near(Graph("dag { S [selected] S <- X -> Y }").effect(trial(), "X", "Y"), 0.2)
    assert_near(Graph("X -> Y -> S", latent=["S"]).effect(trial().assign(S=1), "X", "Y"), 0.2)


def test_a_contradiction_is_refused_only_where_it_bears():
    rng = np.random.default_rng(0)
    z = coin(rng, 0.5, 4000)
    table = pd.DataFrame({"Z": z} | {name: coin(rng, 0.2 + 0.6 * z) for name in "XYWD"})
    for answer in every_answer(Graph("Z -> X -> Y"), table):
        with pytest.raises(ScmsimError, match="such as Z -> Y"):
            answer()
    for text in ("Z -> X -> Y -> D, Z -> Y", "Z -> X -> Y, Z -> Y, W -> X, W -> Y"):
        assert_near(Graph(text).effect(table, "X", "Y"), 0)


def test_a_code_for_a_missing_value():
    table = trial().assign(Y=lambda t: t["Y"].where(t.index % 20 > 0, 9))
    for answer in every_answer(Graph("X -> Y"), table):
        with pytest.raises(ScmsimError, match=r"missing=\{'Y': \[9\]\}"):
            answer()
    assert_near(Graph("X -> Y").effect(table, "X", "Y", missing=9), 0.2)
    assert_near(Graph("X -> Y").effect(table, "X", "Y", missing={"Y": []}), 0.19)


def with_losses(kind, seed, n=2000):
    """The effect is 0.3."""
    rng = np.random.default_rng(seed)
    z = rng.random(n) if kind == "real" else coin(rng, 0.5, n)
    x = coin(rng, 0.4 + 0.2 * z)
    y = coin(rng, 0.2 + 0.6 * x * z)
    table = pd.DataFrame({"Z": z, "X": x, "Y": y})
    if kind == "confounder":
        return table.assign(Z=table["Z"].mask(coin(rng, 0.7 * x * y) > 0))
    table["Y"] = table["Y"].mask(coin(rng, 0.8 * z) > 0)
    if kind == "counted":
        return table.value_counts(dropna=False).reset_index()
    return table


@pytest.mark.parametrize("kind", ["discrete", "real", "confounder", "counted"])
@pytest.mark.parametrize("tables", [8, pytest.param(300, marks=pytest.mark.long)])
def test_rows_that_are_missing_by_a_recorded_cause(kind, tables):
    weights = "count" if kind == "counted" else None
    tables = (with_losses(kind, seed) for seed in range(tables))
    found = np.array([ADJUSTED.effect(table, "X", "Y", weights=weights) for table in tables])
    assert_mean(found[:, 0], 0.3)
    assert_rate((found[:, 1] < 0.3) & (found[:, 2] > 0.3), at_least=0.94, at_most=1)


@pytest.mark.parametrize(("low", "high"), [(1, 2), (2, 5), (0, 10), (-1, 1)])
def test_an_outcome_of_two_values_keeps_its_scale_with_losses(low, high):
    table = with_losses("real", 0).assign(Y=lambda t: low + (high - low) * t["Y"])
    assert_near(ADJUSTED.effect(table, "X", "Y"), 0.3 * (high - low))


def test_a_kind_of_row_that_has_no_outcome_is_refused():
    table = with_losses("discrete", 0).assign(Y=lambda t: t["Y"].mask(t["Z"] == 1))
    with pytest.raises(ScmsimError, match="too seldom"):
        ADJUSTED.effect(table, "X", "Y")


@pytest.mark.parametrize("count", [30, 100])
def test_a_confounder_that_holds_codes(count):
    rng = np.random.default_rng(0)
    z = rng.integers(count, size=6000)
    risk = rng.uniform(-1, 1, count)[z]
    x = coin(rng, expit(risk))
    table = pd.DataFrame({"Z": z, "X": x, "Y": rng.normal(x + 3 * risk)})
    assert_near(ADJUSTED.effect(table, "X", "Y"), 1)


@pytest.mark.parametrize("rate", [1e-4, 1e-9, 1e-12])
def test_bounds_at_tiny_rates(rate):
    shares = np.array([1 - rate, rate, 1 - 3 * rate, 3 * rate])
    table = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1] * 2, "n": (shares * 1e14).round()})
    found = Graph("X -> Y").bounds(table, "X", "Y", of="PN", weights="n")
    assert (found.low, found.high) == approx((2 / 3, 1), abs=1e-4)


@pytest.mark.parametrize("tables", [long_if(count > 20, count) for count in (20, 600)])
def test_sound_tables_are_seldom_refused(tables):
    assert_rate([bool(reason) for reason in refusals(range(tables))], at_most=0.01)


SPARSE = {
    "rare": (2000, lambda rng, age: coin(rng, 0.02, len(age))),
    "rare by age": (1000, lambda rng, age: coin(rng, expit(1.5 * age - 4.5))),
    "labels": (1000, lambda rng, age: rng.choice([*"abcdefghijklmnopqrst"], len(age))),
}


def sparse_p_values(kind, is_real, tables):
    rng, (n, draw), graph = np.random.default_rng(0), SPARSE[kind], Graph("B <- age -> C")
    for _ in range(tables):
        age = rng.normal(size=n) if is_real else rng.integers(-2, 3, n)
        table = pd.DataFrame({"age": age, "B": draw(rng, age), "C": draw(rng, age)})
        yield graph.test(table, missing={"age": []})["p_value"][0]


@pytest.mark.parametrize("kind", SPARSE)
@pytest.mark.parametrize("is_real", [False, True])
@pytest.mark.parametrize("tables", [30, pytest.param(2000, marks=pytest.mark.long)])
def test_true_independences_in_sparse_tables(kind, is_real, tables):
    found = np.array(list(sparse_p_values(kind, is_real, tables)))
    assert_rate(found < 0.05, at_most=0.05)
    assert_rate(found < 0.001, at_most=0.001)


@pytest.mark.parametrize("is_real", [False, True])
def test_a_dependence_of_rare_events_is_found(is_real):
    rng = np.random.default_rng(0)
    age, b = rng.normal(size=2000) if is_real else rng.integers(5, size=2000), coin(rng, 0.02, 2000)
    table = pd.DataFrame({"age": age, "B": b, "C": coin(rng, 0.02 + 0.4 * b)})
    assert Graph("B <- age -> C").test(table)["p_value"][0] < 0.001
