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
