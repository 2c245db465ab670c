"""Exact draws of a finite model's unobserved variables, for many observed rows at once."""

from collections.abc import Mapping

import numpy as np

from scmsim.engine.families import thresholds_of
from scmsim.engine.nodes import Draw, Lookup, Node, shape_of
from scmsim.inference.finite.elimination import Factor, buckets, factor, logarithms, product
from scmsim.inference.finite.exact import finite_ancestors
from scmsim.inference.finite.ordering import elimination_order
from scmsim.model.domain import Array

_CELLS_AT_ONCE = 2**22
_ROW = -1  # The rows are one more variable, which sorts first and is never summed out.


def draw_hidden(
    observed: Mapping[Node, Array], generator: np.random.Generator
) -> dict[Node, Array]:
    """The codes of the observed nodes' other ancestors. An impossible row gets arbitrary ones."""
    nodes = finite_ancestors(observed)
    ids = {node: i for i, node in enumerate(node for node in nodes if node not in observed)}
    scopes = [[ids[n] for n in (*node.axes, node) if n in ids] for node in nodes]
    order, cells = elimination_order(scopes, [max(size, 2) for size in shape_of(ids)], ())
    count = len(next(iter(observed.values())))
    drawn = {variable: np.empty(count, np.int32) for variable in ids.values()}
    at_once = max(1, _CELLS_AT_ONCE // max(cells, 1))
    for start in range(0, count, at_once):
        part = slice(start, start + at_once)
        rows = {node: codes[part] for node, codes in observed.items()}
        size = min(at_once, count - start)
        factors = [_factor(n, rows, ids) for n, scope in zip(nodes, scopes, strict=True) if scope]
        *steps, _ = buckets(logarithms(factors), order, in_logs=True)
        # Each bucket is its variable's distribution given those summed out after it.
        for variable, bucket in reversed(steps):
            assert variable is not None
            scope, table = product(bucket, in_logs=True)
            table = np.moveaxis(table, scope.index(variable), -1)
            others = (v for v in scope if v != variable)
            index = [np.arange(size) if v == _ROW else drawn[v][part] for v in others]
            logs = np.maximum(table[tuple(index)], -1e300)
            masses = np.exp(logs - logs.max(axis=-1, keepdims=True))
            passed = generator.random((size, 1)) >= thresholds_of(masses)
            drawn[variable][part] = passed.sum(axis=1)
    return {node: drawn[variable] for node, variable in ids.items()}


def _factor(node: Node, rows: Mapping[Node, Array], ids: Mapping[Node, int]) -> Factor:
    operation, axes = node.operation, (*node.axes, node)
    assert isinstance(operation, Draw | Lookup)
    if isinstance(operation, Draw):
        table = operation.masses
    else:
        table = (operation.table[:, None] == np.arange(node.domain.size)).astype(float)
    seen = [i for i, axis in enumerate(axes) if axis in rows]
    table = np.moveaxis(table.reshape(shape_of(axes)), seen, range(len(seen)))
    scope = ([_ROW] if seen else []) + [ids[axis] for axis in axes if axis in ids]
    return factor(scope, table[tuple(rows[axes[i]] for i in seen)])
