import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numba.core import event

import scmsim
from scmsim import SCM, Agent, Bandit, Bernoulli, ScmsimError, ScmsimWarning, Study, Sweep
from scmsim.agents import Random, Thompson

ARM = 0


def make_study(gap=0.2, base=0.4, horizon=60, seed=0):
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: base + gap * X)})
    agents = {"ts": Thompson(), "random": Random()}
    return Study(Bandit(world, treatment="X", outcome="Y"), agents, horizon, 40, seed)


class Fixed(Agent):
    def __init__(self, arm):
        self.arm = arm

    def state(self, problem):
        return {"arm": self.arm}

    @staticmethod
    def choose(state, seen, rng):
        return state.arm, None


def test_each_cell_is_its_own_study():
    results = Sweep(make_study, {"gap": np.array([0.1, 0.3]), "horizon": range(50, 52)}).run()
    assert len(results.summary()) == 8
    for (gap, horizon), rows in results.regret.groupby(["gap", "horizon"]):
        alone = make_study(gap, horizon=horizon).run()
        assert rows.pivot(index="repetition", columns="agent", values="regret")[
            ["ts", "random"]
        ].equals(alone.regret)
        assert results.cell(gap=gap, horizon=horizon).curves.equals(alone.curves)
    assert len(results.curves) == 2 * 2 * 101


@pytest.mark.parametrize("seed", [0, None])
def test_cells_share_random_numbers(seed):
    results = Sweep(partial(make_study, seed=seed), [{"gap": 0.4}, {"base": 0.1}]).run()
    wide, narrow = (results.cell(gap=gap).regret["random"] for gap in (0.4, 0.2))
    np.testing.assert_allclose(wide, 2 * narrow)


def test_numbers_compile_nothing():
    def with_arm(gap, arm):
        return Study(make_study(gap).bandit, {"ts": Thompson(), "own": Fixed(arm)}, 50, 5)

    with_arm(0.01, 0).run()
    with event.install_recorder("numba:compile") as compiled:
        results = Sweep(with_arm, {"gap": [0.1, 0.2], "arm": [0, 1]}).run()
    assert not compiled.buffer
    assert results.summary().query("agent == 'own'")["regret"].tolist() == pytest.approx(
        [5, 0, 10, 0]
    )


def test_a_global_that_changes_between_cells():
    class Reads(Agent):
        @staticmethod
        def choose(state, seen, rng):
            return ARM, None

    def setting(arm):
        global ARM
        ARM = arm
        return Study(make_study().bandit, {"reads": Reads()}, 50, 2)

    assert Sweep(setting, {"arm": [0, 1]}).run().summary()["regret"].tolist() == pytest.approx(
        [10, 0]
    )


def test_a_failing_cell_costs_no_other(tmp_path):
    broken = {"build", "run"}

    def fragile(kind):
        study = make_study(1 / (kind not in broken - {"run"}) / 5)
        return Study(study.bandit, {"own": Fixed(7 if kind in broken else 0)}, 50, 5)

    sweep = Sweep(fragile, {"kind": ["build", "run", "sound"]})
    with pytest.warns(ScmsimWarning, match="At kind=build: ZeroDivisionError"):
        results = sweep.run(out=tmp_path)
    with pytest.warns(ScmsimWarning, match="2 of its 3 cells"):
        loaded = scmsim.load(tmp_path)
    for found in (results, loaded):
        assert found.summary()["kind"].tolist() == ["sound"]
        assert "chose arm 7" in found.failures.set_index("kind")["failure"]["run"]
    broken.clear()
    assert sweep.run(out=tmp_path).failures.empty
    assert len(scmsim.load(tmp_path).summary()) == 3


def test_a_target_precision():
    results = Sweep(make_study, {"gap": [0.05, 0.5]}).run(stderr=0.05)
    assert (results.summary()["stderr"] <= 0.05).all()
    counts = [len(results.cell(gap=gap).regret) for gap in (0.05, 0.5)]
    # Random's regret is gap × Binomial(60, 1/2).
    assert counts[0] < 400 < 0.5**2 * 15 / 0.05**2 * 0.8 < counts[1] < 2500
    with pytest.warns(ScmsimWarning, match="raise max_repetitions"):
        assert len(make_study().run(stderr=1e-6, max_repetitions=500).regret) == 500


def test_reports_keep_text_as_text(tmp_path):
    def named(name, gap):
        return Study(make_study(gap).bandit, {"<b>$a": Thompson(), "b": Random()}, 20, 5)

    results = Sweep(named, {"name": ["<script>$x^", None], "gap": [0.1, 0.2]}).run()
    for found in (results, results.cell(name=None, gap=0.1)):
        found.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert "<script>" not in page
        assert "&lt;b&gt;$a" in page
        assert "Paired comparisons" in page
        assert page.count("<img") == page.count('src="data:image/png') >= 2


def test_a_report_bounds_a_p_value_that_underflows(tmp_path):
    plan = make_study(gap=0.5)
    results = Study(plan.bandit, plan.agents, 1000, 1000).run()
    assert results.compare("random", "ts")["p_value"] == 0
    results.report(tmp_path / "report.html")
    assert "&lt; 1e-15" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Sweep(make_study, {"gapp": [1]}), "Did you mean 'gap'"),
        (lambda: Sweep(make_study, {"gap": 0.1}), "list of values for 'gap'"),
        (lambda: Sweep(make_study, {"gap": []}), "no value for 'gap'"),
        (lambda: Sweep(make_study, {}), "grid="),
        (lambda: Sweep(make_study, {"gap": [0, 0.0]}), "Two cells"),
        (lambda: Sweep(make_study, {"gap": range(10**12)}), "at most 10,000 cells"),
        (lambda: Sweep(lambda a, b: 0, {"a": [1]}), "value for 'b'"),
        (lambda: Sweep(lambda agent: 0, {"agent": [1]}), "Rename"),
        (lambda: Sweep(make_study, {"horizon": [0]}).run(), "horizon must be at least 1"),
        (lambda: Sweep(lambda a: 3, {"a": [1]}).run(), "must return a Study"),
        (lambda: make_study().run(stderr=0), "target above 0"),
        (lambda: make_study().run(executor=4), "Executor"),
        (
            lambda: Study(make_study().bandit, dict.fromkeys("abcdef", Random()), 9, 10**7).run(),
            "fit in memory",
        ),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ScmsimError, match=message):
        attempt()


@pytest.mark.filterwarnings("ignore::scmsim.ScmsimWarning")
def test_the_command_line(command):
    Path("mine.py").write_text(Path(__file__).read_text() + "\nstudy = make_study\n")
    words = ["run", "mine.py", "--set", "base=0.1", "--sweep", "seed=0,1", "--out", "o", "--json"]
    status, printed, errors = command(*words, "--sweep", "gap=0.1,2", "--repetitions", 7)
    assert status == 2
    assert "At seed=1, gap=2: mine.py, line" in errors
    first = json.loads(printed)["cells"][0]
    expected = make_study(0.1, 0.1).run().regret["ts"][:7].mean()
    assert (first["parameters"], first["summary"]["ts"]["regret"]) == (
        {"seed": 0, "gap": 0.1},
        expected,
    )
    assert pd.read_csv("o/summary.csv")["seed"].tolist() == [0, 0, 1, 1]
    assert command("report", "o")[0] == 0
    assert "base=0.1" in Path("o/report.html").read_text()
    words[3] = "base=0.2"
    assert "base was 0.1 and is 0.2" in command(*words, "--sweep", "gap=0.1")[2]
    for sweep, message in (("gapp=1", "'gap'"), ("gap=0,04", "0,0.04"), ("gap=a,b", "a number")):
        status, _, errors = command("run", "mine.py", "--sweep", sweep)
        assert (status, message in errors) == (2, True)
