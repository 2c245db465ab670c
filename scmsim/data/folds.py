"""Subsets of a trial's rows: folds, and a part that resembles a simply randomised trial."""

import numpy as np
import pandas as pd

from scmsim.data.covariates import joint_codes
from scmsim.data.trial import Trial
from scmsim.engine.noise import address
from scmsim.model.domain import Array


def stratified_folds(arm: Array, folds: int, generator: np.random.Generator) -> Array:
    """A fold number for each patient. Every fold has the trial's mix of arms."""
    order = generator.permutation(len(arm))
    return np.argsort(order[np.argsort(arm[order], kind="stable")]) % folds


def folds_of(trial: Trial, folds: int, generator: np.random.Generator) -> Array:
    """The same with the mix of strata too, and with each cluster whole in one fold."""
    design = trial.design
    kind = trial.arm if design.stratum is None else trial.arm * len(trial) + design.stratum
    _, first, unit = np.unique(trial.unit, return_index=True, return_inverse=True)
    return stratified_folds(kind[first], folds, generator)[unit]


def as_if_randomised(trial: Trial, seed: int) -> Array:
    """Rows among which all had the same chance of each arm, with one for each patient and arm.

    Methods that assume simple randomisation hold on them, but for any clusters.
    """
    design, rows = trial.design, np.ones(len(trial), bool)
    if design.chance is not None:
        scarcity = trial.allocation[trial.arm] / design.chance
        if design.chances is None:
            most = np.quantile(scarcity, 0.99)
        else:
            most = (trial.allocation / design.chances.clip(1e-12)).max(axis=1)
        rows = own_generator(seed, "thinning").random(len(trial)) * most < scarcity
    return rows if design.patient is None else rows & one_row_each(design.patient, trial.arm, seed)


def one_row_each(group: Array, arm: Array, seed: int) -> Array:
    """A random one of each group's rows in each arm."""
    order, rows = own_generator(seed, "one row").permutation(len(arm)), np.empty(len(arm), bool)
    rows[order] = ~pd.Series(joint_codes([group, arm])[order]).duplicated().to_numpy()
    return rows


def own_generator(seed: int, purpose: str) -> np.random.Generator:
    """A made-up table may have been drawn from the bare seed, and must not meet its own draws."""
    return np.random.default_rng(address(seed, purpose))
