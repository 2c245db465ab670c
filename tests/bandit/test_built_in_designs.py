"""The built-in designs and searches, against exact values, published ones and plain versions."""

import numpy as np
import pytest
from adaptive_designs import by_posterior_draws
from checks import SIGMAS, assert_mean, assert_same_mean
from open_loop_bandits import amounts, two_arms
from pytest import approx
from scipy import integrate, optimize, special, stats
from scmsim.agents.track_and_stop import _best_shares

from scmsim import SCM, Bandit, Bernoulli, Poisson, ScmsimError, Stop, Study
from scmsim.agents import (
    LUCB,
    BayesianAdaptive,
    GroupSequential,
    SuccessiveHalving,
    TrackAndStop,
)
from scmsim.bandit.toolkit import chances_of_being_best
from scmsim.scenarios import adapting_to_intents, best_arm, dropping_arms
from scmsim.testing import check_agent


@pytest.mark.parametrize(
    ("posteriors", "beta", "margin"),
    [
        ([(1, 1)] * 3, True, 0.5),
        ([(76, 226), (61, 241), (91, 211)], True, 0.1),
        ([(1, 4000), (2, 9000), (1, 3)], True, 0.001),
        ([(9000, 2), (300, 1), (990, 12)], True, 0.01),
        ([(7e5, 3e5), (7, 3), (1, 1)], True, 0.2),
        ([(30 + arm % 3, 70) for arm in range(40)], True, 0.2),
        ([(1e6, 1), (1e6 + 0.5, 0.01), (1e6 - 1, 3)], False, 2),
    ],
)
def test_the_chances_are_those_of_another_quadrature(posteriors, beta, margin):
    laws = (stats.beta if beta else stats.norm)(*np.array(posteriors, float).T)
    levels = special.expit(np.linspace(-16, 16, 3001 if len(posteriors) > 9 else 60_001))
    best, within = [], 0
    for arm, x in enumerate(laws.ppf(levels[:, None]).T):
        below, near = (np.delete(laws.cdf(x[:, None] + by), arm, 1) for by in (0, margin))
        best.append(integrate.simpson(below.prod(axis=1), x=levels))
        within += integrate.simpson((near - below).prod(axis=1), x=levels)
    found = chances_of_being_best(posteriors, beta=beta, margin=margin)
    assert [*found[0], found[1]] == approx([*best, within], abs=1e-4)


@pytest.mark.parametrize("repetitions", [600, pytest.param(20_000, marks=pytest.mark.long)])
def test_adaptrs_two_scenarios(repetitions):
    for table in dropping_arms.replicate(repetitions).values():
        assert (table["z"].abs() < 3).all()


@pytest.mark.long
def test_they_agree_with_posterior_draws():
    plain = by_posterior_draws(dropping_arms.A_DIFFERENCE, 2500, np.random.default_rng(0))
    study = dropping_arms.study()
    study.repetitions = 10_000
    ours = study.run().measures
    assert_same_mean(ours["trials"], plain["trials"])
    for reason in ("superior", "equivalent"):
        assert_same_mean(ours["reason"] == reason, plain["reason"] == reason)


def test_shares_follow_the_chances_and_keep_their_least():
    design = BayesianAdaptive([150], superior=1, min_share=0.2)
    log = Study(dropping_arms.study((0.3, 0.3, 0.9)).bandit, {"a": design}, 400).log()
    events = log[:150].groupby("arm", observed=True)["event"].agg(["sum", "size"])
    draws = stats.beta(1 + events["sum"], 1 + events["size"] - events["sum"]).rvs((10**6, 3), 0)
    first = np.clip(0.8 * (draws.argmin(axis=1) == 0).mean(), 0.2, 0.6)
    shares = log[150:].groupby("arm", observed=True)["propensity"].mean()
    assert shares.tolist() == approx([first, 0.8 - first, 0.2], abs=0.002)


def test_real_outcomes_have_the_error_of_a_t_test_whatever_their_units():
    def run(offset, unit):
        bandit = amounts([offset] * 2, unit, good="lower")
        return Study(bandit, {"a": BayesianAdaptive([], superior=0.975)}, 60, 4000).run().measures

    found = run(0, 1)
    assert_mean(found["reason"] == "superior", 0.05)
    assert found.equals(run(1e4, 1e-3))


@pytest.mark.parametrize(
    ("means", "reason", "arm"),
    [([1, 1, -2], "superior", 2), ([0, 1, 2], "superior", 0), ([0, 0, 3], "equivalent", 0)],
)
def test_against_a_control(means, reason, arm):
    design = BayesianAdaptive([60, 200, 600], superior=0.99999, equivalent=(0.6, 0.9), control=0)
    study = Study(amounts(means, good="lower"), {"a": design}, 2000, 20)
    assert set(study.run().measures[["reason", "recommended"]].itertuples(index=False)) == {
        (reason, arm)
    }


def test_adapting_within_intent_classes_helps_the_trials_own_patients():
    study = adapting_to_intents.study()
    study.repetitions = 150
    found = study.run().measures.groupby("agent")["recovered"]
    assert_mean(found.get_group("ignores intents"), 0.7)
    assert 0.74 < found.mean()["within classes"] < 0.775  # The best policy has 0.775.


@pytest.mark.parametrize(
    ("spending", "published"),
    [
        ("obrien-fleming", [4.877, 3.357, 2.680, 2.290, 2.031]),
        ("pocock", [2.438, 2.427, 2.410, 2.397, 2.386]),
    ],
)
def test_the_boundaries_of_five_even_looks(spending, published):
    found = GroupSequential([], spending=spending).boundaries(np.arange(1, 6) / 5)
    assert found == approx(published, abs=1e-3)


@pytest.mark.parametrize("sides", [1, 2])
def test_uneven_boundaries_spend_alpha_under_the_joint_normal_law(sides):
    t = np.array([0.3, 0.32, 0.9, 1])
    z = np.array(GroupSequential([], spending="pocock", sides=sides, control=0).boundaries(t))
    for looks in (2, 3, 4):
        own, high = t[:looks], z[:looks]
        covariance = np.sqrt(np.minimum.outer(own, own) / np.maximum.outer(own, own))
        law = stats.multivariate_normal(cov=covariance, seed=0, abseps=1e-6, releps=0)
        inside = law.cdf(high, lower_limit=-high if sides == 2 else np.full(looks, -12))
        assert 1 - inside == approx(0.05 * np.log1p((np.e - 1) * own[-1]), abs=2e-5)


@pytest.mark.parametrize("delay", [0, 30])
def test_a_group_sequential_trial_has_its_type_one_error(delay):
    design = GroupSequential([50, 100, 150], spending="pocock")
    found = Study(amounts([5, 5]), {"a": design}, 200, 8000, delay=delay).run().measures
    assert_mean(found["reason"] == "superior", 0.05)
    assert_mean(found["trials"] == 50, 0.05 * np.log1p((np.e - 1) * (50 - delay) / 200))


def test_one_side_and_futility():
    design = GroupSequential([200], alpha=0.025, sides=1, control=1, futility=0.2)
    worse = Study(amounts([0, 1]), {"a": design}, 400, 50).run().measures
    assert set(worse["reason"]) == {"futile"}
    better = Study(amounts([0, 1], good="lower"), {"a": design}, 400, 50).run().measures
    assert set(better["reason"]) | set(better["recommended"]) == {"superior", 0}
    null = Study(amounts([0, 0]), {"a": design}, 400, 4000).run().measures
    least = 0.5**0.5 * (stats.norm.isf(0.025) + stats.norm.ppf(0.2) * 0.5**0.5)
    assert_mean(null["reason"] == "futile", stats.norm.cdf(least))


@pytest.mark.parametrize("means", [best_arm.FIRST, best_arm.SECOND, (1, 0.5, 0), (0.01, 0, 0.002)])
def test_the_best_shares_maximise_the_least_evidence(means):
    def evidence(shares):
        pooled = (shares[0] * means[0] + shares[1:] * means[1:]) / (shares[0] + shares[1:])
        own = [
            special.rel_entr(p, pooled) + special.rel_entr(1 - p, 1 - pooled)
            for p in (means[0], means[1:])
        ]
        return (shares[0] * own[0] + shares[1:] * own[1]).min()

    means, shares = np.array(means, float), np.zeros(len(means))
    _best_shares(False, means, 0, shares)
    found = optimize.minimize(
        lambda x: -np.log(evidence(special.softmax(x))), 0 * means, method="Nelder-Mead"
    )
    assert evidence(shares) > 0.999 * np.exp(-found.fun)


@pytest.mark.parametrize("repetitions", [150, pytest.param(6000, marks=pytest.mark.long)])
def test_garivier_and_kaufmanns_figures(repetitions):
    for table in best_arm.replicate(repetitions).values():
        assert ((table["ours"] - table["published"]).abs() < SIGMAS * table["stderr"]).all()
        assert (table["wrong"] < 0.1).all()


@pytest.mark.parametrize("agent", [TrackAndStop(0.05, sd=2), LUCB(0.05, sd=2)])
def test_a_search_among_normal_outcomes_with_a_delay(agent):
    bandit = amounts([1001, 1000, 1002], 2, good="lower")
    found = Study(bandit, {"a": agent}, 10**6, 300, delay=5).run().measures
    assert set(found["reason"]) == {"identified"}
    assert (found["recommended"] != 1).mean() < 0.05
    check_agent(type(agent)())


def test_successive_halving_halves_and_breaks_ties_fairly():
    study = Study(amounts(list(range(8)), 1e-3), {"a": SuccessiveHalving()}, 240, 2)
    assert study.run().arms["n"].tolist()[:8] == [10] * 4 + [30] * 2 + [70] * 2
    tied = Study(two_arms(0, 0), {"a": SuccessiveHalving()}, 4, 1000).run().measures
    assert_mean(tied["recommended"], 0.5)


@pytest.mark.parametrize(
    ("make", "bandit", "message"),
    [
        (lambda: BayesianAdaptive([5], min_share=0.4), [0, 0, 0], "at most 1 / 3"),
        (lambda: BayesianAdaptive([5], superior=0.6), [0, 0, 0], "as good as any"),
        (lambda: BayesianAdaptive([5], control="placebo"), [0, 0], "one of the arms"),
        (lambda: BayesianAdaptive([5], equivalent=0.05), [0, 0], "a margin and a chance"),
        (lambda: GroupSequential([5]), [0, 0, 0], "two arms"),
        (lambda: GroupSequential([5], sides=1), [0, 0], "control="),
        (TrackAndStop, [0, 0], "sd="),
        (SuccessiveHalving, [0] * 9, "at least 36"),
    ],
)
def test_what_does_not_suit_is_refused(make, bandit, message):
    with pytest.raises(ScmsimError, match=message):
        Study(amounts(bandit), {"a": make()}, 20, 1).run()


def by_group(rates, **roles):
    world = SCM(
        {"G": Bernoulli(0.5), "X": Bernoulli(0.5), "Y": Bernoulli(lambda X, G: rates[G][X])}
    )
    return Bandit(world, treatment="X", outcome="Y", context=["G"], **roles)


def test_eligibility_does_not_pass_for_an_effect():
    bandit = by_group([[0.6, 0.6], [0.2, 0.2]], allowed={1: lambda G: not G})
    found = Study(bandit, {"a": BayesianAdaptive([], superior=0.975)}, 600, 1500).run().measures
    assert_mean(found["reason"] == "superior", 0.05)
    assert_mean(found["recommended"], 0.5)
    with pytest.raises(ScmsimError, match="cannot keep to allowed="):
        Study(bandit, {"a": GroupSequential([])}, 10).run()


def test_contexts_that_disagree_have_their_verdicts_and_no_simpsons_paradox():
    design = BayesianAdaptive(range(200, 3000, 200), context=["G"], superior=0.9999, min_share=0.3)
    right = [Stop("superior", 1), Stop("superior", 0)]
    measures = {"right": lambda run: run.design.verdicts == right, "arm": lambda run: run.stop.arm}
    study = Study(by_group([[0.1, 0.5], [0.9, 0.7]]), {"a": design}, 3000, 100, measures=measures)
    found = study.run().measures
    assert found["right"].all()
    assert found["recommended"].mean() == found["arm"].mean() > 0.85


def test_an_arm_whose_first_counts_are_all_zero_is_not_taken_for_certain():
    bandit = Bandit(SCM({"X": Bernoulli(0.5), "Y": Poisson(0.15)}), treatment="X", outcome="Y")
    found = Study(bandit, {"a": BayesianAdaptive([20, 40, 100])}, 200, 1000).run().measures
    assert (found["reason"] == "superior").mean() < 4 * 0.02  # Four looks, at 2% each.


def test_a_look_without_a_comparison_is_not_futile():
    study = Study(two_arms(0, 1), {"a": GroupSequential([2], futility=0.1)}, 200, 50)
    assert set(study.run().measures["reason"]) == {"superior"}
