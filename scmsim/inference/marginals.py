"""Every variable's distribution at once."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Lookup, Masked, Node
from scmsim.engine.sampling import with_gaps
from scmsim.inference.conditions import Conditions
from scmsim.inference.rounding import merged_states
from scmsim.inference.sampling.conditioned import conditioned_frame
from scmsim.inference.solver import Solver
from scmsim.model.domain import Array, Domain

#: With more values than this, a variable that is not finite is counted in about ten ranges.
_MOST_VALUES = 100
_COLUMNS = pd.Index(["variable", "value", "probability", "stderr"])


def marginals(solver: Solver, nodes: Mapping[str, Node], evidence: Conditions) -> pd.DataFrame:
    targets = [_with_gap_as_state(n) if type(n.operation) is Masked else n for n in nodes.values()]
    if (exact := solver.marginals(targets, evidence)) is not None:
        labels = _rows_of_domains(tuple(nodes), tuple([target.domain for target in targets]))
        return _filled(labels, exact, np.zeros(len(exact)))
    n, seed = solver.n, solver.seed or 0
    rows = with_gaps(nodes, lambda plain: conditioned_frame(plain, evidence, n, seed))
    counted = [_counts(rows[name], node) for name, node in nodes.items()]
    chances = np.concatenate([counts for _, counts in counted]) / n
    # A value that was never drawn is not known to be impossible.
    errors = np.maximum(np.sqrt(chances * (1 - chances) / n), 1 / n)
    return marginals_frame(list(nodes), [values for values, _ in counted], chances, errors)


def marginals_frame(
    names: Sequence[str], values: Sequence[Sequence[Any]], chances: Array, errors: Array
) -> pd.DataFrame:
    return _filled(_rows(names, values), chances, errors)


def _rows(names: Sequence[str], values: Sequence[Sequence[Any]]) -> tuple[Any, pd.Index]:
    variables = pd.Index(names).repeat(list(map(len, values))).array
    return variables, pd.Index([value for own in values for value in own], object)


@lru_cache(8)
def _rows_of_domains(names: tuple[str, ...], domains: tuple[Domain, ...]) -> tuple[Any, pd.Index]:
    """For a small model, pandas takes longer over these than the answer does."""
    return _rows(names, [domain.values for domain in domains])


def _filled(rows: tuple[Any, pd.Index], chances: Array, errors: Array) -> pd.DataFrame:
    # An index's own deep copy is slower than to repeat it once.
    columns = rows[0].copy(), rows[1].repeat(1), chances, errors
    table = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(chances)), copy=False)
    table.columns = _COLUMNS.view()
    return table


def _with_gap_as_state(node: Node) -> Node:
    if not (size := node.domain.size):
        return node
    codes = np.column_stack([np.arange(size), np.full(size, size)]).ravel()
    states: Any = (*node.domain.values, None)
    return Node(node.name, Domain("label", states), Lookup(codes), node.parents)


def _counts(column: pd.Series, node: Node) -> tuple[list[Any], list[int]]:
    known = column.dropna()
    if node.domain.finite:
        counts = known.value_counts().reindex(list(node.domain.values), fill_value=0)
    elif _has_few_values(counts := known.value_counts().sort_index()):
        if len(counts) and node.domain.kind == "real":
            counts = counts.groupby(counts.index[merged_states(counts.index.to_numpy(float))]).sum()
    else:
        counts = _in_ranges(counts)
    values, found = counts.index.tolist(), counts.tolist()
    if isinstance(node.operation, Masked):
        return [*values, None], [*found, len(column) - len(known)]
    return values, found


def _has_few_values(counts: pd.Series) -> bool:
    """A fraction that was drawn only once may have no probability of its own."""
    is_lone_fraction = (counts == 1) & (counts.index.to_numpy(float) % 1 != 0)
    return len(counts) <= _MOST_VALUES and not is_lone_fraction.any()


def _in_ranges(counts: pd.Series) -> pd.Series:
    """Between deciles of the distinct values, each rounded as far as its neighbours allow."""
    numbers = counts.index.to_numpy(float)
    marks = np.unique(np.quantile(numbers, np.arange(11) / 10, method="lower"))
    gaps = np.diff(marks)
    digits = 1 - np.floor(np.log10(np.minimum(gaps[:-1], gaps[1:]))).astype(int)
    ends = [
        round(float(mark), int(own)) + 0.0 for mark, own in zip(marks[1:-1], digits, strict=True)
    ]
    ranges = pd.IntervalIndex.from_breaks([-np.inf, *ends, np.inf])
    totals = np.bincount(np.searchsorted(ends, numbers), counts.to_numpy(), len(ranges))
    return pd.Series(totals, ranges)
