"""A DataFrame of observed rows, as the engine's columns."""

from typing import Any

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Masked, Node
from scmsim.equations.world import World
from scmsim.errors import ScmsimError, listing, suggestion
from scmsim.inference.rounding import matching_states
from scmsim.model.domain import Array, Domain


def observed_columns(world: World, data: pd.DataFrame) -> tuple[dict[Node, Array], Array]:
    """Each column as codes or numbers, and which cells hold a value."""
    if not isinstance(data, pd.DataFrame) or not len(data.columns):
        raise ScmsimError(
            "The observed rows must be a DataFrame with a column for each variable seen."
        )
    if len(repeated := data.columns[data.columns.duplicated()]):
        raise ScmsimError(f"Two columns are named {repeated[0]!r}. Keep one.")
    observed, present = dict[Node, Array](), dict[Node, Array]()

    def add(node: Node, values: Array, there: Array, column: Any) -> None:
        before = present.setdefault(node, np.zeros(len(data), bool))
        known = observed.setdefault(node, np.zeros(len(data), node.dtype))
        if (clashes := before[there] & (known[there] != values)).any():
            row = data.index[there][clashes].tolist()[0]
            raise ScmsimError(
                f"In row {row!r}, {column!r} contradicts another column on {node.name!r}. Correct "
                "it. An empty cell of a Missing variable says that it was missing."
            )
        known[there], present[node] = values, before | there

    for name, series in data.items():
        if name not in world.nodes:
            raise ScmsimError(
                f"The column {name!r} is not a variable; drop it, or make it the index. "
                + suggestion(name, world.nodes)
            )
        node, there = world.nodes[name], series.notna().to_numpy()
        if isinstance(node.operation, Masked):
            node, flag = node.parents
            add(flag, ~there, np.ones(len(data), bool), name)
        add(node, _engine_values(node, series[there]), there, name)
    return observed, np.column_stack(list(present.values()))


def _engine_values(node: Node, series: pd.Series) -> Array:
    domain = node.domain
    if domain.finite:
        positions, distinct = pd.factorize(series)
        codes = [_code(domain, value) for value in distinct.tolist()]
        values: Array = np.array([np.nan if code is None else code for code in codes])[positions]
        expected = f"one of its states, {listing(domain.values)}"
    else:
        values = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)
        expected = "a whole number" if domain.kind == "integer" else "a finite number"
    wrong = ~np.isfinite(values)
    if domain.kind == "integer":
        wrong |= np.where(wrong, 0, values) % 1 != 0
    if wrong.any():
        ((row, value),) = series[wrong].head(1).to_dict().items()
        raise ScmsimError(f"In row {row!r}, {node.name!r} is {value!r}. It must be {expected}.")
    return values


def _code(domain: Domain, value: Any) -> int | None:
    code = domain.find(value)
    if code is None and domain.kind == "real" and isinstance(value, float) and np.isfinite(value):
        near = np.flatnonzero(matching_states(domain.array, value))
        return int(near[abs(domain.array[near] - value).argmin()]) if len(near) else None
    return code
