"""A neural network that was written for one unit, run on many at once.

Recording it number by number would take longer than a small sample does. Products are summed in a
fixed order, because BLAS rounds differently with the number of units.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import scipy
from numpy.lib.mixins import NDArrayOperatorsMixin

from scmsim.model.domain import Array

_ROWS_AT_ONCE = 2048
# Each passes on the NaN of a division by 0, which a comparison would lose.
_ELEMENTWISE = {np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.square}
_ELEMENTWISE |= {np.tanh, np.exp, np.sin, np.cos, np.maximum, np.minimum, np.logaddexp}


class Batched(NDArrayOperatorsMixin):
    """Stands for one unit's number or vector. `values` has a further axis, of units.

    It is `layered` once a matrix has gone into it. What it cannot follow raises a TypeError.
    """

    def __init__(self, values: Array, layered: bool = False) -> None:
        self.values, self.layered, self._is_shared = values, layered, False

    @classmethod
    def stacked(cls, items: Sequence[Any]) -> "Batched":
        rows = [_values_of(item) for item in items]
        is_even = all(isinstance(item, cls) for item in items)
        values = np.array(rows if is_even else np.broadcast_arrays(*rows))
        return cls(values, any(getattr(item, "layered", False) for item in items))

    def __add__(self, other: Any) -> "Batched":
        """Sums and products are most of a network, and NumPy's dispatch is slow."""
        layered = self.layered or getattr(other, "layered", False)
        return Batched(self.values + _values_of(other), layered)

    __radd__ = __add__

    def dot(self, other: Any) -> "Batched":
        return _product(self, other)

    __matmul__ = dot

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
        if method != "__call__" or options.keys() - {"out"}:
            raise TypeError(method)
        if ufunc is np.matmul and not options:
            return _product(*given)
        if ufunc is np.power and isinstance(given[1], int) and given[1] == 2:
            ufunc, given = np.square, given[:1]
        if ufunc not in _ELEMENTWISE and ufunc is not scipy.special.expit:
            raise TypeError(ufunc)
        arguments = list(map(_values_of, given))
        if ufunc is np.divide:
            arguments[1] = np.where(arguments[1] == 0, np.nan, arguments[1])
        for target in options.get("out", ()):
            _overwrite(target)
        return Batched(ufunc(*arguments), any(getattr(each, "layered", False) for each in given))

    def __array_function__(self, function: Any, _: Any, given: Any, options: Any) -> Any:
        if function not in (np.dot, np.sum):
            raise TypeError(function)
        return (_product if function is np.dot else Batched.sum)(*given, **options)

    def sum(self) -> Any:
        return reduce(add, self)

    def __getitem__(self, place: Any) -> "Batched":
        part = Batched(self.values[place, :], self.layered)
        if part.values.ndim > 1:
            self._is_shared = part._is_shared = True
        return part

    def __iter__(self) -> Iterator["Batched"]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        if self.values.ndim != 2:
            raise TypeError("It is no vector.")
        return len(self.values)

    def __bool__(self) -> bool:
        raise TypeError("Units would take different branches.")


def _overwrite(target: Any) -> None:
    """Another name for a vector would not see it change in place, so any later use fails."""
    if not isinstance(target, Batched) or target._is_shared:
        raise TypeError("It changes an array that others may read.")
    if target.values.ndim > 1:
        del target.values


def _values_of(given: Any) -> Any:
    return given.values if isinstance(given, Batched) else np.asarray(given, float)[..., None]


def _product(left: Any, right: Any) -> Batched:
    """Of a vector with fixed weights, or with another vector."""
    if not isinstance(left, Batched):
        left, right = right, np.transpose(left)
    if len(left) != len(right):
        raise TypeError("The shapes differ.")
    if isinstance(right, Batched):
        return (left * right).sum()  # type: ignore[no-any-return]
    weights, values = np.asarray(right, float), left.values
    # einsum adds each unit's terms in order, unless there is one unit alone.
    units = values.shape[1]
    spelling = "ku,kj->ju" if weights.ndim == 2 else "ku,k->u"
    total = np.einsum(spelling, values if units > 1 else values.repeat(2, axis=1), weights)
    return Batched(total[..., :units], left.layered or weights.ndim == 2)


class BatchedEquation:
    """`function` takes stand-ins for the parents. A unit at which it divides by 0 gets NaN."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @np.errstate(all="ignore")
    def called(self, columns: Sequence[Array]) -> Any:
        return self._function(*(Batched(column.astype(float, copy=False)) for column in columns))

    def fill(self, out: Array, columns: Sequence[Array]) -> bool:
        """Returns whether all are finite."""
        for start in range(0, len(out), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            out[rows] = self.called([column[rows] for column in columns]).values
        return bool(np.isfinite(out).all())
