"""Tables that break what the estimates assume: each answer is right, or is refused."""

import warnings

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_rate
from pytest import approx
from scipy.special import expit
from scipy.stats import beta

from scmsim import SCM, Graph, ScmsimError
from scmsim.attacks import audit

N = 5000
ADJUSTED = Graph("A -> X -> Y, A -> Y, B -> X, B -> Y")
PLAIN, BOW = Graph("X -> Y"), Graph("X -> Y, X <-> Y")


def confounded(draw_a, acts, seed=0, n=N):
    """The effect is 1."""
    rng = np.random.default_rng(seed)
    a, b = draw_a(rng, n), rng.normal(size=n)
    x = rng.binomial(1, expit(acts(a, b)))
    return pd.DataFrame({"A": a, "B": b, "X": x, "Y": x + acts(a, b) + rng.normal(size=n)})


def normal(rng, n):
    return rng.normal(size=n)


def codes(count):
    return lambda rng, n: rng.integers(count, size=n)


def by_parity(a, b):
    return a % 2 * 2 - 1


def counts(*numbers):
    return pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": numbers})


@pytest.mark.parametrize(
    ("count", "kind"), [(6, int), (6, "category"), (12, str), (40, "category")]
)
def test_codes_are_not_amounts(count, kind):
    rows = confounded(codes(count), by_parity).astype({"A": kind})
    found = ADJUSTED.effect(rows, "X", "Y")
    reach = SIGMAS * (found.high - found.low) / 3.92
    assert found.estimate == approx(1, abs=reach)
    assert SCM.fit(ADJUSTED, rows).effect("X", "Y") == approx(1, abs=reach)


def test_a_skewed_confounder_may_act_through_its_logarithm():
    rows = confounded(lambda rng, n: rng.lognormal(0, 1.5, n), lambda a, b: np.log(a) / 1.5)
    found = ADJUSTED.effect(rows, "X", "Y")
    assert found.high - found.low < 0.3
    assert found.estimate == approx(1, abs=SIGMAS * (found.high - found.low) / 3.92)


@pytest.mark.parametrize(
    ("draw", "acts"),
    [
        (normal, lambda a, b: a * np.sign(b)),
        (normal, lambda a, b: np.sin(3 * a)),
        (normal, lambda a, b: np.sign(a)),
        (codes(40), by_parity),
    ],
)
def test_confounding_that_lines_and_squares_miss_is_found(draw, acts):
    found = ADJUSTED.effect(confounded(draw, acts), "X", "Y")
    assert found.estimate == approx(1, abs=SIGMAS * (found.high - found.low) / 3.92)


def test_confounding_that_no_further_term_holds_is_refused():
    rows = confounded(normal, lambda a, b: np.sign(np.sin(2 * a) * np.sin(2 * b)), n=6000)
    with pytest.raises(ScmsimError, match="the models miss"):
        ADJUSTED.effect(rows, "X", "Y")
    with pytest.raises(ScmsimError, match="the models miss"):
        audit(rows, treatment="X", outcome="Y", good="higher", confounders=["A", "B"])


@pytest.mark.parametrize("tables", [20, pytest.param(300, marks=pytest.mark.long)])
def test_models_that_fit_draw_no_warning(tables):
    warned = []
    for seed in range(tables):
        rows = confounded(normal, lambda a, b: 0.5 * a - 0.5 * b, seed, 1000)
        rare = np.random.default_rng(seed).random(1000) < expit(rows["A"] - 4)
        with warnings.catch_warnings(record=True, action="always") as caught:
            ADJUSTED.effect(rows, "X", "Y")
            SCM.fit("A -> X -> Y, A -> Y, B -> X, B -> Y, A -> R", rows.assign(R=1 * rare))
        warned.append(bool(caught))
    assert_rate(np.array(warned), at_most=0.02)


def test_a_fit_refuses_selected_rows_and_takes_codes_for_missing():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=N)
    rows = pd.DataFrame({"X": x, "Y": rng.normal(x), "S": 1})
    with pytest.raises(ScmsimError, match="'S' has one value"):
        SCM.fit("X -> Y -> S", rows)
    coded = rows.assign(Y=rows["Y"].mask(rows.index % 20 == 0, 999))
    with pytest.raises(ScmsimError, match="missing="):
        SCM.fit("X -> Y", coded)
    effect = SCM.fit("X -> Y", coded, missing={"Y": [999]}).effect("X", "Y")
    assert effect == approx(1, abs=SIGMAS * effect.stderr)


def test_an_arm_without_events_has_a_sampling_error():
    table = counts(0, 20, 50, 9950)
    ends = (
        PLAIN.effect(table, "X", "Y", weights="n").high,
        PLAIN.bounds(table, "X", "Y", weights="n").interval[1],
    )
    for end in ends:  # Each is a quantile of 1,000 draws.
        assert beta.sf(end + 0.005, 0.5, 20.5) == approx(0.025, abs=SIGMAS * 0.005)


@pytest.mark.parametrize("tables", [60, pytest.param(1000, marks=pytest.mark.long)])
def test_intervals_hold_with_a_rare_outcome(tables):
    events = np.random.default_rng(0).binomial([100, 1900], 0.01, (tables, 2))
    found = np.array(
        [PLAIN.effect(counts(a, 100 - a, b, 1900 - b), "X", "Y", weights="n") for a, b in events]
    )
    assert_rate((found[:, 1] < 0) & (found[:, 2] > 0), at_least=0.94, at_most=1)


@pytest.mark.parametrize("never", [0, False, "No"])
def test_an_event_that_never_occurs_still_could(never):
    found = BOW.bounds(pd.DataFrame({"X": [0, 1] * 50, "Y": never}), "X", "Y")
    assert (found.low, found.high) == approx((-0.5, 0.5))


def test_a_constant_outcome_has_no_range():
    with pytest.raises(ScmsimError, match="'Y' is 5 in every row"):
        BOW.bounds(pd.DataFrame({"X": [0, 1] * 50, "Y": 5}), "X", "Y")


def test_either_table_may_hold_individuals():
    survey, trial = counts(2, 998, 28, 972), counts(16, 984, 14, 986)
    each = [table.loc[table.index.repeat(table["n"]), ["X", "Y"]] for table in (survey, trial)]
    for first, second in ((each[0], trial), (survey, each[1])):
        found = BOW.bounds(first, "X", "Y", of="PN", trial=second, weights="n")
        assert (found.low, found.high, *found.interval) == approx((1, 1, 0, 1))


def test_a_surveys_weights():
    rows = confounded(normal, lambda a, b: 0 * a, n=500).assign(Y=lambda t: t["Y"] > 0)
    plain = PLAIN.effect(rows, "X", "Y")
    found = PLAIN.effect(rows.assign(w=1 / 500), "X", "Y", weights="w")
    assert found == approx(plain, abs=0.02)
    with pytest.raises(ScmsimError, match="survey=True"):
        PLAIN.effect(rows.assign(w=1000), "X", "Y", weights="w")
    whole = {"data": rows.assign(w=1000), "treatment": "X", "outcome": "Y", "weights": "w"}
    assert PLAIN.effect(**whole, survey=True) == approx(found)
    assert PLAIN.effect(**whole, survey=False).high == approx(plain.estimate, abs=0.01)


@pytest.mark.parametrize(
    ("draw", "acts"),
    [
        (codes(40), by_parity),
        (lambda rng, n: rng.lognormal(0, 1.5, n), lambda a, b: np.log(a) / 1.5),
    ],
)
def test_an_independence_given_codes_or_a_skewed_amount(draw, acts):
    rejected = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        a = draw(rng, 2000)
        rows = pd.DataFrame({name: acts(a, 0) + rng.normal(size=2000) for name in "XY"} | {"A": a})
        rejected.append(Graph("X <- A -> Y").test(rows)["p_value"][0] < 0.05)
    assert_rate(np.array(rejected), at_most=0.05)


def test_a_mistyped_arm_is_named():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(101, 2)), columns=["age", "Y"])
    table["X"] = [*["drug", "placebo"] * 50, "durg"]
    with pytest.raises(ScmsimError, match="'X' is 'durg' in only 1 of the rows"):
        Graph("age -> X -> Y, age -> Y").effect(table, "X", "Y", arms=("drug", "placebo"))
