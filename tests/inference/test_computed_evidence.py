"""Evidence on a value that an equation computes, against closed forms and plain sampling."""

import math
from collections import Counter

import hostile
import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean, long_if
from pytest import approx
from scipy import special, stats

from scmsim import (
    SCM,
    Bernoulli,
    Between,
    Exponential,
    Linear,
    LogNormal,
    Normal,
    ScmsimError,
    ScmsimWarning,
    Uniform,
)

pdf = stats.norm.pdf


def of_x(equation):
    return SCM({"X": Normal(0, 1), "Y": equation})


def share(first, *others):
    return first / (first + sum(others))


ARMS = {"A": Bernoulli(0.3), "Y0": Normal(0, 1), "Y1": Normal(1, 2)}
TIMES = {"T": Exponential(0.2), "C": Exponential(0.3)}
WORLDS = {
    "switch": SCM(ARMS | {"Y": lambda A, Y0, Y1: A * Y1 + (1 - A) * Y0}),
    "branch": SCM(ARMS | {"Y": lambda A, Y0, Y1: Y1 if A else Y0}),
    "censored": SCM(TIMES | {"Y": lambda T, C: min(T, C), "D": lambda T, C: T <= C}),
    "follow-up": SCM(TIMES | {"Y": lambda T, C: min(T, C, 4.0), "D": lambda T, Y: T == Y}),
    "the later": SCM(ARMS | {"Y": lambda Y0, Y1: max(Y0, Y1), "D": lambda Y0, Y1: Y0 > Y1}),
    "cap": SCM({"T": Exponential(0.2), "Y": lambda T: min(T, 5.0)}),
    "clip": of_x(lambda X: np.clip(X, -1.0, 0.5)),
    "inflated": SCM({"B": Bernoulli(0.3), "G": Normal(0, 1), "Y": lambda B, G: B * G}),
    "square": of_x(lambda X: (X - 0.5) ** 2),
    "wave": of_x(lambda X: math.sin(X)),
    "jump": SCM({"X": Normal(0, 1), "A": lambda X: int(X > 0), "Y": lambda X, A: X - 0.2 * A}),
    "staircase": of_x(lambda X: 0.1 * math.floor(10 * X)),
    "rounded": of_x(lambda X: round(X, 1)),
    "logistic": of_x(lambda X: special.expit(2 * X)),
    "edge": SCM({"Z": Bernoulli(0.5), "U": Uniform(0, lambda Z: 1 + Z), "Y": lambda U: 2 * U}),
    "no spread": SCM({"Z": Bernoulli(0.5), "Y": Normal(0, lambda Z: Z)}),
    "clock": SCM({"T": Normal(1.7e9, 1e6), "K": Bernoulli(0.5), "Y": lambda T, K: T + 600 * K}),
}
TURNS = np.add.outer([math.pi / 6, 5 * math.pi / 6], 2 * math.pi * np.arange(-2, 3)).ravel()


@pytest.mark.parametrize(
    ("world", "of", "given", "right"),
    [
        ("switch", "A", {"Y": 0.5}, share(0.3 * pdf(0.5, 1, 2), 0.7 * pdf(0.5))),
        ("branch", "A", {"Y": -3.0}, share(0.3 * pdf(-3, 1, 2), 0.7 * pdf(-3))),
        ("censored", "D", {"Y": 1.0}, 0.4),
        ("censored", "T", {"Y": 2.0, "D": 0}, 7),
        ("follow-up", "D", {"Y": 1.0}, 0.4),
        ("follow-up", "T", {"Y": 4.0}, 9),
        ("the later", "D", {"Y": 1.0}, share(pdf(1) / 2, pdf(1, 1, 2) * stats.norm.cdf(1))),
        ("cap", "T", {"Y": 5.0}, 10),
        ("cap", "T", {"Y": 4.0}, 4),
        ("clip", "X", {"Y": -1.0}, stats.truncnorm.mean(-np.inf, -1)),
        ("inflated", "B", {"Y": 0.0}, 0),
        ("inflated", "B", {"Y": 0.1}, 1),
        ("square", "X", {"Y": 1.0}, np.average([-0.5, 1.5], weights=pdf([-0.5, 1.5]))),
        ("wave", "X", {"Y": 0.5}, np.average(TURNS, weights=pdf(TURNS))),
        ("jump", "A", {"Y": -0.05}, share(pdf(0.15), pdf(-0.05))),
        ("staircase", "X", {"Y": 0.3}, stats.truncnorm.mean(0.3, 0.4)),
        ("rounded", "X", {"Y": 5.2}, stats.truncnorm.mean(5.15, 5.25)),
        ("logistic", "X", {"Y": 0.9}, special.logit(0.9) / 2),
        ("edge", "Z", {"Y": 2.0}, 1 / 3),
        ("no spread", "Z", {"Y": 0.0}, 0),
        ("clock", "K", {"T": 1.7e9, "Y": 1.7e9 + 600}, 1),
    ],
)
def test_closed_forms(world, of, given, right):
    answer = WORLDS[world].expectation(of, given=given, n=100_000)
    assert abs(answer - right) <= SIGMAS * answer.stderr + 1e-12
    assert answer.stderr < 0.01 * max(1, abs(right))


@pytest.mark.parametrize(
    ("name", "count"), [*(long_if(name == "wave", name, 500) for name in WORLDS), ("wave", 60)]
)
def test_a_model_accepts_its_own_rows(name, count):
    rows = WORLDS[name].sample(count, seed=0)
    for seen in (["Y"], list(rows), [rows.columns[0], "Y"]):
        drawn = WORLDS[name].counterfactual(rows[seen], do={}, n=200)
        assert drawn[seen].to_numpy() == approx(rows[seen].to_numpy(), rel=1e-9, abs=1e-12)
        for hidden in rows.columns.drop(seen):
            change = drawn[hidden] - rows[hidden]
            assert_mean(change.where(change.abs() > 1e-5, 0), 0)


def test_a_censored_rows_time_is_drawn_from_beyond_it():
    seen = pd.DataFrame({"Y": [2.0], "D": [0]})
    drawn = WORLDS["censored"].counterfactual(seen, do={"C": 1e9}, draws=2000, n=200)["Y"]
    assert stats.kstest(drawn, stats.expon(2, 5).cdf).pvalue > 1e-5


def test_a_cap_read_back_from_a_file_is_the_cap():
    with pytest.warns(ScmsimWarning, match="taken as a rounding"):
        answer = of_x(lambda X: min(X, 1 / 3)).expectation("X", given={"Y": 0.333333})
    assert abs(answer - stats.truncnorm.mean(1 / 3, np.inf)) <= SIGMAS * answer.stderr


def test_a_value_beyond_a_cap_is_impossible():
    with pytest.raises(ScmsimError, match="probability zero"):
        WORLDS["cap"].expectation("T", given={"Y": 6.0}, n=10_000)


def test_a_zigzag_between_knots_has_all_its_roots():
    knots, heights = np.array([-9, 0.15, 0.25, 0.35, 9]), np.array([-8.9, 0.25, 0.15, 0.25, 8.9])
    world, roots = of_x(lambda X: np.interp(X, knots, heights)), np.array([0.1, 0.2, 0.3])
    answer = world.expectation("X", given={"Y": 0.2}, n=4000)
    assert abs(answer - np.average(roots, weights=stats.norm.pdf(roots))) <= SIGMAS * answer.stderr


def test_what_cannot_be_traced_is_refused():
    waves = of_x(lambda X: special.j0(X))
    with pytest.raises(ScmsimError, match=r"Between\(low, high\)"):
        waves.expectation("X", given={"Y": 0.5}, n=1000)
    answer = waves.expectation("X", given={"Y": Between(0.49, 0.51)})
    assert abs(answer) <= SIGMAS * answer.stderr


@pytest.mark.parametrize("models", [4, pytest.param(100, marks=pytest.mark.long)])
def test_hostile_models_are_never_silently_wrong(models):
    found = hostile.search(models)
    assert not [entry for entry in found if entry[0] == "wrong"]
    # To refuse everything would pass the check above.
    assert Counter(verdict for verdict, *_ in found)["right"] >= 2 / 3 * len(found)


def test_an_overflow_on_the_way_to_a_root_is_no_root():
    world = SCM({"X": LogNormal(0, 1), "Y": Linear({"X": 0.1}, 0.2)})
    rows = world.sample(20_000, seed=2)
    assert world.counterfactual(rows[["Y"]], do={})["X"].to_numpy() == approx(rows["X"].to_numpy())
