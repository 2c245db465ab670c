"""Users' questions, put in terms of nodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from scmsim.engine.nodes import (
    Apply,
    Node,
    WeightedSum,
    ancestors,
    as_reals,
    constant,
    weighted_sum,
)
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError
from scmsim.inference.conditions import Conditions, Event, Within, add_conditions, function_node
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.inference.solver import Estimate, Solver, indicator
from scmsim.inference.solving.reach import greatest_size
from scmsim.model.domain import BINARY, REAL
from scmsim.model.under import Under, interventions

Quantity: TypeAlias = str | Under | Callable[..., Any]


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
    answer = _checked_if_zero(solver, node, [], evidence, solver.means([node], [], evidence))
    return Estimate(answer.mean[0, 0], answer.stderr[0, 0])


def means(
    solver: Solver, nodes: Sequence[Node], groups: Sequence[Node], evidence: Conditions
) -> list[Grouped]:
    answers = zip(nodes, solver.each_mean(nodes, groups, evidence), strict=True)
    return [_checked_if_zero(solver, node, groups, evidence, answer) for node, answer in answers]


def _checked_if_zero(
    solver: Solver, node: Node, groups: Sequence[Node], evidence: Conditions, answer: Grouped
) -> Grouped:
    """Where every draw was 0, only the equations can say what an unseen one might be."""
    if evidence.points or not _is_always_zero(answer):
        return answer
    # The draws are of a value whose own noise may be averaged out, and either's bound holds.
    both = as_reals(node), solver.as_sampled(as_reals(node), groups, evidence)
    if np.isfinite(size := min(greatest_size(each, evidence.allowed) for each in both)):
        return answer._replace(stderr=max(size, 1) * answer.stderr, cautious_stderr=None)
    # Terms that cancel in every draw, as the arms of a null effect do, are no rare event.
    terms = node.parents if isinstance(node.operation, WeightedSum) else ()
    if terms and _is_ever_nonzero(solver, terms[0], evidence):
        return answer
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
    if answer.is_exact:
        return False
    seen = answer.mass > 0
    is_unseen_draw = answer.stderr[0, seen] == 1 / answer.effective[seen]
    return bool(is_unseen_draw.all() and not answer.mean[0, seen].any())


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
