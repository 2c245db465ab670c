"""Confounded variables as functions of their parents and one hidden type (Balke and Pearl 1997).

A type gives each variable a value for each setting of its parents. What a table shows of them, and
what they would do under any intervention, are both linear in the types' shares.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from scmsim.errors import ScmsimError, listing
from scmsim.learning.rows import Rows
from scmsim.model.arrows import unused_name
from scmsim.model.distributions import Categorical, Table
from scmsim.model.domain import Array
from scmsim.model.graph import reached
from scmsim.model.mixed_graph import MixedGraph

MOST_TYPES, _MOST_ENTRIES = 2**17, 2**22


class TooLargeError(ScmsimError):
    pass


class Responses:
    """`inside` are the variables, and `outside` their other parents, which they must not affect."""

    def __init__(
        self, graph: MixedGraph, rows: Rows, inside: Sequence[str], also: Sequence[str] = ()
    ) -> None:
        self._graph, self._rows, self.inside = graph, rows, list(inside)
        self._parents = {name: list(graph.directed.pred[name]) for name in inside}
        read = {*also, *(parent for parents in self._parents.values() for parent in parents)}
        self.outside = [name for name in graph.variables if name in read.difference(inside)]
        self._cells = {name: math.prod(rows.shape(self._parents[name])) for name in inside}
        self.size = math.prod(rows.shape(inside))
        bits = sum(cells * math.log2(len(rows[name].values)) for name, cells in self._cells.items())
        settings = math.prod(rows.shape(self.outside))
        if bits > math.log2(min(MOST_TYPES, _MOST_ENTRIES / settings)) + 1e-9:
            raise TooLargeError(
                f"The linear programme is too large: {listing(inside, 8)} have about 10^"
                f"{bits * math.log10(2):.0f} ways to respond to their parents, and {MOST_TYPES:,} "
                "is the limit. Group values, analyse each level of a covariate by itself, or mark "
                "a covariate as latent."
            )
        self._counts = [len(rows[name].values) ** cells for name, cells in self._cells.items()]
        self.count, self.settings = math.prod(self._counts), settings

    @cached_property
    def is_saturated(self) -> bool:
        """Whether the graph lets all of them share one hidden cause, and lets no other share it."""
        graph, inside = self._graph, set(self.inside)
        joined = all({name, *graph.bidirected[name]} == inside for name in inside)
        return joined and reached(graph.directed, inside).isdisjoint(self.outside)

    def world(self, do: Mapping[str, int] | None = None) -> dict[str, Array]:
        """Each variable's code, as [setting of the outside ones, type]."""
        shape = self.settings, self.count
        grid = np.indices(self._rows.shape(self.outside)).reshape(-1, self.settings, 1)
        codes = {name: np.broadcast_to(grid[i], shape) for i, name in enumerate(self.outside)}
        codes |= {name: np.full(shape, code) for name, code in (do or {}).items()}
        functions = np.unravel_index(np.arange(self.count), self._counts)
        for name, own in zip(self.inside, functions, strict=True):
            size = len(self._rows[name].values)
            codes.setdefault(name, own // size ** self._cell(codes, self._parents[name]) % size)
        return codes

    def _cell(self, codes: Mapping[str, Array], names: Sequence[str]) -> Array:
        cell = np.zeros((self.settings, self.count), np.int64)
        for name in names:
            cell = cell * len(self._rows[name].values) + codes[name]
        return cell

    @cached_property
    def shown(self) -> Any:
        """[setting × values of the inside ones, type]: whether that type shows those values."""
        cell = np.arange(self.settings)[:, None] * self.size + self._cell(self.world(), self.inside)
        types = np.tile(np.arange(self.count), self.settings)
        entries = np.ones(cell.size), (cell.ravel(), types)
        return scipy.sparse.csr_array(entries, (self.settings * self.size, self.count))

    def observed(self, weights: Array) -> tuple[Array, Array]:
        """From [resample, row] weights: each setting's chance, and the values' within it."""
        cells = self._rows.cells([*self.outside, *self.inside])
        counts = [np.bincount(cells, each, self.settings * self.size) for each in weights]
        mass = np.reshape(counts, (len(weights), self.settings, -1))
        total = mass.sum(axis=2)
        within = mass / total[..., None].clip(1e-300)
        return total / total.sum(axis=1, keepdims=True), within.reshape(len(weights), -1)

    def declarations(self, shares: Array) -> tuple[dict[str, Any], str]:
        """Those of a model with these shares of the types, and the name of its latent type."""
        used = np.flatnonzero(shares > 1e-13)
        latent = unused_name("type_of_" + "_".join(self.inside), self._graph.variables)
        found: dict[str, Any] = {latent: Categorical(shares[used] / shares[used].sum())}
        for name, own in zip(self.inside, np.unravel_index(used, self._counts), strict=True):
            values, parents = self._rows[name].values, self._parents[name]
            codes = own[:, None] // len(values) ** np.arange(self._cells[name]) % len(values)
            table = np.eye(len(values))[codes].reshape(len(used), *self._rows.shape(parents), -1)
            found[name] = Table([latent, *parents], table, values)
        return found, latent


def least(cost: Array, matrix: Any, wanted: Array, tolerance: float = 1e-9) -> tuple[Array, Array]:
    """The shares of least cost that give what is wanted, and the cost's slope in each of those."""
    options = {"presolve": False, "primal_feasibility_tolerance": tolerance}
    found = scipy.optimize.linprog(cost, A_eq=matrix, b_eq=wanted, options=options)
    if not found.success:
        raise ScmsimError(f"The linear programme could not be solved. {found.message}")
    return found.x.clip(0), found.eqlin.marginals


def least_rescaled(cost: Array, matrix: Any, wanted: Array) -> tuple[Array, Array]:
    """The same for tiny chances: each share and each constraint is measured by its own size."""
    entries, most = matrix.tocoo(), np.ones(len(cost))
    shown = entries.data > 0
    np.minimum.at(most, entries.col[shown], wanted[entries.row[shown]] / entries.data[shown])
    sizes, unit = np.where(wanted > 0, wanted, 1), abs(cost * most).max() or 1
    scaled = scipy.sparse.diags_array(1 / sizes) @ matrix @ scipy.sparse.diags_array(most)
    shares, slopes = least(cost * most / unit, scaled, wanted / sizes, 1e-7)
    return shares * most, slopes * unit / sizes


def nearest(matrix: Any, wanted: Array, importance: Array) -> tuple[Array, Array]:
    """The shares that come nearest to what is wanted, and the slopes of the distance left."""
    count, slack = matrix.shape[1], scipy.sparse.eye_array(len(wanted))
    loose = scipy.sparse.block_array([[matrix, slack, -slack], [np.ones((1, count)), None, None]])
    cost = np.concatenate([np.zeros(count), importance, importance])
    solution, slopes = least(cost, loose, np.append(wanted, 1))
    return solution[:count] / solution[:count].sum(), slopes[:-1]
