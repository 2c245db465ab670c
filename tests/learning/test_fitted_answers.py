"""A fitted model's answer is within its error of the truth, or is refused."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_estimates, assert_rate
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scmsim import SCM, Bandit, Bernoulli, Between, ScmsimError, Study, Table, Under
from scmsim.agents import Random

ADJUSTED, DOOR = "Z -> X -> Y, Z -> Y", "X -> M -> Y, X <-> Y"
KINDS = ("linear", "logistic", "discrete", "curved", "counts")
DOOR_WORLD = SCM(
    {
        "U": Bernoulli(0.5),
        "X": Bernoulli(lambda U: 0.2 + 0.6 * U),
        "M": Bernoulli(lambda X: 0.2 + 0.6 * X),
        "Y": Bernoulli(lambda M, U: 0.5 + 0.3 * M - 0.4 * U),
    },
    ["U"],
)


def sound_table(kind, seed):
    """And the effect of X on Y, from the true means of many more units."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n, many = int(200 * 25 ** rng.random()), 200_000
    a, b, c, d, e = rng.uniform(-1, 1, 5)
    z = rng.integers(3, size=many) - 1 if kind == "discrete" else rng.normal(size=many)
    w = rng.integers(2, size=many) if kind == "discrete" else rng.uniform(-2, 2, many)

    def mean(x):
        line = b * z + c * w + d * x
        if kind == "curved":
            return line + 0.3 * e * z**2 + np.sin(w) + 0.3 * a * x * z
        if kind == "counts":
            return np.exp(2.5 + line / 3)
        return line if kind == "linear" else expit(line + e)

    x = 1 * (rng.random(many) < expit(a * z + e * w / 2))
    draw = {"linear": rng.normal, "curved": rng.normal, "counts": rng.poisson}.get(kind)
    y = draw(mean(x)[:n]) if draw else rng.binomial(1, mean(x)[:n])
    return pd.DataFrame({"Z": z[:n], "W": w[:n], "X": x[:n], "Y": y}), np.mean(mean(1) - mean(0))


@pytest.mark.parametrize("tables", [2, pytest.param(100, marks=pytest.mark.long)])
def test_sound_tables_are_answered_within_the_error(tables):
    scores = []
    for kind in KINDS:
        for seed in range(tables):
            rows, truth = sound_table(kind, seed)
            try:
                found = SCM.fit(ADJUSTED + ", X <- W -> Y", rows).effect("X", "Y", n=5000)
                scores.append(abs(found - truth) / found.stderr)
            except ScmsimError:
                scores.append(np.nan)
    assert_rate(np.isnan(scores), at_most=0.01)
    assert np.nanmax(scores) < SIGMAS
    assert_rate(np.array(scores) > 1.96, at_most=0.05)


def test_the_error_is_the_binomial_one_unless_the_table_is_a_distribution():
    rows = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [600, 400, 300, 700]})
    found = SCM.fit("X -> Y", rows, weights="n").effect("X", "Y")
    # The spread of 40 refits has a relative error of 1 / sqrt(78).
    assert found.stderr == approx(((0.24 + 0.21) / 1000) ** 0.5, rel=3 / 78**0.5)
    assert (
        SCM.fit("X -> Y", rows.assign(n=rows["n"] / 2000), weights="n").effect("X", "Y").stderr == 0
    )
    with pytest.raises(ScmsimError, match="divide them by their sum"):
        SCM.fit("X -> Y", rows.assign(n=rows["n"] * 1e19), weights="n")


@cache
def door():
    return SCM.fit(DOOR, DOOR_WORLD.sample(5000, 0), coupling="monotone")


@pytest.mark.parametrize(
    "ask",
    [
        lambda m: m.effect("X", "Y"),
        lambda m: m.effect("X", "Y", factual={"X": 1}),
        lambda m: m.probability({"Y": 1}, do={"M": 1}, given={"X": 0}),
        lambda m: m.do(X=Bernoulli(0.3)).extend({"Z": lambda Y: 2 * Y}).expectation("Z"),
        lambda m: m.best_regime("Y", {"X": []}).value,
    ],
)
def test_identified_queries_are_right_with_hidden_causes(ask):
    assert_estimates(ask(door()), ask(DOOR_WORLD))
    assert ask(pickle.loads(pickle.dumps(door()))).stderr == ask(door()).stderr


def test_an_exact_table_with_hidden_causes_gives_the_exact_answer():
    rows = DOOR_WORLD.distribution(["X", "M", "Y"]).reset_index().drop(columns="stderr")
    found = SCM.fit(DOOR, rows, weights="probability").effect("X", "Y")
    assert (found, found.stderr) == (approx(0.18, abs=1e-10), 0)


@pytest.mark.parametrize(
    "ask",
    [
        lambda m: m.probability({"Y": 1}, do={"X": 1}),
        lambda m: m.do(X=1).extend({"Z": lambda Y: Y}).expectation("Z"),
        lambda m: m.table("Y", do="X"),
        lambda m: m.distribution("Y", do={"X": 0}),
        lambda m: m.causation("X", "Y"),
        lambda m: m.best_regime("Y", {"X": []}),
        lambda m: m.counterfactual(pd.DataFrame({"X": [0], "Y": [1]}), do={"X": 1}),
        lambda m: m.expectation("Y", given={"U_X_Y": 0}),
    ],
)
def test_queries_that_hidden_causes_leave_open_are_refused(ask):
    model = SCM.fit("X -> Y, X <-> Y", DOOR_WORLD.sample(1000, 0), coupling="monotone")
    with pytest.raises(ScmsimError, match=r"hidden cause"):
        ask(model)
    assert model.expectation("Y", do={"X": 1}, factual={"X": 1}).stderr > 0
    assert len(model.do(X=1).sample(5, 0)) == 5


def test_hidden_causes_get_the_classes_that_the_table_needs():
    noisy = 0.9 * np.eye(20) + 0.005
    world = SCM({"U": Table([], [0.05] * 20), "X": Table(["U"], noisy), "Y": Table(["U"], noisy)})
    rows = world.sample(20_000, 0)
    drawn = SCM.fit("X <-> Y", rows[["X", "Y"]]).sample(400_000, 0)
    ours, theirs = ((each["X"] == each["Y"]).groupby(each["X"]).mean() for each in (drawn, rows))
    assert abs(ours - theirs).max() < SIGMAS * (0.16 / 20_000) ** 0.5


def test_a_table_that_no_hidden_causes_give_is_refused():
    rows = DOOR_WORLD.sample(5000, 0)
    with pytest.raises(ScmsimError, match="reproduces the table"):
        SCM.fit("X <-> Y, Y <-> M", rows)


def test_discrete_counterfactuals_need_a_coupling():
    rows = DOOR_WORLD.sample(4000, 0)
    graph = "X -> M -> Y, X -> Y"
    free, coupled = SCM.fit(graph, rows), SCM.fit(graph, rows, coupling="monotone")
    for ask in (
        lambda m: m.probability({"M": 1}, do={"X": 1}, factual={"X": 0, "M": 0}),
        lambda m: m.probability({Under("M", X=1): 1, Under("M", X=0): 0}),
        lambda m: m.causation("X", "M"),
        lambda m: m.counterfactual(rows[:3], do={"X": 1}),
    ):
        with pytest.raises(ScmsimError, match="coupling='monotone'"):
            ask(free)
        ask(coupled)
    assert_estimates(coupled.probability({Under("M", X=1): 1, Under("M", X=0): 0}), 0.6)
    assert (free.mediation("X", "Y", via="M")["stderr"] > 0).all()
    assert_estimates(free.effect("X", "M", factual={"X": 1}), 0.6)


@pytest.mark.parametrize("kind", ["logistic", "normal"])
def test_only_queries_that_need_an_empty_setting_are_refused(kind):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=2000)
    y = rng.binomial(1, 0.1 + 0.8 * z) if kind == "logistic" else rng.normal(z)
    rows = pd.DataFrame({"Z": z, "X": z | rng.integers(2, size=2000), "Y": y})
    model = SCM.fit(ADJUSTED, rows)
    with pytest.raises(ScmsimError, match=f"in no row.*'Y': '{kind}'"):
        model.effect("X", "Y")
    assert_estimates(model.effect("X", "Y", given={"Z": 0}), 0)
    assert_estimates(SCM.fit(ADJUSTED, rows, mechanisms={"Y": kind}).effect("X", "Y"), 0)


def test_a_regression_is_not_carried_far_from_its_rows():
    z, y = np.random.default_rng(0).normal(size=(2, 2000))
    model = SCM.fit(ADJUSTED, pd.DataFrame({"Z": z, "X": 1 * (z > 0), "Y": y}))
    for do in ({"X": 1}, {"Z": 20.0}):
        with pytest.raises(ScmsimError, match="unlike any row"):
            model.expectation("Y", do=do)
    with pytest.raises(ScmsimError, match="in no row"):
        model.expectation("Y", do={"X": 0.5})


@pytest.mark.parametrize(
    ("outcome", "event", "truth"),
    [
        (lambda x, z, e: 4 * x * (z + 1) + e, "Y", 4),
        (lambda x, z, e: 10 * np.exp(e) + 5 * x, "Y", 5),
        (lambda x, z, e: np.exp((0.5 + 0.7 * x) * e), "Y", np.exp(0.72) - np.exp(0.125)),
        (lambda x, z, e: (1 + 2 * x) * e, {"Y": Between(3)}, stats.norm.sf(1) - stats.norm.sf(3)),
        (lambda x, z, e: x - stats.norm.cdf(e), {"Y": Between(0.1)}, 0.9),
    ],
)
def test_products_spreads_and_shapes_are_fitted(outcome, event, truth):
    rng = np.random.default_rng(0)
    z, e = rng.normal(size=(2, 4000))
    x = rng.binomial(1, expit(z))
    model = SCM.fit(ADJUSTED, pd.DataFrame({"Z": z, "X": x, "Y": outcome(x, z, e)}))
    assert_estimates(found := model.effect("X", event, n=20_000), truth)
    assert found.stderr < truth / 5


def test_a_long_tail_keeps_its_mean():
    values = np.random.default_rng(0).standard_exponential(3000) ** 2 - 1
    found = SCM.fit("Y", pd.DataFrame({"Y": values})).expectation("Y", n=50_000)
    assert found == approx(values.mean(), abs=values.std() / 3000**0.5)


@pytest.mark.parametrize(
    "outcome",
    [lambda a, b, e: np.sin(5 * a * b) + e / 4, lambda a, b, e: (a + e).clip(0)],
)
def test_a_misfit_is_refused_unless_the_user_names_the_mechanism(outcome):
    a, b, e = np.random.default_rng(0).normal(size=(3, 3000))
    rows = pd.DataFrame({"A": a, "B": b, "Y": outcome(a, b, e)})
    with pytest.raises(ScmsimError, match=r"No built-in mechanism fits 'Y'.*mechanisms="):
        SCM.fit("A -> Y <- B", rows)
    SCM.fit("A -> Y <- B", rows, mechanisms={"Y": "normal"})


def test_many_labels_are_fitted_to_their_shares():
    rng = np.random.default_rng(0)
    b = rng.integers(20, size=4000)
    c = np.where(rng.random(4000) < 0.5, b, rng.integers(20, size=4000))
    rows = pd.DataFrame({"A": rng.normal(size=4000), "B": b, "C": c})
    rows[["B", "C"]] = "l" + rows[["B", "C"]].astype(str)
    found = SCM.fit("A -> C <- B", rows).probability({"C": "l3"}, do={"B": "l3"}, n=2000)
    assert_estimates(found, 0.525)


def test_a_refusal_gives_the_bounds_on_a_counterfactual():
    model = SCM.fit("X -> Y", pd.DataFrame({"X": [0, 0, 1, 1] * 500, "Y": [0, 1] * 1000}))
    with pytest.raises(ScmsimError, match="For PS: Sharp bounds: 0 to 1"):
        model.probability({"Y": 1}, do={"X": 1}, factual={"X": 0, "Y": 0})


def test_an_estimator_that_takes_no_weights_has_an_error():
    rows, truth = sound_table("linear", 0)
    line = make_pipeline(StandardScaler(), LinearRegression())
    model = SCM.fit("X -> Y <- Z, W -> Y", rows, mechanisms={"Y": line})
    assert_estimates(model.effect("X", "Y", n=100), truth)


def test_a_best_regime_of_pure_noise_is_no_better_than_its_error():
    z, x, y = np.random.default_rng(0).integers([[20], [2], [2]], size=(3, 2000))
    model = SCM.fit(ADJUSTED, pd.DataFrame({"Z": z, "X": x, "Y": y}))
    best = model.best_regime("Y", {"X": ["Z"]})
    assert_estimates(best.value, 0.5)
    assert not best.optimal


def test_a_world_with_its_own_noise_is_studied_and_resumed(tmp_path):
    rng = np.random.default_rng(0)
    x, z = rng.integers(2, size=3000), rng.normal(size=3000)
    rows = pd.DataFrame({"X": x, "Z": z, "Y": x * (1 + z) + (1 + x) * rng.uniform(-1, 1, 3000)})
    model = SCM.fit("X -> Y <- Z", rows)
    assert "own shape" in model.diagnostics.loc["Y", "further"]
    study = Study(Bandit(model, treatment="X", outcome="Y"), {"a": Random()}, 100, 200)
    regret = study.run(out=tmp_path).regret
    # Half of 100 patients lose |1 + Z|. The fitted effect's error is the larger one.
    error = 50 * model.effect("X", "Y", n=20_000).stderr
    assert regret["a"].mean() == approx(50 * stats.foldnorm.mean(1), abs=SIGMAS * error)
    assert study.run(out=tmp_path).regret.equals(regret)
    seen = model.counterfactual(rows[:5], do={"X": 0})["Y"]
    assert (abs(seen) < 1.2).all()
