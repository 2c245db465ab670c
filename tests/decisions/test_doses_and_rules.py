"""Doses from a range, and arms that are rules."""

import math

import numpy as np
import pytest
from checks import SIGMAS, assert_mean
from pytest import approx
from scipy import integrate

import scmsim
from scmsim import (
    SCM,
    Agent,
    Bandit,
    Bernoulli,
    Between,
    Categorical,
    Clock,
    Normal,
    PythonAgent,
    ScmsimError,
    Shared,
    Study,
    Uniform,
)
from scmsim.agents import GPUCB, Random, Thompson
from scmsim.scenarios import toy_dose


class Fixed(PythonAgent):
    def __init__(self, dose):
        self.dose = dose

    def choose(self, seen):
        return self.dose(seen.values) if callable(self.dose) else self.dose


def test_the_toy_model():
    def mean(z):
        return math.cos(z) - math.exp(-z / 20)

    study = toy_dose.study()
    results = Study(study.bandit, study.agents | {"fixed": Fixed(1.0)}, 1000, 20).run()
    assert results.regret["fixed"].mean() / 1000 == approx(mean(1) + 2.1718, abs=1e-4)
    assert_mean(results.regret["Random"] / 1000, integrate.quad(mean, -5, 20)[0] / 25 + 2.171806)
    assert results.regret["GPUCB"].mean() < results.regret["Random"].mean() / 5
    assert 0 < results.summary()["yardstick_error"].max() < 1e-3


def peaked(need):
    mean = Normal(lambda dose, need: 1 - abs(dose - need % 10), 1)
    return SCM({"need": need, "dose": Uniform(0, 10), "Y": mean})


@pytest.mark.parametrize(
    "need", [Uniform(0, 10), Categorical([0.5, 0.5], [2.123, 7.5]), Shared(Uniform(0, 10)), Clock()]
)
def test_regret_is_against_the_best_dose_for_that_unit(need):
    bandit = Bandit(
        peaked(need), treatment="dose", outcome="Y", context=["need"], arms=Between(0, 10)
    )
    study = Study(bandit, {"half": Fixed(5), "right": Fixed(lambda seen: seen["need"] % 10)}, 60, 3)
    results, trials = study.run(), study.trace(2, "half").trials
    assert results.regret["half"][2] == approx(abs(trials["need"] % 10 - 5).sum(), abs=0.01)
    assert (results.regret["right"].max(), results.summary()["optimal_rate"]["right"]) == (0, 1)


def test_a_narrow_peak_is_found_and_a_mediator_averaged_over():
    spike = Normal(lambda dose, C: dose / 10 + 3 * math.exp(-((dose - 2.1 - C) ** 2) * 2000), 1)
    world = SCM({"C": Uniform(0, 1), "dose": Uniform(0, 1), "Y": spike})
    bandit = Bandit(world, treatment="dose", outcome="Y", arms=Between(0, 10))
    assert_mean(Study(bandit, {"a": Fixed(0)}, 50, 10).run().regret["a"] / 50, 3.26)
    world = SCM(
        {"dose": Uniform(0, 1), "M": Normal(lambda dose: dose, 1), "Y": lambda M: -((M - 3) ** 2)}
    )
    bandit = Bandit(world, treatment="dose", outcome="Y", arms=Between(0, 10))
    row = Study(bandit, {"a": Fixed(1)}, 10, 2).run().summary().loc["a"]
    assert abs(row["regret"] - 40) < SIGMAS * row["yardstick_error"] + 1e-6


def test_gp_ucb_plays_the_largest_bound_of_a_gaussian_process():
    log, grid = Study(toy_dose.study().bandit, {"a": GPUCB()}, 40).log(), np.linspace(-5, 20, 128)

    def kernel(a, b):
        return np.exp(-0.5 * (np.subtract.outer(a, b) / 1.25) ** 2)

    for t in range(2, 40):
        z, y = log["Z"][:t].to_numpy(), -log["Y"][:t].to_numpy()
        weights = np.linalg.solve(kernel(z, z) + np.eye(t), kernel(z, grid))
        variance = (1 - (weights * kernel(z, grid)).sum(axis=0)) * y.var(ddof=1)
        bounds = (y - y.mean()) @ weights + np.sqrt(2 * math.log(2 + t) * variance)
        assert bounds[grid == log["Z"][t]] == approx(bounds.max())


class Overdose(Agent):
    plays = ("doses",)

    @staticmethod
    def choose(state, seen, rng):
        return 20.5, None


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Fixed(-5.1), "chose -5.1 for 'Z' at trial 1.*from -5 to 20"),
        (Fixed(math.nan), "chose nan"),
        (Overdose(), "chose 20.5"),
        (Thompson(), "not a dose"),
    ],
)
def test_a_dose_outside_its_range(agent, message):
    with pytest.raises(ScmsimError, match=message):
        Study(toy_dose.study().bandit, {"a": agent}, 10, 2).run()


def test_doses_are_stored_and_have_an_environment(tmp_path):
    bandit = toy_dose.study().bandit
    results = Study(bandit, {"a": GPUCB()}, 30, 4).run(out=tmp_path)
    assert scmsim.load(tmp_path).summary().equals(results.summary())
    env = bandit.environment()
    env.reset(seed=0)
    assert env.step(np.array([-3.2]))[4]["regret"] == approx(0, abs=1e-4)
    with pytest.raises(ScmsimError, match="two finite ends"):
        Bandit(bandit.world, treatment="Z", outcome="Y", arms=Between(low=0))


WARD = SCM(
    {
        "age": Uniform(20, 100),
        "old": lambda age: age > 60,
        "X": Bernoulli(0.5),
        "Z": Bernoulli(0.1),
        "Y": Bernoulli(lambda X, Z, old: 0.2 + 0.4 * (X == old) + 0.2 * Z),
    }
)
ARMS = {
    "by age": {"X": lambda age: age > 60},
    "coin": {"Z": Bernoulli(0.5)},
    "both": {"X": 1, "Z": 1},
}


def test_an_arm_may_be_any_intervention(tmp_path):
    def study(arms):
        return Study(
            Bandit(WARD, treatment=["X", "Z"], outcome="Y", arms=arms), {"a": Random()}, 300, 50
        )

    summary = study(ARMS).run(out=tmp_path).summary().loc["a"]
    assert (
        abs(summary["regret"] - 300 * 0.14 / 3)
        < SIGMAS * summary["stderr"] + summary["yardstick_error"]
    )
    ruled = study(ARMS).log().query("arm == 'by age'")
    assert (ruled["X"] == (ruled["age"] > 60)).all()
    with pytest.raises(ScmsimError, match="interventions differs"):
        study(ARMS | {"by age": {"X": lambda age: age > 70}}).run(out=tmp_path)
    with pytest.raises(ScmsimError, match="needs a name"):
        study(list(ARMS.values()))


def test_what_a_rule_reads_is_part_of_the_state():
    world = SCM({"C": Bernoulli(0.5), "X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.2 + 0.6 * X)})
    arms = {"same": {"X": lambda C: C}, "other": {"X": lambda C: 1 - C}}
    bandit = Bandit(world, treatment="X", outcome="Y", arms=arms, context=["C"], yardstick="seen")
    results = Study(bandit, {"a": Random()}, 100, 100).run()
    assert_mean(results.regret["a"], 30)
    assert_mean(results.realized_regret["a"], 30)
