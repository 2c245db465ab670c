"""The least and greatest values that a model's equations allow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.engine.nodes import Expit, Lookup, Node, Noise, Quantile, WeightedSum, ancestors


def value_range(nodes: Sequence[Node]) -> tuple[float, float]:
    """Of real nodes together. Finite for tables, bounded distributions and their weighted sums."""
    ranges: dict[Node, Any] = {}
    for node in ancestors(nodes):
        operation, of_parents = node.operation, [ranges[parent] for parent in node.parents]
        family = operation.family.name if isinstance(operation, Quantile) else None
        ranges[node] = np.array([-np.inf, np.inf])
        if isinstance(operation, Lookup) and not node.domain.finite:
            ranges[node] = np.array([operation.table.min(), operation.table.max()])
        elif isinstance(operation, Noise | Expit) or family == "Beta":
            ranges[node] = np.array([0.0, 1.0])
        elif family == "Uniform":
            ranges[node] = np.array([of_parents[1][0], of_parents[2][1]])
        elif isinstance(operation, Quantile) and operation.family.support:
            if all(np.isfinite(ends[0]) and ends[0] == ends[1] for ends in of_parents[1:]):
                ranges[node] = np.ravel(operation.family.support(*(e[:1] for e in of_parents[1:])))
        elif isinstance(operation, WeightedSum):
            terms = zip(operation.weights, of_parents, strict=True)
            ranges[node] = sum((np.sort(w * ends) for w, ends in terms if w), np.zeros(2))
            ranges[node] += operation.intercept
    low, high = min(ranges[n][0] for n in nodes), max(ranges[n][1] for n in nodes)
    return float(low), float(high)
