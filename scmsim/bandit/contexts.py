"""Number the combinations of some variables, binning those that are not finite."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Apply, Lookup, Node, cell_count
from scmsim.engine.pilot import pilot_columns
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import Array, Domain

MOST_CELLS = 2**20
_FEW_INTEGERS = 32


def cell_node(nodes: Sequence[Node]) -> Node:
    """The row-major position of the finite nodes' codes."""
    if len(nodes) == 1:
        return nodes[0]
    count = cell_count(nodes)
    return Node("the context", _counting(count), Lookup(np.arange(count)), tuple(nodes))


def context_node(nodes: Sequence[Node], bins: int, horizon: int) -> Node:
    nodes = [node for node in nodes if node.domain.finite or bins > 1]
    axes = [node if node.domain.finite else binned(node, bins, horizon) for node in nodes]
    axes = [axis for axis in axes if axis.domain.size > 1]
    require_few_contexts(cell_count(axes), [node.name for node in axes])
    return cell_node(axes)


def require_few_contexts(count: int, names: Sequence[str]) -> None:
    if count > MOST_CELLS:
        raise ScmsimError(
            f"Conditioning on {listing(names)} makes more than {MOST_CELLS:,} contexts. Use fewer "
            "variables (context=) or fewer bins (bins=)."
        )


def context_table(nodes: Sequence[Node], bins: int, horizon: int) -> pd.DataFrame:
    """A row for each of `context_node`'s codes, with the variables' values or bins."""
    axes = {
        node.name: node.domain.values
        or pd.IntervalIndex.from_breaks([-np.inf, *_ends(node, bins, horizon)[:-1], np.inf])
        for node in nodes
    }
    return combinations_table(axes)


def combinations_table(axes: Mapping[str, Any]) -> pd.DataFrame:
    """In row-major order, as contexts are numbered."""
    if not axes:
        return pd.DataFrame(index=range(1))
    return pd.MultiIndex.from_product(axes.values(), names=axes.keys()).to_frame(index=False)


def _ends(node: Node, bins: int, horizon: int) -> Array:
    return bin_ends(pilot_columns([node], horizon=horizon)[0], bins, _FEW_INTEGERS)


def bin_ends(sample: Array, bins: int, few: int) -> Array:
    """Each bin's greatest value. Up to `few` distinct values get a bin each."""
    ends = np.unique(sample)
    if bins == 1 or len(ends) > few:
        ends = np.unique(np.quantile(sample, np.arange(1, bins + 1) / bins, method="inverted_cdf"))
    return ends


def binned(node: Node, bins: int, horizon: int) -> Node:
    ends = _ends(node, bins, horizon)

    def find_bins(out: Array, column: Array) -> None:
        out[:] = np.searchsorted(ends[:-1], column)

    return Node(node.name, _counting(len(ends)), Apply(find_bins), (node,))


def _counting(count: int) -> Domain:
    return Domain("integer", tuple(range(count)))
