"""The arms that a bandit rules out for some units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scmsim.engine.nodes import Apply, Node, cell_count, recoded
from scmsim.engine.pilot import as_finite
from scmsim.equations.world import World
from scmsim.errors import ScmsimError
from scmsim.model.domain import BINARY, REAL, Array, Domain


def allowed_nodes(world: World, arms: Domain, rules: Any) -> tuple[dict[int, Node], World]:
    """For each arm that has a rule, a 0/1 node; and the world with the rules as its variables."""
    if not isinstance(rules, Mapping) or not all(map(callable, rules.values())):
        raise ScmsimError(
            "allowed= maps arms to functions of what is known beforehand, as in "
            "{'warfarin': lambda bleeds: not bleeds}."
        )
    names = {arms.code(arm, "the arm"): f"allowed[{arm!r}]" for arm in rules}
    extended = world.extended(dict(zip(names.values(), rules.values(), strict=True)))

    def complaint(value: Any) -> str:
        return f"A rule in allowed= returned {value!r}. It must return True or False."

    finite = {arm: as_finite(extended.nodes[n], "A rule in allowed=") for arm, n in names.items()}
    return {arm: recoded(node, BINARY, complaint) for arm, node in finite.items()}, extended


def allowed_matrix(rules: Mapping[int, Node], arms: int) -> Node:
    """A [unit, arm] matrix of 0 and 1."""

    def fill(out: Array, *columns: Array) -> None:
        out[:] = 1
        for arm, column in zip(rules, columns, strict=True):
            out[:, arm] = column
        if len(rules) == arms and not out.any(axis=1).all():
            raise ScmsimError("allowed= rules out every arm for some units. Leave them one.")

    return Node("the allowed arms", REAL, Apply(fill), tuple(rules.values()), arms)


def ruled_out(rules: Mapping[int, Node], seen: Sequence[Node], arms: int) -> Array:
    """[arm, cell of `seen`], which must hold the rules' nodes."""
    mask = np.zeros((arms, cell_count(seen)), bool)
    for arm, node in rules.items():
        stride = cell_count(seen[list(seen).index(node) + 1 :])
        mask[arm] = np.arange(mask.shape[1]) // stride % 2 == 0
    return mask
