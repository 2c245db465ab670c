"""Designs, and agents that stop themselves: the mechanism."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean
from open_loop_bandits import two_arms
from pytest import approx
from scipy import stats

from scmsim import (
    SCM,
    AdaptiveDesign,
    Agent,
    Bandit,
    Bernoulli,
    Categorical,
    Clock,
    Normal,
    PythonAgent,
    Recommender,
    ScmsimError,
    Stop,
    Study,
    Sweep,
    agents,
    load,
)
from scmsim.bandit import stop_with
from scmsim.bandit.supply import Supply
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Kernel

WORLD = SCM(
    {
        "C": Bernoulli(0.3),
        "X": Categorical([0.5, 0.3, 0.2], ["a", "b", "c"]),
        "Y": Normal(lambda X, C: 50 + (X == "b") + C, 2),
    }
)
THREE = Bandit(WORLD, treatment="X", outcome="Y", context=["C"], good="lower")


class By(AdaptiveDesign):
    def __init__(self, function, looks=(20, 40), **settings):
        super().__init__(looks, **settings)
        self.function = function

    def decide(self, run):
        return self.function(run)


class DropTheLoser(AdaptiveDesign):
    looks = (30, 60)

    def decide(self, run):
        if run.trial == 30:
            return run.mean < run.mean.max()
        if run.is_over or np.ptp(run.mean) > 1.5:
            return Stop("late" if run.is_over else "early", arm=run.mean.argmin())
        return None


class Simon(AdaptiveDesign):
    looks = (10,)

    def decide(self, run):
        if run.trial == 10:
            return Stop("futile") if run.total.sum() <= 1 else None
        return Stop("promising") if run.total.sum() > 5 else None


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_simons_design_has_its_exact_chances(rate):
    first = stats.binom.pmf(np.arange(2, 11), 10, rate)
    found = Study(two_arms(rate, rate), {"a": Simon()}, 29, 20_000).run().measures
    assert_mean(found["reason"] == "promising", first @ stats.binom.sf(5 - np.r_[2:11], 19, rate))
    assert_mean(found["reason"] == "futile", 1 - first.sum())
    assert_mean(found["trials"], 10 + 19 * first.sum())


@pytest.mark.parametrize("delay", [0, 7])
def test_every_result_follows_from_the_log(delay):
    study = Study(THREE, {"a": DropTheLoser()}, 100, 60, delay=delay)
    results, log = study.run(), study.log(repetitions=60)
    for (_, rows), found in zip(
        log.groupby("repetition"), results.measures.itertuples(), strict=True
    ):
        first, second, last = (
            rows[:known].groupby("X", observed=False)["Y"].mean()
            for known in (30 - delay, 60 - delay, 100)
        )
        assert first.idxmax() not in set(rows["X"][30:])
        assert rows["propensity"].tolist() == approx([1 / 3] * 30 + [0.5] * (len(rows) - 30))
        expected = (60, "early", second) if np.ptp(second) > 1.5 else (100, "late", last)
        assert (found.trials, found.reason, found.recommended) == (
            *expected[:2],
            expected[2].idxmin(),
        )
        assert len(rows) == found.trials
    assert log["exact_propensity"].all()
    assert results.regret["a"].tolist() == approx(
        (log["X"] == "b").groupby(log["repetition"]).sum().tolist()
    )
    assert results.curves["regret"].iloc[-1] == approx(results.regret["a"].mean())
    assert study.trace(3).trials["X"].tolist() == log.query("repetition == 3")["X"].tolist()

    errors = results.arms.assign(error=lambda rows: rows["mean"] - 50.3 - (rows["arm"] == "b"))
    chosen = errors.merge(results.measures).query("arm == recommended")["error"]
    row, by_arm = results.protocol().loc["a"], results.protocol(by_arm=True).loc["a"]
    assert row[["bias", "bias_stderr"]].tolist() == approx([chosen.mean(), chosen.sem()])
    assert row["early"] == (results.measures["trials"] == 60).mean()
    assert row["size_q1"] == results.measures["trials"].quantile(0.25, "lower")
    assert by_arm["bias"].tolist() == approx(errors.groupby("arm")["error"].mean().tolist())
    assert by_arm["patients"].tolist() == approx(
        (log["X"].value_counts().sort_index() / 60).tolist()
    )


@pytest.mark.parametrize(
    ("looks", "delay", "expected"),
    [
        ([20, 40], 0, [(20, 20, False), (40, 40, False), (50, 50, True)]),
        ([20, 50], 0, [(20, 20, False), (50, 50, True)]),
        ([20, 50], 25, [(20, 0, False), (50, 25, False), (50, 50, True)]),
    ],
)
def test_what_it_sees_at_each_look(looks, delay, expected):
    seen = []
    design = By(lambda run: seen.append((run.trial, run.n.sum(), run.is_over)), looks)
    found = Study(THREE, {"a": design}, 50, 1, delay=delay).run()
    assert (seen, found.measures["reason"][0]) == (expected, "horizon")


def test_each_repetition_has_its_own_memory_even_on_the_class():
    class Counts(AdaptiveDesign):
        looks = (5, 10, 15)
        seen: ClassVar = []

        def decide(self, run):
            self.seen.append(run.trial)
            return Stop() if len(self.seen) == 2 else None

    assert set(Study(THREE, {"a": Counts()}, 20, 9).run().measures["trials"]) == {10}


def test_weights_by_context_keep_to_the_allowed_arms_with_exact_propensities():
    bandit = Bandit(WORLD, treatment="X", outcome="Y", context=["C"], allowed={"c": lambda C: C})
    design = By(lambda run: [[1, 3, 4], [0, 1, 9]], [1], context=["C"])
    log = Study(bandit, {"a": design}, 4000).log()[1:]
    expected = {(0, "a"): 0.25, (0, "b"): 0.75, (1, "b"): 0.1, (1, "c"): 0.9}
    assert log.groupby(["C", "X"], observed=True)["propensity"].mean().to_dict() == approx(expected)
    for (context, arm), chance in expected.items():
        assert_mean(log["X"][log["C"] == context] == arm, chance)
    only_c = Study(bandit, {"a": By(lambda run: [0, 0, 1], [1])}, 200).log()[1:]
    assert only_c.groupby("C")["propensity"].unique().map(list).to_dict() == {0: [0.5], 1: [1]}


def test_with_a_clock_its_regret_is_against_the_best_arm_at_the_time():
    world = SCM(
        {"t": Clock(), "X": Bernoulli(0.5), "Y": Bernoulli(lambda X, t: 1.0 * (X == (t >= 30)))}
    )
    bandit = Bandit(world, treatment="X", outcome="Y")
    results = Study(bandit, {"a": By(lambda run: [1, 0], [1])}, 50, 3).run()
    assert results.regret["a"].between(20, 22).all()
    assert "bias" not in results.protocol()


class UntilThreeWins(PythonAgent):
    wins = 0

    def choose(self, seen):
        return Stop("won", arm=1) if self.wins >= 3 else 1

    def learn(self, seen, arm, outcome):
        self.wins += outcome


class CompiledUntilThreeWins(Agent):
    reasons = ("lost", "won")

    def state(self, problem):
        return {"wins": np.zeros(1)}

    @staticmethod
    def choose(state, seen, rng):
        return stop_with(1, 1) if state.wins[0] >= 3 else 1, None

    @staticmethod
    def learn(state, seen, arm, memo, outcome):
        state.wins[0] += outcome


@pytest.mark.parametrize("delay", [0, 4])
def test_an_agent_stops_itself_after_a_negative_binomial_wait(delay):
    both = {"python": UntilThreeWins(), "compiled": CompiledUntilThreeWins()}
    study = Study(two_arms(0.5, 0.05), both, 10**6, 40, delay=delay)
    results = study.run()
    plain, compiled = (rows for _, rows in results.measures.groupby("agent"))
    assert plain["trials"].tolist() == compiled["trials"].tolist()
    assert_mean(plain["trials"], 60 + delay)
    assert set(results.measures["reason"]) == {"won"}
    assert set(results.measures["recommended"]) == {1}
    assert results.regret["compiled"].tolist() == approx((0.45 * plain["trials"]).tolist())
    assert results.curves["regret"].iloc[-1] == approx(results.regret["compiled"].mean())
    assert results.summary().loc["compiled", ["lost", "won", "horizon"]].tolist() == [0, 1, 0]
    for name in both:
        short = Study(study.bandit, both, 1000, delay=delay)
        assert len(short.log(name)) == len(short.trace(0, name).trials) == plain["trials"].iloc[0]


def mixed(repetitions=300, threshold=1.0):
    players = {
        "design": DropTheLoser(),
        "ts": agents.Thompson(),
        "index": agents.GaussianThompson(),
    }

    def stop(run):
        return Stop("apart", 0) if np.ptp(run.mean) > 2 * threshold else False

    return Study(THREE, players, 100, repetitions, looks=[45, 80], stop=stop)


def test_an_agents_results_do_not_depend_on_its_company_or_on_compiling(monkeypatch):
    study = mixed(20)
    together = study.run().measures.set_index("agent")
    for name, agent in study.agents.items():
        alone = Study(THREE, {name: agent}, 100, 20, looks=study.looks, stop=study.stop)
        assert alone.run().measures.set_index("agent").equals(together.loc[name])
    monkeypatch.setattr(WITHOUT_COMPILING, "seconds", 1e9)
    monkeypatch.setattr(Kernel, "is_loaded", False)
    assert study.run().measures.set_index("agent").equals(together)


def test_late_outcomes_wait_for_their_own_repetition_across_looks():
    plain = Study(THREE, {"a": agents.Thompson()}, 90, 12, delay=11, batch=4)
    paused = Study(
        THREE, plain.agents, 90, 12, delay=11, batch=4, looks=[7, 30], stop=lambda _: False
    )
    assert paused.run().regret.equals(plain.run().regret)


def test_no_unit_is_drawn_for_a_repetition_that_has_stopped(monkeypatch):
    drawn, draw = [], Supply.draw
    monkeypatch.setattr(Supply, "draw", lambda *a: drawn.append(len(a[1]) * a[3]) or draw(*a))
    design = By(lambda run: Stop() if run.n[0] > 7 or run.trial == 40 else None)
    trials = Study(THREE, {"a": design}, 10**9, 50).run().measures["trials"]
    assert set(trials) == {20, 40}
    assert sum(drawn) <= trials.sum() + 1


def test_it_is_swept_stored_resumed_sent_away_and_reported(tmp_path):
    def sweep(repetitions):
        return Sweep(lambda early: mixed(repetitions, early), {"early": [0.5, 100]})

    sweep(30).run(out=tmp_path / "a")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        resumed = sweep(300).run(out=tmp_path / "a", executor=pool)
    for found in (load(tmp_path / "a"), sweep(300).run()):
        pd.testing.assert_frame_equal(found.measures, resumed.measures)
        pd.testing.assert_frame_equal(found.protocol(), resumed.protocol())
    summary = resumed.summary()
    assert summary["early"].unique().tolist() == [0.5, 100]
    shares = summary[["apart", "share early", "late", "horizon"]]
    assert shares.sum(axis=1).tolist() == approx([1] * 6)
    load(tmp_path / "a").report(tmp_path / "report.html")
    assert "Stopping and allocation at early=100" in (tmp_path / "report.html").read_text()
    changed = Study(THREE, {"a": By(lambda run: None)}, 50, 3)
    changed.run(out=tmp_path / "b")
    changed.agents["a"].looks = (20, 41)
    with pytest.raises(ScmsimError, match="the agent 'a' differs"):
        changed.run(out=tmp_path / "b")


def test_the_picture_has_the_stops_and_the_allocation():
    design = By(lambda run: Stop("odd") if run.trial == 40 and run.n[0] % 2 else [0, 1, 3])
    results = Study(THREE, {"a": design}, 100, 2000).run()
    stopped, allocated = results.plot_protocol().axes
    heights = stopped.collections[0].get_paths()[0].vertices
    assert heights[heights[:, 0] < 40, 1].max() == 0
    assert heights[:, 1].max() == results.summary().loc["a", "odd"]
    heights = allocated.collections[1].get_paths()[0].vertices
    assert heights[heights[:, 0] > 50, 1].max() == approx(0.25, abs=SIGMAS * 0.002)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda run: [1, 1], "a weight for each of the 3 arms"),
        (lambda run: True, "a weight for each of the 3 arms"),
        (lambda run: [[1], [1, 2], 3], "a weight for each of the 3 arms"),
        (lambda run: ["a", "b", "c"], "a weight for each of the 3 arms"),
        (lambda run: [1, -1, 1], "none negative"),
        (lambda run: [0, 0, 0], "not all 0"),
        (lambda run: [1, np.nan, 1], "must be finite"),
        (lambda run: Stop("done", arm=3), "numbered from 0 to 2"),
        (lambda run: Stop("done", arm="b"), "numbered from 0 to 2"),
        (lambda run: run.averages, "run.averages"),
        (lambda run: Stop(1), "word for its reason"),
    ],
)
def test_a_mistake_names_the_repetition_and_the_look(function, message):
    with pytest.raises(ScmsimError, match="at trial 20 of repetition 0") as raised:
        Study(THREE, {"a": By(function)}, 50, 3).run()
    assert message in str(raised.value)


def test_a_late_mistake_keeps_what_is_stored(tmp_path):
    def study(repetitions):
        return Study(two_arms(), {"a": By(lambda run: run.n * [1, 0], [14])}, 20, repetitions)

    before = study(10).run(out=tmp_path).measures
    with pytest.raises(ScmsimError, match="not all 0"):
        study(10**6).run(out=tmp_path)
    assert study(10).run(out=tmp_path).measures.equals(before)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (By(lambda run: None, [70]), "70 is past the horizon"),
        (AdaptiveDesign([5]), "needs a method decide"),
        (By(lambda run: Stop("regret")), "cannot be 'regret'"),
        (By(lambda run: None, context=["Y"]), "context variable"),
        (type("Mute", (CompiledUntilThreeWins,), {"reasons": ()})(), "List them"),
    ],
)
def test_other_mistakes(agent, message):
    with pytest.raises(ScmsimError, match=message):
        Study(two_arms(), {"a": agent}, 50, 3).run()


def test_only_a_study_can_end_early():
    with pytest.raises(ScmsimError, match="played only in a Study"):
        Recommender(DropTheLoser(), arms=[0, 1])
    eager = UntilThreeWins()
    eager.wins = 3
    with pytest.raises(ScmsimError, match="stopped itself"):
        Recommender(eager, arms=[0, 1]).recommend()
