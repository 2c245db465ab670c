"""A graph's or a fit's answer is refused where the table cannot carry it."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_estimates
from pytest import approx
from scipy.special import expit

from scmsim import SCM, Graph, Poisson, ScmsimError, ScmsimWarning

N = 8000


def test_a_fit_that_its_table_contradicts_can_only_be_sampled():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=N)
    rows = pd.DataFrame(
        {"Z": z, "X": rng.binomial(1, 0.2 + 0.6 * z), "Y": rng.binomial(1, 0.1 + 0.6 * z)}
    )
    model = SCM.fit("Z -> X -> Y", rows)
    with pytest.raises(ScmsimError, match="contradicts the graph"):
        model.effect("X", "Y")
    assert len(model.sample(5)) == 5


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_lack_of_rows_refuses_nothing(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=1000)
    x = rng.binomial(1, expit(z))
    model = SCM.fit("Z -> X -> Y, Z -> Y", pd.DataFrame({"Z": z, "X": x, "Y": rng.normal(z + x)}))
    effect = model.effect("X", "Y")
    assert effect == approx(1, abs=4 * effect.stderr)


@pytest.mark.parametrize("kind", ["a gap", "a line"])
def test_a_regression_is_not_carried_between_its_rows(kind):
    rng = np.random.default_rng(0)
    z = rng.normal(size=N)
    x = rng.random(N) + rng.choice([-2, 2], N) if kind == "a gap" else rng.normal(z, 0.1)
    model = SCM.fit(
        "Z -> Y <- X" if kind == "a gap" else "Z -> X -> Y, Z -> Y",
        pd.DataFrame({"Z": z, "X": x, "Y": rng.normal(z + x)}),
    )
    with pytest.raises(ScmsimError, match="unlike any row"):
        model.expectation("Y", do={"X": 0.5})


@pytest.mark.parametrize("is_lost", [lambda z: z > 0.3, lambda z: abs(z) > 1])
def test_a_loss_that_begins_at_a_threshold_is_reweighted(is_lost):
    rng = np.random.default_rng(0)
    z, x = rng.uniform(-2, 2, N), rng.integers(2, size=N)
    y = np.where(rng.random(N) < 0.8 * is_lost(z), np.nan, rng.normal(x * (1 + z) + z))
    with pytest.warns(ScmsimWarning, match="same 'Z'"):
        model = SCM.fit("Z -> Y <- X", pd.DataFrame({"Z": z, "X": x, "Y": y}))
    effect = model.effect("X", "Y")
    assert effect == approx(1, abs=4 * effect.stderr)
    assert effect.stderr < 0.08


@pytest.mark.parametrize(("codes", "named"), [([-1], {}), ([8], {}), ([998, 999], {"Y": [999]})])
def test_codes_beside_a_scale_or_a_named_code_are_found(codes, named):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(N) < 0.1, rng.choice(codes, N), rng.integers(1, 6, N))
    rows = pd.DataFrame({"X": rng.integers(2, size=N), "Y": y})
    with pytest.raises(ScmsimError, match=f"'Y' is {codes[0]} in"):
        Graph("X -> Y").effect(rows, "X", "Y", missing=named)


def test_a_selected_variable_opens_its_paths():
    graph = Graph("dag { X -> Y; X <- A -> S <- B -> Y; S [selected] }")
    assert not graph.d_separated("A", "B")
    with pytest.raises(ScmsimError, match="marked as selected"):
        graph.adjustment_sets("X", "Y")


def test_an_overflow_beyond_the_pilot_is_an_error():
    plain = SCM({"K": Poisson(50), "Y": lambda K: K**5 / 1e20})
    assert_estimates(plain.expectation("Y", do={"K": Poisson(10_000)}, n=50_000), 1.001)
    world = SCM({"K": Poisson(50), "Y": lambda K: K**5 / 1e20 + K % 1})
    with pytest.raises(ScmsimError, match="integer overflow"):
        world.expectation("Y", do={"K": Poisson(10_000)})
