"""A fitted model as plain layers. Predicting, saving and certifying need only this one form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from scmsim.model.domain import Array

IDENTITY, RELU, SIGMOID, SQUARE = range(4)
_ROWS_AT_ONCE = 2**13


class Layer(NamedTuple):
    """inputs @ weight + bias, and then each unit's own kind of activation."""

    weight: Array
    bias: Array
    kinds: Array


#: From features in raw units to the mean outcome under (control, treated).
Network = Sequence[Layer]


def layer_of(units: Sequence[tuple[int, Any, float]]) -> Layer:
    """From each unit's (kind, weights, bias)."""
    kinds, weights, biases = zip(*units, strict=True)
    return Layer(np.array(weights, float).T, np.array(biases, float), np.array(kinds))


def outputs(network: Network, x: Array) -> Array:
    parts = []
    for start in range(0, max(len(x), 1), _ROWS_AT_ONCE):
        values = x[start : start + _ROWS_AT_ONCE]
        for weight, bias, kinds in network:
            values = values @ weight + bias
            np.maximum(values, 0, out=values, where=kinds == RELU)
            np.square(values, out=values, where=kinds == SQUARE)
            if (kinds == SIGMOID).any():
                values = np.where(kinds == SIGMOID, scipy.special.expit(values), values)
        parts.append(values)
    return np.concatenate(parts)
