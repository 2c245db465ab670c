"""Examples of three R packages, against the figures that they state."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from checks import SIGMAS
from pytest import approx


@pytest.fixture(scope="module")
def examples():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/from_r_packages.py"))


def test_simcausals_dynamic_regimes(examples):
    """Its figures are from a million patients a regime, so each is off by up to 0.0007."""
    stated = [0, 0.005233, 0.014005, 0.024868, 0.035301, 0.043906, 0.049829, 0.053323]
    stated += [0.054445, 0.054489, 0.0537, 0.052621, 0.05119, 0.049857, 0.048366, 0.046831]
    found = examples["risk_of_waiting"](range(1, 17))
    assert found == approx(stated, abs=0.0007)
    assert not any(each.stderr for each in found)


def test_simcausals_marginal_structural_model(examples):
    world = examples["two_treatments"]()
    effects = [world.effect(["A0", "A1"], "Y", arms=(arm, (0, 0))) for arm in ((1, 0), (0, 1))]
    assert effects == approx([-0.294, -0.37])


def test_simstudys_prevalences(examples):
    assert examples["prevalence_figures"](1) == approx((0.56, -0.66, 0.82), abs=0.01)
    assert examples["prevalence_figures"](2) == approx((0.84, -2.13, 0.93), abs=0.01)


def test_simdags_fitted_coefficients(examples):
    fit = smf.logit("Y ~ A + X", examples["confounded_exposure"]().sample(10_000, 0)).fit(disp=0)
    stated, errors = [-1.22833, 0.69952, 0.38253], np.array([0.0266, 0.06019, 0.0261])
    assert (abs(fit.params - stated) < SIGMAS * 2**0.5 * errors).all()
    assert fit.bse.tolist() == approx(errors, rel=0.05)
    found = examples["confounded_exposure"](1.5, -1.974).expectation("A")
    assert found == approx(0.203, abs=0.0005 + SIGMAS * 0.0004)
