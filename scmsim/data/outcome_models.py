"""The outcome model of a doubly robust estimate: a regression for each arm, or strata's means."""

from abc import ABC, abstractmethod

import numpy as np

from scmsim.data.covariates import joint_codes
from scmsim.data.regression import logistic
from scmsim.data.trial import Trial
from scmsim.model.domain import Array

#: In a smaller cell of a stratum, the cell's mean says too much of any one row to serve a subgroup.
_FEWEST_FOR_SUBGROUPS = 20


class OutcomeModel(ABC):
    predicted: Array  # [row, arm]
    leverage: Array
    #: The groups of rows whose residuals are independent.
    unit: Array

    @abstractmethod
    def sensitivity(self, arm: int, direction: Array) -> Array:
        """For each row of that arm, how its outcome moves `direction @ predicted[:, arm]`."""

    def for_subgroups(self) -> tuple[Array, Array]:
        """The predictions and leverages to use within groups of rows."""
        return self.predicted, self.leverage


class Regressions(OutcomeModel):
    def __init__(self, trial: Trial, terms: Array, values: Array, binary: bool) -> None:
        self.predicted = np.empty((len(trial), len(trial.arms)))
        self.leverage = np.empty(len(trial))
        self.unit, self._terms, self._arm = trial.unit, terms, trial.arm
        self._is_logistic = np.zeros(len(trial.arms), bool)
        for arm in range(len(trial.arms)):
            rows = trial.arm == arm
            matrix, own = self._matrix(rows), values[rows]
            solved = matrix[rows] @ _inverse(matrix[rows].T @ matrix[rows])
            self.leverage[rows] = np.einsum("ij,ij->i", solved, matrix[rows]).clip(max=0.9)
            # With few events a logistic model fits them too well, and a linear one is safer.
            if binary and min(own.sum(), (1 - own).sum()) >= 10 * matrix.shape[1]:
                self._is_logistic[arm] = True
                self.predicted[:, arm] = logistic(matrix[:, 1:], rows, own, np.ones(len(own)))
            else:
                self.predicted[:, arm] = own.mean() + matrix @ ((own - own.mean()) @ solved)

    def sensitivity(self, arm: int, direction: Array) -> Array:
        rows, mean = self._arm == arm, self.predicted[:, arm]
        slope = mean * (1 - mean) if self._is_logistic[arm] else np.ones(len(mean))
        matrix = self._matrix(rows)
        information = (matrix[rows].T * slope[rows]) @ matrix[rows]
        return np.asarray(matrix[rows] @ (_inverse(information) @ (direction * slope @ matrix)))

    def _matrix(self, rows: Array) -> Array:
        """With an intercept. A term that is constant in these rows gets no weight elsewhere."""
        centred = self._terms - self._terms[rows].mean(axis=0)
        return np.column_stack([np.ones(len(rows)), centred[:, centred[rows].std(axis=0) > 1e-5]])


class CellMeans(OutcomeModel):
    """Each arm's weighted mean in each stratum."""

    def __init__(self, trial: Trial, values: Array, weight: Array, size: Array) -> None:
        self._stratum = stratum = trial.strata
        arms = len(trial.arms)
        cell = stratum * arms + trial.arm
        totals, own = np.bincount(cell, weight), joint_codes([cell, trial.unit])
        self.predicted = (np.bincount(cell, weight * values) / totals).reshape(-1, arms)[stratum]
        self._arm, self._share = trial.arm, weight / totals[cell]
        leverage = np.bincount(own, self._share)[own]
        # One cluster in a cell, as in matched pairs, shows no spread. Its stratum is then the unit.
        is_lone = np.bincount(stratum, leverage > 1 - 1e-9)[stratum] > 0
        self.unit = np.where(is_lone, len(trial) + stratum, trial.unit)
        # The spread between strata's estimated means already holds this much of the residuals'.
        own = joint_codes([stratum, trial.unit])
        own_size = np.bincount(own, size)[own]
        counted = own_size / np.bincount(stratum, size)[stratum] - own_size / size.sum()
        self.leverage = np.where(is_lone, 1, 1 - (1 - leverage) / (1 - counted))

    def sensitivity(self, arm: int, direction: Array) -> Array:
        total = np.bincount(self._stratum, direction)[self._stratum]
        return np.asarray((total * self._share)[self._arm == arm])

    def for_subgroups(self) -> tuple[Array, Array]:
        stratum, predicted = self._stratum, self.predicted
        is_small = np.bincount(stratum, self.leverage > 1 / _FEWEST_FOR_SUBGROUPS)[stratum] > 0
        if not stratum.any():
            return predicted, np.zeros(len(stratum))
        predicted = np.where(is_small[:, None], predicted.mean(axis=0), predicted)
        return predicted, np.where(is_small, 0, self.leverage)


class CrossFitted(OutcomeModel):
    """Predictions by models that did not see the row's own outcome."""

    def __init__(self, trial: Trial, predicted: Array) -> None:
        self.predicted, self.leverage, self.unit = predicted, np.zeros(len(trial)), trial.unit
        self._arm = trial.arm

    def sensitivity(self, arm: int, direction: Array) -> Array:
        return np.zeros(np.count_nonzero(self._arm == arm))


def _inverse(gram: Array) -> Array:
    return np.linalg.pinv(gram, 1e-10, hermitian=True)
