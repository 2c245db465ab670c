"""An outcome's mean given a state that is not a small table: a column, computed unit by unit."""

from collections.abc import Collection, Sequence

import numpy as np
import scipy

from scmsim.engine.nodes import (
    Apply,
    Draw,
    Lookup,
    Node,
    Noise,
    Quantile,
    WeightedSum,
    ancestors,
    as_reals,
    constant,
    substituted,
)
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import evaluate
from scmsim.model.domain import REAL, Array

QUADRATURE_POINTS = 256
_MOST_BRANCHES = 64
_LINEAR_IN_FIRST_PARAMETER = ("Bernoulli", "Normal", "Poisson")


class NoClosedFormError(Exception):
    pass


def remaining_noise(nodes: Sequence[Node], state: Collection[Node]) -> list[Node]:
    return [node for node in ancestors(nodes, stop=state) if isinstance(node.operation, Noise)]


def exact_mean(node: Node, state: Collection[Node], branches: int = _MOST_BRANCHES) -> Node:
    """The mean of a real node over all noise that does not pass through the state."""
    operation, parents = node.operation, node.parents

    def settled(*nodes: Node) -> bool:
        return not remaining_noise(nodes, state)

    def mean(other: Node) -> Node:
        return exact_mean(other, state, branches)

    if settled(node):
        return as_reals(node)
    if isinstance(operation, WeightedSum):
        return Node(node.name, REAL, operation, tuple(map(mean, parents)))
    if isinstance(operation, Apply) and operation.function is np.copyto:
        return mean(parents[0])
    if isinstance(operation, Quantile) and (formula := operation.family.mean):
        if operation.family.name in _LINEAR_IN_FIRST_PARAMETER:
            return mean(parents[1])
        if settled(*parents[1:]):
            fill = Apply(lambda out, *parameters: np.copyto(out, formula(*parameters)))
            return Node(node.name, REAL, fill, parents[1:])
    if isinstance(operation, Lookup) and len(parents) == 1 and not operation.faults:
        # Bernoulli and Binomial codes are their values, so a straight table passes the mean on.
        steps, below = np.diff(operation.table), parents[0].operation
        if isinstance(below, Quantile) and below.family.mean and len(set(steps)) == 1:
            line = WeightedSum((float(steps[0]),), float(operation.table[0]))
            return Node(node.name, REAL, line, (mean(parents[0]),))
    for source in ancestors([node], stop=state):
        random = source not in state and isinstance(source.operation, Draw | Quantile)
        if random and 0 < source.domain.size <= branches and settled(*source.parents[1:]):
            return _sum_over(source, node, state, branches // source.domain.size)
    raise NoClosedFormError


def _sum_over(source: Node, node: Node, state: Collection[Node], branches: int) -> Node:
    """Σ P(source = value | state) × E[node | state, source = value]."""
    parts = []
    for code, value in enumerate(source.domain.values):
        swaps = {fixed: fixed for fixed in state} | {
            source: constant(source.name, source.domain, value)
        }
        parts += [_chance(source, code), exact_mean(substituted([node], swaps)[0], state, branches)]

    def total(out: Array, *columns: Array) -> None:
        out[:] = sum(p * mean for p, mean in zip(columns[::2], columns[1::2], strict=True))

    return Node(node.name, REAL, Apply(total), tuple(parts))


def _chance(source: Node, code: int) -> Node:
    operation = source.operation
    if isinstance(operation, Draw):
        return Node(source.name, REAL, Lookup(operation.masses[:, code].copy()), source.axes)
    assert isinstance(operation, Quantile)
    interval = operation.family.interval
    assert interval

    def width(out: Array, *parameters: Array) -> None:
        low, high = interval(np.full(len(out), code), *parameters)
        out[:] = high - low

    return Node(source.name, REAL, Apply(width), source.parents[1:])


def averaged_means(nodes: Sequence[Node], state: Sequence[Node]) -> Node:
    """A [unit, node] matrix of averages over the same evenly spread points of the noise."""
    noise = remaining_noise(nodes, state)
    # Sobol points moved to the middles of their strata, so that each margin is a midpoint rule.
    sobol = scipy.stats.qmc.Sobol(len(noise), seed=0).random(QUADRATURE_POINTS)
    points = (np.floor(sobol * QUADRATURE_POINTS) + 0.5) / QUADRATURE_POINTS
    at_once = 1024

    def average(out: Array, *columns: Array) -> None:
        for start in range(0, len(out), at_once):
            part = out[start : start + at_once]
            supplied = {n: np.tile(points[:, i], len(part)) for i, n in enumerate(noise)}
            for node, column in zip(state, columns, strict=True):
                supplied[node] = column[start : start + at_once].repeat(QUADRATURE_POINTS)
            count = len(part) * QUADRATURE_POINTS
            for i, values in enumerate(evaluate(nodes, stream_keys(0, ""), count, 0, supplied)):
                part[:, i] = values.reshape(len(part), -1).mean(axis=1)

    return Node(nodes[0].name, REAL, Apply(average), tuple(state), len(nodes))
