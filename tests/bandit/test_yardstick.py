"""Regret is right where the arms' means must be estimated, and the results say that they were."""

import json

import pytest
from checks import SIGMAS
from pytest import approx
from scipy import stats

from scmsim import SCM, Bandit, Bernoulli, Linear, Normal, Study, load
from scmsim.agents import Random

HORIZON = 200


def played(equations, out=None, **settings):
    world = SCM({"C": Normal(0, 1), "X": Bernoulli(0.5)} | equations)
    bandit = Bandit(world, treatment="X", outcome="Y", context=["C"], **settings)
    return Study(bandit, {"random": Random()}, HORIZON, 100).run(out=out)


def rare_harm(cut, loss):
    return {"M": Normal(lambda X: 3.0 * X, 1), "Y": lambda X, M, C: C + X - loss * (M > cut)}


@pytest.mark.parametrize(("cut", "loss"), [(6, 2000), (8, 1e7)])
def test_a_rare_large_harm_counts(cut, loss):
    gap = abs(1 - loss * (stats.norm.sf(cut - 3) - stats.norm.sf(cut)))
    row = played(rare_harm(cut, loss)).summary().loc["random"]
    assert 0 < row["yardstick_error"] < 0.05 * gap * HORIZON
    assert abs(row["regret"] - gap * HORIZON / 2) < SIGMAS * row["stderr"] + row["yardstick_error"]


def test_the_yardstick_is_named_and_stored(tmp_path):
    results = played(rare_harm(6, 2000), out=tmp_path / "study")
    assert "the best arm given each unit's state" in repr(results)
    assert "estimated" in repr(results)
    assert json.loads((tmp_path / "study/manifest.json").read_text())["version"] == 3
    again = load(tmp_path / "study").summary()
    assert again.equals(results.summary())
    assert again.attrs == {"yardstick": "state"}


def test_a_deep_chain_of_linear_mediators_is_exact():
    chain, effects = (
        {"M0": Normal(Linear({"X": 1, "C": 1}), 1), "M1": Normal(Linear({"M0": 1}), 1)},
        [1, 1],
    )
    for i in range(2, 600):
        chain[f"M{i}"] = Normal(Linear({f"M{i - 1}": 0.7, f"M{i - 2}": 0.299}), 1)
        effects.append(0.7 * effects[-1] + 0.299 * effects[-2])
    results = played(chain | {"Y": Normal(Linear({"M599": 1}), 1)})
    row = results.summary().loc["random"]
    assert "yardstick_error" not in row
    assert "is exact" in repr(results)
    assert row["regret"] == approx(effects[-1] * HORIZON * (1 - row["optimal_rate"]))
