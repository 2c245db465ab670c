"""The real children of the IHDP, with simulated outcomes."""

import math
import os
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from scmsim import SCM, Bernoulli, Equation, Linear, Normal, ScmsimError, Table
from scmsim.errors import whole_number
from scmsim.nets import Patients, simulate_patients
from scmsim.tables.sheet import read_table

IHDP_CONTINUOUS = ["bw", "b.head", "preterm", "birth.o", "nnhealth", "momage"]
IHDP_BINARY = ["sex", "twin", "b.marr", "mom.lths", "mom.hs", "mom.scoll", "cig", "first", "booze"]
IHDP_BINARY += ["drugs", "work.dur", "prenatal", "ark", "ein", "har", "mia", "pen", "tex", "was"]


def ihdp(
    path: str | os.PathLike[str], realisations: int = 1, seed: int = 0, *, binary: bool = True
) -> Patients:
    """The real children and arms of the IHDP, with outcomes from Hill's response surface B.

    A binary outcome is whether the score is above its own arm's median.

    >>> names = ["treat", *IHDP_CONTINUOUS, *IHDP_BINARY]
    >>> made_up = np.random.default_rng(0).integers(2, size=(60, len(names)))
    >>> pd.DataFrame(made_up, columns=names).to_csv("ihdp.csv", index=False)
    >>> ihdp("ihdp.csv").x.shape
    (1, 60, 25)
    """
    names = [*IHDP_CONTINUOUS, *IHDP_BINARY]
    sheet = read_table(path, ["treat", *names])
    columns = {name: sheet.column(name) for name in ("treat", *names)}
    for column in columns.values():
        if column.missing.any():
            raise column.complaint(column.missing, "is missing. Use the complete file")
    table = pd.DataFrame({name: column.numbers() for name, column in columns.items()})
    table["first"] = 1.0 * (table["first"] == table["first"].max())
    if set(table["treat"]) != {0, 1}:
        raise ScmsimError(f"The column 'treat' of {path} must hold 0 and 1.")
    children = _children(table)
    generators = np.random.default_rng(seed).spawn(whole_number(realisations, "realisations"))
    worlds = [_surface_b(children, table, generator, binary) for generator in generators]
    rows = pd.DataFrame({"child": range(len(table))})
    return simulate_patients(
        worlds, treatment="treat", outcome="Y", features=names, rows=rows, seed=seed
    )


def _above_zero(mean: float) -> float:
    return 0.5 * math.erfc(-mean / math.sqrt(2))


def _children(table: pd.DataFrame) -> SCM:
    """A unit is one of the real children, picked at random."""

    def of_child(values: NDArray[Any]) -> Any:
        return lambda child: values[child]

    columns = {name: of_child(column.to_numpy()) for name, column in table.items()}
    columns["treat"] = of_child(table["treat"].to_numpy(int))
    return SCM({"child": Table([], np.full(len(table), 1 / len(table))), **columns}, ["child"])


def _surface_b(
    children: SCM, table: pd.DataFrame, generator: np.random.Generator, binary: bool
) -> SCM:
    x = table.drop(columns="treat")
    continuous = x.columns.isin(IHDP_CONTINUOUS)
    centre, spread = np.where(continuous, x.mean(), 0), np.where(continuous, x.std(), 1)
    slopes = generator.choice([0, 0.1, 0.2, 0.3, 0.4], x.shape[1], p=[0.6, 0.1, 0.1, 0.1, 0.1])
    intercept = generator.choice(np.linspace(-1, 1, 9)) - slopes @ (centre / spread)
    linear, shift = x.to_numpy() @ (slopes / spread) + intercept, 0.5 * slopes.sum()
    control = np.exp(linear + shift)
    omega = (linear - control)[table["treat"] == 1].mean() - 4
    cuts = (_median(control), _median(linear - omega)) if binary else (0.0, 0.0)
    equations: dict[str, Any] = {
        "log_mu0": Linear(dict(zip(x.columns, slopes / spread, strict=True)), intercept + shift),
        "mu0": lambda log_mu0: math.exp(log_mu0),
        "margin0": Linear({"mu0": 1}, -cuts[0]),
        "margin1": Linear({"log_mu0": 1}, -shift - omega - cuts[1]),
    }
    if binary:
        equations |= {f"Y{arm}": Bernoulli(Equation([f"margin{arm}"], _above_zero)) for arm in "01"}
        outcome: Any = lambda treat, Y0, Y1: Y1 if treat else Y0  # noqa: E731
    else:  # As a sum, with each arm's own noise switched on by its SD, Y has an exact mean.
        equations |= {
            "mean": lambda treat, margin0, margin1: margin1 if treat else margin0,
            "noise0": Normal(0, Linear({"treat": -1}, 1)),
            "noise1": Normal(0, Linear({"treat": 1})),
        }
        outcome = Linear({"mean": 1, "noise0": 1, "noise1": 1})
    return children.extend({**equations, "Y": outcome}, list(equations))


def _median(means: NDArray[Any]) -> float:
    """Of these means with N(0, 1) noise added."""

    def excess(cut: float) -> Any:
        return scipy.special.ndtr(means - cut).mean() - 0.5

    return float(scipy.optimize.brentq(excess, means.min() - 1, means.max() + 1))
