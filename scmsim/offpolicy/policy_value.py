"""A policy's mean outcome from a log: by inverse propensity, self-normalised, and doubly robust."""

from typing import NamedTuple

import numpy as np

from scmsim.data.covariates import joint_codes
from scmsim.data.intervals import student
from scmsim.data.regression import with_intercept
from scmsim.data.stabilising import stabilising_weights
from scmsim.data.trial import Trial
from scmsim.model.domain import Array

#: A few residuals cannot show a variance. The model's own is worth so many rows beside them, and
#: so many degrees of freedom. Both were set by simulating Thompson sampling.
_MODEL_ROWS, _MODEL_FREEDOM = 50, 8


class Value(NamedTuple):
    """The first three are doubly robust."""

    mean: float
    low: float
    high: float
    inverse_propensity: float
    self_normalised: float
    effective_n: float
    #: The same for the weights of the doubly robust estimate.
    stabilised_n: float


class LoggedOutcomes:
    """A ridge regression for each arm on the `terms`, which serves every policy."""

    def __init__(self, trial: Trial, terms: Array) -> None:
        self._trial, self._matrix = trial, with_intercept(terms)
        #: Whether outcomes change along the log, which rules out unequal weights along it.
        self.drifts = False
        matrix, values, arms = self._matrix, trial.outcomes.values, range(len(trial.arms))
        self._rows = [np.flatnonzero(trial.arm == arm) for arm in arms]
        penalty = np.diag([0.0] + [0.1] * terms.shape[1])
        self._inverses = [
            np.linalg.inv(matrix[own].T @ matrix[own] + penalty) for own in self._rows
        ]
        self._predicted, self._residual = np.empty((len(trial), len(arms))), np.empty(len(trial))
        self._variance = np.empty(len(trial))
        for arm, (rows, inverse) in enumerate(zip(self._rows, self._inverses, strict=True)):
            self._predicted[:, arm] = matrix @ (inverse @ (values[rows] @ matrix[rows]))
            leverage = np.einsum("ij,ij->i", matrix[rows] @ inverse, matrix[rows]).clip(max=0.9)
            self._residual[rows] = (values[rows] - self._predicted[rows, arm]) / np.sqrt(
                1 - leverage
            )
            # An arm that was dropped after a few like outcomes seems to have no spread, so two
            # ordinary outcomes are added to its own.
            if trial.outcomes.binary:
                rate = (self._predicted[rows, arm].clip(0, 1) + leverage) / (1 + 2 * leverage)
                self._variance[rows] = rate * (1 - rate)
            else:
                squares = (self._residual[rows] ** 2).sum() + 2 * values.var()
                self._variance[rows] = squares / (len(rows) + 2)

    def value_of(self, chances: Array) -> Value:
        trial, values, matrix = self._trial, self._trial.outcomes.values, self._matrix
        ratio = chances[np.arange(len(trial)), trial.arm] / trial.chance
        share = ratio * self._stabilising(chances)
        share /= share.sum()
        # The estimate is a weighted sum of the outcomes, through the residuals and the regressions.
        weight = share.copy()
        for arm, (rows, inverse) in enumerate(zip(self._rows, self._inverses, strict=True)):
            gap = chances[:, arm] @ matrix / len(trial) - share[rows] @ matrix[rows]
            weight[rows] += matrix[rows] @ (inverse @ gap)
        mean, direct = float(weight @ values), (chances * self._predicted).sum(axis=1)
        reach = self._reach(weight, (direct - direct.mean()) / len(trial))
        plain = float(ratio @ values / len(trial)), float(ratio @ values / ratio.sum())
        counts = float(ratio.sum() ** 2 / (ratio @ ratio)), float(1 / (share @ share))
        return Value(mean, mean - reach, mean + reach, *plain, *counts)

    def _reach(self, weight: Array, of_context: Array) -> float:
        trial, errors = self._trial, weight * self._residual
        squares = np.bincount(trial.unit, weight**2)
        count = squares.sum() ** 2 / (squares @ squares)
        if trial.design.cluster is not None:
            cell = joint_codes([trial.unit, trial.arm])
            leverage = np.bincount(cell)[cell] / np.bincount(trial.arm)[trial.arm]
            sums = np.bincount(trial.unit, errors / np.sqrt(1 - leverage) + of_context)
            return float(student(max(count - 1, 1)) * np.sqrt(sums @ sums))
        modelled = _MODEL_ROWS * weight**2 @ self._variance
        noise = (count * (errors @ errors) + modelled) / (count + _MODEL_ROWS)
        return float(student(count + _MODEL_FREEDOM) * np.sqrt(noise + of_context @ of_context))

    def _stabilising(self, chances: Array) -> Array:
        trial = self._trial
        weight = (
            stabilising_weights(trial, chances, self._residual) if trial.design.is_known else None
        )
        self.drifts |= trial.design.is_known and weight is None
        return np.ones(len(trial)) if weight is None else weight
