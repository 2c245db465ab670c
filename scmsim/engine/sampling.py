"""Columns of nodes as a DataFrame. Integers are int64, so that sums of them do not wrap."""

import itertools
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Export, Masked, Node
from scmsim.engine.program import Block, Program
from scmsim.engine.threads import in_order
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array, Domain

MOST_BYTES = 8 * 2**30
_BLOCKS_A_TASK, _FEWEST_VALUES_A_TASK = 8, 2**21
_SINK_TYPES = _CODES, _INTEGERS, _REALS = np.dtype(np.int8), np.dtype(np.int64), np.dtype(float)


def sample_frame(
    nodes: Mapping[str, Node], keys: Array, first: int, count: int, threads: int
) -> pd.DataFrame:
    return with_gaps(nodes, lambda plain: _frame(plain, keys, first, count, threads))


def with_gaps(
    nodes: Mapping[str, Node], frame_of: Callable[[Mapping[Any, Node]], pd.DataFrame]
) -> pd.DataFrame:
    """`frame_of` is given no variable that may be missing, but its value and its flag."""
    masked = {name: n.parents for name, n in nodes.items() if isinstance(n.operation, Masked)}
    if not masked:
        return frame_of(nodes)
    flags = {place: flag for place, (_, flag) in enumerate(masked.values())}
    frame = frame_of({**nodes, **{name: value for name, (value, _) in masked.items()}, **flags})
    columns = {name: frame[name] for name in nodes}
    for place, name in enumerate(masked):
        if nodes[name].domain.kind == "integer":
            columns[name] = columns[name].convert_dtypes()
        columns[name] = columns[name].mask(frame[place].to_numpy() == 1)
    return pd.DataFrame(columns, copy=False)


def _frame(
    nodes: Mapping[Any, Node], keys: Array, first: int, count: int, threads: int
) -> pd.DataFrame:
    dtypes = [_dtype_of(node.domain) for node in nodes.values()]
    require_room(nodes.values(), count)
    # Columns of one type share one allocation, which is large enough to get huge pages.
    kinds = {*dtypes, *_SINK_TYPES}
    slabs = {kind: np.empty((dtypes.count(kind), count), kind) for kind in kinds}
    sinks = tuple(slabs[kind].ravel() for kind in _SINK_TYPES)
    rows = {kind: itertools.count() for kind in slabs}
    columns, exports, copies = [], [], []
    for node, kind in zip(nodes.values(), dtypes, strict=True):
        row, decoder = next(rows[kind]), _decoder(node.domain)
        columns.append(slabs[kind][row])
        # The kernel exports a finite node's codes, even if its values are 0.0 and 1.0.
        if decoder is None and kind in ((_CODES, _INTEGERS) if node.domain.finite else (_REALS,)):
            exports.append(Node(node.name, node.domain, Export(row * count - first), (node,)))
        else:
            copies.append((node, columns[-1], decoder))
    program = Program([*exports, *(node for node, _, _ in copies)], most=count, shares=True)
    share = max(-(-count // threads), _FEWEST_VALUES_A_TASK // max(len(nodes), 1), 1)
    span = min(program.capacity * _BLOCKS_A_TASK, share)
    local = threading.local()

    def fill(begin: int, stop: threading.Event) -> None:
        if not hasattr(local, "block"):
            local.block = Block(program, sinks)
        for start in range(begin, min(begin + span, count), program.capacity):
            if stop.is_set():
                return
            end = min(start + program.capacity, begin + span, count)
            local.block.run(keys, first + start, end - start)
            for node, column, decoder in copies:
                found = local.block[node]
                column[start:end] = found if decoder is None else decoder.take(found)

    for _ in in_order(fill, range(0, count, span), threads if count > span else 1):
        pass
    pairs = enumerate(zip(nodes.values(), columns, strict=True))
    data = {place: _labelled(node.domain, column) for place, (node, column) in pairs}
    frame = pd.DataFrame(data, index=pd.RangeIndex(first, first + count), copy=False)
    # A copy, since pandas 2 lets users rename a column by writing to `columns.values`.
    frame.columns = _index_of(tuple(nodes)).repeat(1)
    return frame


def frame_of_columns(nodes: Mapping[str, Node], columns: Iterable[Array]) -> pd.DataFrame:
    pairs = zip(nodes.items(), columns, strict=True)
    return pd.DataFrame({name: as_series_values(n.domain, column) for (name, n), column in pairs})


def require_room(nodes: Iterable[Node], count: int) -> None:
    if (size := count * sum(_dtype_of(node.domain).itemsize for node in nodes)) > MOST_BYTES:
        raise ScmsimError(
            f"{count:,} rows would take {size / 2**30:,.0f} GB, and one sample may take "
            f"{MOST_BYTES // 2**30}. Draw them in parts with start=, or with `scmsim sample`."
        )


def as_series_values(domain: Domain, column: Array) -> Any:
    """An engine column as the values that a DataFrame shows."""
    decoder = _decoder(domain)
    found = column.astype(_dtype_of(domain)) if decoder is None else decoder.take(column)
    return _labelled(domain, found)


def _dtype_of(domain: Domain) -> np.dtype[Any]:
    if domain.kind != "label":
        return np.dtype(domain.number_type)
    return np.dtype(
        next(t for t in (np.int8, np.int16, np.int32) if domain.size <= np.iinfo(t).max)
    )


def _decoder(domain: Domain) -> Array | None:
    if not domain.finite or domain.kind == "label" or domain.values == tuple(range(domain.size)):
        return None
    return domain.array


def _labelled(domain: Domain, column: Array) -> Any:
    if domain.kind != "label":
        return column
    return pd.Categorical.from_codes(column, _index_of(domain.values).view(), validate=False)


@lru_cache(1024)
def _index_of(labels: tuple[Any, ...]) -> pd.Index:
    """Slow to make. Each column gets a view, which can take a name of its own."""
    return pd.Index(list(labels))
