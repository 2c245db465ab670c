"""What the equations say about actors before any run: their classes, and what intents are worth."""

from collections.abc import Mapping, Sequence

import numpy as np

from scmsim.bandit.allowed import ruled_out
from scmsim.engine.nodes import Apply, Lookup, Node, substituted
from scmsim.equations.lowering import policy_of
from scmsim.equations.tabulate import can_tabulate
from scmsim.equations.world import World
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions
from scmsim.inference.solver import UNITS, Estimate, Solver
from scmsim.model.domain import BINARY, REAL, Array

MOST_COMBINATIONS = 2**16


def policy_node(world: World, actor: str) -> Node:
    """The actor's intent without the slips of `Noisy`."""
    node = world.nodes[actor]
    return policy_of(node) if world.mechanisms[actor].family == "Noisy" else node


def true_classes(world: World, actors: Sequence[str]) -> list[list[str]]:
    """Definitions 4.1 and 4.3: actors share a class if their policies agree on every unit."""
    # A policy that tosses its own coin is compared with the others on the same toss.
    coins = [world.mechanisms[actor].noise for actor in actors]
    own = [coin for coin in coins if coin is not None and not coin.parents]
    one_coin = dict.fromkeys(own, own[0]) if own else {}
    policies = substituted([policy_node(world, actor) for actor in actors], one_coin)
    classes: dict[Node, list[str]] = {}
    for actor, policy in zip(actors, policies, strict=True):
        first = next((other for other in classes if _always_agree(policy, other)), policy)
        classes.setdefault(first, []).append(actor)
    return list(classes.values())


def _always_agree(first: Node, second: Node) -> bool:
    if first is second:
        return True
    if first.domain.finite and second.domain.finite:
        table = [one != other for one in first.domain.values for other in second.domain.values]
        differ = Node(first.name, BINARY, Lookup(np.array(table, int)), (first, second))
    else:

        def compare(out: Array, *columns: Array) -> None:
            one, other = (
                node.domain.array[column] if node.domain.finite else column
                for node, column in zip((first, second), columns, strict=True)
            )
            out[:] = one != other

        differ = Node(first.name, BINARY, Apply(compare), (first, second))
    return not Solver(sample_if_costly=True).probability(
        Conditions({differ: np.array([False, True])}), Conditions()
    )


def can_combine(seen: Sequence[Node]) -> bool:
    return can_tabulate(seen, MOST_COMBINATIONS)


def best_value(means: Sequence[Node], seen: Sequence[Node], rules: Mapping[int, Node]) -> Estimate:
    """The mean reward of always playing the best allowed arm given `seen`."""
    seen = list(dict.fromkeys([*seen, *rules.values()]))
    if not can_combine(seen):
        raise ScmsimError(
            f"{listing(node.name for node in seen)} must be finite and have at most "
            f"{MOST_COMBINATIONS:,} combinations. Name fewer, such as one actor of each class."
        )
    answer = Solver(sample_if_costly=True).means(means, seen, Conditions())
    table = np.where(ruled_out(rules, seen, len(means)), -np.inf, np.nan_to_num(answer.mean))
    if np.isinf(answer.effective).all():
        return Estimate(float(np.where(answer.mass > 0, table.max(axis=0), 0) @ answer.mass))
    # The largest of several estimates is biased upward, so the policy is scored on fresh units.
    policy = table.argmax(axis=0).reshape([node.domain.size for node in seen])

    def play(out: Array, *columns: Array) -> None:
        arms = np.broadcast_to(policy[columns[len(means) :]], len(out))
        out[:] = np.stack(columns[: len(means)])[arms, np.arange(len(out))]

    return average(Node("the policy", REAL, Apply(play), (*means, *seen)))


def average(node: Node, n: int = UNITS) -> Estimate:
    answer = Solver(n=n, seed=1, sample_if_costly=True).means([node], [], Conditions())
    return Estimate(answer.mean[0, 0], answer.stderr[0, 0])
