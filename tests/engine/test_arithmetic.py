"""Equations that are plain arithmetic mean what they mean in Python, compiled or not."""

import math
from math import log

import numpy as np
import pytest

from scmsim import SCM, Categorical, Normal, Poisson, ScmsimError, Uniform, uncompiled
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Kernel
from scmsim.equations.arithmetic import arithmetic_of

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


def test_equations_that_differ_in_their_numbers_compile_once(monkeypatch):
    def sample(slope):
        return SCM({"U": Uniform(0, 1), "Y": lambda U: np.exp(slope * U)}).sample(100, 0)

    sample(2.0)
    monkeypatch.setattr(Kernel, "_compile", lambda *_: pytest.fail("It compiled."))
    rows = sample(-3)
    np.testing.assert_allclose(np.log(rows["Y"]), -3 * rows["U"], atol=1e-14)
