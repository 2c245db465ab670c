"""Unit counterfactuals: abduction, action and prediction for each observed row."""

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Node
from scmsim.engine.noise import address, stream_keys
from scmsim.engine.sampling import as_series_values
from scmsim.equations.world import World
from scmsim.errors import ScmsimError, listing, warn
from scmsim.inference.abduction import Abduction
from scmsim.inference.exact import NotFiniteError
from scmsim.inference.observed import observed_columns
from scmsim.inference.ordering import TooCostlyError
from scmsim.inference.posterior import draw_hidden
from scmsim.model.domain import Array

MOST_ROWS = 10**8
_BLOCK = 2**17
_FEWEST_EFFECTIVE = 10


def unit_counterfactuals(
    world: World,
    data: pd.DataFrame,
    outputs: Mapping[str, Node],
    draws: int,
    candidates: int,
    seed: int,
) -> pd.DataFrame:
    if len(data) * draws > MOST_ROWS:
        raise ScmsimError(
            f"{len(data):,} rows × {draws:,} draws is over {MOST_ROWS:,}. Split the rows."
        )
    observed, present = observed_columns(world, data)
    columns: list[Array] = [np.empty(len(data) * draws, node.dtype) for node in outputs.values()]
    sampler = _Sampler(list(outputs.values()), candidates, seed, data.index)
    patterns = (
        pd.DataFrame(present).groupby(list(range(len(observed)))).indices if len(data) else {}
    )
    for rows in patterns.values():
        seen = [node for node, there in zip(observed, present[rows[0]], strict=True) if there]
        units = (rows[:, None] * draws + np.arange(draws)).ravel()
        for start in range(0, len(units), _BLOCK):
            part = units[start : start + _BLOCK]
            found = sampler.draw(
                {node: observed[node][part // draws] for node in seen}, part // draws
            )
            for column, values in zip(columns, found, strict=True):
                column[part] = values
    if sampler.thin_rows:
        warn(
            f"The effective sample size is below {_FEWEST_EFFECTIVE} for the rows "
            f"{listing(data.index[sorted(sampler.thin_rows)].tolist(), 5)}, so their draws are "
            "unreliable. Raise n."
        )
    shown = {
        name: as_series_values(node.domain, column)
        for (name, node), column in zip(outputs.items(), columns, strict=True)
    }
    return pd.DataFrame(shown, index=data.index.repeat(draws))


class _Sampler:
    def __init__(
        self, outputs: Sequence[Node], candidates: int, seed: int, index: pd.Index
    ) -> None:
        self._outputs, self._candidates, self._index = outputs, candidates, index
        self._keys = stream_keys(seed, "abduction")
        self._generator = np.random.default_rng(address(seed, "posterior"))
        self._next_unit = 0
        self.thin_rows: set[int] = set()

    def draw(self, observed: dict[Node, Array], rows: Array) -> list[Array]:
        hidden: dict[Node, Array] = {}
        with contextlib.suppress(NotFiniteError, TooCostlyError):
            hidden = draw_hidden(observed, self._generator) if observed else {}
        units = self._abduct(observed | hidden, len(rows))
        if units.weights_vary:
            at_once = max(1, _BLOCK // self._candidates)
            parts = [slice(start, start + at_once) for start in range(0, len(rows), at_once)]
            found = [self._resample({n: c[p] for n, c in observed.items()}, rows[p]) for p in parts]
            return [np.concatenate(pieces) for pieces in zip(*found, strict=True)]
        for unit in np.flatnonzero(units.log_weight == -np.inf):
            cause = "its values" if hidden else f"its value of {units.mismatch[unit].name!r}"
            raise ScmsimError(
                f"Row {self._label(rows[unit])} has probability zero: the model cannot give "
                f"{cause} together with the rest of the row. Correct the row or the model."
            )
        return units.columns(self._outputs)

    def _resample(self, observed: Mapping[Node, Array], rows: Array) -> list[Array]:
        """Keep one of many weighted candidates for each row."""
        each = self._candidates
        units = self._abduct(
            {n: column.repeat(each) for n, column in observed.items()}, len(rows) * each
        )
        logs = units.log_weight.reshape(len(rows), each)
        for row in np.flatnonzero(logs.max(axis=1) == -np.inf):
            names = dict.fromkeys(node.name for node in units.mismatch.reshape(logs.shape)[row])
            raise ScmsimError(
                f"None of {each:,} candidates matched row {self._label(rows[row])}, at "
                f"{listing(names)}. It has probability zero, or needs a larger n."
            )
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        effective = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
        self.thin_rows.update(rows[effective < _FEWEST_EFFECTIVE].tolist())
        picks = (logs + self._generator.gumbel(size=logs.shape)).argmax(axis=1)
        return [
            column[np.arange(len(rows)) * each + picks] for column in units.columns(self._outputs)
        ]

    def _abduct(self, observed: Mapping[Node, Array], count: int) -> Abduction:
        self._next_unit += count
        return Abduction(observed, self._keys, self._next_unit - count, count)

    def _label(self, row: int) -> str:
        return repr(self._index[[row]].tolist()[0])
