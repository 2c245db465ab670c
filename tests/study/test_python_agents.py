"""Python agents play, are stored and fail as their compiled twins do."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_same_mean
from open_loop_bandits import RICH, two_arms
from pytest import approx
from sklearn.linear_model import Ridge

from scmsim import (
    Agent,
    PythonAgent,
    Recommender,
    ScmsimError,
    Study,
    agents,
    replay_log,
)
from scmsim.testing import check_agent
from scmsim.trial import HIRCT


class InNumpy(PythonAgent):
    def start(self, problem, rng):
        self.rng, self.shapes = rng, np.ones((2, problem.arms))

    def choose(self, seen):
        return self.rng.beta(*self.shapes).argmax()

    def learn(self, seen, arm, outcome):
        self.shapes[int(outcome == 0), arm] += 1


class Leader(PythonAgent):
    """Without randomness, so that its compiled twin must make the same choices."""

    def start(self, problem, rng):
        self.totals = np.zeros(problem.arms)

    def choose(self, seen):
        return np.where(seen.allowed, self.totals + seen.features[0] % 1, -np.inf).argmax()

    def learn(self, seen, arm, outcome):
        self.totals[arm] += outcome - 1 - 0.3 * (seen.after["Z"] == "high")


class CompiledLeader(Agent):
    def state(self, problem):
        return {"totals": np.zeros(problem.arms)}

    @staticmethod
    def choose(state, seen, rng):
        return np.where(
            state.allowed_arms, state.totals + seen.features[0] % 1, -np.inf
        ).argmax(), None

    @staticmethod
    def learn_after(state, seen, arm, outcome, after):
        state.totals[arm] += outcome - 1 - 0.3 * after[0]


@pytest.mark.parametrize(("horizon", "delay", "batch"), [(300, 0, 1), (300, 7, 5), (40_000, 3, 1)])
def test_a_python_agent_and_its_compiled_twin_play_alike(horizon, delay, batch):
    pair = {"python": Leader(), "compiled": CompiledLeader()}
    study = Study(RICH, pair, horizon, 2 if horizon > 300 else 30, delay=delay, batch=batch)
    results = study.run()
    assert results.regret["python"].equals(results.regret["compiled"])
    assert results.arms.groupby("arm")["n"].sum().min() > 0
    logs = [study.log(name)["X"] for name in pair if horizon == 300]
    assert all(log.tolist() == study.trace(0, "compiled").trials["X"].tolist() for log in logs)


def test_a_python_agent_sees_values_and_labels_and_may_keep_them():
    kept = []

    class Keeper(Leader):
        def learn(self, seen, arm, outcome):
            kept.append((seen, outcome))

    study = Study(RICH, {"a": Keeper()}, 50, 200)
    study.run()
    seen, outcomes = zip(*kept[:50], strict=True)
    table, log = pd.DataFrame([unit.values | unit.after for unit in seen]), study.log()
    assert table.to_numpy().tolist() == log[list(table)].to_numpy().tolist()
    assert (list(outcomes), seen[-1].trial) == (log["Y"].tolist(), 50)


def test_thompson_in_numpy_is_thompson_everywhere(tmp_path):
    study = Study(two_arms(), {"numpy": InNumpy(), "ours": agents.Thompson()}, 100, 300)
    results = study.run(out=tmp_path / "a")
    assert_same_mean(results.regret["numpy"], results.regret["ours"])
    with ThreadPoolExecutor(2) as pool:
        assert study.run(executor=pool).regret.equals(results.regret)
    study.repetitions = 400
    assert study.run(out=tmp_path / "a").regret[:300].equals(results.regret)
    check_agent(InNumpy(), horizon=200)
    table = HIRCT(two_arms(), 600).sample(0)
    replayed = replay_log(table, study.agents, treatment="X", outcome="Y", horizon=100).table
    assert replayed.loc["numpy", "mean"] == approx(replayed.loc["ours", "mean"], abs=0.02)


class OnSklearn(PythonAgent):
    def __init__(self, alpha):
        self.model = Ridge(alpha)

    def choose(self, seen):
        return int(self.model.alpha > 1)


def test_a_stored_study_knows_a_python_agent_by_its_code_and_settings(tmp_path):
    def run(agent):
        return Study(two_arms(), {"a": agent}, 5, 3).run(out=tmp_path / "a")

    run(OnSklearn(2)), run(OnSklearn(2))
    for other in (OnSklearn(3), InNumpy()):
        with pytest.raises(ScmsimError, match="the agent 'a' differs"):
            run(other)


def test_a_python_recommender(tmp_path):
    clinic = Recommender(InNumpy(), arms=["a", "b"], seed=0)
    for _ in range(30):
        advice = clinic.recommend()
        clinic.record(advice.patient, int(advice.arm == "b"))
    assert clinic.patients["propensity"].iloc[0] == approx(0.5, abs=SIGMAS * 0.05)
    clinic.save(tmp_path / "clinic.json")
    copies = (
        Recommender.load(tmp_path / "clinic.json", InNumpy()),
        pickle.loads(pickle.dumps(Recommender(InNumpy(), arms=[0, 1]))),
    )
    assert copies[0].recommend().arm == clinic.recommend().arm == "b"
    assert copies[1].recommend().arm in (0, 1)


class Faulty(PythonAgent):
    def __init__(self, choice):
        self.choice = choice

    def choose(self, seen):
        return 0 if seen.trial < 7 else self.choice(seen)


class AlwaysLast(Agent):
    @staticmethod
    def choose(state, seen, rng):
        return 2, None


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (
            Faulty(lambda seen: seen.values["wieght"]),
            r"(?s)KeyError.* trial 7 of repetition 0.*test_python_agents.py.*seen.values\[",
        ),
        (Faulty(lambda seen: 3), "chose arm 3 at trial 7 of repetition 0"),
        (Faulty(lambda seen: "aspirin"), "chose arm 'aspirin' at trial 7"),
        (Faulty(lambda seen: 2), r"chose 'warfarin' at trial \d+ of repetition 0, which allowed="),
    ],
)
def test_a_python_agents_faults(agent, message):
    with pytest.raises(ScmsimError, match=message):
        Study(RICH, {"a": agent}, 100, 2).run()


def test_a_compiled_agents_forbidden_choice_names_its_trial():
    log = Study(RICH, {"a": agents.Random()}, 100).log()
    first = log.loc[log["bleeds"] == 1, "trial"].iloc[0]
    with pytest.raises(ScmsimError, match=f"'warfarin' at trial {first} of repetition 0"):
        Study(RICH, {"a": AlwaysLast()}, 100, 5).run()
