"""The values that a variable can take."""

import math
import numbers
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scmsim.errors import ScmsimError, listing

Array: TypeAlias = NDArray[Any]
Value: TypeAlias = int | float | str


@dataclass(frozen=True)
class Domain:
    """A kind of value and, where they are few, the values. A code is a position in `values`."""

    kind: Literal["label", "integer", "real"]
    values: tuple[Value, ...] = ()

    @property
    def finite(self) -> bool:
        return bool(self.values)

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def number_type(self) -> type:
        return np.int64 if self.kind == "integer" else np.float64

    @cached_property
    def codes(self) -> dict[Value, int]:
        return {value: code for code, value in enumerate(self.values)}

    @cached_property
    def array(self) -> Array:
        return np.array(self.values, dtype=object if self.kind == "label" else self.number_type)

    def find(self, value: Any) -> int | None:
        """The code of a value. The number 1 finds the label "1", and never a position."""
        if self.kind == "label":
            return self.codes.get(str(value))
        is_number = isinstance(value, numbers.Real | np.bool_)
        return self.codes.get(value) if is_number else None

    def code(self, value: Any, variable: str) -> int:
        code = self.find(value)
        if code is None:
            raise ScmsimError(
                f"{variable!r} has no state {value!r}. Its states are {listing(self.values)}."
            )
        return code


BINARY = Domain("integer", (0, 1))
INTEGER = Domain("integer")
REAL = Domain("real")


def plain_value(value: Any) -> Value:
    """A Python int, float or str. Raises ValueError, saying what the value is, for all else."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        value = value.item()
    if isinstance(value, str):
        return str.__str__(value)[:]
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ValueError("an integer too large for 64 bits; use floats")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            shown = "NaN" if math.isnan(value) else value
            raise ValueError(f"{shown}, where a finite number is needed")
        return value
    raise ValueError(f"{value!r}, which is neither a number nor a label")


def domain_of(values: Iterable[Value], *, sort: bool = False) -> Domain:
    """The domain of these plain values. Labels always keep the order in which they appear."""
    found = list(values)
    labels = [value for value in found if isinstance(value, str)]
    if len(labels) == len(found):
        return Domain("label", tuple(dict.fromkeys(labels)))
    if labels:
        number = next(value for value in found if not isinstance(value, str))
        raise ValueError(f"both labels ({labels[0]!r}) and numbers ({number!r}); use one kind")
    real = any(isinstance(value, float) for value in found)
    distinct = dict.fromkeys(map(float, found) if real else map(int, found))
    return Domain("real" if real else "integer", tuple(sorted(distinct) if sort else distinct))


MOST_LISTED = 10**7


def declared_domain(values: Iterable[Any], what: str) -> Domain:
    """The domain that a user lists, in the order given."""
    try:
        if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
            raise ValueError(f"{values!r}, where a list is needed")
        if operator.length_hint(values) > MOST_LISTED:
            raise ValueError(f"more than {MOST_LISTED:,} values, which is the limit")
        listed = [plain_value(value) for value in values]
        domain = domain_of(listed)
    except ValueError as problem:
        raise ScmsimError(f"{what} holds {problem}.") from None
    if not listed or domain.size != len(listed):
        raise ScmsimError(f"{what} must list each value once, not {listed!r}.")
    return domain
