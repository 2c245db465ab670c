"""Each arm's mean given the unit's state u, by the best method that applies."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scmsim.bandit.contexts import MOST_CELLS
from scmsim.bandit.truth import closed_form, quadrature
from scmsim.engine.nodes import Apply, Draw, Lookup, Node, Noise, ancestors, substituted
from scmsim.equations.tabulate import can_tabulate
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions
from scmsim.inference.exact_answers import exact_means
from scmsim.inference.finite.exact import NotFiniteError
from scmsim.inference.finite.ordering import TooCostlyError
from scmsim.inference.solver import Solver
from scmsim.model.domain import REAL, Array

_SAMPLED_UNITS = 4_000_000


@dataclass(frozen=True)
class ArmMeans:
    """`node` is a [unit, arm] matrix. If it is estimated, `note` says how, with what `error`."""

    node: Node
    note: str | None = None
    error: float = 0.0


def arm_means(rewards: Sequence[Node], state: Sequence[Node]) -> ArmMeans:
    small = can_tabulate(state, MOST_CELLS)
    # If the outcome shares no noise with the state, seeing the state is the same as setting it.
    separable = set(closed_form.remaining_noise(rewards, state)).isdisjoint(ancestors(state))
    if small:
        with contextlib.suppress(NotFiniteError, TooCostlyError):
            return ArmMeans(_table(exact_means(rewards, state, Conditions()).mean, state))
    if small and separable:
        roots = {node: _free_root(node) for node in state}
        with contextlib.suppress(NotFiniteError, TooCostlyError):
            answer = exact_means(substituted(rewards, roots), list(roots.values()), Conditions())
            return ArmMeans(_table(answer.mean, state))
    if separable:
        with contextlib.suppress(closed_form.NoClosedFormError):
            columns = tuple(closed_form.exact_mean(reward, state) for reward in rewards)
            return ArmMeans(Node(rewards[0].name, REAL, Apply(_stack), columns, len(columns)))
    if small and (not separable or can_tabulate(state, 256)):
        return _sampled(rewards, state)
    if not separable:
        raise ScmsimError(
            f"The arms' means given {listing(node.name for node in state)} cannot be computed: "
            "that state is not a small table, and it shares causes with the outcome. Add those "
            "causes to state=, or leave state= out."
        )
    node, error = quadrature.averaged_means(rewards, state)
    how = f"averages over up to {quadrature.POINTS} points of each unit's remaining noise"
    return _estimated(node, how, error)


def _sampled(rewards: Sequence[Node], state: Sequence[Node]) -> ArmMeans:
    answer = Solver("sample", _SAMPLED_UNITS).means(rewards, state, Conditions())
    how = f"estimates from {_SAMPLED_UNITS:,} simulated units"
    return _estimated(_table(answer.mean, state), how, answer.typical_error)


def _estimated(node: Node, how: str, error: float) -> ArmMeans:
    error = max(error, float(np.finfo(float).eps))  # An error of 0 would claim that they are exact.
    note = (
        f"The arms' means have no closed form. They are {how}, and are off by about {error:.2g} "
        "a trial. The standard errors of regret leave that out."
    )
    return ArmMeans(node, note, error)


def _table(means: Array, state: Sequence[Node]) -> Node:
    table = np.ascontiguousarray(np.nan_to_num(means.T))
    return Node("the arms' means", REAL, Lookup(table), tuple(state), len(means))


def _free_root(node: Node) -> Node:
    even = np.full((1, node.domain.size), 1 / node.domain.size)
    return Node(node.name, node.domain, Draw(even), (Node(node.name, REAL, Noise(0)),))


def _stack(out: Array, *columns: Array) -> None:
    np.stack(columns, axis=1, out=out)
