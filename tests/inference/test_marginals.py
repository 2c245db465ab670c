"""All distributions at once, and the junction tree that a model's queries share."""

import gc
import itertools
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS
from pytest import approx
from scipy import stats

from scmsim import (
    SCM,
    Bernoulli,
    Equation,
    Likelihood,
    Missing,
    Normal,
    Poisson,
    ScmsimError,
    Table,
    Under,
)
from scmsim.inference.finite import joints


def network(seed):
    """Ten variables, some deterministic or with zeros, and their joint distribution."""
    rng, equations, sizes, operands = np.random.default_rng(seed), {}, [], []
    for place in range(10):
        parents = rng.permutation(place)[: rng.integers(4)].tolist()
        sizes.append(int(rng.integers(1 + (place > 0), 4)))
        masses = rng.dirichlet(np.ones(sizes[-1]), [sizes[parent] for parent in parents])
        names = [f"V{parent}" for parent in parents]
        equations[f"V{place}"] = Table(names, masses)
        if parents and place % 3 == 0:
            results = masses.argmax(axis=-1)
            masses, values = np.eye(sizes[-1])[results], range(sizes[-1])
            equations[f"V{place}"] = Equation(
                names, lambda *cell, t=results: int(t[cell]), values=values
            )
        operands += [masses, [*parents, place]]
    return SCM(equations), np.einsum(*operands, range(10)), rng


@pytest.mark.parametrize("seed", range(12))
def test_against_the_whole_joint_table(seed):
    world, table, rng = network(seed)
    for _, unit in world.sample(6, seed).iterrows():
        seen, (first, second) = rng.permutation(10)[: rng.integers(5)], rng.permutation(10)[:2]
        given = {f"V{place}": int(unit.iloc[place]) for place in seen}
        masks = [[np.arange(table.shape[p]) == unit.iloc[p], [int(p)]] for p in seen]
        posterior = np.einsum(table, range(10), *itertools.chain(*masks), range(10))
        posterior = posterior / posterior.sum()
        each = np.concatenate([np.einsum(posterior, range(10), [place]) for place in range(10)])
        assert world.marginals(given=given)["probability"].to_numpy() == approx(each, abs=1e-13)
        pair = world.distribution([f"V{first}", f"V{second}"], given=given)["probability"]
        both = np.einsum(posterior, range(10), [int(first), int(second)])
        assert pair.to_numpy() == approx(both.ravel(), abs=1e-13)


@pytest.mark.parametrize("most_cells", [2**24, 1])
@pytest.mark.parametrize(
    "question",
    [
        {"do": {"V2": 1}, "given": {"V8": 0}},
        {"do": {"V1": Bernoulli(0.3)}, "factual": {"V7": 1}},
        {"given": {"V5": Likelihood({0: 0.2, 1: 0.7}), Under("V8", V1=0): 1}},
    ],
)
def test_other_worlds_agree_with_one_variable_at_a_time(question, most_cells, monkeypatch):
    monkeypatch.setattr(joints, "_MOST_CELLS_OF_A_TREE", most_cells)
    world = network(3)[0]
    for name, rows in world.marginals(**question).groupby("variable"):
        alone = world.distribution(name, **question)["probability"]
        assert rows["value"].tolist() == alone.index.tolist()
        assert rows["probability"].tolist() == approx(alone.tolist(), abs=1e-13)


@pytest.mark.parametrize("findings", [4, 40])
def test_tiny_probabilities_keep_their_digits_and_impossible_evidence_is_an_error(findings):
    rare = 1e-100
    signs = {
        f"S{n}": Table(["ill"], [[1 - rare, rare], [1 - 2 * rare, 2 * rare]]) for n in range(40)
    }
    world = SCM({"ill": Bernoulli(1e-30), "well": lambda ill: 1 - ill, **signs})
    given, chance = {f"S{n}": 1 for n in range(findings)}, 1e-30 * 2**findings
    assert world.marginals(given=given)["probability"][1] == approx(chance, rel=1e-9, abs=0)
    assert world.probability({"ill": 1}, given=given) == approx(chance, rel=1e-9, abs=0)
    for ask in (world.marginals, lambda given: world.probability({"S0": 1}, given=given)):
        with pytest.raises(ScmsimError, match="probability zero"):
            ask(given=given | {"ill": 1, "well": 1})


def test_a_dense_model_is_answered_by_parts_or_refused():
    pairs = list(itertools.combinations([f"V{n}" for n in range(30)], 2))
    both = {a + b: Table([a, b], np.full((2, 2, 2), 0.5)) for a, b in pairs}
    world = SCM({name: Bernoulli(0.5) for name in itertools.chain(*pairs)} | both)
    assert world.marginals(given={"V0V1": 1})["probability"][:60].tolist() == approx([0.5] * 60)
    with pytest.raises(ScmsimError, match="method='sample'"):
        world.marginals(given=dict.fromkeys(both, 1))


def test_a_model_that_is_not_finite_is_sampled():
    equations = {
        "U": Normal(0, 1),
        "Y": Normal(lambda U: U, 1),
        "N": Poisson(2),
        "B": lambda U: U > 0,
    }
    table = SCM(equations, latent=["U"]).marginals(given={"B": 1}, n=20_000)
    assert table["variable"].unique().tolist() == ["Y", "N", "B"]
    law = stats.skewnorm(1, scale=2**0.5)
    for row in table.itertuples():
        if row.variable == "Y":
            truth = law.cdf(row.value.right) - law.cdf(row.value.left)
        else:
            truth = stats.poisson(2).pmf(row.value) if row.variable == "N" else row.value
        assert abs(row.probability - truth) < SIGMAS * row.stderr


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_a_missing_value_has_a_row(method):
    world = SCM({"X": Bernoulli(0.5), "lost": Bernoulli(0.2), "seen": Missing("X", when="lost")})
    rows = world.marginals(method=method).query("variable == 'seen'")
    assert rows["value"].tolist() == [0, 1, None]
    assert (abs(rows["probability"] - [0.4, 0.4, 0.2]) <= SIGMAS * rows["stderr"] + 1e-12).all()


def test_a_fitted_model_adds_its_tables_error():
    world = SCM.fit("X -> Y", pd.DataFrame({"X": [0, 1, 1, 1] * 25, "Y": [0, 0, 1, 1] * 25}))
    assert world.marginals()["stderr"][0] == approx((0.75 * 0.25 / 100) ** 0.5, rel=0.4)


def test_a_query_leaves_no_trace_on_its_model_or_on_later_answers():
    world = SCM(
        {
            f"V{n}": Table([f"V{n - 1}"], [[0.3, 0.7], [0.6, 0.4]]) if n else Bernoulli(0.1)
            for n in range(9)
        }
    )
    first = world.marginals(given={"V8": 1})
    kept = first.copy()
    first.iloc[0] = ["other", "value", 0.5, 0.5]
    assert world.marginals(given={"V8": 1}).equals(kept)
    assert b"JunctionTree" not in pickle.dumps(world)
    tree = weakref.ref(joints._TREES[world._world])
    del world
    gc.collect()
    assert tree() is None


@pytest.mark.parametrize("findings", [300, 338, 400])
def test_a_table_keeps_a_row_that_underflows_beside_the_others(findings):
    signs = {
        f"S{n}": Table(["C"], [[0.999, 0.001], [0.9, 0.1], [0.1, 0.9]]) for n in range(findings)
    }
    causes = {"C": Table([], [0.2, 0.3, 0.5]), "D": lambda C: C == 2}
    world = SCM(causes | {"Y": Bernoulli(lambda C: 0.2 + 0.3 * C)} | signs)
    given = dict.fromkeys(signs, 1) | {"C": ..., "D": ...}
    assert world.table("Y", given=given)["mean"].tolist() == approx([0.2, 0.5, 0.8])
    assert world.distribution("Y", given=given)["probability"][1::2].tolist() == approx(
        [0.2, 0.5, 0.8]
    )


@pytest.mark.parametrize("rare", [1e-12, 1e-20])
def test_the_bounds_of_causation_keep_their_digits_for_a_rare_outcome(rare):
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: rare * (1 + 2 * X))})
    found = world.causation("X", "Y").loc["PS", ["probability", "low", "high"]] / rare
    assert found.tolist() == approx([2, 2, 3])


@pytest.mark.parametrize(
    "equation",
    [
        lambda U: np.exp(5 * U),
        lambda U: U + 1000 * (U > 0),
        lambda U: min(U, -2.0),
        lambda U: max(U - 3.5, 0.0),
    ],
)
def test_ranges_follow_skew_modes_and_caps(equation):
    rows = SCM({"U": Normal(0, 1), "X": equation}, latent=["U"]).marginals()
    assert all(isinstance(value, pd.Interval) for value in rows["value"])
    assert len(rows) >= 8
    assert rows["probability"].min() > 0
    assert rows["probability"].sum() == approx(1)


def test_values_that_differ_by_rounding_share_a_row():
    rows = SCM({"U": Normal(0, 1), "X": lambda U: (U + 0.3) - U}, latent=["U"]).marginals()
    assert rows["value"].tolist() == approx([0.3])


def test_a_fitted_model_with_a_real_variable_names_what_to_ask():
    table = SCM({"X": Bernoulli(0.5), "age": Normal(lambda X: X, 1)}).sample(500, seed=0)
    with pytest.raises(ScmsimError, match=r"'age' is not\. Use distribution"):
        SCM.fit("X -> age", table).marginals()
