"""Discrete variables that share hidden causes, fitted by expectation and maximisation.

Each largest group whose every pair is confounded gets one latent class variable.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np

from scmsim.errors import ScmsimError, listing
from scmsim.learning.rows import Rows
from scmsim.learning.tables import MOST_CELLS
from scmsim.model.arrows import unused_name
from scmsim.model.distributions import Categorical, Table
from scmsim.model.domain import Array
from scmsim.model.mixed_graph import MixedGraph

_MOST_CLASSES, _USUAL_JOINT_CLASSES, _MOST_WORK = 16, 256, 2**22
_MOST_STEPS = 3000


class LatentClasses:
    def __init__(self, graph: MixedGraph, rows: Rows, district: Sequence[str]) -> None:
        self._parents = {name: list(graph.directed.pred[name]) for name in district}
        read = list(dict.fromkeys(chain(district, *self._parents.values())))
        if real := rows.real_among(read):
            raise ScmsimError(
                f"{listing(district)} share hidden causes, which can be fitted only where they and "
                f"their parents are discrete, and {listing(real)} is not. Group its values, use "
                "graph.effect, or drop the <-> if you are willing to assume that."
            )
        cliques = sorted(map(sorted, nx.find_cliques(graph.bidirected.subgraph(district))))
        self.causes = {unused_name("_".join(["U", *c]), graph.variables): c for c in cliques}
        usual = int(_USUAL_JOINT_CLASSES ** (1 / len(cliques)) + 1e-9)
        self._classes, self._rows = min(max(usual, 2), _MOST_CLASSES), rows
        table = np.column_stack([rows[name].column for name in read])
        _, first, self._kind = np.unique(table, axis=0, return_index=True, return_inverse=True)
        self._shapes = {
            name: (
                *(self._classes for each in cliques if name in each),
                *rows.shape([*self._parents[name], name]),
            )
            for name in district
        }
        work = self._classes ** len(cliques) * len(first)
        if work > _MOST_WORK or max(map(math.prod, self._shapes.values())) > MOST_CELLS:
            raise ScmsimError(
                f"{listing(district, 8)} share too many hidden causes to fit. Use a smaller graph."
            )
        self._states = np.indices([self._classes] * len(cliques)).reshape(len(cliques), -1)
        #: For each variable, its table's entry as [joint class, distinct row].
        self._entries = {}
        for name in district:
            own = [self._states[i, :, None] for i, each in enumerate(cliques) if name in each]
            columns = [rows[each].column[first] for each in (*self._parents[name], name)]
            self._entries[name] = np.ravel_multi_index([*own, *columns], self._shapes[name])

    def fitted(self, weights: Array, seed: int) -> tuple[dict[str, Any], Array]:
        """The declarations, and each row's log chance of these variables given their parents."""
        generator, counts = np.random.default_rng(seed), np.bincount(self._kind.ravel(), weights)
        priors = np.full((len(self._states), self._classes), 1 / self._classes)
        tables = {
            name: generator.dirichlet(np.full(shape[-1], 0.5), shape[:-1])
            for name, shape in self._shapes.items()
        }
        before = -np.inf
        for _ in range(_MOST_STEPS):
            joint = np.prod(np.take_along_axis(priors, self._states, 1), axis=0)[:, None]
            for name, entries in self._entries.items():
                joint = joint * tables[name].ravel()[entries]
            total = joint.sum(axis=0).clip(1e-300)
            if (now := counts @ np.log(total) / counts.sum()) - before < 1e-10:
                break
            before, posterior = now, joint * (counts / total)
            masses = [np.bincount(states, posterior.sum(axis=1)) for states in self._states]
            priors = np.array(masses) / counts.sum()
            for name, entries in self._entries.items():
                flat = np.bincount(entries.ravel(), posterior.ravel(), tables[name].size)
                sums = flat.reshape(self._shapes[name]) + 1e-200
                tables[name] = sums / sums.sum(axis=-1, keepdims=True)
        found: dict[str, Any] = dict(zip(self.causes, map(Categorical, priors), strict=True))
        for name, table in tables.items():
            causes = [cause for cause, children in self.causes.items() if name in children]
            found[name] = Table([*causes, *self._parents[name]], table, self._rows[name].values)
        return found, np.log(total.clip(1e-6))[self._kind.ravel()]
