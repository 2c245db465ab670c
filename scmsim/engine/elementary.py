"""Logarithms and exponentials that vectorise, where the library's are calls.

Each takes a number or an array, and gives the same bits in NumPy as in compiled code.
"""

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
_ATANH = tuple(2 / k for k in range(21, 5, -2))
_HALF_ROOT_TWO, _TWO_TO_52, _ONE = np.array([0.5**0.5, 2.0**52, 1.0]).view(np.uint64)
_TO_ROOT_TWO, _FRACTION = _ONE - _HALF_ROOT_TWO, np.uint64(2**52 - 1)


@seldom
def expits(log_odds: Array, out: Array) -> None:
    for i in range(len(out)):
        x = -log_odds[i]
        out[i] = 1 / (1 + exp_within_reach(708.0 if x > 708 else -708.0 if x < -708 else x))


def exp_within_reach(x: Any) -> Any:
    """From -708 to 709."""
    rounded = x * (1 / _LOG_TWO) + _ROUNDER
    twos = rounded - _ROUNDER
    power = np.uint64(np.float64(rounded).view(np.uint64) + np.uint64(1023) << np.uint64(52))
    return _exp(x - twos * _LOG_TWO - twos * _ITS_REST) * power.view(np.float64)


def _exp(r: float) -> float:
    """By Estrin's scheme, whose steps need not wait for one another."""
    c, square = _TERMS, r * r
    low = (c[0] + c[1] * r) + square * (c[2] + c[3] * r)
    middle = (c[4] + c[5] * r) + square * (c[6] + c[7] * r)
    high = (c[8] + c[9] * r) + square * (c[10] + c[11] * r)
    fourth = square * square
    return low + fourth * (middle + fourth * (high + fourth * (c[12] + c[13] * r)))


def log_of_positive(v: Any) -> Any:
    """Of a finite number of full precision above 0. It is 2 atanh of the fraction."""
    bits = np.float64(v).view(np.uint64) + _TO_ROOT_TWO
    fraction = np.uint64((bits & _FRACTION) + _HALF_ROOT_TWO).view(np.float64)
    exponent = np.uint64(bits >> np.uint64(52) | _TWO_TO_52).view(np.float64) - (2.0**52 + 1023)
    s = (fraction - 1) / (fraction + 1)
    square = s * s
    series = 2 / 3 + square * (2 / 5 + square * polynomial(_ATANH, square))
    return exponent * math.log(2) + (2 * s + s * square * series)


def polynomial(c: tuple[float, ...], x: Any) -> Any:
    """By Estrin's scheme, whose steps need not wait for one another."""
    square = x * x
    high = (c[0] * x + c[1]) * square + (c[2] * x + c[3])
    return high * (square * square) + ((c[4] * x + c[5]) * square + (c[6] * x + c[7]))
