"""What the equations say about actors before any run: their classes, and what intents are worth."""

import contextlib
from collections.abc import Iterable, Sequence

import numpy as np

from scmsim.bandit.allowed import ruled_out
from scmsim.bandit.nodes import BanditNodes
from scmsim.engine.nodes import Apply, Lookup, Node, cell_count, draws_of, shape_of, substituted
from scmsim.engine.pilot import as_finite
from scmsim.equations.lowering import policy_of
from scmsim.equations.tabulate import can_tabulate
from scmsim.equations.world import World
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.inference.solver import UNITS, Estimate, NoExactAnswerError, Solver
from scmsim.model.domain import BINARY, REAL, Array

MOST_COMBINATIONS = 2**16
Axes = tuple[Node, ...]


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


def _can_combine(seen: Sequence[Node]) -> bool:
    return can_tabulate(seen, MOST_COMBINATIONS)


def sets_to_describe(bandit: BanditNodes, classes: list[list[str]]) -> dict[str, list[Node]]:
    """By label, what each policy sees beside the context, if that has few enough combinations."""
    policies = [as_finite(policy_node(bandit.world, own[0]), "A policy") for own in classes]
    sets: dict[str, list[Node]] = {"no intents": []}
    sets |= {f"class of {own[0]}": [node] for own, node in zip(classes, policies, strict=True)}
    if len(policies) > 1:
        sets["all classes"] = policies
    if policies != bandit.intents:
        sets["all actors, as they answer"] = bandit.intents
    return {label: own for label, own in sets.items() if _can_combine([*bandit.context, *own])}


def values_of_intents(bandit: BanditNodes, sets: Iterable[Sequence[Node]]) -> list[Estimate]:
    """The mean reward of the best policy on the context and each set of intents."""
    seen = [[*bandit.context, *own] for own in sets]
    if draws := draws_of([*bandit.outcome.rewards, *(node for own in seen for node in own)]):
        raise ScmsimError(
            f"The best policy depends on {draws[0].name!r}, which each repetition draws anew "
            "and an agent can learn. Fix it with do() to get one world's value."
        )
    return _best_values(bandit, seen)


def yardstick_value(bandit: BanditNodes, yardstick: str) -> Estimate:
    if yardstick == "state":
        units = 20_000 if bandit.means.note else UNITS  # Estimated means are slow to evaluate.
        return _averages([bandit.scores.column(-1)], units)[0]
    if yardstick == "seen":
        return values_of_intents(bandit, [bandit.intents])[0]
    return _best_values(bandit, [[]])[0]


def _best_values(bandit: BanditNodes, sets: Sequence[Sequence[Node]]) -> list[Estimate]:
    rewards, rules = bandit.outcome.rewards, bandit.rules
    keys = [tuple(dict.fromkeys([*seen, *rules.values()])) for seen in sets]
    known, values, policies = dict[Axes, Grouped](), {}, {}
    for seen in sorted(dict.fromkeys(keys), key=len, reverse=True):
        mass, means, is_exact = _means_given(seen, rewards, known)
        means = np.where(ruled_out(rules, seen, len(rewards)), -np.inf, means)
        if is_exact:
            values[seen] = Estimate(float(np.where(mass > 0, means.max(axis=0), 0) @ mass))
        else:
            policies[seen] = _played(means.argmax(axis=0), rewards, seen)
    # The largest of several estimates is biased upward, so the policies are scored on fresh units.
    if policies:
        values |= zip(policies, _averages(list(policies.values())), strict=True)
    return [values[seen] for seen in keys]


def _means_given(
    seen: Axes, rewards: Sequence[Node], known: dict[Axes, Grouped]
) -> tuple[Array, Array, bool]:
    """Each cell's probability, the [arm, cell] means, and whether they are exact.

    An elimination or a sample that is `known` serves every subset of what it was grouped by.
    """
    if not _can_combine(seen):
        raise ScmsimError(
            f"{listing(node.name for node in seen)} must be finite and have at most "
            f"{MOST_COMBINATIONS:,} combinations. Name fewer, such as one actor of each class."
        )
    wider = [axes for axes in known if set(seen) <= set(axes)]
    axes = max(wider, key=lambda axes: known[axes].is_exact, default=seen)
    if not wider:
        known[seen] = Solver(sample_if_costly=True).means(rewards, seen, Conditions())
    elif not known[axes].is_exact:
        with contextlib.suppress(NoExactAnswerError):  # Fewer nodes may be within reach.
            known[seen], axes = Solver("exact").means(rewards, seen, Conditions()), seen
    answer, places = known[axes], [axes.index(node) for node in seen]
    parts = np.vstack([answer.mass, answer.mass * np.nan_to_num(answer.mean)])
    parts = parts.reshape(-1, *shape_of(axes))
    parts = np.moveaxis(parts, [1 + place for place in places], range(1, 1 + len(seen)))
    mass, *totals = parts.reshape(len(parts), cell_count(seen), -1).sum(axis=2)
    return mass, totals / np.where(mass > 0, mass, 1), answer.is_exact


def _played(arms: Array, rewards: Sequence[Node], seen: Axes) -> Node:
    """The reward of playing each cell's arm."""
    policy = arms.reshape(shape_of(seen))

    def play(out: Array, *columns: Array) -> None:
        played = np.broadcast_to(policy[columns[len(rewards) :]], len(out))
        out[:] = np.stack(columns[: len(rewards)])[played, np.arange(len(out))]

    return Node("the policy", REAL, Apply(play), (*rewards, *seen))


def _averages(nodes: Sequence[Node], n: int = UNITS) -> list[Estimate]:
    answer = Solver(n=n, seed=1, sample_if_costly=True).means(nodes, [], Conditions())
    return list(map(Estimate, answer.mean[:, 0], answer.stderr[:, 0]))
