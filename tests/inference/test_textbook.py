"""Queries with known answers (Pearl 2009; Pearl, Glymour and Jewell 2016, and others)."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from scmsim import SCM, Bernoulli, Linear, Normal, Under

COIN, GAUSS = Bernoulli(0.5), Normal(0, 1)

NOISE_AS_VARIABLES = {
    **dict.fromkeys(["Ux", "Uh", "Uy"], GAUSS),
    "X": lambda Ux: Ux,
    "H": lambda X, Uh: 0.5 * X + Uh,
    "Y": lambda X, H, Uy: 0.7 * X + 0.4 * H + Uy,
}
OWN_NOISE = {
    "X": GAUSS,
    "H": Normal(Linear({"X": 0.5}), 1),
    "Y": Normal(Linear({"X": 0.7, "H": 0.4}), 1),
}


@pytest.mark.parametrize("equations", [NOISE_AS_VARIABLES, OWN_NOISE])
def test_homework(equations):
    world, seen = SCM(equations), {"X": 0.5, "H": 1, "Y": 1.5}
    for do, answer in (({"H": 2}, 1.90), ({"X": 1}, 1.95)):
        assert world.expectation("Y", do=do, factual=seen, n=1000) == approx(answer)
        assert world.counterfactual(pd.DataFrame([seen]), do=do)["Y"][0] == approx(answer)


def test_firing_squad():
    world = SCM(
        {
            "U": Bernoulli(0.6),
            "W": Bernoulli(0.1),
            "A": lambda U, W: U or W,
            "B": lambda U: U,
            "D": lambda A, B: A or B,
        }
    )
    assert world.probability({"D": 0}, do={"A": 0}, factual={"D": 1}) == approx(1 / 16)
    assert world.probability({"B": 1}, do={"A": 1}) == approx(0.6)
    assert world.probability({"B": 1}, given={"A": 1}) == approx(15 / 16)


def test_kidney_stones():
    success = np.array([[234 / 270, 81 / 87], [55 / 80, 192 / 263]])
    world = SCM(
        {
            "Z": Bernoulli(343 / 700),
            "X": Bernoulli(lambda Z: (87 / 357, 263 / 343)[Z]),
            "Y": Bernoulli(lambda Z, X: success[Z, X]),
        }
    )
    assert world.probability({"Y": 1}, given={"X": 1}) == approx(0.78)
    assert world.table("Y", do="X")["mean"].tolist() == approx([0.778875, 0.832546], abs=1e-6)
    assert world.effect("X", "Y", factual={"X": 1}) == approx(0.047964, abs=1e-6)
    assert world.effect("X", "Y", given={"Z": 0}) == approx(81 / 87 - 234 / 270)


def test_greedy_casino():
    payout = np.array([[[0.1, 0.5], [0.4, 0.2]], [[0.5, 0.1], [0.2, 0.4]]])
    pays = Bernoulli(lambda X, D, B: payout[X, D, B])
    world = SCM({"D": COIN, "B": COIN, "X": lambda D, B: D ^ B, "Y": pays})
    for x in (0, 1):
        assert world.probability({"Y": 1}, given={"X": x}) == approx(0.15)
        assert world.probability({"Y": 1}, do={"X": x}) == approx(0.30)
        assert world.probability({"Y": 1}, do={"X": x}, factual={"X": 1 - x}) == approx(0.45)


@pytest.mark.parametrize(
    ("equations", "answers"),
    [
        ({"X": lambda U: U, "B": lambda U: U, "Y": lambda X, B: X or B}, [0, 1, 0.5]),
        ({"X": COIN, "Y": lambda X, U: X == U}, [1, 1, 0.5]),
        ({"X": COIN, "Y": lambda U: U}, [0, 0, 0]),
    ],
)
def test_necessity_and_sufficiency(equations, answers):
    world = SCM({"U": COIN, **equations})
    assert world.causation("X", "Y")["probability"].tolist() == approx(answers)
    assert world.probability({Under("Y", X=1): 1, Under("Y", X=0): 0}) == approx(answers[2])


def test_mediation():
    chance = np.array([[0.2, 0.3], [0.4, 0.8]])
    world = SCM(
        {
            "T": COIN,
            "M": Bernoulli(lambda T: (0.4, 0.75)[T]),
            "Y": Bernoulli(lambda T, M: chance[T, M]),
        }
    )
    assert world.mediation("T", "Y", via="M")["effect"].tolist() == approx([0.46, 0.32, 0.035])
    assert world.expectation(Under("Y", T=1, M=Under("M", T=0))) == approx(0.24 + 0.32)


def test_eye_doctor():
    world = SCM({"T": COIN, "N": Bernoulli(0.01), "B": lambda T, N: T * N + (1 - T) * (1 - N)})
    assert world.probability({"B": 1}, do={"T": 0}) == approx(0.99)
    assert world.probability({"B": 1}, do={"T": 0}, factual={"T": 1, "B": 1}) == 0
