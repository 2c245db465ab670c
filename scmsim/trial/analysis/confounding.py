"""Theorem 4.3 as a test: within an arm, do the classes' intents still predict the outcome?

It is a score test. Intents and outcomes are each regressed on the covariates, and the statistic is
the squared length of the residuals' covariance, summed over arms. The p-value comes from χ² where
the table is dense, and otherwise from permuting outcomes within arm and stratum.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from scmsim.data.covariates import joint_codes
from scmsim.data.folds import as_if_randomised
from scmsim.data.trial import Trial
from scmsim.intents.classes import Grouping
from scmsim.model.domain import Array
from scmsim.trial.analysis.adjustment import Adjustment, adjustment_for

PERMUTATIONS = 9999
_MOST_GROUPS = 32
_ENOUGH_AS_EXTREME = 200
_VALUES_PERMUTED = 10**8
#: The share of the statistic's variance that χ² may be wrong by.
_DENSE = 0.03


@dataclass(frozen=True)
class Confounding:
    """`df` is 0 if the intents do not vary beyond the covariates, and so can show nothing."""

    p_value: float
    statistic: float
    df: int
    method: str
    covariates: tuple[str, ...]


@dataclass(frozen=True)
class _Arm:
    """Patients are in the order of their strata, which begin at `starts`.

    `directions` are scaled so that `residuals @ directions` has unit variance under permutation.
    """

    starts: Array
    residuals: Array
    directions: Array
    excess_variance: float
    inflation: Array


def confounding_test(
    trial: Trial, grouping: Grouping, seed: int, permutations: int = PERMUTATIONS
) -> Confounding:
    features, names = _features(grouping), tuple(trial.covariates)
    covariates, count = list(trial.covariates.values()), len(trial.arms)
    adjustment = adjustment_for(covariates, features, grouping.class_intents, count)
    # Patients are compared within strata and clusters, where the chances of the arms were alike.
    design, usable = trial.design, as_if_randomised(trial, seed)
    clusters = None if design.cluster is design.patient else design.cluster
    if within := [codes for codes in (design.stratum, clusters) if codes is not None]:
        adjustment = replace(adjustment, strata=joint_codes([adjustment.strata, *within]))
    patients = (np.flatnonzero(usable & (trial.arm == arm)) for arm in range(count))
    arms = [
        _residualised(rows, trial.outcomes.values, features, adjustment)
        for rows in patients
        if len(rows)
    ]
    df = sum(arm.directions.shape[1] for arm in arms)
    statistic = float(sum(np.square(arm.residuals @ arm.directions).sum() for arm in arms))
    if not df:
        return Confounding(1.0, 0.0, 0, "nothing to test", names)
    if sum(arm.excess_variance for arm in arms) < _DENSE * 2 * df:
        p_value = float(scipy.special.chdtrc(df, statistic))
        return Confounding(p_value, statistic, df, "chi-squared", names)
    most = min(permutations, max(199, _VALUES_PERMUTED // len(trial)))
    p_value, done = _permuted(arms, statistic, most, np.random.default_rng(seed))
    return Confounding(p_value, statistic, df, f"{done:,} permutations", names)


def _features(grouping: Grouping) -> Array:
    """Each class's shares of the vote, and their products for the common groups.

    Shares keep what a split vote says. Without them, a class that follows the covariates would
    leave nothing to test.
    """
    group, configurations = grouping.groups
    counts = np.bincount(group) * (configurations.min(axis=1) >= 0)
    common = np.argsort(-counts, kind="stable")[: _MOST_GROUPS * (len(grouping.members) > 1)]
    common = common[counts[common] >= max(2 * grouping.arms, len(group) / 200)]
    singles = len(grouping.members) * (grouping.arms - 1)
    features = np.ones((singles + len(common), len(group)))
    for label in range(len(grouping.members)):
        tally = grouping.tally(label)
        total = tally.sum(axis=0)
        shares = tally / np.where(total > 0, total, 1)
        shares[:, total == 0] = shares.sum(axis=1, keepdims=True) / max((total > 0).sum(), 1)
        features[:singles].reshape(-1, grouping.arms - 1, len(group))[label] = shares[1:]
        for row, arm in enumerate(configurations[common, label], singles):
            features[row] *= shares[arm]
    return features.T


def _residualised(rows: Array, outcomes: Array, features: Array, adjustment: Adjustment) -> _Arm:
    rows = rows[np.argsort(adjustment.strata[rows], kind="stable")]
    _, starts, sizes = np.unique(adjustment.strata[rows], return_index=True, return_counts=True)

    def mean_within(values: Array) -> Array:
        return (np.add.reduceat(values, starts).T / sizes).T.repeat(sizes, axis=0)

    def centred(values: Array) -> Array:
        values -= mean_within(values)
        return values

    # Shifted first, so that an outcome that never varies leaves exact zeros.
    residuals = centred(outcomes[rows] - outcomes[rows][starts].repeat(sizes))
    intents, terms = centred(features[rows]), centred(adjustment.terms[rows])
    free = 1 - 1 / sizes.repeat(sizes)
    if terms.shape[1]:
        basis = terms @ _whitening(terms.T @ terms, 1e-10 * len(rows))
        residuals -= basis @ (residuals @ basis)
        intents -= basis @ (basis.T @ intents)
        left = mean_within(free - np.einsum("ij,ij->i", basis, basis))
    else:
        left = free
    usable = left > 1e-9
    variance = np.where(usable, mean_within(residuals**2) / np.where(usable, left, 1), 0)
    scaled = intents * np.sqrt(variance)[:, None]
    whitening = _whitening(scaled.T @ scaled, 1e-12 * variance.sum())
    directions = intents @ whitening
    weights = np.einsum("ij,ij->i", directions, directions) ** 2
    excess = float(weights @ mean_within(residuals**4))
    # Fitted terms shrink the residuals, which permuted copies must make up for.
    inflation = np.sqrt(np.where(usable, free / np.where(usable, left, 1), 0))
    return _Arm(starts, residuals, directions, excess, inflation)


def _whitening(gram: Array, least: float) -> Array:
    values, vectors = np.linalg.eigh(gram)
    kept = values > max(least, 1e-10 * values.max(initial=0))
    return vectors[:, kept] / np.sqrt(values[kept])  # type: ignore[no-any-return]


def _permuted(
    arms: list[_Arm], statistic: float, most: int, generator: np.random.Generator
) -> tuple[float, int]:
    """Stops early once the p-value is known to be large (Besag and Clifford 1991)."""
    batch = int(np.clip(2**21 // sum(len(arm.residuals) for arm in arms), 1, 400))
    done = as_extreme = 0
    while done < most and as_extreme < _ENOUGH_AS_EXTREME:
        count = min(batch, most - done)
        values = np.zeros(count)
        for arm in arms:
            copies = np.tile(arm.residuals * arm.inflation, (count, 1))
            for stratum in np.split(copies, arm.starts[1:], axis=1):
                generator.permuted(stratum, axis=1, out=stratum)
            values += np.square(copies @ arm.directions).sum(axis=1)
        done += count
        as_extreme += int((values >= statistic * (1 - 1e-9) - 1e-12).sum())
    return (as_extreme + 1) / (done + 1), done
