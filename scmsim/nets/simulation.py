"""Patients drawn from any world with a two-valued treatment, with the truth beside them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from scmsim.bandit import Bandit, nodes_of
from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.truth.means import arm_means
from scmsim.engine.nodes import Node, as_reals, recoded
from scmsim.engine.noise import checked_seed, stream_keys
from scmsim.engine.program import evaluate
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, listing, name_list, require_known, warn, whole_number
from scmsim.inference.estimands import two_arms
from scmsim.inference.observed import observed_columns
from scmsim.model.domain import BINARY, Array
from scmsim.model.graph import observed
from scmsim.nets.patients import Patients
from scmsim.scm import SCM, world_of

MOST_VALUES = 5 * 10**8


def simulate_patients(
    world: SCM | Sequence[SCM],
    *,
    treatment: str,
    outcome: str,
    n: int | None = None,
    realisations: int | None = None,
    features: Iterable[str] | None = None,
    subgroup: str | None = None,
    rows: pd.DataFrame | None = None,
    arms: Sequence[Any] | None = None,
    good: Any = None,
    seed: int | None = 0,
) -> Patients:
    """`n` patients for each realisation. A list of worlds has one for each realisation.

    The features are by default all that is observed and that the treatment cannot affect. `rows`
    fixes some variables, such as real covariates, in place of `n`. `arms` is (treated, control).

    >>> from scmsim.scenarios.adversarial_patients import world
    >>> simulate_patients(world(), treatment="T", outcome="Y", n=100)
    <Patients: 100 with 15 features>
    """
    worlds = [world] if isinstance(world, SCM) else list(world)
    if (n is None) == (rows is None) or not worlds:
        raise ScmsimError("Give a world, and either n= patients or the rows= to start from.")
    count = len(worlds) if realisations is None else whole_number(realisations, "realisations")
    if not isinstance(world, SCM) and count != len(worlds):
        raise ScmsimError(
            f"A list of {len(worlds)} worlds makes as many realisations, not {count}."
        )
    size = whole_number(n if rows is None else len(rows), "n")
    names = None if features is None else name_list(features, "features")
    roles, seed, drawn = (treatment, outcome, names, subgroup, arms, good), checked_seed(seed), []
    for number in range(count):
        if number < len(worlds):
            sampler = _PatientSampler(worlds[number], rows, *roles)
            if count * size * len(sampler.names) > MOST_VALUES:
                raise ScmsimError(f"That is over {MOST_VALUES:,} values. Draw fewer at a time.")
        drawn.append(sampler.draw(stream_keys(seed, "world", [number]), size))
    single = isinstance(world, SCM) and realisations is None
    arrays = drawn[0] if single else {name: np.array([d[name] for d in drawn]) for name in drawn[0]}
    return Patients(**arrays, features=sampler.names, binary=sampler.binary)  # type: ignore[arg-type]


class _PatientSampler:
    def __init__(
        self,
        world: SCM,
        rows: pd.DataFrame | None,
        treatment: str,
        outcome: str,
        features: Sequence[str] | None,
        subgroup: str | None,
        arms: Sequence[Any] | None,
        good: Any,
    ) -> None:
        world_of(world).require_independent("simulate_patients")
        treated, control = two_arms(Worlds(world_of(world)), treatment, arms)
        bandit_on = partial(
            Bandit, world, treatment=treatment, outcome=outcome, arms=[control, treated], good=good
        )
        bandit = nodes_of(bandit_on(state=features))
        affected = nx.descendants(world.graph, treatment)
        if features is None:
            unseen = {treatment, outcome, subgroup, *affected}
            features = [name for name in observed(world.graph) if name not in unseen]
        if not features:
            raise ScmsimError("The world has no observed variable to be a feature. List features=.")
        self._features, self.binary = bandit.named(features), bandit.outcome.binary
        self.names = [name for node in self._features for name in _column_names(node)]
        just = f"Nets need just {listing(bandit.arms.values)}."
        natural = bandit.world.nodes[treatment]
        assigned = recoded(natural, bandit.arms, lambda v: f"{treatment!r} can be {v!r}. {just}")
        means = _means(bandit, self._features, lambda: bandit_on().state)
        self._outputs = [assigned, *bandit.outcome.rewards, means, *self._features]
        self._has_subgroup = subgroup is not None
        if subgroup is not None:
            require_known(subgroup, world.graph, "subgroup")
            message = f"The subgroup {subgroup!r} must be 0 or 1."
            member = recoded(bandit.world.nodes[subgroup], BINARY, lambda _: message)
            self._outputs.append(as_reals(member))
        self._supplied: dict[Node, Array] = {}
        if rows is not None:
            self._supplied, present = observed_columns(bandit.world, rows)
            if not present.all() or not affected.isdisjoint(rows):
                raise ScmsimError(
                    "rows= must have no empty cell, and nothing that the treatment affects."
                )

    def draw(self, keys: Array, n: int) -> dict[str, Array]:
        arm, control, treated, means, *rest = evaluate(self._outputs, keys, n, 0, self._supplied)
        columns = list(map(_as_columns, self._features, rest))
        return {
            "x": np.column_stack(columns),
            "treatment": arm,
            "outcome": np.where(arm, treated, control),
            "potential": np.column_stack([control, treated]),
            "means": means,
        } | ({"subgroup": rest[-1]} if self._has_subgroup else {})


def _means(bandit: BanditNodes, features: list[Node], causes: Callable[[], Sequence[str]]) -> Node:
    """Given the features where that can be computed, and otherwise given all causes."""
    try:
        means = arm_means(bandit.outcome.rewards, features)
    except ScmsimError:
        warn(
            "The features share hidden causes with the outcome, so the true effect is taken given "
            f"{listing(causes())}, which no model of the features alone can reach."
        )
        means = arm_means(bandit.outcome.rewards, bandit.named(causes()))
    if means.note:
        warn(means.note)
    return means.node


def _column_names(node: Node) -> list[str]:
    labelled = node.domain.kind == "label"
    return [f"{node.name}={label}" for label in node.domain.values] if labelled else [node.name]


def _as_columns(node: Node, column: Array) -> Array:
    if node.domain.kind == "label":
        return np.eye(node.domain.size)[column]
    return node.domain.array[column] if node.domain.finite else column
