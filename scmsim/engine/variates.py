"""Exact normal and gamma draws from a stream, which nearly always cost one hash each.

Normals come from a ziggurat (Marsaglia and Tsang 2000). Of a hash's bits, 8 pick the layer, 48 the
place across it, and the last 8 begin the uniform that accepts a gamma draw.
"""

import math
from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.engine.noise import STEP, mix, uniform_at
from scmsim.model.domain import Array

_BYTE = np.uint64(255)


def layers(count: int, tail: float) -> tuple[Array, Array]:
    """The half-widths of layers of equal area under the bell, and its height at each.

    Only one start of the `tail` makes so many layers end at the top.
    """
    height = math.exp(-0.5 * tail**2)
    area = tail * height + math.sqrt(math.pi / 2) * math.erfc(tail / math.sqrt(2))
    widths = [area / height, tail]
    while len(widths) < count:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    edges = np.array([*widths, 0.0])
    return edges, np.exp(-0.5 * edges**2)


_WIDTHS, _HEIGHTS = layers(256, 3.6541528853610088)


def _advanced(rng: Array) -> Any:
    counter = rng[0] + STEP
    rng[0] = counter
    return counter


def next_uniform(rng: Array) -> float:
    return float(uniform_at(_advanced(rng)))


def _proposal(rng: Array) -> tuple[Any, float, float]:
    bits = mix(_advanced(rng))
    layer = bits & _BYTE
    z = (np.int64(bits) >> 16 | 1) * 2.0**-47 * _WIDTHS[layer]
    return layer, z, float(np.int64(bits >> np.uint64(8) & _BYTE))


def _in_the_bell(rng: Array, layer: Any, z: float) -> float:
    """The draw, or 0 if it is refused."""
    is_inside = abs(z) < _WIDTHS[layer + np.uint64(1)]
    return z if is_inside else at_the_edge(rng, layer, z, _WIDTHS[1], _HEIGHTS)


@seldom
def at_the_edge(rng: Array, layer: Any, z: float, tail: float, heights: Array) -> float:
    while layer == 0:
        beyond = -math.log(next_uniform(rng)) / tail
        if -2 * math.log(next_uniform(rng)) > beyond * beyond:
            return math.copysign(tail + beyond, z)
    low, high = heights[layer], heights[layer + np.uint64(1)]
    return z if low + next_uniform(rng) * (high - low) < math.exp(-0.5 * z * z) else 0.0


def standard_normal(rng: Array) -> float:
    z = 0.0
    while z == 0:
        layer, z, _ = _proposal(rng)
        z = _in_the_bell(rng, layer, z)
    return z


def gamma_from_one(rng: Array, shape: float) -> float:
    """For a shape of at least 1. It refuses with a chance below z⁴ / (108 d min(root, 1)).

    So the usual draw has one branch, and all that is rare waits in `_gamma_slowly`.
    """
    d = shape - 1 / 3
    layer, z, byte = _proposal(rng)
    root, square = 1 + z * math.sqrt(1 / (9 * d)), z * z
    inside = abs(z) < _WIDTHS[layer + np.uint64(1)]
    if inside & (byte * (108 / 256) * d * min(root, 1.0) > square * square):
        return d * root * root * root
    return _gamma_slowly(rng, d, layer, z, byte)


@seldom
def _gamma_slowly(rng: Array, d: float, layer: Any, z: float, byte: float) -> float:
    while True:
        z = _in_the_bell(rng, layer, z)
        cube = (1 + z / math.sqrt(9 * d)) ** 3
        if z != 0 and cube > 0:
            u = 1 - (byte + next_uniform(rng)) / 256
            if u <= 0 or math.log(u) < 0.5 * z * z + d * (1 - cube + math.log(cube)):
                return d * cube
        layer, z, byte = _proposal(rng)
