"""Tables of means and distributions, with a row for each intervention and each condition."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Draw, Lookup, Node, Noise, ancestors, cell_count, shape_of
from scmsim.engine.noise import address
from scmsim.engine.pilot import as_finite
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.inference.conditions import Conditions, Event, ImpossibleEvidenceError
from scmsim.inference.queries import evidence_of, means, quantity_node
from scmsim.inference.rare_rows import with_rare_rows
from scmsim.inference.rounding import merged_states
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.inference.solver import Solver
from scmsim.model.domain import REAL, Domain
from scmsim.model.under import Under, interventions

# Names, or an event in which `...` stands for each value in turn.
Axes: TypeAlias = Event | str | Sequence[str] | None
Row: TypeAlias = tuple[Any, ...]
MOST_INTERVENTIONS = 10_000


class _Question(NamedTuple):
    """The first groups are `conditions`. With no values, the others' chances are asked for."""

    values: list[Node]
    groups: list[Node]
    conditions: int
    evidence: Conditions

    def ask(self, solver: Solver, evidence: Conditions) -> list[Grouped]:
        if self.values:
            return means(solver, self.values, self.groups, evidence)
        return [solver.means([], self.groups, evidence)]

    def rows(self, solver: Solver, answers: list[Grouped]) -> list[list[Row]]:
        axes, ask = self.groups[: self.conditions], partial(self.ask, solver)
        answers = with_rare_rows(solver, answers, ask, axes, self.evidence)
        return [self._rows_of(answer) for answer in answers]

    def _rows_of(self, answer: Grouped) -> list[Row]:
        if self.values:
            columns, possible = (answer.mean[0], answer.stderr[0]), answer.mass > 0
        else:
            columns, possible = _conditional(answer, shape_of(self.groups), self.conditions)
        cells = itertools.product(*(node.domain.values for node in self.groups))
        found = itertools.compress(zip(cells, *columns, strict=True), possible)
        return [(*cell, *rest) for cell, *rest in found]


def table(
    solver: Solver,
    worlds: Worlds,
    target: Any,
    settings: tuple[Axes, Axes, Axes],
    *,
    distribution: bool,
) -> pd.DataFrame:
    """A row for each setting that can occur, with the target's mean or its states' chances."""
    (do, do_axes), (given, given_axes), (factual, factual_axes) = map(_split, settings)
    states, fixed = _variables(target) if distribution else [], interventions(do)
    arms = _random_arms(worlds, do_axes)

    def question_in(each: list[dict[str, Any]], first: Sequence[Node] = ()) -> _Question:
        """Of interventions that leave the conditions alike. The `first` axes are conditions too."""
        worlds_meant = [_intervention(worlds, fixed, values) for values in each]
        world = worlds_meant[0]
        axes = [*first, *(worlds.node(name, world) for name in given_axes)]
        axes += [worlds.node(name) for name in factual_axes]
        groups = _axes([*axes, *(worlds.node(state, world) for state in states)])
        values = [] if distribution else [quantity_node(worlds, target, w) for w in worlds_meant]
        return _Question(values, groups, len(axes), evidence_of(worlds, world, given, factual))

    rows, is_shared = None, False
    if arms and not distribution:
        # An intervention that is drawn at random is one more axis of a single elimination.
        # If that fails, the interventions one by one give the answer or the right error.
        with contextlib.suppress(ScmsimError):
            whole = question_in([arms], list(arms.values()))
            values, groups, _, evidence = whole
            read = ancestors([*groups[len(arms) :], *evidence.allowed, *evidence.points])
            is_shared = set(arms.values()).isdisjoint(read)
            if answer := solver.exact_if_cheap(values, groups, evidence):
                (rows,) = whole.rows(solver, [answer])
    if rows is None:
        rows = _by_intervention(solver, question_in, arms, together=is_shared)
    levels = [f"do({name})" for name in do_axes] + [str(name) for name in given_axes]
    levels += [f"factual {name}" if name in given_axes else str(name) for name in factual_axes]
    levels += map(str, states)
    names = ["probability" if distribution else "mean", "stderr"]
    *labels, found, errors = zip(*rows, strict=True)
    return pd.DataFrame(np.column_stack([found, errors]), _index(labels, levels), names)


def _index(labels: Sequence[Sequence[Any]], names: Sequence[str]) -> pd.Index | None:
    """`MultiIndex.from_arrays` would take longer than a small table's answer."""
    if len(labels) < 2:
        return pd.Index(labels[0], name=names[0]) if labels else None
    places = [{label: code for code, label in enumerate(sorted(set(own)))} for own in labels]
    codes = [[place[label] for label in own] for place, own in zip(places, labels, strict=True)]
    return pd.MultiIndex(list(map(list, places)), codes, names=names, verify_integrity=False)


def _random_arms(worlds: Worlds, names: Sequence[str]) -> dict[str, Node]:
    """For each variable, a node of its own that takes each of its values alike."""
    arms, natural = {}, worlds.nodes([worlds.base.meant_by(name)[-1] for name in names])
    for name, axis in zip(names, _axes(natural), strict=True):
        noise, size = Node(name, REAL, Noise(address(name, "table"))), axis.domain.size
        arms[name] = Node(name, axis.domain, Draw(np.full((1, size), 1 / size)), (noise,))
    if cell_count(arms.values()) > MOST_INTERVENTIONS:
        raise ScmsimError(
            f"A table over {listing(arms)} needs more than {MOST_INTERVENTIONS:,} interventions. "
            "Fix some of their values."
        )
    return arms


def _intervention(
    worlds: Worlds, fixed: Mapping[str, Any], values: Mapping[str, Any]
) -> dict[str, Any]:
    """A repeated variable's bare name stands for each visit that is not set by itself."""
    each = {visit: values[name] for name in values for visit in worlds.base.meant_by(name)}
    return each | dict(fixed) | {name: values[name] for name in values if name in each}


def _by_intervention(
    solver: Solver,
    question_in: Callable[[list[dict[str, Any]]], _Question],
    arms: Mapping[str, Node],
    *,
    together: bool,
) -> list[Row]:
    """An intervention under which the evidence is impossible has no rows."""
    settings = list(itertools.product(*(arm.domain.values for arm in arms.values())))
    rows, impossible = list[Row](), None
    for batch in [settings] if together else [[each] for each in settings]:
        try:
            question = question_in([dict(zip(arms, each, strict=True)) for each in batch])
            found = question.rows(solver, question.ask(solver, question.evidence))
        except ImpossibleEvidenceError as problem:
            impossible = problem
            continue
        rows += [(*each, *row) for each, own in zip(batch, found, strict=True) for row in own]
    if impossible and not rows:
        raise impossible
    return rows


def _conditional(answer: Any, shape: tuple[int, ...], conditions: int) -> tuple[Any, Any]:
    """From the joint of conditions and states to the states' chances within each condition."""
    if not conditions:
        return (answer.mass, answer.mass_stderr), np.ones(len(answer.mass), bool)
    mass = answer.mass.reshape(np.prod(shape[:conditions]), -1)
    total = mass.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        chance = mass / total
        # Each cell's sum of squared weights, on the scale of its condition's total.
        squares = np.nan_to_num(chance**2 / answer.effective.reshape(mass.shape))
        all_squares = squares.sum(axis=1, keepdims=True)
        stderr = np.sqrt(squares * (1 - chance) ** 2 + (all_squares - squares) * chance**2)
    possible = np.broadcast_to(total > 0, mass.shape)
    return (chance.ravel(), np.maximum(stderr, all_squares).ravel()), possible.ravel()


def _variables(target: Any) -> list[Any]:
    variables = [target] if isinstance(target, str | Under) else list(target)
    if not variables or isinstance(target, Mapping):
        raise ScmsimError(f"A distribution is of one variable or a list of them, not {target!r}.")
    return variables


def _split(axes: Axes) -> tuple[Any, list[Any]]:
    """What is fixed, and the variables to go through value by value."""
    if axes is None or callable(axes):
        return axes, []
    if isinstance(axes, Mapping):
        fixed = {key: value for key, value in axes.items() if value is not ...}
        return fixed, [key for key in axes if key not in fixed]
    return None, list(name_list(axes, "A table's axes"))


def _axes(nodes: Sequence[Node]) -> list[Node]:
    """Distinct finite nodes, although two worlds may have merged. 0.1 + 0.2 shares 0.3's row."""
    axes: list[Node] = []
    for node in (as_finite(each, "A table's axis") for each in nodes):
        domain, codes = node.domain, np.arange(node.domain.size)
        if domain.kind == "real":
            kept, codes = np.unique(merged_states(domain.array), return_inverse=True)
            domain = Domain("real", tuple(domain.array[kept].tolist()))
        is_new = node not in axes and domain.size == node.domain.size
        axes.append(node if is_new else Node(node.name, domain, Lookup(codes), (node,)))
    return axes
