"""A world whose treatments follow tables of what they see: an influence diagram."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from scmsim.engine.nodes import (
    Draw,
    Lookup,
    Masked,
    Node,
    Noise,
    ancestors,
    cell_count,
    may_be_missing,
    shape_of,
    weighted_sum,
)
from scmsim.engine.noise import address
from scmsim.engine.pilot import as_finite
from scmsim.equations.tabulate import MOST_CELLS
from scmsim.equations.world import World, Worlds, reads_the_future, refuse_later_visits
from scmsim.errors import ScmsimError, listing
from scmsim.inference.queries import quantity_node, require_numbers
from scmsim.inference.sampling.averaging import has_plain_normal_noise, linear_parts
from scmsim.model.domain import REAL, Array, Domain, declared_domain

#: For some decisions, the code of the arm in each cell of what it sees.
Policies = Mapping[Node, Array]


class Diagram:
    """A decision is a node that draws each of its `arms` alike, until a policy is put in.

    Unless `tables` are required, what the decisions see may be too much for one. They then have no
    axes.
    """

    def __init__(
        self,
        world: World,
        outcome: Any,
        sees: Mapping[str, Sequence[str]],
        arms: Any,
        sign: float,
        *,
        tables: bool = True,
    ) -> None:
        # One world is built around decisions that see nothing, and then each is given its axes.
        worlds, blind, arm_codes = Worlds(world), dict[str, Node](), dict[str, Array]()
        for name in _in_order(world, sees):
            listed = arms.get(name) if isinstance(arms, Mapping) else arms
            domain, codes = _arms_of(world, name, listed)
            masses = np.isin(range(domain.size), codes)[None] / len(codes)
            noise = Node(name, REAL, Noise(address(name, "regime")))
            blind[name], arm_codes[name] = Node(name, domain, Draw(masses), (noise,)), codes
        names = list(dict.fromkeys(variable for seen in sees.values() for variable in seen))
        given = dict(zip(names, worlds.nodes(names, blind), strict=True))
        natural = worlds.natural_nodes((name for name in sees if name in sees[name]), blind)
        read = {n: {v: natural[n] if v == n else given[v] for v in sees[n]} for n in blind}
        self.has_tables = tables or all(
            0 < cell_count(each.values()) <= MOST_CELLS for each in read.values()
        )
        #: Each decision's arms, as codes, and what it sees. Earlier decisions come first.
        self.arms: dict[Node, Array] = {}
        self.seen: dict[Node, dict[str, Node]] = {}
        self._worlds, self._blind, self._new = worlds, blind, (new := dict[Node, Node]())
        for name, decision in blind.items():
            seen = {each: _present(name, _rebuilt(node, new)) for each, node in read[name].items()}
            if self.has_tables:
                seen = {each: _finite(name, node) for each, node in seen.items()}
                new[decision] = _seeing(decision, list(seen.values()))
            own = new.setdefault(decision, decision)
            self.arms[own], self.seen[own] = arm_codes[name], seen
        node = _rebuilt(quantity_node(worlds, outcome, blind), new)
        require_numbers(node)
        self.reward = weighted_sum(node.name, [(node, sign)])
        self._nodes = ancestors([self.reward, *self.arms])
        self._graph = nx.DiGraph((parent, n) for n in self._nodes for parent in n.parents)
        self._terms = range(len(terms := _additive_terms(self.reward)))
        self._graph.add_edges_from((n, term) for term, read in enumerate(terms) for n in read)

    def nodes(
        self, names: Sequence[str], rules: Mapping[str, Any], decided: int | None = None
    ) -> list[Node]:
        """The variables where only the first `decided` decisions are made, then by `rules`."""
        do = {**rules, **dict(list(self._blind.items())[:decided])}
        return [_rebuilt(node, self._new) for node in self._worlds.nodes(names, do)]

    def under(self, policies: Policies) -> dict[Node, Node]:
        """Each node's counterpart where those decisions follow the policies."""
        new: dict[Node, Node] = {}
        for node in self._nodes:
            new[node] = node.on(tuple(map(new.__getitem__, node.parents)))
            if node in policies:
                masses = np.eye(node.domain.size)[policies[node]]
                new[node] = replace(new[node], operation=Draw(masses))
        return new

    def relies_on(self, decision: Node, others: Sequence[Node]) -> bool:
        """Whether its best policy can depend on theirs (Koller and Milch 2003).

        A decision's noise stands for its policy, which matters if it is d-connected to a term of
        the reward that this decision affects.
        """
        affected = nx.descendants(self._graph, decision).intersection(self._terms)
        policies = {other.parents[0] for other in others if other is not decision}
        return not nx.is_d_separator(self._graph, policies, affected, {decision, *decision.axes})


def _seeing(decision: Node, seen: Sequence[Node]) -> Node:
    assert isinstance(decision.operation, Draw)
    if cell_count(seen) > MOST_CELLS:
        raise ScmsimError(
            f"What {decision.name!r} sees has over {MOST_CELLS:,} combinations. Let it see fewer "
            "variables, or summaries of them."
        )
    masses = np.tile(decision.operation.masses, (cell_count(seen), 1))
    return replace(decision, operation=Draw(masses), parents=(*decision.parents, *seen))


def _rebuilt(output: Node, new: dict[Node, Node]) -> Node:
    """Its counterpart on the `new` nodes, to which it adds those that it makes."""
    for node in ancestors([output], stop=new):
        if node not in new:
            new[node] = node.on(tuple(map(new.__getitem__, node.parents)))
    return new[output]


def _additive_terms(reward: Node) -> list[tuple[Node, ...]]:
    """What each term reads, where the reward's mean is that of a sum, as a total cost is."""
    parts, terms = linear_parts(reward, has_plain_normal_noise)[0], list[tuple[Node, ...]]()
    tables = [(p.parents, p.operation.table) for p in parts if isinstance(p.operation, Lookup)]
    terms += [(part,) for part in parts if not isinstance(part.operation, Lookup)]
    split = set[Node]()
    while tables:
        axes, table = tables.pop()
        inner = axes[0].operation if len(axes) == 1 else None
        if isinstance(inner, Lookup) and axes[0] not in split:
            split.add(axes[0])
            tables.append((axes[0].parents, table[inner.table]))
            continue
        grid, joint = table.reshape(shape_of(axes)), []
        for place, axis in enumerate(axes):
            rows = np.moveaxis(grid, place, 0).reshape(axis.domain.size, -1)
            steps = rows - rows[0]
            if len(axes) > 1 and np.ptp(steps, axis=1).max() <= 1e-13 * abs(table).max():
                tables.append(((axis,), steps[:, 0]))
            else:
                joint.append(axis)
        terms.append(tuple(joint))
    return list(filter(None, terms))


def _in_order(world: World, sees: Mapping[str, Sequence[str]]) -> list[str]:
    graph = nx.DiGraph()
    graph.add_nodes_from(world.parents)
    for name, parents in world.parents.items():
        # What reads its own name gets its natural value, which needs its own parents.
        if name not in sees or name in sees[name]:
            graph.add_edges_from((parent, name) for parent in parents)
    for name, seen in sees.items():
        refuse_later_visits(name, seen, world)
        graph.add_edges_from((variable, name) for variable in seen if variable != name)
    if not nx.is_directed_acyclic_graph(graph):
        variable, name = next(e for e in nx.find_cycle(graph) if e[0] in sees.get(e[1], ()))
        raise reads_the_future(name, variable, "depends on it")
    turns = {name: turn for turn, name in enumerate(sees)}
    order = nx.lexicographical_topological_sort(graph, lambda name: turns.get(name, -1))
    return [name for name in order if name in sees]


def _present(treatment: str, node: Node) -> Node:
    if isinstance(node.operation, Masked):
        raise may_be_missing(node, f"The rule for {treatment!r} reads")
    return node


def _finite(treatment: str, node: Node) -> Node:
    if not node.domain.finite and (node.domain == REAL or node.noise):
        raise ScmsimError(
            f"A rule is a table, and {node.name!r} has endless values. Add a variable that groups "
            f"or caps them, and let {treatment!r} see that."
        )
    return as_finite(node, f"What {treatment!r} sees")


def _arms_of(world: World, name: str, listed: Any) -> tuple[Domain, Array]:
    declared = world.declared[name]
    if listed is None and not declared.finite and declared.kind == "integer":
        declared = as_finite(world.nodes[name], "A treatment").domain
    if listed is None and declared.size < 2:
        has = f"is always {listing(declared.values)}" if declared.finite else "is continuous"
        raise ScmsimError(f"The treatment {name!r} {has}. List the values to choose from in arms=.")
    own = declared if listed is None else declared_domain(listed, f"The arms of {name!r}")
    fits = declared.kind == "label" or all(declared.find(arm) is not None for arm in own.values)
    domain = declared if fits else own
    return domain, np.array([domain.code(arm, name) for arm in own.values])
