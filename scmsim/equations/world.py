"""A model lowered to nodes, and the other worlds that interventions make of it."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from scmsim.engine.nodes import (
    Lookup,
    Masked,
    Node,
    constant,
    copy_of,
    recoded,
    substituted,
    uniform_of,
)
from scmsim.equations.freezing import mechanisms_of
from scmsim.equations.lowering import lower
from scmsim.equations.mechanism import Constant, Mechanism, check_constants
from scmsim.errors import ScmsimError, listing, name_list, require_known
from scmsim.model.domain import Domain, domain_of
from scmsim.model.records import record
from scmsim.model.under import Under, interventions
from scmsim.model.visits import AtVisit, with_plain_names


@record
class World:
    """`declared` holds each variable's domain before any intervention."""

    mechanisms: Mapping[str, Mechanism]
    nodes: Mapping[str, Node]
    declared: Mapping[str, Domain]

    @cached_property
    def parents(self) -> dict[str, tuple[str, ...]]:
        return {name: mechanism.parents for name, mechanism in self.mechanisms.items()}

    @cached_property
    def clocks(self) -> list[str]:
        return [name for name, each in self.mechanisms.items() if each.family == "Clock"]

    @cached_property
    def shared(self) -> dict[str, int]:
        """For each `Shared` variable, the units that have the same draw, or 0 for all."""
        return {name: each.every for name, each in self.mechanisms.items() if each.every != 1}

    def require_independent(self, use: str, remedy: str = "Fix it with do().") -> None:
        if self.shared:
            raise ScmsimError(
                f"{use} takes units to be independent, but they share {next(iter(self.shared))!r}. "
                f"{remedy}"
            )

    @cached_property
    def visits(self) -> dict[str, tuple[str, int]]:
        """Of each variable of a visit from 1: its name without the number, and that number."""
        return {name: m.visit for name, m in self.mechanisms.items() if m.visit and m.visit[1]}

    @cached_property
    def repeated(self) -> dict[str, dict[int, str]]:
        """For each name in a call of `visits`, its variable at each visit from 1."""
        found: dict[str, dict[int, str]] = {}
        for name, (stem, number) in self.visits.items():
            found.setdefault(stem, {})[number] = name
        return found

    def meant_by(self, name: Any) -> list[str]:
        """The variable itself or, for a repeated one's bare name, that of each visit."""
        is_bare = isinstance(name, str) and name not in self.nodes and name in self.repeated
        return list(self.repeated[name].values()) if is_bare else [self.node(name).name]

    def node(self, name: Any) -> Node:
        require_known(name, self.nodes, "variable")
        return self.nodes[name]

    def known_names(self, names: str | Iterable[str], what: str) -> tuple[str, ...]:
        return tuple(self.node(name).name for name in name_list(names, what))

    def extended(self, declarations: Mapping[str, Any]) -> "World":
        if not isinstance(declarations, Mapping):
            raise ScmsimError(f"A model is a dictionary of equations, not {declarations!r}.")
        for name in declarations:
            if not isinstance(name, str):
                raise ScmsimError(f"A variable's name must be a string, not {name!r}.")
            if name in self.nodes:
                raise ScmsimError(f"{name!r} is already a variable. Replace it with do().")
        declarations = with_plain_names(declarations)
        for name, old in self.mechanisms.items():
            for term in old.terms:
                check_constants(name, term, declarations)
        variables = {**self.nodes, **declarations}.keys()
        added = mechanisms_of(declarations, variables, beside=self.mechanisms)
        nodes, declared = dict(self.nodes), dict(self.declared)
        for name in _in_order({name: mechanism.parents for name, mechanism in added.items()}):
            if name in added:
                nodes[name] = lower(name, added[name], nodes, declared)
                if (labels := added[name].labels) and nodes[name].domain.kind == "label":
                    nodes[name] = _widened(nodes[name], labels)
                declared[name] = nodes[name].domain
        return World({**self.mechanisms, **added}, nodes, declared)

    def intervened(self, do: Mapping[str, Any]) -> "World":
        for name, value in do.items():
            if isinstance(value, Under):
                raise ScmsimError(
                    f"{name}={value!r} ties two worlds together, which one model cannot hold. "
                    "Use it inside Under(...), or as a query's do=."
                )
        worlds = Worlds(self)
        changes = worlds.changes(do)
        mechanisms = {**self.mechanisms, **changes}
        return World(mechanisms, worlds.build(self.nodes, changes), self.declared)  # type: ignore[arg-type]


EMPTY = World({}, {}, {})


class Worlds:
    """The worlds of one question. A variable with the same inputs in two of them is one node."""

    def __init__(self, base: World) -> None:
        self.base = base
        self._merged: dict[Any, Node] = {}
        self._noises: dict[Any, Node] = {}
        self._frozen: dict[Any, tuple[Any, Mechanism]] = {}

    def node(self, variable: str | Under, do: Mapping[str, Any] | None = None) -> Node:
        """A name is read in the world of `do`. An `Under` says for itself which world it is in."""
        if isinstance(variable, Under):
            return self.nodes([variable.variable], variable.do)[0]
        return self.nodes([variable], do)[0]

    def nodes(self, names: Sequence[str], do: Mapping[str, Any] | None = None) -> list[Node]:
        natural = [self.base.node(name) for name in names]
        if do is None or not (do := interventions(do)):
            return natural
        built = self.build(names, self.changes(do))
        return [built[name] for name in names]

    def natural_nodes(self, names: Iterable[str], do: Mapping[str, Any]) -> dict[str, Node]:
        """The value that each would take by its own equation, from its parents under `do`."""
        parents = {name: self.base.parents[name] for name in names}
        built = self.build([p for each in parents.values() for p in each], self.changes(do))
        return {
            name: self._follow(name, tuple(built[parent] for parent in each), built)
            for name, each in parents.items()
        }

    def changes(self, do: Mapping[str, Any]) -> dict[str, Mechanism | Node]:
        keys, do = {}, self._at_every_visit(do)
        for name, value in do.items():
            self.base.node(name)
            given = value.declaration if isinstance(value, AtVisit) else value
            identity = given if isinstance(given, int | float | str) else id(given)
            keys[name] = name, value is given, type(given), identity
        fresh = {
            name: value
            for name, value in do.items()
            if keys[name] not in self._frozen and not isinstance(value, Under | Node)
        }
        for name, mechanism in mechanisms_of(fresh, self.base.nodes, self.base.mechanisms).items():
            refuse_later_visits(name, mechanism.parents, self.base)
            self._frozen[keys[name]] = (fresh[name], self._with_shared_noise(mechanism))
        nodes = {name: self.node(value) for name, value in do.items() if isinstance(value, Under)}
        return {
            n: v if isinstance(v, Node) else self._frozen[keys[n]][1]
            for n, v in (do | nodes).items()
        }

    def _at_every_visit(self, do: Mapping[str, Any]) -> dict[str, Any]:
        """A repeated variable's bare name stands for each visit that is not set by itself."""
        base, every = self.base, {}
        for stem in [name for name in do if name not in base.nodes and name in base.repeated]:
            for number, name in base.repeated[stem].items():
                every[name] = AtVisit(stem, number, do[stem], {}, dict.fromkeys(base.repeated))
        stems = {value.stem for value in every.values()}
        return every | {name: value for name, value in do.items() if name not in stems}

    def build(
        self, names: Iterable[str], changes: Mapping[str, Mechanism | Node]
    ) -> dict[str, Node]:
        """The nodes of these variables and their ancestors, with the changes in force."""
        parents = self.base.parents | {
            name: change.parents if isinstance(change, Mechanism) else ()
            for name, change in changes.items()
        }
        order: Iterable[str] = self.base.nodes
        if any(parents[name] for name in changes):
            order = _in_order(parents, changes)
        needed = lineage(names, parents)
        nodes: dict[str, Node] = {}
        for name in filter(needed.__contains__, order):
            inputs = tuple(nodes[parent] for parent in parents[name])
            if name not in changes:
                nodes[name] = self._follow(name, inputs, nodes)
                continue
            if (key := (name, changes[name], inputs)) not in self._merged:
                self._merged[key] = self._set(name, changes[name], nodes)
            nodes[name] = self._merged[key]
        return nodes

    def _with_shared_noise(self, mechanism: Mechanism) -> Mechanism:
        """All soft interventions on one variable read the same noise, which must be one node."""
        if (noise := mechanism.noise) is None:
            return mechanism
        uniform = self._noises.setdefault((noise.name, mechanism.every), uniform_of(noise))
        if noise.parents:
            uniform = self._noises.setdefault(uniform, replace(noise, parents=(uniform,)))
        return replace(mechanism, noise=uniform)

    def _set(self, name: str, change: Mechanism | Node, nodes: Mapping[str, Node]) -> Node:
        declared = self.base.declared[name]
        if isinstance(change, Node):
            is_masked = isinstance(change.operation, Masked)
            node = replace(change, name=name) if is_masked else copy_of(change, name)
        elif (
            declared.kind == "label" and not change.family and isinstance(change.terms[0], Constant)
        ):
            label = declared.values[declared.code(change.terms[0].value, name)]
            return constant(name, declared, label)
        else:
            if natural := change.natural:
                inputs = tuple(nodes[parent] for parent in natural.parents)
                if natural is self.base.mechanisms[name]:
                    value = self._follow(name, inputs, nodes)
                else:
                    value = self._set(name, natural, nodes)
                nodes = ChainMap({name: value}, nodes)  # type: ignore[arg-type]
            node = lower(name, change, nodes, self.base.declared)
            if isinstance(node.operation, Masked):
                return node
        if declared.kind == "label":
            states = f"Its states are {listing(declared.values)}."
            return recoded(node, declared, lambda v: f"{name!r} has no state {v!r}. {states}")
        if node.domain.kind == "label":
            raise ScmsimError(
                f"{name!r} is a number, so it cannot be set to {node.domain.values[0]!r}. "
                "To copy another variable, use a function of it."
            )
        return _widened(node, declared)

    def _follow(self, name: str, inputs: tuple[Node, ...], nodes: Mapping[str, Node]) -> Node:
        """By its own equation."""
        if (key := (name, None, inputs)) not in self._merged:
            self._merged[key] = self._followed(name, inputs, nodes)
        return self._merged[key]

    def _followed(self, name: str, inputs: tuple[Node, ...], nodes: Mapping[str, Node]) -> Node:
        base = self.base
        before = tuple(base.nodes[parent] for parent in base.parents[name])
        if before == inputs:
            return base.nodes[name]
        swaps, mechanism = dict(zip(before, inputs, strict=True)), base.mechanisms[name]
        may_lack = any(isinstance(node.operation, Masked) for node in (*before, *inputs))
        if all(old.domain == new.domain for old, new in swaps.items()) and not may_lack:
            return substituted([base.nodes[name]], swaps)[0]
        if mechanism.natural:
            return self._set(name, mechanism, nodes)
        return _widened(lower(name, mechanism, nodes, base.declared), base.declared[name])


def lineage(names: Iterable[str], parents: Mapping[str, Collection[str]]) -> set[str]:
    """These variables and their ancestors."""
    found, stack = set(), list(names)
    while stack:
        name = stack.pop()
        if name not in found:
            found.add(name)
            stack.extend(parents[name])
    return found


def refuse_later_visits(name: str, parents: Iterable[str], world: World) -> None:
    for parent in parents:
        own, other = world.mechanisms[name].visit, world.mechanisms[parent].visit
        if own and other and other[1] > own[1]:
            raise reads_the_future(name, parent, "is of a later visit")


def reads_the_future(name: str, parent: str, why: str) -> ScmsimError:
    return ScmsimError(
        f"The rule for {name!r} reads the future: {parent!r} {why}. Let it read only what is "
        f"known before {name!r} is set."
    )


def _in_order(parents: Mapping[str, Collection[str]], changed: Collection[str] = ()) -> list[str]:
    earlier = set[str]()
    for name, own in parents.items():
        if not earlier.issuperset(own):
            break
        earlier.add(name)
    else:  # Most models are declared in causal order.
        return list(parents)
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        for parent, name in pairwise(error.args[1]):
            if name in changed:
                why = f"depends on it, in the cycle {cycle}"
                raise reads_the_future(name, parent, why) from None
        raise ScmsimError(
            f"The equations form a cycle: {cycle}. Remove one of these dependencies."
        ) from None


def _widened(node: Node, declared: Domain) -> Node:
    """Keep the declared states where they still do, so that descendants' tables can be reused."""
    domain = node.domain
    if not domain.finite or domain == declared or isinstance(node.operation, Masked):
        return node
    if domain.kind == declared.kind == "label":
        declared = domain_of([*declared.values, *domain.values])
    elif not declared.finite and declared.kind == "real" and domain.kind == "integer":
        return replace(node, domain=domain_of(map(float, domain.values)))
    if not set(domain.values) <= set(declared.values):
        return node
    if isinstance(node.operation, Lookup):
        codes = np.array([declared.codes[value] for value in domain.values])
        operation = Lookup(codes[node.operation.table], node.operation.faults)
        return replace(node, domain=declared, operation=operation)
    return recoded(node, declared, str)
