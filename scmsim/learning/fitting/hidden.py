"""Discrete variables that share hidden causes, fitted by expectation and maximisation.

Each largest group whose every pair is confounded gets one latent class variable.
"""

import contextlib
import math
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import scipy

from scmsim.data.covariates import joint_codes
from scmsim.errors import ScmsimError, listing
from scmsim.learning.fitting.misfit import variance_weights
from scmsim.learning.rows import Rows
from scmsim.learning.tables import MOST_CELLS
from scmsim.model.arrows import unused_name
from scmsim.model.distributions import Categorical, Table
from scmsim.model.domain import Array
from scmsim.model.mixed_graph import MixedGraph

_USUAL_CLASSES, _USUAL_JOINT_CLASSES, _MOST_WORK = 16, 256, 2**22
_MOST_STEPS, _TRIAL_STEPS = 3000, 60


def blanket(graph: MixedGraph, name: str, within: Collection[str]) -> list[str]:
    """Of the earlier variables `within` an ancestral set, those that its chance depends on."""
    earlier = [each for each in graph.variables[: graph.variables.index(name)] if each in within]
    joined = nx.node_connected_component(graph.bidirected.subgraph([*earlier, name]), name)
    read = joined.union(*(graph.directed.pred[each] for each in joined))
    return [each for each in earlier if each in read]


def latent_classes(
    graph: MixedGraph, rows: Rows, district: Sequence[str], seed: int
) -> "LatentClasses":
    """With as many classes as it takes to reproduce the table."""
    read = dict.fromkeys(chain(district, *(graph.directed.pred[name] for name in district)))
    if real := rows.real_among(read):
        raise ScmsimError(
            f"{listing(district)} share hidden causes, which can be fitted only where they and "
            f"their parents are discrete, and {listing(real)} is not. Group the values into at "
            "most 20 classes, as pandas.qcut does, or drop the <-> if you will assume that."
        )
    cliques = sorted(map(sorted, nx.find_cliques(graph.bidirected.subgraph(district))))
    causes = {unused_name("_".join(["U", *c]), graph.variables): c for c in cliques}
    usual = int(_USUAL_JOINT_CLASSES ** (1 / len(cliques)) + 1e-9)
    sizes = np.full(len(cliques), min(max(usual, 2), _USUAL_CLASSES))
    generator, (most, freedom) = np.random.default_rng(seed), _saturated(graph, rows, district)
    best = LatentClasses(graph, rows, district, causes, sizes)
    best.fit(generator, _MOST_STEPS)
    close = 1e-6 if rows.is_exact else 0.1
    design = variance_weights(rows).sum() / rows.weights.sum()
    noise = close if rows.is_exact else design * scipy.special.chdtri(freedom, 1e-4) / 2
    while most - best.log_likelihood > close:
        larger = []
        for doubled in best.sizes * (1 + np.eye(len(sizes), dtype=int)):
            with contextlib.suppress(_TooLargeError):
                larger.append(LatentClasses(graph, rows, district, causes, doubled))
                larger[-1].fit(generator, _TRIAL_STEPS, best)
        rival = max(larger, key=lambda each: each.log_likelihood, default=best)
        if rival is not best:
            rival.fit(generator, _MOST_STEPS, rival)
        gain = rival.log_likelihood - best.log_likelihood
        if gain < 10 * close:
            break
        best = rival
        if gain < freedom**0.5 / 2 and most - best.log_likelihood < noise:
            break
    if most - best.log_likelihood > noise:
        raise ScmsimError(
            f"No model of the hidden causes of {listing(district, 8)} was found that reproduces "
            "the table. The graph may lack an edge, which graph.test may name. If not, group "
            "their values or fit a smaller graph."
        )
    return best


def _saturated(graph: MixedGraph, rows: Rows, district: Sequence[str]) -> tuple[float, int]:
    """The log likelihood of the table's own shares, and the number of those."""
    total, freedom = 0.0, 0
    for name in district:
        read = [rows[each].column for each in blanket(graph, name, set(graph.variables))]
        strata = joint_codes([np.zeros(len(rows.weights), int), *read])
        for codes, sign in ((joint_codes([strata, rows[name].column]), 1), (strata, -1)):
            counts = np.bincount(codes, rows.weights)
            total += sign * scipy.special.xlogy(counts, counts).sum()
        freedom += (strata.max() + 1) * (len(rows[name].values) - 1)
    return total, max(freedom, 1)


class _Chances(NamedTuple):
    priors: list[Array]
    tables: dict[str, Array]


def _stretched(old: _Chances, new: _Chances, stride: float) -> _Chances:
    def further(first: Array, second: Array) -> Array:
        step = np.log((second + 1e-200) / (first + 1e-200))
        moved = second * np.exp(((stride - 1) * step).clip(-1, 1)) + 1e-200
        return np.asarray(moved / moved.sum(axis=-1, keepdims=True))

    tables = {name: further(old.tables[name], table) for name, table in new.tables.items()}
    return _Chances(list(map(further, old.priors, new.priors)), tables)


class _TooLargeError(ScmsimError):
    pass


class LatentClasses:
    """Each cause has so many classes as its place in `sizes` says."""

    def __init__(
        self,
        graph: MixedGraph,
        rows: Rows,
        district: Sequence[str],
        causes: dict[str, list[str]],
        sizes: Array,
    ) -> None:
        self._parents = {name: list(graph.directed.pred[name]) for name in district}
        read = list(dict.fromkeys(chain(district, *self._parents.values())))
        self.causes, self.sizes, self._rows, cliques = causes, sizes, rows, list(causes.values())
        table = np.column_stack([rows[name].column for name in read])
        _, first, self._kind = np.unique(table, axis=0, return_index=True, return_inverse=True)
        self._counts = np.bincount(self._kind.ravel(), rows.weights)
        self._variances = np.bincount(self._kind.ravel(), variance_weights(rows))
        self._shapes = {
            name: (
                *(int(size) for size, each in zip(sizes, cliques, strict=True) if name in each),
                *rows.shape([*self._parents[name], name]),
            )
            for name in district
        }
        work = math.prod(sizes.tolist()) * len(first)
        if work > _MOST_WORK or max(map(math.prod, self._shapes.values())) > MOST_CELLS:
            raise _TooLargeError(
                f"{listing(district, 8)} share too many hidden causes to fit. Use a smaller graph."
            )
        self._states = np.indices(sizes.tolist()).reshape(len(cliques), -1)
        #: For each variable, its table's entry as [joint class, distinct row].
        self._entries = {}
        for name in district:
            own = [self._states[i, :, None] for i, each in enumerate(cliques) if name in each]
            columns = [rows[each].column[first] for each in (*self._parents[name], name)]
            self._entries[name] = np.ravel_multi_index([*own, *columns], self._shapes[name])

    def fit(
        self, generator: np.random.Generator, steps: int, near: "LatentClasses | None" = None
    ) -> None:
        """From a random start, or from `near`, whose classes are split if it has fewer."""
        self._chances: _Chances
        start = self._chances if near is self else self._start(generator, near)
        self._chances, logs = self._climbed(start, self._counts, steps, hurries=near is not None)
        self.log_likelihood = float(self._counts @ logs)
        self.declared = self._declarations(self._chances)

    def score(self, held: Array) -> float:
        """The mean log chance of the held rows given their parents, from a fit to the rest."""
        counts = np.bincount(self._kind.ravel(), held)
        start = self._start(np.random.default_rng(0), self)
        _, logs = self._climbed(start, self._counts - counts, _MOST_STEPS)
        return float(np.average(logs.clip(np.log(1e-6)), weights=counts + 1e-300))

    def refitted(self, generator: np.random.Generator) -> dict[str, Any]:
        """To resampled rows. For an exact table, only the start differs."""
        counts, scales = self._counts, self._variances.clip(1e-300) / self._counts.clip(1e-300)
        if not self._rows.is_exact:
            counts = generator.gamma(counts / scales, scales)
        chances, _ = self._climbed(self._start(generator, self), counts, _MOST_STEPS)
        return self._declarations(chances)

    def _start(self, generator: np.random.Generator, near: "LatentClasses | None") -> _Chances:
        priors = [np.full(size, 1 / size) for size in self.sizes]
        tables = {
            name: generator.dirichlet(np.full(shape[-1], 0.5), shape[:-1])
            for name, shape in self._shapes.items()
        }
        if near is None:
            return _Chances(priors, tables)
        # Some of the random start stays, since the steps cannot leave a chance of 0.
        share = 0.01 if near is self else 0.2

        def mixed(new: Array, old: Array) -> Array:
            both = share * new + (1 - share) * np.tile(old, np.floor_divide(new.shape, old.shape))
            return np.asarray(both / both.sum(axis=-1, keepdims=True))

        old = near._chances
        tables = {name: mixed(tables[name], old.tables[name]) for name in tables}
        return _Chances(list(map(mixed, priors, old.priors)), tables)

    def _climbed(
        self, chances: _Chances, counts: Array, steps: int, hurries: bool = True
    ) -> tuple[_Chances, Array]:
        """And each distinct row's log chance. An exact table is fitted to its last digits.

        One that `hurries` takes longer steps while they gain (Salakhutdinov and Roweis 2003).
        """
        tolerance = 1e-4 * max(len(counts), 10) / counts.sum() if hurries else 1e-10
        before, last, stride, plain = -np.inf, np.zeros(len(counts)), 1.0, chances
        for _ in range(steps):
            joint = self._joint(chances)
            total = joint.sum(axis=0).clip(1e-300)
            now = counts @ np.log(total) / counts.sum()
            if chances is not plain and now - before < tolerance:
                chances, stride = plain, 1.0
                continue
            is_still = abs(total - last).max() < 1e-14
            if is_still if self._rows.is_exact else now - before < tolerance:
                break
            before, last = now, total
            plain = self._maximised(joint * (counts / total), counts.sum())
            chances = plain if stride == 1 else _stretched(chances, plain, stride)
            if hurries:
                stride = min(1.5 * stride, 30)
        return plain, np.log(self._joint(plain).sum(axis=0).clip(1e-300))

    def _joint(self, chances: _Chances) -> Array:
        """[joint class, distinct row]"""
        chosen = [prior[states] for prior, states in zip(chances.priors, self._states, strict=True)]
        joint: Array = np.prod(chosen, axis=0)[:, None]
        for name, entries in self._entries.items():
            joint = joint * chances.tables[name].ravel()[entries]
        return joint

    def _maximised(self, posterior: Array, total: float) -> _Chances:
        shares, tables = posterior.sum(axis=1), {}
        for name, entries in self._entries.items():
            flat = np.bincount(entries.ravel(), posterior.ravel(), math.prod(self._shapes[name]))
            sums = flat.reshape(self._shapes[name]) + 1e-200
            tables[name] = sums / sums.sum(axis=-1, keepdims=True)
        return _Chances([np.bincount(states, shares) / total for states in self._states], tables)

    def _declarations(self, chances: _Chances) -> dict[str, Any]:
        found: dict[str, Any] = dict(
            zip(self.causes, map(Categorical, chances.priors), strict=True)
        )
        for name, table in chances.tables.items():
            causes = [cause for cause, children in self.causes.items() if name in children]
            found[name] = Table([*causes, *self._parents[name]], table, self._rows[name].values)
        return found
