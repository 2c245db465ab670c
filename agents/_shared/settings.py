"""Checking an agent's numeric settings."""

import math
from numbers import Real

from scmsim import ScmsimError


def number(value: float, name: str, most: float = math.inf, *, zero: bool = True) -> float:
    valid = isinstance(value, Real) and math.isfinite(value) and 0 <= value <= most
    if not valid or (value == 0 and not zero):
        limit = f" and at most {most:g}" if most < math.inf else ""
        least = "at least 0" if zero else "above 0"
        raise ScmsimError(f"{name} must be a number that is {least}{limit}, not {value!r}.")
    return float(value)
