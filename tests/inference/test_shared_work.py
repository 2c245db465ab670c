"""Queries with several parts, which share one elimination or one sample."""

import itertools
import math

import numpy as np
import pytest
import reference
from checks import SIGMAS, assert_mean
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, special, stats

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Between,
    Categorical,
    Equation,
    Likelihood,
    Linear,
    Logistic,
    Missing,
    Normal,
    Poisson,
    ScmsimError,
    Under,
    visits,
)
from scmsim.inference import solver
from scmsim.inference.finite import joints


@pytest.fixture
def work(monkeypatch):
    """Counts the samples and the eliminations."""
    counts = {"samples": 0, "eliminations": 0}

    def count(module, name, kind):
        original = getattr(module, name)

        def counted(*arguments):
            found = original(*arguments)
            counts[kind] += bool(arguments[0] or arguments[1])
            return found

        monkeypatch.setattr(module, name, counted)

    count(solver, "sampled_means", "samples")
    count(joints, "joint", "eliminations")
    return counts


def logistic_world(treating=0.0, risk=0.0):
    return SCM(
        {
            "Z": Normal(0, 1),
            "X": Bernoulli(Logistic({"Z": 1}, treating)),
            "Y": Bernoulli(Logistic({"Z": 0.5, "X": 1}, risk)),
        }
    )


def causation_by_quadrature(treating, risk):
    """[PN, PS, PNS] and their upper bounds. The effect is monotone, so each is its lower bound."""

    def share(function):
        def weighted(z):
            chances = special.expit([z + treating, z / 2 + risk + 1, z / 2 + risk])
            misses = special.expit([-z - treating, -z / 2 - risk - 1, -z / 2 - risk])
            return function(chances, misses) * stats.norm.pdf(z)

        return integrate.quad(weighted, -12, 12, epsabs=0)[0]

    def responds(p, q):
        return p[1] * q[2] - q[1] * p[2]

    treated_with, control_without = share(lambda p, q: p[0] * p[1]), share(lambda p, q: q[0] * q[2])
    necessary = share(lambda p, q: p[0] * responds(p, q))
    sufficient = share(lambda p, q: q[0] * responds(p, q))
    spared, helped = share(lambda p, q: p[0] * q[2]), share(lambda p, q: q[0] * p[1])
    most = min(treated_with + helped, control_without + spared)
    most = min(most, treated_with + control_without, helped + spared)
    values = [necessary / treated_with, sufficient / control_without, necessary + sufficient]
    return values, np.minimum([spared / treated_with, helped / control_without, most], 1)


@given(reference.models(most=4), st.data())
def test_causation_equals_brute_force(model, data):
    world = reference.build(model)
    x, y = (data.draw(st.sampled_from(model)).name for _ in range(2))
    states = world.distribution(x).index.tolist()
    if len(states) < 2:
        return
    treated, control = data.draw(st.permutations(states))[:2]
    value = data.draw(st.sampled_from(world.distribution(y).index.tolist()))
    parts, wholes = np.zeros((2, 3))
    for chance, noises in reference.all_units(model):
        seen, first, second = (
            reference.solve(model, noises, do) for do in (None, {x: treated}, {x: control})
        )
        happened, arm = seen[y] == value, seen[x]
        kinds = chance * np.array([arm == treated and happened, arm == control and not happened, 1])
        wholes += kinds
        changes = [second[y] != value, first[y] == value, first[y] == value != second[y]]
        parts += kinds * changes
    truth = parts / np.where(wholes > 1e-13, wholes, np.nan)
    for method in ("exact", "sample"):
        found = world.causation(x, {y: value}, arms=(treated, control), method=method, n=50_000)
        errors = 1e-10 + SIGMAS * found["stderr"]
        assert found["probability"].isna().tolist() == np.isnan(truth).tolist()
        assert not (abs(found["probability"] - truth) > errors).any()
        if method == "exact":
            assert not ((truth < found["low"] - 1e-10) | (truth > found["high"] + 1e-10)).any()


def test_causation_takes_one_elimination_or_one_sample(work):
    SCM({"X": Bernoulli(0.4), "Y": Bernoulli(lambda X: 0.2 + 0.5 * X)}).causation("X", "Y")
    assert work == {"samples": 0, "eliminations": 1}
    found = logistic_world().causation("X", "Y")
    assert work == {"samples": 1, "eliminations": 1}
    assert found["low"].tolist() == approx(found["probability"].tolist())


def test_the_errors_of_a_shared_sample_are_calibrated():
    world, truth = logistic_world(), causation_by_quadrature(0, 0)[0]
    found = [world.causation("X", "Y", n=4000, seed=seed) for seed in range(150)]
    for scores in np.transpose([(each["probability"] - truth) / each["stderr"] for each in found]):
        assert_mean(scores, 0)
        assert_mean(scores**2, 1)


@pytest.mark.parametrize(("treating", "risk"), [(0, 0), (-12, 0), (12, 0), (0, -14), (0, 14)])
def test_causation_keeps_its_precision_for_a_rare_arm_or_outcome(treating, risk):
    values, highs = causation_by_quadrature(treating, risk)
    found = logistic_world(treating, risk).causation("X", "Y")
    assert (abs(found["probability"] - values) <= SIGMAS * found["stderr"]).all()
    assert (found["stderr"] < 0.05 * np.array(values)).all()
    assert found["low"].tolist() == approx(values, rel=0.1)
    assert found["high"].tolist() == approx(highs, rel=0.1)


@pytest.mark.parametrize("rare", [1e-12, 1e-20])
def test_exact_bounds_keep_their_digits_for_an_outcome_that_is_all_but_sure(rare):
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: rare * (3 - 2 * X))})
    found = world.causation("X", {"Y": 0})[["probability", "low", "high"]]
    assert (found.loc["PN"] / rare).tolist() == approx([2, 2, 3])
    assert found.loc["PS"].tolist() == approx([2 / 3, 2 / 3, 1])


def test_what_is_exact_stays_so_beside_what_is_sampled():
    world = logistic_world().do(Y=Bernoulli(lambda X: 0.2 + 0.5 * X))
    found = world.causation("X", "Y")
    assert found.loc["PNS", ["probability", "stderr"]].tolist() == approx([0.5, 0])
    assert abs(found.loc["PN", "probability"] - 5 / 7) < SIGMAS * found.loc["PN", "stderr"]


@pytest.mark.parametrize("arm", [lambda Z: 1 - Z, Bernoulli(0.7), Under("X", Z=1)])
def test_no_unit_had_a_rule_or_a_distribution_as_its_arm(arm):
    causes = {"Z": Bernoulli(0.3), "X": Bernoulli(lambda Z: 0.2 + 0.5 * Z)}
    world = SCM(causes | {"Y": Bernoulli(lambda X: 0.1 + 0.3 * X)})
    found = world.causation("X", "Y", arms=(arm, 0))["probability"]
    assert math.isnan(found["PN"])
    assert found["PNS"] == approx(0.7 * 0.3)


def test_the_arms_of_causation_must_differ():
    with pytest.raises(ScmsimError, match="two different values of 'X'"):
        logistic_world().causation("X", "Y", arms=(1, 1.0))


@pytest.mark.parametrize(
    "treatment", [Categorical([0.1, 0.2, 0.3, 0.2, 0.2]), Poisson(1.5), Normal(1, 1)]
)
def test_causation_of_two_among_many_doses(treatment):
    world = SCM({"X": treatment, "Y": Bernoulli(Logistic({"X": 1}, -1))})
    found = world.causation("X", "Y", arms=(2, 1), n=100_000)
    gain = special.expit(1) - 0.5
    truth = [gain / special.expit(1), gain / 0.5, gain]
    assert (abs(found["probability"] - truth) <= 1e-12 + SIGMAS * found["stderr"]).all()


def test_causation_refuses_a_treatment_that_may_be_missing():
    world = logistic_world().extend({"recorded": Missing("X", when=lambda Z: Z > 1)})
    with pytest.raises(ScmsimError, match="Use 'X', which always has a value"):
        world.causation("recorded", "Y")


def test_mediation_and_a_table_take_one_sample_and_equal_single_queries(work):
    world = logistic_world().extend({"W": Normal(lambda X, Y, Z: X * Z**2 + 2 * Y, 1)})
    effects = world.mediation("X", "W", via="Y", n=50_000)
    rows = world.table("W", do=["X", "Y"], given={"Z": Between(0, 2)}, n=50_000)
    assert work["samples"] == 2
    total = world.effect("X", "W", n=50_000)
    assert effects.loc["total"].tolist() == approx([total, total.stderr])
    assert abs(effects.loc["direct", "effect"] - 1) < SIGMAS * effects.loc["direct", "stderr"]
    for (x, y), row in rows.iterrows():
        alone = world.expectation("W", do={"X": x, "Y": y}, given={"Z": Between(0, 2)}, n=50_000)
        assert row.tolist() == approx([alone, alone.stderr])


def test_an_equation_that_fails_in_one_row_hides_no_rare_event_of_another():
    world = SCM(
        {
            "Z": Normal(0, 1),
            "X": Bernoulli(0.5),
            "Y": lambda X, Z: math.sqrt(Z + 6.5) if X else Z + 1e9 * (Z > 5.5),
        }
    )
    mean, stderr = world.table("Y", do="X", n=100_000).loc[0]
    assert abs(mean - 1e9 * stats.norm.sf(5.5)) < SIGMAS * stderr


WARD = SCM(
    {
        "U": Bernoulli(0.3),
        "drug": Categorical([0.5, 0.3, 0.2], labels=["none", "old", "new"]),
        "dose": Equation(["U"], lambda U: 0.5 + U, values=[0.5, 1.0, 1.5]),
        "sign": Bernoulli(lambda drug, U: 0 if drug == "none" else 0.3 + 0.4 * U),
        "Y": Normal(lambda sign, dose, U: dose * (1 + sign) + U, 1),
        "cost": Linear({"Y": 2, "dose": 1}),
    }
)


@pytest.mark.parametrize("target", ["cost", {"sign": 1}, lambda dose, sign: dose * sign])
@pytest.mark.parametrize(
    "evidence",
    [
        {},
        {"given": {"sign": 1}},
        {"given": {"drug": "old"}},
        {"given": {"sign": Likelihood({0: 0.1, 1: 0.6})}, "factual": {"dose": 1.5}},
        {"given": lambda sign, dose: sign or dose > 1},
    ],
)
def test_a_table_of_interventions_is_the_same_from_one_elimination(target, evidence, work):
    expected = {}
    for drug, dose in itertools.product(["none", "old", "new"], [0.5, 1.0, 1.5]):
        try:
            expected[drug, dose] = WARD.table(target, do={"drug": drug, "dose": dose}, **evidence)
        except ScmsimError as problem:
            assert "probability zero" in str(problem)  # noqa: PT017
    work["eliminations"] = 0
    found = WARD.table(target, do=["drug", "dose"], **evidence)
    assert found["mean"].to_dict() == approx({k: v["mean"][0] for k, v in expected.items()})
    assert not found["stderr"].any()
    assert work["eliminations"] <= 3  # One for each term of the mean, and one for impossible rows.


def test_a_table_that_is_too_wide_for_one_elimination_is_still_exact(monkeypatch):
    expected = WARD.table("cost", do=["drug", "dose"], given="U")
    monkeypatch.setattr("scmsim.inference.exact_answers.MOST_CELLS", 4)
    found = WARD.table("cost", do=["drug", "dose"], given="U")
    assert found.index.equals(expected.index)
    assert found.to_numpy() == approx(expected.to_numpy())


@pytest.mark.parametrize("given", [None, "X"])
def test_a_row_whose_draws_are_all_zero_is_bounded_or_refused(given):
    causes = {"X": Bernoulli(0.5), "A": Bernoulli(0.5), "U": Normal(0, 1), "V": Normal(0, 1)}
    world = SCM(causes | {"hit": lambda A, U, V: A * (U > 4.5) * (V > 4.5) * (abs(U - V) < 1e-3)})
    rows = world.table(lambda hit: 1e15 * hit, do={"A": 1}, given=given, n=10_000)
    assert (rows["stderr"] > 1e10).all()
    with pytest.raises(ScmsimError, match="no known bounds"):
        world.table(lambda hit, U: hit * math.exp(8 * U), do="A", given=given, n=10_000)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("share", "low"), [(0.3, 3), (0.002, 2), (1e-8, 2)])
def test_a_rare_outcome_in_one_row_is_not_hidden_by_the_others(share, low, seed):
    causes = {"Z": Normal(0, 1), "G": Bernoulli(share), "X": Bernoulli(0.5)}
    world = SCM(causes | {"Y": Normal(Linear({"Z": 1, "X": 1, "G": -4}), 0.5)})
    rows = world.table({"Y": Between(low=low)}, do="X", given="G", n=200_000, seed=seed)
    truth = stats.norm.sf([low, low + 4, low - 1, low + 3], scale=1.25**0.5)
    assert (abs(rows["mean"] - truth) < SIGMAS * rows["stderr"]).all()
    assert (rows["stderr"] < 0.1 * truth).all()


def test_a_bandits_means_are_checked_row_by_row_too():
    causes = {"Z": Normal(0, 1), "P": Bernoulli(0.002), "X": lambda P: P}
    world = SCM(causes | {"Y": Bernoulli(Logistic({"Z": 4, "X": 1, "P": -30}))})
    rows = Bandit(world, treatment="X", outcome="Y", intents=["P"]).means("counterfactual")
    mean, stderr = rows.loc["P", 1, 0]
    assert abs(mean - math.exp(8 - 30)) < SIGMAS * stderr < 0.1 * mean
    thin = world.extend({"Q": lambda Z: abs(Z) < 1e-5})
    with pytest.raises(ScmsimError, match="intents of 'Q' are too rare"):
        Bandit(thin, treatment="X", outcome="Y", intents=["Q"]).means("counterfactual")


def test_rows_that_are_too_many_to_ask_again_get_wider_errors(work):
    causes = {"Z": Normal(0, 1), "G": Categorical(np.full(60, 1 / 60))}
    world = SCM(causes | {"Y": Normal(lambda Z, G: Z - 4 * (G > 0), 0.5)})
    rows = world.table({"Y": Between(low=2)}, given="G")
    truth = stats.norm.sf([2] + [6] * 59, scale=1.25**0.5)
    assert (abs(rows["mean"] - truth) < SIGMAS * rows["stderr"]).all()
    assert work["samples"] == 1


def test_rare_settings_have_rows_and_impossible_ones_have_none():
    world = logistic_world(treating=-18).extend({"copy": lambda X: X})
    given = {"X": ..., "copy": ...}
    # Among the few who are treated, Z is normal with mean 1.
    means = world.table("Z", given=given, n=100_000)
    assert means.index.tolist() == [(0, 0), (1, 1)]
    assert (abs(means["mean"] - [0, 1]) < SIGMAS * means["stderr"]).all()
    chance, stderr = world.distribution("Y", given=given, n=100_000).loc[1, 1, 1]
    truth = stats.norm(1).expect(lambda z: special.expit(z / 2 + 1))
    assert abs(chance - truth) < SIGMAS * stderr


def test_evidence_beyond_the_tails_is_refused_and_not_taken_for_impossible():
    world = SCM({"A": Bernoulli(0.5), "G": Normal(Linear({"A": -30}, 120), 2)})
    with pytest.raises(ScmsimError, match="tails beyond"):
        world.table("G", do="A", given={"G": Between(low=115)}, n=10_000)
    with pytest.raises(ScmsimError, match="tails beyond"):
        logistic_world().do(X=lambda Z: Z > 9).causation("X", "Y", n=10_000)


@pytest.mark.parametrize("risk", [-12, 12])
def test_causation_is_not_refused_where_each_part_alone_is_answered(risk):
    world = logistic_world().do(Y=Bernoulli(Logistic({"Z": 1, "X": 0.05}, risk)))
    pns, stderr, *_ = world.causation("X", "Y").loc["PNS"]
    gain = stats.norm.expect(lambda z: special.expit(z + 0.05 + risk) - special.expit(z + risk))
    assert abs(pns - gain) < SIGMAS * stderr


def test_causation_of_an_event_on_two_variables_and_of_an_arm_that_nobody_had():
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.2 + 0.3 * X), "R": Bernoulli(0.4)})
    assert world.causation("X", {"Y": 1, "R": 1}).loc["PNS", "probability"] == approx(0.3 * 0.4)
    found = world.causation("X", "Y", arms=(2, 0))["probability"]
    assert found.tolist() == approx([np.nan, 0.6 / 0.8, 0.6], nan_ok=True)


def test_a_bare_name_stands_for_every_visit():
    each = {"A": Bernoulli(0.5), "L": lambda L_last, A: L_last + A}
    world = SCM(visits(2, start={"L": 0}, each=each) | {"Y": Bernoulli(lambda L2: 0.1 + 0.2 * L2)})
    for method in ("exact", "sample"):
        assert world.table("L2", do="A", method=method, n=100)["mean"].tolist() == [0, 2]
    assert world.table("L2", do={"A": ..., "A1": 1})["mean"].tolist() == [1, 2]
    assert world.causation("A", "Y")["probability"].tolist() == approx([0.8, 0.4 / 0.9, 0.4])
    assert world.mediation("A", "Y", via="L")["effect"].tolist() == approx([0.4, 0, 0.4])


@pytest.mark.parametrize("count", [18, 40])
def test_causation_of_a_treatment_at_many_visits_is_exact(count):
    ill = Bernoulli(lambda L_last, A: 0.2 + 0.3 * A + 0.2 * L_last)
    world = SCM(visits(count, start={"L": 0}, each={"A": Bernoulli(0.5), "L": ill}))
    found = world.causation("A", f"L{count}")
    # The chains settle at 5/8 if always treated and 2/8 if never, and the effect is monotone.
    assert found["probability"].tolist() == approx([3 / 5, 3 / 6, 3 / 8])
    assert found.loc["PNS", ["low", "high"]].tolist() == approx([3 / 8, 5 / 8], abs=1e-5)
    assert not found["stderr"].any()
