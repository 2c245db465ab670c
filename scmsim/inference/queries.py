"""Users' questions, put in terms of nodes."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from scmsim.engine.nodes import (
    Apply,
    Lookup,
    Node,
    WeightedSum,
    ancestors,
    as_reals,
    cell_count,
    constant,
    shape_of,
    weighted_sum,
)
from scmsim.engine.pilot import as_finite
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.inference.conditions import (
    Conditions,
    Event,
    ImpossibleEvidenceError,
    Within,
    add_conditions,
    function_node,
)
from scmsim.inference.finite.elimination import BEYOND_UNDERFLOW
from scmsim.inference.rounding import merged_states
from scmsim.inference.sampling.montecarlo import require_effective
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.inference.solver import Estimate, Solver, indicator
from scmsim.inference.solving.reach import greatest_size
from scmsim.model.domain import BINARY, REAL, Domain
from scmsim.model.under import Under, interventions

Quantity: TypeAlias = str | Under | Callable[..., Any]
# Names, or an event in which `...` stands for each value in turn.
Axes: TypeAlias = Event | str | Sequence[str] | None


def evidence_of(worlds: Worlds, do: Any, given: Event | None, factual: Event | None) -> Conditions:
    if do is not None:  # An intervention is checked even if nothing reads it.
        worlds.changes(interventions(do))
    evidence = add_conditions(Conditions(model=worlds.base), worlds, given, do, evidence=True)
    return add_conditions(evidence, worlds, factual, None, evidence=True)


def event_of(worlds: Worlds, event: Event, do: Any) -> Conditions:
    if not event:
        raise ScmsimError("The event is empty. Give one such as {'Y': 1}.")
    return add_conditions(Conditions(), worlds, event, do, evidence=False)


def quantity_node(worlds: Worlds, quantity: Quantity | Event, do: Any) -> Node:
    """A variable, a function of variables, or an event's indicator."""
    if isinstance(quantity, Mapping):
        return indicator(event_of(worlds, quantity, do))
    return function_node(worlds, quantity, do) if callable(quantity) else worlds.node(quantity, do)


def mean(solver: Solver, node: Node, evidence: Conditions) -> Estimate:
    answer = solver.means([node], [], evidence)
    if evidence.points or not _is_always_zero(answer):
        return Estimate(answer.mean[0, 0], answer.stderr[0, 0])
    if np.isfinite(size := greatest_size(as_reals(node), evidence.allowed)):
        return Estimate(0, max(size, 1) * answer.stderr[0, 0])
    # Terms that cancel in every draw, as the arms of a null effect do, are no rare event.
    terms = node.parents if isinstance(node.operation, WeightedSum) else ()
    if terms and _is_ever_nonzero(solver, terms[0], evidence):
        return Estimate(0, answer.stderr[0, 0])
    raise ScmsimError(
        f"{node.name!r} came to 0 in all {solver.n:,} draws, but has no known bounds, so a rarer "
        "event could give it any mean. Raise n, or ask for the mean of a function that caps it, "
        "such as max(-1000, min(x, 1000))."
    )


def _is_ever_nonzero(solver: Solver, node: Node, evidence: Conditions) -> bool:
    is_zero = Node(node.name, BINARY, Apply(Within([(0.0, 0.0)])), (node,))
    sampler = replace(solver, method="sample")
    return sampler.probability(Conditions({is_zero: np.array([True, False])}), evidence) > 0


def _is_always_zero(answer: Grouped) -> bool:
    return bool(answer.mean[0, 0] == 0 and answer.stderr[0, 0] == 1 / answer.effective[0] > 0)


def require_numbers(node: Node) -> None:
    if node.domain.kind == "label":
        raise ScmsimError(
            f"{node.name!r} has labels, so name the one that counts: "
            f"{{{node.name!r}: {node.domain.values[0]!r}}}."
        )


def difference(first: Node, second: Node) -> Node:
    for node in (first, second):
        require_numbers(node)
    if first is second:
        return constant(first.name, REAL, 0.0)
    return weighted_sum(first.name, [(first, 1.0), (second, -1.0)])


def contrast(
    worlds: Worlds, outcome: Quantity | Event, do: Mapping[str, Any], against: Mapping[str, Any]
) -> Node:
    return difference(quantity_node(worlds, outcome, do), quantity_node(worlds, outcome, against))


def require_untouched(worlds: Worlds, treatment: str, given: Event | None) -> None:
    """Evidence that the treatment can move would pick different units in the two arms."""
    nodes = add_conditions(Conditions(), worlds, given, None, evidence=True)
    if worlds.node(treatment) in ancestors([*nodes.allowed, *nodes.points]):
        raise ScmsimError(
            f"given= holds {treatment!r} or something that it affects, which differs between the "
            "two arms. To condition on what happened without the intervention, pass factual=."
        )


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
    states = _variables(target) if distribution else []
    rows: list[tuple[Any, ...]] = []
    impossible = None
    for arms, world in _each_intervention(worlds, interventions(do), do_axes):
        conditions = [worlds.node(name, world) for name in given_axes]
        conditions += [worlds.node(name) for name in factual_axes]
        groups = _axes([*conditions, *(worlds.node(state, world) for state in states)])
        values = [] if distribution else [quantity_node(worlds, target, world)]
        try:
            evidence = evidence_of(worlds, world, given, factual)
            answer = solver.means(values, groups, evidence)
        except ImpossibleEvidenceError as problem:
            impossible = problem
            continue
        if conditions:
            _require_draws_in_each_row(
                answer, cell_count(axes := groups[: len(conditions)]), solver.n
            )
            answer = _with_rare_rows(answer, partial(solver.means, values, groups), axes, evidence)
        if distribution:
            columns, possible = _conditional(answer, shape_of(groups), len(conditions))
        else:
            columns, possible = (answer.mean[0], answer.stderr[0]), answer.mass > 0
        cells = itertools.product(*(node.domain.values for node in groups))
        found = zip(cells, *columns, strict=True)
        rows += [(*arms, *cell, *rest) for cell, *rest in itertools.compress(found, possible)]
    if impossible and not rows:
        raise impossible
    levels = [f"do({name})" for name in do_axes] + [str(name) for name in given_axes]
    levels += [f"factual {name}" if name in given_axes else str(name) for name in factual_axes]
    levels += map(str, states)
    names = ["probability" if distribution else "mean", "stderr"]
    frame = pd.DataFrame([row[-2:] for row in rows], columns=names)
    if levels:
        index = pd.MultiIndex.from_tuples([row[:-2] for row in rows], names=levels)
        frame.index = index if len(levels) > 1 else index.get_level_values(0)
    return frame


def _with_rare_rows(
    answer: Grouped,
    ask: Callable[[Conditions], Grouped],
    axes: Sequence[Node],
    evidence: Conditions,
) -> Grouped:
    """Settings that underflow beside the others are asked for again, on a scale of their own."""
    rare = np.ones(cell_count(axes), bool)
    while np.isinf(answer.effective).all():
        rare = rare & (answer.mass.reshape(len(rare), -1).sum(axis=1) < BEYOND_UNDERFLOW)
        if not rare.any():
            break
        node = Node("a rare setting", BINARY, Lookup(1 * rare), tuple(axes))
        try:
            own = ask(Conditions(evidence.allowed | {node: np.array([False, True])}))
        except ImpossibleEvidenceError:
            break
        cells = rare.repeat(len(answer.mass) // len(rare))
        mass, mean = np.where(cells, own.mass, answer.mass), np.where(cells, own.mean, answer.mean)
        answer = answer._replace(mass=mass, mean=mean)
    return answer


def _require_draws_in_each_row(answer: Grouped, settings: int, n: int) -> None:
    effective = answer.effective.reshape(settings, -1).sum(axis=1)
    fewer = ", or fix the values of the table's axes that you need"
    require_effective(effective[effective > 0].min(), n, " of the rarest setting", fewer)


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


def _each_intervention(
    worlds: Worlds, fixed: Mapping[str, Any], axes: Iterable[str]
) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    domains = {name: as_finite(worlds.node(name), "A table's axis").domain for name in axes}
    if np.prod([domain.size for domain in domains.values()], dtype=float) > 10_000:
        raise ScmsimError(
            f"A table over {listing(domains)} needs more than 10,000 interventions. Fix some of "
            "their values."
        )
    for values in itertools.product(*(domain.values for domain in domains.values())):
        yield values, {**fixed, **dict(zip(domains, values, strict=True))}
