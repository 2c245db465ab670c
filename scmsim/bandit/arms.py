"""A bandit's arms. Each is an intervention: on one treatment, or on a set of variables."""

import math
from collections.abc import Mapping, Sequence, Sized
from itertools import product
from typing import Any

from scmsim.engine.nodes import Draw, Node, recoded
from scmsim.engine.pilot import as_finite
from scmsim.equations.world import World
from scmsim.errors import ScmsimError, listing, require_known
from scmsim.model.domain import Domain, Value, declared_domain
from scmsim.model.intervention_sets import intervention_sets
from scmsim.model.visits import is_constant
from scmsim.scm import SCM, world_of

MOST_ARMS = 1000

Arms = tuple[Domain, tuple[dict[str, Any], ...]]


def arms_on_one(world: SCM, treatment: str, arms: Any) -> Arms:
    """The arms, and what each of them sets."""
    if isinstance(arms, Sized) and len(arms) > MOST_ARMS:
        raise ScmsimError(f"A bandit has 2 to {MOST_ARMS} arms, not {len(arms):,}. List fewer.")
    domain = _values(world, treatment) if arms is None else declared_domain(arms, "arms")
    return _counted(domain), tuple({treatment: value} for value in domain.values)


def arms_on_sets(world: SCM, treatments: Sequence[str], outcome: str, arms: Any) -> Arms:
    """`arms` is a kind of intervention set, or a list or a dictionary of interventions."""
    if isinstance(arms, Mapping):
        settings = [_checked(world, arm, treatments) for arm in arms.values()]
        return _counted(declared_domain(list(map(str, arms)), "arms")), tuple(settings)
    if isinstance(arms, str):
        sets = intervention_sets(world.graph, outcome, treatments, arms, MOST_ARMS)
        values = {name: _values(world, name).values for name in set().union(*sets)}
        count = sum(math.prod(len(values[name]) for name in names) for names in sets)
        if count > MOST_ARMS:
            raise ScmsimError(
                f"arms={arms!r} makes {count:,} arms, and {MOST_ARMS:,} is the limit. Name fewer "
                "treatments, or list the arms."
            )
        settings = [
            dict(zip(names, chosen, strict=True))
            for names in sets
            for chosen in product(*map(values.__getitem__, names))
        ]
    elif isinstance(arms, Sequence) and all(isinstance(arm, Mapping) for arm in arms):
        settings = [_checked(world, arm, treatments) for arm in arms]
        if not all(is_constant(value) for arm in settings for value in arm.values()):
            raise ScmsimError(
                "An arm that is a rule or a distribution needs a name. Give arms= as a dictionary, "
                f"such as {{'by rule': {{{treatments[0]!r}: ...}}}}."
            )
    else:
        raise ScmsimError(
            "With a list of treatments, arms= is 'possibly-optimal', 'minimal', 'all' or a list "
            f"such as [{{}}, {{{treatments[0]!r}: 1}}], not {arms!r}. For arms that are the "
            f"values of one variable, write treatment={treatments[0]!r}."
        )
    return _counted(declared_domain(labels_of(settings), "arms")), tuple(settings)


def labels_of(settings: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
    labels = [", ".join(f"{name}={value}" for name, value in arm.items()) for arm in settings]
    return tuple(f"do({label})" for label in labels)


def intent_as_arm(world: World, actor: str, arms: Domain) -> Node:
    node, mechanism = world.nodes[actor], world.mechanisms[actor]
    lacks_arms = not mechanism.labels and node.domain.size < arms.size
    never_slips = isinstance(node.operation, Draw) and (node.operation.masses % 1 == 0).all()
    if mechanism.family == "Noisy" and lacks_arms and not never_slips:
        raise ScmsimError(
            f"{actor!r} would slip only among {listing(node.domain.values)}, the arms that its "
            f"policy names, but the bandit has more. Give its Noisy or roster "
            f"arms={list(arms.values)!r} to let it name any, or "
            f"arms={list(node.domain.values)!r} to keep it to those."
        )

    def complaint(value: Value) -> str:
        return (
            f"The actor {actor!r} can intend {value!r}, which is not an arm. The arms are "
            f"{listing(arms.values)}; to have more, list them with arms=."
        )

    return recoded(node, arms, complaint)


def _checked(world: SCM, arm: Any, treatments: Sequence[str]) -> dict[str, Any]:
    if not isinstance(arm, Mapping):
        raise ScmsimError(f"An arm says what it sets, as in {{{treatments[0]!r}: 1}}, not {arm!r}.")
    for key in arm:
        is_bare = key not in world.graph and key in world_of(world).repeated
        for name in world_of(world).meant_by(key) if is_bare else [key]:
            require_known(name, treatments, "treatment")
    found = {name: arm[name] for name in (*treatments, *arm) if name in arm}
    for name in (name for name, value in found.items() if is_constant(value)):
        found[name] = declared_domain([found[name]], f"An arm's {name}").values[0]
    return found


def _counted(arms: Domain) -> Domain:
    if not 2 <= arms.size <= MOST_ARMS:
        raise ScmsimError(
            f"A bandit has 2 to {MOST_ARMS} arms, but this one would have {listing(arms.values)}. "
            "List the arms with arms=."
        )
    return arms


def _values(world: SCM, treatment: str) -> Domain:
    declared = world_of(world).declared[treatment]
    if not declared.finite and declared.kind == "real":
        raise ScmsimError(f"The treatment {treatment!r} is continuous. List its arms with arms=.")
    if declared.finite:
        return declared
    return as_finite(world_of(world).nodes[treatment], "A treatment").domain
