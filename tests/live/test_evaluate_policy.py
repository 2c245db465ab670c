"""Off-policy estimates, against their formulas and against known values."""

import design_worlds as worlds
import designs
import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean, assert_rate
from design_worlds import LOGGED, MEANS, ROLES
from pytest import approx
from scipy import integrate, stats

from scmsim import (
    Agent,
    Recommender,
    ScmsimError,
    agents,
    draw,
    evaluate_policy,
    replay_log,
)

KNOWN = LOGGED | {"propensity": "p"}


@pytest.fixture(scope="module")
def log():
    return next(worlds.logs(np.random.default_rng(0), "greedy", 1))


def assert_holds(row, truth):
    assert abs(row["mean"] - truth) < SIGMAS * (row["high"] - row["low"]) / 3.92


def test_the_three_estimates(log):
    table = evaluate_policy(log, {n: p for n, (p, _) in worlds.POLICIES.items()}, **KNOWN).table
    weights = (log["X"] == log["C"]) / log["p"]
    right = [
        (weights * log["Y"]).mean(),
        np.average(log["Y"], weights=weights),
        weights.sum() ** 2 / (weights**2).sum(),
    ]
    assert table.loc["worst"].iloc[3:].tolist() == approx(right)
    for name, (_, truth) in worlds.POLICIES.items():
        assert_holds(table.loc[name], truth)


@pytest.mark.parametrize("agent", ["greedy", "Thompson"])
@pytest.mark.parametrize("logs", [60, pytest.param(1000, marks=pytest.mark.long)])
def test_intervals_hold_on_adaptive_logs(agent, logs):
    found = designs.policies_covered(agent, logs, n=1000)
    assert len(found) >= 0.98 * logs
    for _, hits in found.items():
        assert_rate(hits, at_least=0.94, at_most=0.965)


def test_three_arms_labels_and_a_real_context():
    rng, n, arms = np.random.default_rng(0), 6000, np.array(["a", "b", "c"])
    pressure = rng.uniform(0, 1, n)
    arm = np.where(rng.random(n) < 0.4, rng.integers(3, size=n), 2 * (pressure > 0.5))
    chance = 0.4 / 3 + 0.6 * (arm == 2 * (pressure > 0.5))
    y = rng.normal(arm * np.sin(3 * pressure))
    table = pd.DataFrame({"Blood Pressure": pressure, "rx": arms[arm], "y": y, "p": chance})
    policy = {"mine": lambda blood_pressure, cut=0.7: "B" if blood_pressure > cut else "c"}
    found = evaluate_policy(table, policy, **ROLES, propensity="p", context="Blood Pressure")
    truth = integrate.quad(lambda x: (1 if x > 0.7 else 2) * np.sin(3 * x), 0, 1, points=[0.7])[0]
    assert_holds(found.table.loc["mine"], truth)


def test_a_table_sorted_by_site_is_not_taken_for_an_agents_log():
    table = worlds.strata(np.random.default_rng(0), 4000)[0]
    table = table[["site", "rx", "y"]].sort_values("site")
    table["p"] = np.where((table["site"] == "north") == (table["rx"] == "drug"), 0.75, 0.25)
    assert_holds(evaluate_policy(table, {"a": "drug"}, **ROLES, propensity="p").table.loc["a"], 45)
    assert_holds(evaluate_policy(table, {"a": "drug"}, **ROLES, strata="site").table.loc["a"], 45)


def test_what_the_log_never_covers_is_refused(log):
    table = worlds.ordinary(np.random.default_rng(0), 2000)[0]
    old = table["age"] > 80
    ruled = table.assign(rx=table["rx"].mask(old, "placebo"), p=np.where(old, 1, 0.5))
    for data, policy, options, message in (
        (log, 2, KNOWN, "never covers: its arms are 0, 1"),
        (log.assign(p=1), 0, KNOWN, "no row could have had another arm"),
        (log.query("C == 0 or X == 0"), 1, KNOWN, "do not fit the arms"),
        (ruled, "drug", ROLES | {"propensity": "p"}, "no other arm was possible"),
        (ruled.drop(columns="p"), "drug", ROLES | {"context": "age"}, "age from 8. to 84"),
    ):
        with pytest.raises(ScmsimError, match=message):
            evaluate_policy(data, {"a": policy}, **options)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda Y: Y, "reads 'Y', but context= lists 'C'"),
        (lambda C: 1 // C, "raised ZeroDivisionError.*'C': 0"),
        ({0: 0.5, 1: 0.6}, "sum to 1.1"),
        (agents.Random(), "Use replay_log"),
    ],
)
def test_mistakes(log, policy, message):
    with pytest.raises(ScmsimError, match=message):
        evaluate_policy(log, {"a": policy}, **KNOWN)


def test_replay_needs_the_propensities_of_an_agents_log(log):
    players = {"random": agents.Random()}
    with pytest.raises(ScmsimError, match="The arms differ in 'C'"):
        replay_log(log.drop(columns="p"), players, **LOGGED, repetitions=400)
    found = replay_log(log, players | {"ts": agents.Thompson()}, **KNOWN, repetitions=2000)
    assert_holds(found.table.loc["random"], 0.45)
    assert found.table.loc["random", "high"] < 0.5 < found.table.loc["ts", "mean"]


@pytest.mark.long
@pytest.mark.parametrize("agent", ["greedy", "Thompson"])
def test_replays_intervals_hold_on_adaptive_logs(agent):
    logs = worlds.logs(np.random.default_rng(0), agent, 1000)
    assert_rate(~designs.replays_covered(logs, 0.45, **KNOWN, repetitions=1000), at_most=0.06)


def test_a_recommenders_propensities_are_thompsons(tmp_path):
    clinic, rng = (
        Recommender(agents.Thompson(), arms=[0, 1], context={"C": [0, 1]}, seed=0),
        np.random.default_rng(0),
    )
    shapes, gaps = np.ones((2, 2, 2)), []
    for _ in range(300):
        context = int(rng.integers(2))
        advice = clinic.recommend(context={"C": context})
        own, other = (stats.beta(*shapes[context, arm]) for arm in (advice.arm, 1 - advice.arm))
        chance = other.cdf(own.ppf((np.arange(2000) + 0.5) / 2000)).mean()
        gaps.append(advice.propensity - chance)
        outcome = int(rng.random() < MEANS[context, advice.arm])
        clinic.record(advice.patient, outcome)
        shapes[context, advice.arm, 1 - outcome] += 1
    assert np.abs(gaps).max() < 1e-3  # The error of the sum above.
    clinic.save(tmp_path / "clinic.json")
    patients = Recommender.load(tmp_path / "clinic.json").patients
    assert patients.equals(clinic.patients)
    roles = {
        "treatment": "advised",
        "outcome": "outcome",
        "propensity": "propensity",
        "context": "C",
    }
    assert_holds(
        evaluate_policy(patients, {"best": lambda C: 1 - C}, **roles).table.loc["best"], 0.55
    )


class KeepsCount(Agent):
    """It favours the arm that it has chosen less, and counts in `choose`, far apart in memory."""

    def state(self, problem):
        return {"chosen": np.zeros((2, 100))}

    @staticmethod
    def choose(state, seen, rng):
        lead = state.chosen[0, 0] - state.chosen[1, 0]
        arm = int(draw.uniform(rng) < (0.5 if lead == 0 else 1.0 * (lead > 0)))
        state.chosen[arm, 0] += 1
        return arm, None


def test_estimating_a_propensity_leaves_the_agent_as_it_was():
    clinic = Recommender(KeepsCount(), arms=["a", "b"], seed=0)
    advice = [clinic.recommend() for _ in range(20)]
    assert [each.propensity for each in advice[1::2]] == [1] * 10
    assert_mean([each.propensity for each in advice[::2]], 0.5)
    assert sum(each.arm == "a" for each in advice) == 10


@pytest.mark.parametrize("trials", [60, pytest.param(1500, marks=pytest.mark.long)])
def test_an_audit_of_thompsons_log_holds_the_effect(trials):
    assert_rate(~designs.audits_covered("Thompson", trials, 1000), at_most=0.05)
