"""Exact normal and gamma draws at an address, so that a loop over many of them vectorises.

The usual draw has no branch and one look-up, in a ziggurat of 1,024 layers. It gives 0 for the few
that need more, which go on with a stream of their own. Of a hash's bits, 10 pick the layer, 40 the
place across it, and 14 begin the uniform that accepts a gamma draw.
"""

import math
from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.engine.noise import mix
from scmsim.engine.variates import (
    at_the_edge,
    gamma_from_one,
    layers,
    next_uniform,
    standard_normal,
)
from scmsim.model.domain import Array

_WIDTHS, _HEIGHTS = layers(1024, 4.038849846109504)
_LAYER, _SHORT, _STEPS = np.uint64(1023), np.uint64(2**14 - 1), 2.0**14
#: Each width, whose last 14 bits say what share of its layer lies wholly under the bell.
_PACKED = _WIDTHS[:-1].view(np.uint64) & ~_SHORT
_PACKED |= (_WIDTHS[1:] / _WIDTHS[:-1] * _STEPS).astype(np.uint64)


def _proposal(bits: Any) -> tuple[Any, Any]:
    """A point in a layer, and whether it surely lies under the bell."""
    packed, place = _PACKED[bits & _LAYER], np.int64(bits) >> 24 | 1
    z = place * 2.0**-39 * np.uint64(packed).view(np.float64)
    return z, abs(place) >> 25 < np.int64(packed & _SHORT)


def usual_normal_at(counter: Any) -> float:
    z, is_inside = _proposal(mix(counter))
    return float(z) if is_inside else 0.0


def normal_at(counter: Any, spare: Array) -> float:
    """`spare` has room for a stream."""
    z = usual_normal_at(counter)
    return z if z != 0 else _normal_slowly(mix(counter), spare)


@seldom
def _normal_slowly(bits: Any, spare: Array) -> float:
    z, layer, spare[0] = _proposal(bits)[0], bits & _LAYER, bits
    if abs(z) >= _WIDTHS[layer + np.uint64(1)]:
        z = at_the_edge(spare, layer, z, _WIDTHS[1], _HEIGHTS)
    return float(z) if z != 0 else standard_normal(spare)


def normals_in_numpy(counters: Array) -> Array:
    """Each is `normal_at` its counter."""
    bits, spare = mix(counters), np.zeros(1, np.uint64)
    z, is_inside = _proposal(bits)
    for place in zip(*np.nonzero(~is_inside), strict=True):
        z[place] = _normal_slowly(bits[place], spare)
    return z  # type: ignore[no-any-return]


def usual_gamma_at(counter: Any, shape: float) -> float:
    """For a shape of at least 1. It is refused with a chance below z⁴ / (108 d min(root, 1))."""
    bits, d = mix(counter), shape - 1 / 3
    z, is_inside = _proposal(bits)
    root, square = 1 + z / math.sqrt(9 * d), z * z
    is_sure = _steps_in(bits) * (108 / _STEPS) * d * min(root, 1.0) > square * square
    return float(d * root * root * root) if is_inside & is_sure else 0.0


@seldom
def unusual_gamma_at(counter: Any, shape: float, spare: Array) -> float:
    """Marsaglia and Tsang's full test, where `usual_gamma_at` gave 0."""
    bits, d = mix(counter), shape - 1 / 3
    z = _normal_slowly(bits, spare)
    root = 1 + z / math.sqrt(9 * d)
    cube, u = root * root * root, 1 - (_steps_in(bits) + next_uniform(spare)) / _STEPS
    if cube > 0 and (u <= 0 or math.log(u) < 0.5 * z * z + d * (1 - cube + math.log(cube))):
        return d * cube
    return gamma_from_one(spare, shape)


def _steps_in(bits: Any) -> float:
    return float(np.int64(bits >> np.uint64(10) & _SHORT))
