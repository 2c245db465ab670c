"""Weighted Monte Carlo means and their standard errors, in constant memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scmsim.engine.nodes import Node, cell_count, shape_of
from scmsim.engine.noise import stream_keys
from scmsim.errors import ScmsimError, warn
from scmsim.inference.abduction import Abduction
from scmsim.inference.conditions import Conditions
from scmsim.model.domain import Array

FEWEST_EFFECTIVE = 100
MOST_GROUPS = 2**22
_BLOCK = 2**16


class Grouped(NamedTuple):
    """For each cell of the grouping nodes: its probability, and each value's mean within it."""

    mass: Array
    mass_stderr: Array
    mean: Array  # [value, cell]
    stderr: Array
    effective: Array  # The effective sample size, infinite when exact.


def sampled_means(
    values: Sequence[Node], groups: Sequence[Node], evidence: Conditions, n: int, seed: int
) -> Grouped | None:
    """The answer, or None if no unit met the evidence."""
    cells = cell_count(groups)
    if cells > MOST_GROUPS:
        raise ScmsimError(
            f"The table would have {cells:,} rows, and the most is {MOST_GROUPS:,}. Fix the values "
            "of some of its variables."
        )
    # Σw and Σwy, then Σw², Σw²y and Σw²y², all relative to the largest weight so far.
    first, second = np.zeros((2, len(values) + 1, cells)), np.zeros((3, len(values) + 1, cells))
    top, centres = -np.inf, None
    for log_weight, cell, columns in _weighted_blocks(values, groups, evidence, n, seed):
        if centres is None:  # Centring keeps the sums of squares from cancelling.
            centres = np.array([column[log_weight.argmax()] for column in columns])
        shrink = np.exp(top - (top := max(top, log_weight.max())))
        first *= shrink
        second *= shrink**2
        weight = np.exp(log_weight - top)
        first[0] += np.bincount(cell, weight, cells)
        second[0] += np.bincount(cell, weight**2, cells)
        for row, (column, centre) in enumerate(zip(columns, centres, strict=True)):
            weighted = weight * (column - centre)
            first[1, row] += np.bincount(cell, weighted, cells)
            second[1, row] += np.bincount(cell, weighted * weight, cells)
            second[2, row] += np.bincount(cell, weighted**2, cells)
    if centres is None:
        return None
    total, squares = first[0, 0], second[0, 0]
    mass = total / total.sum()
    mass_variance = (
        squares * (1 - mass) ** 2 + (squares.sum() - squares) * mass**2
    ) / total.sum() ** 2
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = first[1, :-1] / total
        variance = (second[2, :-1] - 2 * mean * second[1, :-1] + mean**2 * squares) / total**2
        effective = np.nan_to_num(total**2 / squares)
    overall = total.sum() ** 2 / squares.sum()
    # A state that was never drawn is not known to be impossible.
    mass_stderr = np.maximum(np.sqrt(mass_variance), 1 / overall)
    stderr = np.sqrt(variance.clip(0))
    warn_if_few(effective[effective > 0].min() if values else overall, n)
    return Grouped(mass, mass_stderr, mean + centres[:, None], stderr, effective)


def warn_if_few(effective: float, n: int) -> None:
    if effective < min(FEWEST_EFFECTIVE, n / 2):
        warn(
            f"The effective sample size is {effective:.1f} of {n:,}, so the answer and its "
            "standard error are unreliable. Raise n, or widen the evidence."
        )


def _weighted_blocks(
    values: Sequence[Node], groups: Sequence[Node], evidence: Conditions, n: int, seed: int
) -> Iterator[tuple[Array, Array, list[Array]]]:
    keys = stream_keys(seed, "query")
    points = dict(evidence.points)
    points |= {
        node: int(mask.argmax()) for node, mask in evidence.allowed.items() if mask.sum() == 1
    }
    masks = {node: mask for node, mask in evidence.allowed.items() if node not in points}
    for start in range(0, n, _BLOCK):
        count = min(_BLOCK, n - start)
        observed: dict[Node, Array] = {
            node: np.full(count, value, node.dtype) for node, value in points.items()
        }
        units = Abduction(observed, keys, start, count)
        wanted = [*values, *groups, *masks]
        columns = dict(zip(wanted, units.columns(wanted), strict=True))
        alive = units.log_weight > -np.inf
        for node, mask in masks.items():
            alive &= mask[columns[node]]
        if alive.any():
            codes = [columns[node][alive] for node in groups]
            cell = (
                np.ravel_multi_index(codes, shape_of(groups))
                if groups
                else np.zeros(alive.sum(), int)
            )
            yield units.log_weight[alive], cell, [columns[node][alive] for node in values]
