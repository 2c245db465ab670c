"""Logs, traces, delays, storage, sweeps, reports and the environment, with several decisions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import assert_mean
from decision_worlds import WHOLE, random_world
from gymnasium.utils.env_checker import check_env
from pytest import approx

import scmsim
from scmsim import Agent, Bandit, PythonAgent, ScmsimError, Study, Sweep, draw
from scmsim.agents import UCDTR, Follow, PosteriorSampling, QLearning, Random
from scmsim.scenarios import two_visits

BANDIT = two_visits.study().bandit


class Sticky(PythonAgent):
    """Its second arm is its first with the chance 0.9."""

    def start(self, problem, rng):
        self.rng, self.known = rng, 0

    def choose(self, seen):
        is_first = seen.decision == "X1"
        self.arm = (
            int(self.rng.random() < 0.3) if is_first else self.arm ^ (self.rng.random() < 0.1)
        )
        return self.arm


class Counting(Agent):
    """It plays 1 once it knows 5 outcomes, and checks that its memos come back."""

    plays = ("decisions",)

    def state(self, problem):
        return {"known": np.zeros(1)}

    @staticmethod
    def choose(state, seen, rng):
        return int(state.known[0] >= 5), (seen.context, draw.uniform(rng) < 0.5)

    @staticmethod
    def learn(state, seen, arm, memo, outcome):
        if memo[0] != seen.context:
            raise ValueError
        state.known[0] += seen.next_context < 0


@pytest.mark.parametrize(("delay", "batch", "first"), [(0, 1, 6), (300, 1, 306), (2, 4, 9)])
def test_outcomes_come_late_or_in_batches(delay, batch, first):
    trials = Study(BANDIT, {"a": Counting()}, 700, delay=delay, batch=batch).trace(0).trials
    assert trials["X1"].idxmax() == trials["X2"].idxmax() == first


@pytest.mark.parametrize("agent", [PosteriorSampling(), Sticky(), UCDTR()])
def test_a_log_and_a_trace_are_the_repetition_that_a_study_plays(agent):
    study = Study(BANDIT, {"other": Random(), "a": agent}, 40, 30, delay=2)
    results, log, trace = study.run(), study.log("a", 2), study.trace(1, "a")
    assert trace.regret == results.regret["a"][1]
    lost = (0.645 - log["Y"]).groupby(log["repetition"]).sum()
    assert lost.tolist() == approx(results.realized_regret["a"][:2].tolist())
    columns = ["S1", "I1", "X1", "S2", "I2", "X2", "Y"]
    assert (trace.trials[columns].to_numpy() == log[columns][40:].to_numpy()).all()
    assert repr(trace.regime) == repr(results.regime("a", 1))


def test_all_agents_meet_the_same_patients_with_the_same_noise():
    rules = {"X1": lambda S1: S1, "X2": lambda S2: 1 - S2}
    study = Study(BANDIT, {"rule": Follow(rules), "random": Random()}, 400)
    first, second = (study.trace(3, name).trials.drop(columns="regret") for name in study.agents)
    same = (first[["X1", "X2"]] == second[["X1", "X2"]]).all(axis=1)
    assert first["U2"].equals(second["U2"])
    assert same.sum() > 50
    assert first[same].equals(second[same])


def test_a_propensity_is_the_chance_given_the_patients_earlier_arms():
    log = Study(BANDIT, {"a": Sticky()}, 60).log()
    assert not log["exact_propensity"].any()
    assert_mean(log["propensity_X1"] - np.where(log["X1"], 0.3, 0.7), 0.005)
    assert_mean(log["propensity_X2"][log["X1"] == log["X2"]], 0.9)


@pytest.mark.parametrize(
    ("agent", "is_exact"), [(PosteriorSampling(), False), (QLearning(0.5), True)]
)
def test_inverse_propensities_average_to_the_number_of_plans(agent, is_exact):
    log = Study(BANDIT, {"a": agent}, 25).log(repetitions=20)
    assert (log["exact_propensity"] == is_exact).all()
    assert_mean(1 / log["propensity_X1"], 2)
    assert_mean(1 / log["propensity"], 4)


def make_study(repetitions=9, horizon=300, rule=1):
    agents = {
        "ps": PosteriorSampling(),
        "python": Sticky(),
        "rule": Follow({"X1": lambda S1: S1 * rule}),
    }
    return Study(BANDIT, agents, horizon, repetitions)


def test_it_is_stored_resumed_sent_away_and_reported(tmp_path):
    make_study(4).run(out=tmp_path / "study")
    resumed, whole = make_study().run(out=tmp_path / "study"), make_study().run(2)
    with ThreadPoolExecutor(2) as pool:
        sent = make_study().run(executor=pool)
    for results in (resumed, sent, loaded := scmsim.load(tmp_path / "study")):
        assert results.regret.equals(whole.regret)
        assert results.by_decision.equals(whole.by_decision)
        assert repr(results.regime("ps", 8)) == repr(whole.regime("ps", 8))
    with pytest.raises(ScmsimError, match="the agent 'rule' differs"):
        make_study(rule=0).run(out=tmp_path / "study")
    loaded.report(tmp_path / "report.html")
    assert "Where the regret arose" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ScmsimError, match="no results by arm"):
        _ = loaded.simple_regret
    swept = Sweep(make_study, {"horizon": [20, 40]}).run(out=tmp_path / "sweep")
    assert len(swept.by_decision) == 2 * 3 * 2
    swept.report(tmp_path / "sweep.html")


def test_each_repetition_may_have_a_world_of_its_own():
    def make(rng):
        return Bandit(random_world(rng)[0], decisions=WHOLE, outcome="Y")

    study = Study(make, {"a": Random()}, 30, 4)
    assert study.run().regret["a"][3] == study.trace(3).regret


@pytest.mark.filterwarnings("ignore:.*Not able to test alternative render modes")
def test_the_environment_has_an_episode_for_each_patient():
    env, trace = BANDIT.environment(horizon=30), Study(BANDIT, {"a": Random()}, 30, seed=4).trace(0)
    check_env(env)
    regret = 0
    for trial, row in trace.trials.iterrows():
        observation, info = env.reset(seed=4 if trial == 1 else None)
        assert (observation["decision"], info["values"]) == (0, {"S1": row.S1, "I1": row.I1})
        observation, reward, ended, _, info = env.step(row.X1)
        assert (observation["S2"], reward, ended, info["decision"]) == (row.S2, 0, False, "X2")
        _, reward, ended, _, info = env.step(row.X2)
        assert (reward, ended) == (row.Y, True)
        regret += info["regret"]
    assert regret == approx(trace.regret)
    with pytest.raises(ScmsimError, match="Call reset"):
        env.step(0)


class Wrong(PythonAgent):
    def choose(self, seen):
        return 2 if seen.trial == 3 and seen.decision == "X2" else 0


class Fractional(Agent):
    plays = ("decisions",)

    @staticmethod
    def choose(state, seen, rng):
        return 0.5, None


@pytest.mark.parametrize(
    ("agent", "message"), [(Wrong(), "chose 2 for 'X2' at trial 3"), (Fractional(), "chose 0.5")]
)
def test_a_choice_that_is_no_arm_names_its_decision(agent, message):
    with pytest.raises(ScmsimError, match=message):
        Study(BANDIT, {"a": agent}, 10, 2).run()
