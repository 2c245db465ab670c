"""Treatment and a confounder that affect each other, so that no adjustment gives the effect.

A latent frailty U makes a patient ill (L) and lowers the outcome. The ill are treated (A) more
often, and treatment makes illness at the next visit less likely.
"""

from typing import Any

import pandas as pd

from scmsim import SCM, Bernoulli, Linear, Normal, visits

__all__ = ["replicate", "world"]


def world() -> SCM:
    """Two visits. Each treatment adds 1 to the outcome Y, and the first also prevents illness."""
    each = {
        "L": Bernoulli(lambda U, A_last: 0.4 + 0.5 * U - 0.3 * A_last),
        "A": Bernoulli(lambda L: 0.2 + 0.6 * L),
    }
    outcome = Normal(Linear({"A1": 1, "A2": 1, "L2": -2, "U": -4}, intercept=10), 1)
    return SCM({"U": Bernoulli(0.5), **visits(2, start={"A": 0}, each=each), "Y": outcome}, ["U"])


def replicate(repetitions: int = 0, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """What each analysis of an endless cohort would find. It is exact, and needs no repetitions."""
    model = world()

    def standardised(arm: int, ill: list[str], weights: "pd.Series[float]") -> float:
        means = model.table("Y", given={"A1": arm, "A2": arm} | dict.fromkeys(ill, ...))["mean"]
        return float((means * weights).sum())

    def adjusted(arm: int, ill: list[str]) -> float:
        return standardised(arm, ill, model.distribution(ill)["probability"])

    def g_formula(arm: int) -> float:
        later = model.distribution("L2", given={"L1": ..., "A1": arm})["probability"]
        return standardised(arm, ["L1", "L2"], later * model.distribution("L1")["probability"])

    def crude(arm: int) -> float:
        return model.expectation("Y", given={"A1": arm, "A2": arm})

    effects = {
        "the truth": model.effect(["A1", "A2"], "Y"),
        "not adjusted": crude(1) - crude(0),
        "adjusted for L1": adjusted(1, ["L1"]) - adjusted(0, ["L1"]),
        "adjusted for L1 and L2": adjusted(1, ["L1", "L2"]) - adjusted(0, ["L1", "L2"]),
        "the g-formula": g_formula(1) - g_formula(0),
    }
    return {"Always against never treated": pd.Series(effects, name="effect").to_frame()}
