"""A variable's noise goes by its name, so a Uniform of the same name shows it."""

import numpy as np
import pytest

from scmsim import SCM, Bernoulli, Categorical, Table, Uniform

ROWS = 2501


def noise(**where):
    return SCM({"Y": Uniform(0, 1)}).sample(ROWS, 0, **where)["Y"].to_numpy()


@pytest.mark.parametrize("cells", [1, 2, 8, 9, 17, 31, 40, 47, 56, 64, 65, 300])
@pytest.mark.parametrize("states", [1, 2, 3, 13, 14, 200])
def test_a_state_is_the_number_of_thresholds_reached(cells, states):
    masses = np.random.default_rng(0).dirichlet(np.ones(states), cells)
    world = SCM({"X": Categorical(np.full(cells, 1 / cells)), "Y": Table(["X"], masses)})
    units = world.sample(ROWS, 0, start=77)
    reached = noise(start=77)[:, None] >= masses.cumsum(axis=1)[units["X"], :-1]
    assert (units["Y"] == reached.sum(axis=1)).all()


@pytest.mark.parametrize("unit", [0, 1500, ROWS - 1])
@pytest.mark.parametrize("gap", [-(2.0**-40), 0, 2.0**-40])
def test_a_threshold_that_shares_its_first_bits_with_the_noise(unit, gap):
    v = noise()
    p = v[unit] + gap
    assert (SCM({"Y": Bernoulli(p)}).sample(ROWS, 0)["Y"] == (v < p)).all()
    three = SCM({"Y": Categorical([p / 2, p / 2, 1 - p])}).sample(ROWS, 0)["Y"]
    assert (three == np.searchsorted([p / 2, p], v, side="right")).all()


@pytest.mark.parametrize(
    "values",
    [
        [0.0],
        [0.0, 1.0],
        [0.0, 1.0, 2.0],
        [0, 1],
        [1, 0],
        [-1, 5],
        [0.5, 1.0],
        range(300),
        ["a", "b"],
    ],
)
def test_each_kind_of_column_holds_its_own_values(values):
    """Some are written in place by the kernel, beside others of their type."""
    others = {"A": Bernoulli(0.3), "R": Uniform(0, 1)}
    world = SCM(others | {"Y": Categorical(np.full(len(values), 1 / len(values)), values)})
    units = world.sample(ROWS, 0, start=77)
    assert units["Y"].tolist() == [values[int(v * len(values))] for v in noise(start=77)]
    assert units[["A", "R"]].equals(SCM(others).sample(ROWS, 0, start=77))


@pytest.mark.parametrize("value", [0, 0.0, 1.0])
def test_a_real_variable_can_be_set_to_zero(value):
    assert (SCM({"Y": Uniform(0, 1)}).do(Y=value).sample(ROWS, 0)["Y"] == value).all()


def test_samples_do_not_share_their_categories():
    world = SCM({"Y": Categorical([0.5, 0.5], ["x", "y"])})
    world.sample(1)["Y"].cat.categories.name = "mine"
    assert world.sample(1)["Y"].cat.categories.name is None
