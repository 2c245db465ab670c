"""The variables that an agent sees after acting, besides the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from scmsim.bandit.contexts import MOST_CELLS
from scmsim.engine.nodes import Apply, Lookup, Node, cell_count, copy_of, recoded
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions
from scmsim.inference.solver import Solver
from scmsim.model.domain import REAL, Array, Domain


@dataclass(frozen=True)
class Observed:
    """`by_arm[arm][variable]` are the nodes of the variables `names` under each arm."""

    names: tuple[str, ...]
    by_arm: Sequence[Sequence[Node]]

    @cached_property
    def domains(self) -> list[Domain]:
        """One for each variable that holds its values under every arm."""
        found = []
        for nodes in zip(*self.by_arm, strict=True):
            kinds = {node.domain.kind for node in nodes}
            kind: Any = "real" if len(kinds) > 1 else nodes[0].domain.kind
            values = dict.fromkeys(value for node in nodes for value in node.domain.values)
            listed = tuple(values if kind == "label" else sorted(values))
            found.append(Domain(kind, listed if all(n.domain.finite for n in nodes) else ()))
        return found

    @cached_property
    def columns(self) -> dict[Node, Node]:
        """For each distinct node, a real one with its numbers, or the places of its labels."""
        found = {}
        for nodes in self.by_arm:
            for node, domain in zip(nodes, self.domains, strict=True):
                if node not in found:
                    found[node] = Node(node.name, REAL, _as_numbers(node, domain), (node,))
        return found

    @cached_property
    def rows(self) -> Array:
        """[arm, variable]: its place among `columns`."""
        places = {node: place for place, node in enumerate(self.columns)}
        rows = [[places[node] for node in nodes] for nodes in self.by_arm]
        return np.array(rows, np.int64).reshape(len(self.by_arm), len(self.names))

    def named(self, numbers: Sequence[float]) -> dict[str, Any]:
        return {
            name: d.values[int(x)] if d.kind == "label" else x if d.kind == "real" else int(x)
            for name, d, x in zip(self.names, self.domains, numbers, strict=True)
        }

    def chances(self, context: Node) -> Array:
        """[context, arm, the variables' values in row-major order]"""
        if not self.names or not all(domain.finite for domain in self.domains):
            raise ScmsimError(
                "it needs the bandit's observes= to name the outcome's parents, each with a few "
                f"listed values. It names {listing(self.names)}."
            )
        tables = []
        for nodes in self.by_arm:
            # Copies, since a context variable may be observed too.
            own = [recoded(n, domain, str) for n, domain in zip(nodes, self.domains, strict=True)]
            groups = [copy_of(node, node.name) for node in (context, *own)]
            if cell_count(groups) * len(self.by_arm) > 16 * MOST_CELLS:
                raise ScmsimError(
                    f"contexts × arms × the values of {listing(self.names)} are over "
                    f"{16 * MOST_CELLS:,}. Observe fewer variables."
                )
            mass = Solver(sample_if_costly=True).means([], groups, Conditions()).mass
            tables.append(mass.reshape(context.domain.size, -1))
        table = np.stack(tables, axis=1)
        return table / table.sum(axis=2, keepdims=True).clip(1e-300)  # type: ignore[no-any-return]


def _as_numbers(node: Node, domain: Domain) -> Apply | Lookup:
    if not node.domain.finite:
        return Apply(np.copyto)
    if domain.kind == "label":
        return Lookup(np.array([domain.codes[value] for value in node.domain.values], float))
    return Lookup(np.array(node.domain.values, float))


def carry_whole_effect(
    graph: nx.DiGraph,
    treatments: Sequence[str],
    outcome: str,
    given: Sequence[str],
    always_set: bool,
) -> bool:
    """Whether the arm says nothing more of the outcome, once the `given` variables are known."""
    cut, arm = nx.DiGraph(graph), object()
    if always_set:
        cut.remove_edges_from(list(graph.in_edges(treatments)))
    cut.add_edges_from((arm, name) for name in treatments)
    return bool(outcome in given or nx.is_d_separator(cut, {arm}, {outcome}, set(given)))
