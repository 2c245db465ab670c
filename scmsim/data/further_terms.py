"""Find the products, steps and codes through which confounders act on the arm and the outcome.

A doubly robust estimate is biased only by what both of its models miss, so only that is added.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import scipy

from scmsim.data.encoding import MOST_TERMS, Basis, encode
from scmsim.data.outcome_models import Regressions
from scmsim.data.regression import fitted_chances, score_test
from scmsim.data.trial import Covariate, Trial
from scmsim.model.domain import Array

_MOST_ADDED, _MOST_PAIRED, _MOST_CODES, _MOST_ROWS = 8, 15, 60, 20_000
#: One model must miss a candidate beyond doubt, allowing for their number, and the other plainly.
_BEYOND_DOUBT, _PLAINLY = 0.001, 0.01


def further_terms(
    trial: Trial, covariates: Mapping[str, Covariate], terms: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    rows = np.random.default_rng(0).permutation(len(trial))[:_MOST_ROWS]
    some = Trial(trial.arms, trial.arm[rows], trial.outcomes)
    room = min(int(np.bincount(some.arm, minlength=len(some.arms)).min()) // 5, MOST_TERMS)
    found: dict[str, pd.DataFrame] = {}
    sums = dict(_sums(covariates))
    bends = [(f"bends in {name}", encode(own, Basis.spline(9))[1:]) for name, own in sums.items()]
    while len(found) < _MOST_ADDED:
        matrix = np.hstack([block.to_numpy()[rows] for block in (terms, *found.values())])
        if matrix.shape[1] >= room:
            break
        values = trial.outcomes.values[rows]
        misses, basis = (
            _misses(some, matrix, values),
            scipy.linalg.orth(matrix - matrix.mean(axis=0)),
        )
        tested = {}
        steps = [*_steps({**covariates, **sums}, rows, misses[1].sum(axis=1)), *bends]
        for name, columns in itertools.chain(_candidates(covariates), steps):
            if name not in found and 0 < len(columns) <= room - matrix.shape[1]:
                block = np.column_stack([column[rows] for column in columns]).astype(float)
                block -= block.mean(axis=0)
                block -= basis @ (basis.T @ block)
                tested[name] = sorted(score_test(block, residuals) for residuals in misses)
        least = _BEYOND_DOUBT / max(len(tested), 1)
        passed = [name for name, (low, high) in tested.items() if low < least and high < _PLAINLY]
        if not passed:
            break
        best = min(passed, key=lambda name: tested[name][::-1])
        columns = next(
            c for name, c in itertools.chain(steps, _candidates(covariates)) if name == best
        )
        named = {f"{best} ({place})": column for place, column in enumerate(columns, 1)}
        found[best] = pd.DataFrame(named if len(named) > 1 else {best: columns[0]}, dtype=float)
    return found


def _misses(trial: Trial, matrix: Array, values: Array) -> tuple[Array, Array]:
    """The [row, arm] residuals of the model of the arm, and of that of the outcome."""
    arms = len(trial.arms)
    got = trial.arm[:, None] == np.arange(arms)
    chances = fitted_chances(matrix, trial.arm, arms, np.ones(len(matrix)))
    predicted = Regressions(trial, matrix, values, trial.outcomes.binary).predicted
    return (got - chances)[:, 1:], got * (values[:, None] - predicted)


def _sums(covariates: Mapping[str, Covariate]) -> Iterator[tuple[str, Covariate]]:
    """Of two measurements in standard units, as a score or a gap between them is."""
    measured = {
        name: own.values / np.nanstd(own.values)
        for name, own in covariates.items()
        if not own.labelled and len(pd.unique(own.values)) > _MOST_CODES / 3
    }
    for first, second in itertools.combinations(measured if len(measured) <= 4 else (), 2):
        for word, sign in (("plus", 1), ("less", -1)):
            values = measured[first] + sign * measured[second]
            yield f"{first} {word} {second}", Covariate(values, False)


def _steps(
    covariates: Mapping[str, Covariate], rows: Array, residuals: Array
) -> Iterator[tuple[str, list[Array]]]:
    """For each measurement, the cut across which the outcome's residuals jump most."""
    for name, covariate in covariates.items():
        known = ~covariate.missing[rows]
        values, reach = covariate.values[rows][known], max(known.sum() // 20, 10)
        if covariate.labelled or len(values) < 4 * reach:
            continue
        order = np.argsort(values)
        sums = np.append(0, residuals[known][order].cumsum())
        jumps = abs(sums[2 * reach :] - 2 * sums[reach:-reach] + sums[: -2 * reach])
        cut = values[order[reach + jumps.argmax() - 1]]
        yield f"{name} over {cut:.4g}", [covariate.values > cut]


def _candidates(covariates: Mapping[str, Covariate]) -> Iterator[tuple[str, list[Array]]]:
    lines = {name: encode(covariate, Basis()) for name, covariate in covariates.items()}
    paired = list(lines)[:_MOST_PAIRED]
    for count in (2, 3) if len(paired) <= 6 else (2,):
        for names in itertools.combinations(paired, count):
            if np.prod([len(lines[name]) for name in names]) <= _MOST_CODES:
                products = itertools.product(*(lines[name] for name in names))
                yield " × ".join(names), [np.prod(factors, axis=0) for factors in products]
    for name, covariate in covariates.items():
        if covariate.labelled or covariate.missing.all():
            continue
        if 2 < len(pd.unique(covariate.values)) <= _MOST_CODES:
            yield f"each value of {name}", encode(covariate, Basis(levels=_MOST_CODES))
        elif len(pd.unique(covariate.values)) > 2:
            yield f"bends in {name}", encode(covariate, Basis.spline(9))[1:]
