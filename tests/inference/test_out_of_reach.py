"""Where sampling cannot reach, an answer is right or is refused."""

import math

import numpy as np
import pandas as pd
import pytest
from checks import assert_estimates, assert_mean
from scipy import stats

from scmsim import SCM, Bernoulli, Between, Exponential, Linear, Normal, ScmsimError, StudentT, many

GAUSS, N = Normal(0, 1), 50_000
MEASURED = SCM({"U": GAUSS, "X": Normal(lambda U: U, 1)})
# Ordinary draws explain X by the broad kind, and with even weights. The other needs a far U.
TWO_KINDS = SCM(
    {
        "K": Bernoulli(0.5),
        "U": GAUSS,
        "X": Normal(lambda K, U: 5 * K * U, lambda K: 1 if K else 3),
    }
)
FAR = {
    "just past the end": (SCM({"U": GAUSS, "X": Normal(lambda U: abs(U), 1)}), 15.0),
    "curved": (SCM({"U": GAUSS, "X": Normal(lambda U: U + math.tanh(U), 1)}), -40.0),
    "exponential": (SCM({"U": Exponential(1), "X": Normal(lambda U: U, 1)}), 60.0),
    "two kinds": (TWO_KINDS, 60.0),
}


@pytest.mark.parametrize("name", FAR)
def test_far_evidence_is_refused(name):
    world, x = FAR[name]
    for ask in (
        lambda: world.expectation("U", given={"X": x}, n=N),
        lambda: world.expectation("U", given={"X": x}, n=4),
        lambda: world.probability({"U": Between(low=9)}, given={"X": x}, n=N),
        lambda: world.sample(100, 0, given={"X": x}),
        lambda: world.counterfactual(pd.DataFrame({"X": [x]}), do={}, draws=3),
    ):
        with pytest.raises(ScmsimError, match=r"tails beyond|effective sample size"):
            ask()


@pytest.mark.parametrize(
    "measure",
    [Normal(Linear({"U": 1}), 1), Normal(lambda U: U, 1), lambda U, E, two: (two * U + 2 * E) / 2],
)
@pytest.mark.parametrize("x", [15.0, -1e4])
def test_a_linear_gaussian_model_is_right_at_any_distance(measure, x):
    """U given X is normal, with the mean x / 2 and the variance 1 / 2."""
    world, given = SCM({"U": GAUSS, "E": GAUSS, "two": 2, "X": measure}), {"X": x}
    assert_estimates(world.expectation("U", given=given, method="sample", n=N), x / 2)
    above = world.probability({"U": Between(low=x / 2 + 1)}, given=given, n=N)
    assert_estimates(above, stats.norm.sf(2**0.5))
    rows = world.counterfactual(pd.DataFrame([given]), do={}, draws=200, n=100)
    for drawn in (world.sample(500, 0, given=given)["U"], rows["U"]):
        assert_mean(drawn, x / 2)
        assert_mean((drawn - x / 2) ** 2, 0.5)


@pytest.mark.parametrize(("world", "x", "right"), [(MEASURED, 10, 5), (TWO_KINDS, 30, 150 / 26)])
def test_evidence_within_reach_is_right(world, x, right):
    assert_estimates(world.expectation("U", given={"X": x}, n=N), right)
    assert_mean(world.sample(300, 0, given={"X": x})["U"], right)
    assert_mean(world.counterfactual(pd.DataFrame({"X": [x]}), do={}, draws=40)["U"], right)


CAUSES = SCM({"Z": GAUSS, "W": GAUSS, "C": StudentT(1), "T": StudentT(3), "G": Bernoulli(0.5)})


@pytest.mark.parametrize(
    "function",
    [
        lambda C: abs(C),
        lambda C, Z: 1000 + Z + 1e-3 * C,
        lambda Z, W: Z / W,
        lambda Z: math.exp(9 * Z),
        lambda Z: math.exp(100 * Z),
        lambda Z, W: W + 1e30 * (Z > 9),
        lambda Z: max(Z - 50, 0.0),
    ],
)
def test_a_mean_out_of_reach_is_refused(function):
    world = CAUSES.extend({"Y": function})
    for seed in range(5):
        with pytest.raises(ScmsimError, match="caps it"):
            world.expectation("Y", n=N, seed=seed)


@pytest.mark.parametrize(
    ("function", "right"),
    [
        (lambda Z: math.exp(3 * Z), math.exp(4.5)),
        (lambda Z, W: math.exp(Z + W), math.e),
        (lambda T: abs(T), 2 * 3**0.5 / math.pi),
        (lambda C: min(abs(C), 1), 0.5 + math.log(2) / math.pi),
        (lambda Z: 1e6 * (Z > 5), 1e6 * stats.norm.sf(5)),
    ],
)
def test_a_heavy_tail_within_reach_is_right(function, right):
    world = CAUSES.extend({"Y": function})
    for seed in range(5):
        assert_estimates(world.expectation("Y", n=N, seed=seed), right)


def test_true_zeros_are_not_refused():
    world = CAUSES.extend(
        {"X": Bernoulli(0.5), "Y": lambda X, G, Z: Z + X * G, "V": lambda G, Z: G * Z}
    )
    assert world.effect("X", "Y", given={"G": 0}, n=N) == 0
    assert (
        world.expectation("V", given={"G": 0}, n=N) == world.expectation("V", do={"G": 0}, n=N) == 0
    )


def test_the_error_of_an_unseen_event_has_its_size():
    world = CAUSES.extend({"Y": lambda Z: 1e12 * (0.5 < Z < 0.5 + 1e-9)})
    assert_estimates(world.expectation("Y", n=N), 1000 * stats.norm.pdf(0.5))


def test_a_table_with_a_thin_row_is_refused():
    world = SCM(many("Z", 2, GAUSS) | {"A": lambda Z1: abs(Z1) < 1e-3})
    with pytest.raises(ScmsimError, match="effective sample size"):
        world.table("Z2", given="A", n=20_000)
    found = world.table("Z2", given="A", n=500_000)
    assert np.all(abs(found["mean"]) < 4.5 * found["stderr"])
