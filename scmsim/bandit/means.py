"""Each arm's mean given the unit's state u, by the best method that applies."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scmsim.bandit import unit_means
from scmsim.bandit.contexts import MOST_CELLS
from scmsim.engine.nodes import Apply, Draw, Lookup, Node, Noise, ancestors, substituted
from scmsim.equations.tabulate import can_tabulate
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions
from scmsim.inference.exact import NotFiniteError
from scmsim.inference.exact_answers import exact_means
from scmsim.inference.ordering import TooCostlyError
from scmsim.inference.solver import Solver
from scmsim.model.domain import REAL, Array

_SAMPLED_UNITS = 4_000_000


@dataclass(frozen=True)
class Means:
    """`node` is a [unit, arm] matrix. `note` says how it was estimated, if it is not exact."""

    node: Node
    note: str | None = None


def arm_means(rewards: Sequence[Node], state: Sequence[Node]) -> Means:
    small = can_tabulate(state, MOST_CELLS)
    # If the outcome shares no noise with the state, seeing the state is the same as setting it.
    separable = set(unit_means.remaining_noise(rewards, state)).isdisjoint(ancestors(state))
    if small:
        with contextlib.suppress(NotFiniteError, TooCostlyError):
            return Means(_table(exact_means(rewards, state, Conditions()).mean, state))
    if small and separable:
        roots = {node: _free_root(node) for node in state}
        with contextlib.suppress(NotFiniteError, TooCostlyError):
            answer = exact_means(substituted(rewards, roots), list(roots.values()), Conditions())
            return Means(_table(answer.mean, state))
    if separable:
        with contextlib.suppress(unit_means.NoClosedFormError):
            columns = tuple(unit_means.exact_mean(reward, state) for reward in rewards)
            return Means(Node(rewards[0].name, REAL, Apply(_stack), columns, len(columns)))
    if small and (not separable or can_tabulate(state, 256)):
        return _sampled(rewards, state)
    if not separable:
        raise ScmsimError(
            f"The arms' means given {listing(node.name for node in state)} cannot be computed: "
            "that state is not a small table, and it shares causes with the outcome. Add those "
            "causes to state=, or leave state= out."
        )
    return Means(
        unit_means.averaged_means(rewards, state),
        f"The arms' means have no closed form. For each unit they were averaged over "
        f"{unit_means.QUADRATURE_POINTS} evenly spread points of the remaining noise.",
    )


def _sampled(rewards: Sequence[Node], state: Sequence[Node]) -> Means:
    answer = Solver("sample", _SAMPLED_UNITS).means(rewards, state, Conditions())
    error = np.nansum(answer.stderr * answer.mass, axis=1).max()
    return Means(
        _table(answer.mean, state),
        f"The arms' means have no closed form. They were estimated from {_SAMPLED_UNITS:,} "
        f"simulated units, with standard errors of about {error:.1g}. The standard errors of "
        "regret leave that out.",
    )


def _table(means: Array, state: Sequence[Node]) -> Node:
    table = np.ascontiguousarray(np.nan_to_num(means.T))
    return Node("the arms' means", REAL, Lookup(table), tuple(state), len(means))


def _free_root(node: Node) -> Node:
    even = np.full((1, node.domain.size), 1 / node.domain.size)
    return Node(node.name, node.domain, Draw(even), (Node(node.name, REAL, Noise(0)),))


def _stack(out: Array, *columns: Array) -> None:
    np.stack(columns, axis=1, out=out)
