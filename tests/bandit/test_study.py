import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean
from pytest import approx
from scipy import stats
from scmsim.scenarios.confounded_physicians import RECOVERY

from scmsim import SCM, Agent, Bandit, Bernoulli, Categorical, Normal, ScmsimError, Study
from scmsim.agents import RDC, Follow, Oracle, Random, Thompson
from scmsim.scenarios import greedy_casino
from scmsim.trial import Records, toolkit


@pytest.fixture(scope="module")
def bandit(physicians):
    return Bandit(physicians, treatment="X", outcome="Y", intents=["P1", "P2"])


@pytest.fixture(scope="module")
def results(bandit):
    agents = {"ts": Thompson(), "rdc": RDC("P2"), "random": Random(), "follow": Follow("P2")}
    return Study(bandit, agents, horizon=3000, repetitions=300).run(threads=1)


def test_the_loop_equals_regret_worked_out_from_a_sample(physicians, bandit):
    horizon = 300_001  # Several blocks, and checkpoints that do not divide it.
    found = Study(bandit, {"follow": Follow("P2")}, horizon, 1, seed=5).run()
    units = physicians.do(X=lambda P2: P2).sample(horizon, 5, include_latent=True)
    best = RECOVERY.max(axis=0)[units.S, units.R]
    gaps = best - RECOVERY[units.X, units.S, units.R]
    np.testing.assert_allclose(found.curves["regret"], gaps.cumsum()[found.curves["trial"] - 1])
    summary = found.summary().loc["follow"]
    assert summary["realized_regret"] == approx((best - units.Y).sum())
    assert summary["optimal_rate"] == approx((gaps == 0).mean())


def test_known_regrets(results):
    assert_mean(results.regret["random"], 3000 * 0.075)
    assert_mean(results.regret["follow"], 3000 * 0.1)
    assert_mean(results.regret["rdc"] - results.realized_regret["rdc"], 0)


def test_curves_end_at_the_summary(results):
    last = results.curves.groupby("agent", sort=False).last()
    np.testing.assert_allclose(last[["regret", "stderr"]], results.summary()[["regret", "stderr"]])


def test_threads_other_agents_and_more_repetitions_change_nothing(bandit, results):
    again = Study(bandit, {"oracle": Oracle(), "rdc": RDC("P2")}, 3000, 300).run(threads=3)
    assert again.regret["rdc"].equals(results.regret["rdc"])
    ours, theirs = (
        r.curves.query("agent == 'rdc'").reset_index(drop=True) for r in (again, results)
    )
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    fewer = Study(bandit, {"rdc": RDC("P2")}, 3000, 7).run()
    assert fewer.regret["rdc"].equals(results.regret["rdc"][:7])


def test_comparisons_equal_scipys(results):
    paired = stats.ttest_rel(results.regret["ts"], results.regret["random"])
    found = results.compare("ts", "random")
    assert found[["t", "p_value", "low", "high"]].tolist() == approx(
        [*paired, *paired.confidence_interval()]
    )
    apart = stats.ttest_ind(results.realized_regret["ts"], results.realized_regret["rdc"])
    found = results.compare("ts", "rdc", paired=False, realized=True)
    assert found[["t", "p_value", "df"]].tolist() == approx([*apart, 598])


def test_the_plot_draws_the_curves(results, tmp_path):
    figure = results.plot(tmp_path / "regret.png")
    assert figure.axes[0].lines[1].get_ydata()[-1] == approx(results.regret["rdc"].mean())
    assert (tmp_path / "regret.png").stat().st_size > 10_000


@pytest.mark.parametrize(("yardstick", "per_trial"), [("seen", 0.05), ("fixed", 0.025)])
def test_other_yardsticks(physicians, yardstick, per_trial):
    bandit = Bandit(physicians, treatment="X", outcome="Y", intents=["P2"], yardstick=yardstick)
    assert_mean(Study(bandit, {"a": Follow()}, 1000, 200).run().regret["a"], 1000 * per_trial)


def test_a_state_that_agents_can_see_past_is_noted(physicians):
    bandit = Bandit(physicians, treatment="X", outcome="Y", intents=["P2"], state=["R"])
    assert "realized_regret" in Study(bandit, {"a": Follow()}, 10, 2).run().notes[0]


def test_labels_as_arms_and_outcomes():
    world = SCM(
        {
            "drug": Categorical([0.2, 0.3, 0.5], ["c", "a", "b"]),
            "doctor": lambda: "a",
            "result": lambda drug: "well" if drug == "a" else "ill",
        }
    )
    bandit = Bandit(world, treatment="drug", outcome="result", intents=["doctor"], good="well")
    regret = Study(bandit, {"follow": Follow(), "random": Random()}, 300, 100).run().regret
    assert (regret["follow"] == 0).all()
    assert_mean(regret["random"], 200)


class Threshold(Agent):
    @staticmethod
    def choose(state, seen, rng):
        return int(seen.features[0] > 0), None


def test_a_continuous_context_is_binned_or_read_as_it_is():
    world = SCM({"age": Normal(0, 1), "X": Bernoulli(0.5), "Y": Normal(lambda X, age: X * age, 1)})
    agents = {"binned": Thompson(), "blind": Thompson(context=()), "own": Threshold()}
    bandit = Bandit(world, treatment="X", outcome="Y", context=["age"])
    regret = Study(bandit, agents, 2000, 40).run().regret
    assert (regret["own"] == 0).all()
    assert_mean(regret["blind"], 2000 * stats.norm.pdf(0))
    assert regret["binned"].mean() + SIGMAS * regret["binned"].sem() < regret["blind"].mean() / 6


def test_memory_does_not_grow_with_the_horizon(bandit):
    peaks = []
    for horizon in (200_000, 200_000, 20_000_000):
        tracemalloc.start()
        Study(bandit, {"ts": Thompson()}, horizon, 2).run(threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


ENDLESS = """
from scmsim import *
world = SCM({"X": Bernoulli(0.5), "Y": lambda X: X})
bandit = Bandit(world, treatment="X", outcome="Y")
Study(bandit, {"ts": agents.Thompson()}, 10, 1).run()
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(2.5, print, ["running"], {"flush": True}).start()
Study(bandit, {"ts": agents.Thompson()}, 10**10, 100).run(threads=%d)
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_run_that_would_take_hours(threads):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS % threads], **pipes) as process:
        try:
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert "KeyboardInterrupt" in errors
    assert "Running" not in errors  # A pipe gets no progress bar.


class NoSuchArm(Agent):
    @staticmethod
    def choose(state, seen, rng):
        return 2, None


class OutOfRange(Agent):
    def state(self, problem):
        return {"counts": np.zeros(1)}

    @staticmethod
    def choose(state, seen, rng):
        return int(state.counts[3]), None


class Misspelt(OutOfRange):
    @staticmethod
    def choose(state, seen, rng):
        return int(state.cuonts[0]), None


class Subscripted(OutOfRange):
    @staticmethod
    def choose(state, seen, rng):
        return int(state["counts"][0]), None


class Counting(Random):
    def state(self, problem):
        return {**super().state(problem), "trials": 0}

    @staticmethod
    def learn(state, seen, arm, memo, outcome):
        state.trials += 1


class AsGenerator(Agent):
    @staticmethod
    def choose(state, seen, rng):
        return rng.integers(2), None


class OneIntent(Agent):
    @staticmethod
    def choose(state, seen, rng):
        return seen.intent, None


class Crowded(Agent):
    def state(self, problem):
        return {"index": toolkit.new_index(1)}

    @staticmethod
    def choose(state, seen, rng):
        return 0, toolkit.find_row(state.index, seen.key)[0]


class MislaidPrior(NoSuchArm):
    def __init__(self):
        self.prior = Records(greedy_casino.study().bandit, experimental=5)


class Unseeded(Agent):
    @staticmethod
    def choose(state, seen, rng):
        return np.random.randint(2), None


class NotStatic(Agent):
    def choose(self, state, seen, rng):
        return 0, None


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (NoSuchArm(), "chose arm 2"),
        (OutOfRange(), "IndexError"),
        (Misspelt(), r"(?s)test_study.py, line \d+.*cuonts"),
        (Subscripted(), r"Write state\.counts"),
        (Counting(), r"np\.zeros\(1\), and change state\.trials\[0\]"),
        (AsGenerator(), r"Pass it to scmsim\.draw"),
        (OneIntent(), "seen has context, intents"),
        (Crowded(), r"new_index\(capacity\)"),
        (MislaidPrior(), r"self\.calibration, and not self\.prior"),
        (Unseeded(), "scmsim.draw"),
        (NotStatic(), "@staticmethod"),
        (Thompson, r"Call it: Thompson\(\)"),
        (RDC("P3"), "'P3' is not an actor"),
        (Thompson(context=["S"]), "context variable 'S'"),
    ],
)
def test_mistakes_name_the_agent(bandit, agent, message):
    with pytest.raises(ScmsimError, match=message) as caught:
        Study(bandit, {"mine": agent}, 10, 2).run()
    assert "'mine'" in str(caught.value)


@pytest.mark.parametrize("arguments", [({},), ({"a": Random()}, 0), ({"a": Random()}, 10, 2.5)])
def test_a_senseless_study_is_refused(bandit, arguments):
    with pytest.raises(ScmsimError):
        Study(bandit, *arguments)
