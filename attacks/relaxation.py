"""Sound bounds on a network's output over boxes, by linear relaxation (CROWN; Zhang et al. 2018).

Each activation lies between two lines over its input's range. Going back through the layers with
the worse line of each gives a linear function of the features, whose least value on a box is exact.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from scmsim.effects.network import IDENTITY, RELU, SIGMOID, SQUARE, Network

# Far more than the rounding error of doubles, relative to the terms that are summed.
_ROUNDING = 1e-11
_VALUES_AT_ONCE = 2**21


class Lines(NamedTuple):
    """Each unit is slope × input + offset, give or take tilt × input + slack."""

    slope: np.ndarray
    offset: np.ndarray
    tilt: np.ndarray
    slack: np.ndarray


def lower_bounds(
    network: Network, low: np.ndarray, high: np.ndarray, goal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least that `goal[box] @ outputs` can be on each box, and that bound's slopes."""
    widths = [len(layer.bias) for layer in network]
    at_once = max(1, _VALUES_AT_ONCE // (2 * max(widths) * max(widths[1:], default=1)))
    least, slopes = np.empty(len(low)), np.empty_like(low)
    for start in range(0, len(low), at_once):
        part = slice(start, start + at_once)
        centre, radius = (low[part] + high[part]) / 2, (high[part] - low[part]) / 2
        lines = _relaxed(network, centre, radius)
        bound, slope = _back(network, lines, goal[part, None], centre, radius)
        least[part], slopes[part] = bound[:, 0], slope[:, 0]
    return least, slopes


def _relaxed(network: Network, centre: np.ndarray, radius: np.ndarray) -> list[Lines]:
    lines: list[Lines] = []
    for weight, bias, kinds in network:
        curved = np.flatnonzero(kinds != IDENTITY)
        ends = np.zeros((2, len(centre), len(bias)))
        if not lines:
            reach = radius @ abs(weight) + _ROUNDING * (abs(centre) @ abs(weight) + abs(bias))
            ends[:] = centre @ weight + bias - reach, centre @ weight + bias + reach
        elif len(curved):
            rows = np.vstack([weight.T[curved], -weight.T[curved]])
            below, above = np.hsplit(_back(network, lines, rows, centre, radius)[0], 2)
            ends[:, :, curved] = below + bias[curved], bias[curved] - above
        lines.append(_lines(kinds, *ends))
    return lines


def _back(
    network: Network, lines: list[Lines], rows: np.ndarray, centre: np.ndarray, radius: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each box, lower bounds on these rows times the outputs of the last of `lines`."""
    constant: Any = 0.0
    for (weight, bias, kinds), line in reversed(list(zip(network, lines, strict=False))):
        size = abs(rows)
        constant = constant + (rows @ line.offset[..., None] - size @ line.slack[..., None])[..., 0]
        rows = rows * line.slope[:, None]
        if (kinds == RELU).any():
            rows -= size * line.tilt[:, None]
        constant = constant + rows @ bias
        rows = (rows.reshape(-1, len(bias)) @ weight.T).reshape(*rows.shape[:2], -1)
    reach = radius + _ROUNDING * abs(centre)
    value = (rows @ centre[..., None] - abs(rows) @ reach[..., None])[..., 0]
    return value + constant - _ROUNDING * abs(constant), rows


def _lines(kinds: np.ndarray, low: np.ndarray, high: np.ndarray) -> Lines:
    lines = Lines(np.ones_like(low), *np.zeros((3, *low.shape)))
    for kind, relax in ((RELU, _relu), (SIGMOID, _sigmoid), (SQUARE, _square)):
        if (own := kinds == kind).any():
            slope, offset, upper_slope, upper_offset = relax(low[:, own], high[:, own])
            lines.slope[:, own] = (upper_slope + slope) / 2
            lines.tilt[:, own] = (upper_slope - slope) / 2
            lines.offset[:, own] = (upper_offset + offset) / 2
            lines.slack[:, own] = (upper_offset - offset) / 2 + _ROUNDING * abs(upper_offset)
    return lines


def _relu(low: np.ndarray, high: np.ndarray) -> tuple[Any, ...]:
    """Each of these gives the lower line's slope and offset, and then the upper one's."""
    bends = (low < 0) & (high > 0)
    chord = np.where(bends, high / np.where(bends, high - low, 1), low >= 0)
    return np.where(bends, high > -low, chord), 0.0, chord, -chord * low * bends


def _square(low: np.ndarray, high: np.ndarray) -> tuple[Any, ...]:
    return low + high, -(((low + high) / 2) ** 2), low + high, -low * high


def _sigmoid(low: np.ndarray, high: np.ndarray) -> tuple[Any, ...]:
    """Both run along the chord. The curve strays furthest at an end, or where it has that slope."""
    at_low, at_high = expit(low), expit(high)
    slope = np.clip((at_high - at_low) / np.maximum(high - low, 1e-9), 1e-100, 0.25)
    turn = np.log((1 + np.sqrt(1 - 4 * slope)) ** 2 / (4 * slope))
    gaps = [at_low - slope * low, at_high - slope * high]
    gaps += [expit(z) - slope * z for z in (turn.clip(low, high), (-turn).clip(low, high))]
    return slope, np.minimum.reduce(gaps), slope, np.maximum.reduce(gaps)
