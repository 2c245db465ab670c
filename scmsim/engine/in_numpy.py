"""The generic kernel's steps in NumPy, bit for bit, so that a small job compiles nothing."""

from collections.abc import Mapping

import numpy as np

from scmsim.engine.elementary import exp_within_reach
from scmsim.engine.nodes import Draw, Expit, Gaussian, Lookup, Node, Noise, Tick, WeightedSum
from scmsim.engine.noise import STEP, mix, uniform_at
from scmsim.engine.normal import normal_quantiles_in_numpy
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array


def column_of(
    node: Node, parents: Mapping[Node, Array], keys: Array, first: int, count: int
) -> Array:
    """Units `first` to `first + count` under each key, one key after another."""
    operation, inputs = node.operation, [parents[parent] for parent in node.parents]
    if isinstance(operation, Noise):
        return noise_of(node, keys, np.uint64(first) + np.arange(count, dtype=np.uint64))
    if isinstance(operation, Tick):
        return np.tile(np.arange(first, first + count), len(keys))
    if isinstance(operation, Lookup | Draw):
        cells = np.zeros(len(keys) * count, np.intp)
        for axis in node.axes:
            cells = cells * axis.domain.size + parents[axis]
        if operation.faults and (faulty := np.isin(cells, list(operation.faults))).any():
            raise ScmsimError(operation.faults[cells[faulty.argmax()]])
        if isinstance(operation, Draw):
            return _drawn(operation, cells, inputs[0])
        return operation.table.ravel()[cells].astype(node.dtype, copy=False)
    if isinstance(operation, Gaussian):
        return normal_quantiles_in_numpy(inputs[0])
    if isinstance(operation, Expit):
        return 1 / (1 + exp_within_reach((-inputs[0]).clip(-708, 708)))  # type: ignore[no-any-return]
    if isinstance(operation, WeightedSum):
        total = np.full(len(keys) * count, float(operation.intercept))
        for weight, column in zip(operation.weights, inputs, strict=True):
            total += weight * column
    elif node.domain.finite:
        operation.family.check(node.name, inputs[1])  # type: ignore[union-attr]
        return (inputs[0] < inputs[1]).astype(np.int32)
    else:
        total = inputs[1] + inputs[2] * inputs[0]
    if not np.isfinite(total).all():
        raise overflow_of(node)
    return total


def noise_of(node: Node, keys: Array, units: Array) -> Array:
    assert isinstance(node.operation, Noise)
    starts = mix(keys ^ np.uint64(node.operation.address))[:, None]
    return uniform_at((starts + units.astype(np.uint64) * STEP).ravel())  # type: ignore[no-any-return]


def overflow_of(node: Node) -> ScmsimError:
    return ScmsimError(f"{node.name!r} overflows to infinity. Rescale its weights.")


def _drawn(draw: Draw, cells: Array, noise: Array) -> Array:
    """By bisection among each unit's thresholds."""
    cuts = span = draw.thresholds.shape[1] - 1
    table, start = draw.thresholds.ravel(), cells * (cuts + 1)
    low = np.zeros(len(cells), np.int32)
    while span > 0:
        half = max(span >> 1, 1)
        low += np.int32(half) * (noise >= table[start + low + (half - 1)])
        span -= half
    return cuts - low if draw.flipped else low
