"""The logistic function on a column. The library's exp is a call, which no loop can vectorise."""

import math
from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.model.domain import Array

#: The series of exp, which is exact to rounding within ln 2 / 2 of 0.
_TERMS = tuple(1 / math.factorial(power) for power in range(14))
_LOG_TWO, _ITS_REST = 0.6931471803691238, 1.9082149292705877e-10
#: Adding this rounds to a whole number, and leaves that number in the lowest bits.
_ROUNDER = 1.5 * 2.0**52


@seldom
def expits(log_odds: Array, out: Array) -> None:
    for i in range(len(out)):
        x = -log_odds[i]
        out[i] = expit_within_reach(708.0 if x > 708 else -708.0 if x < -708 else x)


def expit_within_reach(x: Any) -> Any:
    """1 / (1 + exp(x)), for a number or an array from -708 to 708."""
    rounded = x * (1 / _LOG_TWO) + _ROUNDER
    twos = rounded - _ROUNDER
    power = np.uint64(np.float64(rounded).view(np.uint64) + np.uint64(1023) << np.uint64(52))
    return 1 / (1 + _exp(x - twos * _LOG_TWO - twos * _ITS_REST) * power.view(np.float64))


def _exp(r: float) -> float:
    """By Estrin's scheme, whose steps need not wait for one another."""
    c, square = _TERMS, r * r
    low = (c[0] + c[1] * r) + square * (c[2] + c[3] * r)
    middle = (c[4] + c[5] * r) + square * (c[6] + c[7] * r)
    high = (c[8] + c[9] * r) + square * (c[10] + c[11] * r)
    fourth = square * square
    return low + fourth * (middle + fourth * (high + fourth * (c[12] + c[13] * r)))
