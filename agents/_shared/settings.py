"""Checking an agent's settings."""

import math
from numbers import Real
from typing import Any

from scmsim import ScmsimError
from scmsim.bandit import Problem


def number(value: float, name: str, most: float = math.inf, *, zero: bool = True) -> float:
    valid = isinstance(value, Real) and math.isfinite(value) and 0 <= value <= most
    if not valid or (value == 0 and not zero):
        limit = f" and at most {most:g}" if most < math.inf else ""
        least = "at least 0" if zero else "above 0"
        raise ScmsimError(f"{name} must be a number that is {least}{limit}, not {value!r}.")
    return float(value)


def arm_number(control: Any, problem: Problem) -> int:
    if control not in problem.arm_values:
        raise ScmsimError(f"control= is one of the arms {problem.arm_values}, not {control!r}.")
    return problem.arm_values.index(control)
