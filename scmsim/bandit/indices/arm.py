"""What an index may read of an arm."""

from functools import cached_property
from typing import Any

import numpy as np

from scmsim.engine.terms import Term, literal


class _Input:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, arm: object, owner: type) -> Any:
        return Term("input", self._name)


class Arm:
    """One arm within the unit's group. Outcomes are on their own scale, with higher as better."""

    #: The arm's outcomes so far, and those of all the group's arms.
    n, t = _Input(), _Input()
    arms, horizon = _Input(), _Input()
    #: Fresh noise for each arm, and one uniform that all arms share at this trial.
    uniform, normal, shared_uniform = _Input(), _Input(), _Input()
    #: The greatest outcome less the least, and 1 or 0 for whether those are the only two.
    outcome_range, is_binary = _Input(), _Input()
    # Sums are taken from an origin, so that a large offset costs no digits.
    _origin, _sum, _squares = _Input(), _Input(), _Input()
    _pooled_n, _pooled_sum, _pooled_squares = _Input(), _Input(), _Input()

    @cached_property
    def total(self) -> Any:
        """The sum of its outcomes."""
        return self._sum + self.n * self._origin

    @cached_property
    def mean(self) -> Any:
        """NaN without outcomes."""
        return self._origin + self._sum / self.n

    @cached_property
    def sd(self) -> Any:
        """The sample's, and 0 for a single outcome."""
        return _sd(self.n, self._sum, self._squares)

    @cached_property
    def pooled_sd(self) -> Any:
        """The same of all outcomes so far, of every arm and group."""
        return _sd(self._pooled_n, self._pooled_sum, self._pooled_squares)


def _sd(n: Any, total: Any, squares: Any) -> Any:
    one = literal(1)
    scatter = np.maximum(squares - total * total / np.maximum(n, one), literal(0))
    return np.sqrt(scatter / np.maximum(n - one, one))
