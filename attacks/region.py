"""Which changes to a patient are plausible."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scmsim import ScmsimError
from scmsim.errors import name_list, require_known
from scmsim.nets import Patients


class Limits(NamedTuple):
    """A region, feature by feature. A `step` of 0 is no grid."""

    budget: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    step: NDArray[np.float64]
    groups: list[list[int]]
    norm: str


class Region:
    """The ball around each patient in which abs(change) / budget is at most 1, in raw units.

    `budget` is one number, or a number for each feature that may move. A feature that moves lands
    within its `bounds` and on a multiple of its `grid` step. Each group in `one_hot` keeps exactly
    one 1, so a switch changes two features by 1 each.

    >>> patients = Patients([[60.0], [60.0]], [0, 1], [1, 1], features=["age"])
    >>> Region({"age": 2}).contains(patients, patients.moved(np.array([[62.0], [63.0]]))).tolist()
    [True, False]
    """

    def __init__(
        self,
        budget: float | Mapping[str, float],
        *,
        norm: Literal["linf", "l2"] = "linf",
        frozen: Iterable[str] = (),
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        grid: Mapping[str, float] | None = None,
        one_hot: Iterable[Iterable[str]] = (),
    ) -> None:
        require_known(norm, ("linf", "l2"), "norm")
        self._budget = dict(budget) if hasattr(budget, "keys") else budget  # type: ignore[arg-type]
        self._norm, self._frozen = norm, name_list(frozen, "frozen")
        self._bounds, self._grid = dict(bounds or {}), dict(grid or {})
        self._groups = [name_list(group, "one_hot") for group in one_hot]
        name_list([name for group in self._groups for name in group], "one_hot")
        if any(len(group) < 2 for group in self._groups):
            raise ScmsimError("one_hot takes groups of features, such as [['a', 'b', 'c']].")
        budgets = self._budget if isinstance(self._budget, dict) else {"every feature": budget}
        for what, amounts in (("budget", budgets), ("grid step", self._grid)):
            for name, amount in amounts.items():
                if not (isinstance(amount, numbers.Real) and 0 <= float(amount) < math.inf):
                    raise ScmsimError(f"The {what} of {name} must be 0 or more, not {amount!r}.")
        for name, ends in self._bounds.items():
            if (
                not isinstance(ends, Sized)
                or len(ends) != 2
                or not _closed(ends)[0] <= _closed(ends)[1]
            ):
                raise ScmsimError(f"The bounds of {name} must be (low, high), not {ends!r}.")

    def contains(self, patients: Patients, moved: Patients) -> NDArray[np.bool_]:
        """For each patient, whether the moved one is in the region, to within rounding."""
        limits, change = self._limits(patients.features), moved.x - patients.x
        slack = 1e-12 * (np.abs(patients.x) + limits.budget)
        steps = np.where(limits.step > 0, limits.step, 1)
        on_grid = (limits.step == 0) | (np.abs(moved.x - np.rint(moved.x / steps) * steps) <= slack)
        allowed = on_grid & (limits.low - slack <= moved.x) & (moved.x <= limits.high + slack)
        inside = (change == 0) | (allowed & (np.abs(change) <= limits.budget + slack))
        for group in limits.groups:
            inside[..., group[0]] &= moved.x[..., group].sum(axis=-1) == 1
        shares = change / np.where(limits.budget > 0, limits.budget, 1)
        within = self._norm == "linf" or np.linalg.norm(shares, axis=-1) <= 1 + 1e-9
        return inside.all(axis=-1) & within  # type: ignore[no-any-return]

    def _limits(self, features: Sequence[str]) -> Limits:
        budgets = (
            self._budget
            if isinstance(self._budget, dict)
            else dict.fromkeys(features, self._budget)
        )
        grouped, known = [name for group in self._groups for name in group], set(features)
        for name in (*budgets, *self._frozen, *self._bounds, *self._grid, *grouped):
            require_known(name, known if name in known else features, "feature")
        budgets = budgets | dict.fromkeys(self._frozen, 0)
        bounds = self._bounds | dict.fromkeys(grouped, (0, 1))
        grid = self._grid | dict.fromkeys(grouped, 1)
        rows = [
            (budgets.get(name, 0), *_closed(bounds.get(name, (None, None))), grid.get(name, 0))
            for name in features
        ]
        budget, low, high, step = np.array(rows, float).T
        groups = [list(map(features.index, group)) for group in self._groups]
        return Limits(budget, low, high, step, groups, self._norm)


def _closed(ends: Sequence[float | None]) -> tuple[float, float]:
    return -math.inf if ends[0] is None else ends[0], math.inf if ends[1] is None else ends[1]
