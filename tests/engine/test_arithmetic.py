"""Equations that are plain arithmetic mean what they mean in Python, compiled or not."""

import math
import time
from math import log

import numpy as np
import pytest
from scipy.special import expit

from scmsim import SCM, Categorical, Equation, Normal, Poisson, ScmsimError, Uniform, uncompiled
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Kernel
from scmsim.equations.arithmetic import arithmetic_of, network_of
from scmsim.model.domain import INTEGER, REAL

PARENTS = {"A": Normal(0, 3), "B": Poisson(3), "C": Categorical([0.5, 0.3, 0.2], [-2, 5, 0])}
WEIGHTS = np.random.default_rng(0).normal(size=(3, 8))


def helper(x):
    return math.exp(-x * x) + log(1 + x**2)


def guarded(A, B, C):
    try:
        return float(A)
    except TypeError:
        return 0.0


@pytest.mark.parametrize(
    "equation",
    [
        lambda A, B, C: 1 / (1 + np.exp(1 - B - 0.5 * A * C)),
        lambda A, B, C: helper(A) + (B > 2) * abs(C) ** 0.3 + ((A > 0) & (C == 5)),
        lambda A, B, C: np.where(A > 0, np.log(np.maximum(A, 1e-320)), B**3 / 7),
        lambda A, B, C: max(A, 0.5) if B > 4 and C else 1 / C if C else math.sin(A),
        lambda A, B, C: float(np.tanh(np.array([A, B, C]) @ WEIGHTS + 0.1) @ WEIGHTS[0]),
        lambda A, B, C: np.maximum(A * WEIGHTS[0] + C * WEIGHTS[1], 0).sum() + 0.5,
        lambda A, B, C: np.log(np.exp(-710 - abs(A))),
    ],
)
def test_it_has_pythons_values_and_the_same_bits_without_compiling(equation, monkeypatch):
    assert arithmetic_of(equation, 3)
    plain, found = (
        SCM(PARENTS | {"Y": y}).sample(3000, 0) for y in (uncompiled(equation), equation)
    )
    np.testing.assert_allclose(found["Y"], plain["Y"], 1e-12, 1e-14)
    monkeypatch.setattr(WITHOUT_COMPILING, "seconds", 1e9)
    monkeypatch.setattr(Kernel, "is_loaded", False)
    assert SCM(PARENTS | {"Y": equation}).sample(3000, 0).equals(found)


@pytest.mark.parametrize(
    "equation",
    [
        lambda A, B, C: sum(A if B > k else 0.5 for k in range(9)),
        lambda A, B, C: A * (B & 2),
        lambda A, B, C: A * (B % 2),
        lambda A, B, C: 0.0 if isinstance(A, float) else 1.0,
        guarded,
    ],
)
def test_anything_else_is_compiled_as_written(equation):
    assert arithmetic_of(equation, 3) is None


@pytest.mark.parametrize(
    "equation",
    [lambda A, B: A + 1 / (1 + 1 / (B - 13.0) ** 2), lambda A, B: A if 1 / (B - 13) > 0 else 0.5],
)
def test_a_rare_division_by_zero_is_not_swallowed(equation):
    world = SCM(PARENTS | {"Y": equation})
    with pytest.raises(ScmsimError, match=r"B=13 raised ZeroDivisionError"):
        world.sample(10**6, 0)


def test_an_equation_may_call_c_code_that_imports():
    world = SCM(PARENTS | {"Y": lambda C: time.strptime(str(2010 + C), "%Y").tm_year})
    assert world.expectation("Y") == pytest.approx(2010.5)


def test_equations_that_differ_in_their_numbers_compile_once(monkeypatch):
    def sample(slope):
        return SCM({"U": Uniform(0, 1), "Y": lambda U: np.exp(slope * U)}).sample(100, 0)

    sample(2.0)
    monkeypatch.setattr(Kernel, "_compile", lambda *_: pytest.fail("It compiled."))
    rows = sample(-3)
    np.testing.assert_allclose(np.log(rows["Y"]), -3 * rows["U"], atol=1e-14)


LAYERS = (WEIGHTS, 0.1), (np.random.default_rng(1).normal(size=(8, 70)), np.arange(70) / 70)


def deep(*x):
    hidden = np.asarray(x, dtype=float)
    for weights, shifts in LAYERS:
        hidden = np.maximum(0, hidden.dot(weights) + shifts) / 2
    return np.sum(hidden) - hidden[3:5] @ hidden[:2]


def in_place(A, B, C):
    hidden = WEIGHTS.T @ np.array([A, 1, B * C])
    hidden += WEIGHTS[1]
    return float(expit(sum(np.tanh(hidden) ** 2) - 5)) + math.sin(A)


def aliased(A, B, C):
    hidden = same = np.array([A, B, C]) @ WEIGHTS
    hidden += 1
    return same @ WEIGHTS[0]


def seldom_clipped(A, B, C):
    hidden = np.array([A, B, C]) @ WEIGHTS
    part = hidden[:4]
    part *= np.minimum(1, 9 / (1 + A * A))
    return hidden @ WEIGHTS[0]


@pytest.mark.parametrize(
    ("function", "is_batched"),
    [
        (deep, True),
        (in_place, True),
        (lambda *x: np.dot(np.exp(-abs(np.dot(np.array(x), WEIGHTS))), WEIGHTS[0]), True),
        (aliased, False),
        (seldom_clipped, False),
        (lambda *x: max((np.array(x) @ WEIGHTS)[0], 0.5), False),
        (lambda *x: np.array(x) @ WEIGHTS[:, 0], False),
    ],
)
def test_a_network_has_pythons_values_whatever_the_number_of_units(function, is_batched):
    assert bool(network_of(function, [REAL, INTEGER, INTEGER])) == is_batched
    equation = Equation(PARENTS, function)
    world = SCM(PARENTS | {"Y": equation})
    found = world.sample(2100, 0)["Y"]
    plain = SCM(PARENTS | {"Y": uncompiled(equation)}).sample(2100, 0)["Y"]
    np.testing.assert_allclose(found, plain, 1e-11, 1e-12)
    assert all(world.sample(1, 0, start=unit)["Y"].item() == found[unit] for unit in range(9))


def test_a_networks_division_by_zero_is_not_swallowed():
    world = SCM(PARENTS | {"Y": lambda A, B: np.tanh(np.array([A, 1 / (B - 13), 1]) @ WEIGHTS)[0]})
    with pytest.raises(ScmsimError, match=r"B=13 raised ZeroDivisionError"):
        world.sample(10**6, 0)
