"""Python agents, the environment, stopping, measures and logs, against the compiled loop."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean, assert_same_mean
from gymnasium.utils.env_checker import check_env
from pytest import approx
from scipy import stats
from sklearn.linear_model import Ridge

from scmsim import (
    SCM,
    Agent,
    Bandit,
    Bernoulli,
    Categorical,
    Normal,
    PythonAgent,
    Recommender,
    ScmsimError,
    Study,
    Sweep,
    agents,
    evaluate_policy,
    load,
    replay_log,
)
from scmsim.attacks import audit
from scmsim.scenarios import adaptive_trial
from scmsim.testing import check_agent
from scmsim.trial import HIRCT

DRUGS = ["none", "aspirin", "warfarin"]
WARD = SCM(
    {
        "age": Normal(60, 10),
        "sex": Categorical([0.5, 0.5], ["f", "m"]),
        "bleeds": Bernoulli(0.3),
        "dr": Categorical([0.2, 0.4, 0.4], DRUGS),
        "X": lambda dr: dr,
        "Z": Categorical(lambda X: [0.2, 0.8] if X == "warfarin" else [0.7, 0.3], ["low", "high"]),
        "Y": Normal(lambda Z, age: 1.0 * (Z == "high") + age / 100, 1),
    }
)
RICH = Bandit(
    WARD,
    treatment="X",
    outcome="Y",
    context=["age", "sex", "bleeds"],
    intents=["dr"],
    observes=["Z", "Y"],
    allowed={"warfarin": lambda bleeds: not bleeds},
)


def two_arms(first=0.3, second=0.5, **settings):
    return Bandit(adaptive_trial.world(first, second), treatment="X", outcome="Y", **settings)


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
    clinic = Recommender(InNumpy(), arms=["a", "b"])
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
            r"(?s)KeyError.* trial 7 of repetition 0.*test_open_loop.py.*seen.values\[",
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


@pytest.mark.parametrize("bandit", [RICH, two_arms(good=0)], ids=["rich", "plain"])
def test_the_environment_is_the_loop_in_plain_python(bandit):
    env, study = (
        bandit.environment(horizon=5000),
        Study(bandit, {"a": agents.Thompson()}, 5000, 2, seed=3),
    )
    check_env(env, skip_render_check=True)
    results = study.run()
    for repetition, log in study.log(repetitions=2).groupby("repetition"):
        env.reset(seed=None if repetition else 3)
        steps = [env.step(bandit.arms.index(arm)) for arm in log["X"]]
        _, rewards, _, ended, infos = zip(*steps, strict=True)
        assert list(rewards) == (log["Y"] if bandit is RICH else 1 - log["Y"]).tolist()
        assert ended.index(True) == 4999
        for kind in ("regret", "realized_regret"):
            assert sum(info[kind] for info in infos) == approx(
                getattr(results, kind).loc[repetition, "a"]
            )


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_simons_design(rate):
    first = stats.binom.pmf(np.arange(2, 11), 10, rate)
    succeeds, treated = (
        first @ stats.binom.sf(5 - np.arange(2, 11), 19, rate),
        10 + 19 * first.sum(),
    )
    assert succeeds == approx({0.1: 0.04709, 0.3: 0.80506}[rate], abs=1e-5)
    rules = {
        "looks": [10],
        "stop": lambda run: run.total.sum() <= 1,
        "measures": {"wins": lambda run: run.total.sum() > 5},
    }
    results = Study(two_arms(rate, rate), {"a": agents.Random()}, 29, 40_000, **rules).run()
    assert_mean(results.measures["wins"], succeeds)
    assert_mean(results.measures["trials"], treated)
    assert results.summary().loc["a", "wins_stderr"] == approx(results.measures["wins"].sem())


def test_all_results_end_where_a_repetition_stops():
    world = SCM({"X": Bernoulli(0.5), "Y": Normal(lambda X: 1e9 + X, 2)})
    bandit, looks = Bandit(world, treatment="X", outcome="Y", good="lower"), [33, 410]
    rules = {
        "stop": lambda run: run.n[0] > run.trial / 2,
        "measures": {"sd": lambda run: run.sd[1]},
    }
    study = Study(bandit, {"a": agents.Random()}, 700, 40, looks=looks, **rules)
    results, log = study.run(), study.log(repetitions=40)
    by_arm = log.groupby(["repetition", "X"])["Y"]
    assert set(results.measures["trials"]) == {33, 410, 700}
    assert results.arms["n"].tolist() == by_arm.size().tolist()
    assert results.arms["mean"].tolist() == approx(by_arm.mean().tolist(), abs=1e-5)
    assert results.measures["sd"].tolist() == approx(by_arm.std()[:, 1].tolist(), rel=1e-5)
    assert results.regret["a"].tolist() == log.groupby("repetition")["X"].sum().tolist()
    assert results.curves["regret"].iloc[-1] == approx(results.regret["a"].mean())
    assert results.simple_regret["a"].tolist() == by_arm.mean().unstack().idxmin(axis=1).tolist()
    assert len(study.trace(0).trials) == results.measures["trials"][0]


def test_a_stopping_rule_sees_only_the_outcomes_that_are_known():
    known = set()
    rules = {
        "stop": lambda run: known.add((run.trial, run.n.sum())) or run.trial == 30,
        "measures": {"all": lambda run: run.n.sum()},
    }
    results = Study(
        two_arms(), {"a": agents.Thompson()}, 50, 5, delay=12, looks=[10, 30], **rules
    ).run()
    assert (known, set(results.measures["all"])) == ({(10, 0), (30, 18)}, {30})


def test_measures_are_swept_stored_and_made_precise(tmp_path):
    sweep = Sweep(adaptive_trial.study, {"design": ["fixed", "group-sequential"]})
    results = sweep.run(out=tmp_path / "a", stderr={"reject": 0.003})
    assert (
        results.summary()["reject_stderr"].max()
        <= 0.003
        < 1e-4 * results.summary()["repetitions_run"].min() / 300
    )
    stored = load(tmp_path / "a")
    for table in ("measures", "arms", "simple_regret"):
        assert getattr(stored, table).equals(getattr(results, table))
    assert list(stored.measures)[:5] == ["design", "agent", "repetition", "trials", "reject"]


def test_a_fault_in_a_measure_keeps_what_is_stored(tmp_path):
    def study(repetitions):
        return Study(
            two_arms(),
            {"a": agents.Random()},
            15,
            repetitions,
            measures={"m": lambda run: 1 / int(run.n[0])},
        )

    before = study(10).run(out=tmp_path / "a").measures
    with pytest.raises(
        ScmsimError, match=r"(?s)measure 'm' raised ZeroDivisionError.*repetition \d.*1 / int"
    ):
        study(500_000).run(out=tmp_path / "a")
    assert study(10).run(out=tmp_path / "a").measures.equals(before)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"looks": [50, 300]}, "300 is past the horizon of 100"),
        ({"stop": lambda run: True}, "needs looks="),
        ({"looks": [5], "stop": lambda run: run.n > 2}, "It must return True or False"),
        ({"looks": [5], "stop": lambda run: None}, "returned None at trial 5 of repetition 0"),
        ({"measures": {"m": lambda run: run.mean}}, "must return one number"),
        ({"measures": {"regret": lambda run: 1}}, "cannot be called 'regret'"),
    ],
)
def test_mistakes(rules, message):
    with pytest.raises(ScmsimError, match=message):
        Study(two_arms(), {"a": agents.Random()}, 100, 3, **rules).run()


@pytest.mark.parametrize(
    ("agent", "is_exact"),
    [
        (agents.Random(), True),
        (agents.EpsilonGreedy(0.4), True),
        (agents.EXP3(), True),
        (agents.RDC(explore=agents.UCB1()), True),
        pytest.param(agents.HIRDC(explore=agents.EpsilonGreedy(0.3)), True, marks=pytest.mark.long),
        (agents.Thompson(), False),
    ],
    ids=range(6),
)
def test_propensities_are_the_chances_of_the_choices(agent, is_exact):
    """At any trial, the inverse propensity has a mean of the number of arms that are possible."""
    world = SCM(
        {"P": Bernoulli(0.5), "X": Categorical([1, 0, 0]), "Y": Bernoulli(lambda X: 0.4 + X / 10)}
    )
    bandit = Bandit(world, treatment="X", outcome="Y", intents=["P"], allowed={2: lambda P: P})
    log = Study(bandit, {"a": agent}, 12).log(repetitions=300)
    assert set(log["exact_propensity"]) == {is_exact}
    if isinstance(agent, agents.RDC):
        assert set(log["propensity"]) == {1 / 3, 1 / 2, 1}
    else:
        assert_mean(1 / log["propensity"] - log["P"], 2)


@pytest.mark.parametrize(
    "agent", [agents.EpsilonGreedy(0.2), agents.Thompson()], ids=["greedy", "ts"]
)
def test_a_log_feeds_the_analyses(agent):
    world = SCM(
        {
            "C": Bernoulli(0.5),
            "X": Bernoulli(0.5),
            "Y": Bernoulli(lambda X, C: 0.3 + 0.2 * X + 0.3 * C),
        }
    )
    log = Study(Bandit(world, treatment="X", outcome="Y", context=["C"]), {"a": agent}, 3000).log()
    roles = {"treatment": "X", "outcome": "Y", "propensity": "propensity"}
    value = evaluate_policy(log, {"a": 0}, **roles, context=["C"]).table.iloc[0, :3]
    for (estimate, low, high), truth in ((value, 0.45), (audit(log, **roles).average_effect, 0.2)):
        assert abs(estimate - truth) < SIGMAS * (high - low) / 3.92


@pytest.mark.parametrize("horizon", [40, 1000])
def test_the_curve_of_optimal_choices_counts_only_repetitions_that_still_run(horizon):
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.4 + 0.2 * X)})
    ruled = {"looks": [12, 23], "stop": lambda run: run.total.sum() % 2 == 0}
    bandit = Bandit(world, treatment="X", outcome="Y")
    curves = Study(bandit, {"a": agents.Random()}, horizon, 4000, **ruled).run().curves
    assert (abs(curves["optimal_rate"] - 0.5) < SIGMAS * curves["optimal_stderr"]).all()
    choices = 4000 / 4 * max(1, horizon // 200)
    assert curves["optimal_stderr"].iloc[-1] == approx(0.5 / choices**0.5, rel=0.1)
