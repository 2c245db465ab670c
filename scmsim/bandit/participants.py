"""Put the participants of an earlier trial to a bandit's own actors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from scmsim.bandit.bandit import Bandit
from scmsim.bandit.nodes import BanditNodes
from scmsim.compiler.kernel import Call
from scmsim.engine.nodes import Node, ancestors, as_numbers, as_reals, constant, recoded
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import INTEGER, REAL, Array


class Participants(NamedTuple):
    """Each array is [repetition, participant]. Arms and outcomes are as agents get them.

    Where they are a whole trial, `asked` is the calibration set's places among them, and
    `class_intents` has a last axis of classes.
    """

    columns: list[Array]
    arm: Array
    outcome: Array
    asked: Array | None = None
    class_intents: Array | None = None


Sampler = Callable[[int, range], Participants]


class Source(ABC):
    """Prior data: `size` participants of a trial in the world of `bandit`, anew each repetition."""

    bandit: Bandit
    size: int

    #: For old records, (actor, n): in the first n of them, the arm is that actor's intent.
    followed: tuple[str | None, int] | None = None

    @abstractmethod
    def problem_sizes(self, whole_trial: bool) -> dict[str, Any]:
        """What it adds to an agent's `Problem`."""

    @abstractmethod
    def sampler(self, nodes: Sequence[Node], whole_trial: bool) -> Sampler:
        """For one thread, a function of (seed, repetitions) that also gives these nodes."""

    def kernel_calls(self, whole_trial: bool) -> list[Call]:
        """The kernels of its own that its sampler needs."""
        return []

    @abstractmethod
    def identity(self) -> Any:
        """All but the bandit that decides its participants."""


def shared_variables(
    online: BanditNodes, offline: BanditNodes, names: Sequence[str]
) -> dict[Node, Node]:
    """For each online node that must be supplied to evaluate `names`, the offline node for it.

    Online actors answer afresh, even if the trial had actors of the same names.
    """
    if set(online.arms.values) != set(offline.arms.values):
        raise ScmsimError(
            f"The trial's arms are {listing(offline.arms.values)}, but the bandit's are "
            f"{listing(online.arms.values)}. A trial can inform only a bandit with the same arms."
        )
    if online.outcome.meaning != offline.outcome.meaning:
        raise ScmsimError(
            f"In the trial {offline.outcome.meaning}, but in the bandit "
            f"{online.outcome.meaning}. Declare the two outcomes alike."
        )
    here, there = online.world, offline.world
    shared, stack, visited = {}, list(names), set()
    while stack:
        name = stack.pop()
        if name in visited:
            continue
        visited.add(name)
        if name in here.clocks:  # The actors answer before the first trial.
            shared[here.nodes[name]] = constant(name, INTEGER, 0)
        elif name in there.nodes and name not in online.actors:
            shared[here.nodes[name]] = _converted(there.nodes[name], here.nodes[name])
        elif name in online.actors or here.parents[name] or not _is_random(here.nodes[name]):
            stack += here.parents[name]
        else:
            raise ScmsimError(
                f"The trial's participants have no {name!r}, which the bandit's actors or context "
                "depend on. Declare it under that name in the trial's world too."
            )
    return shared


def _is_random(node: Node) -> bool:
    return any(each.noise for each in ancestors([node]))


def _converted(source: Node, target: Node) -> Node:
    def complaint(value: Any) -> str:
        return (
            f"A participant has {target.name}={value!r}, which the bandit's world does not allow."
        )

    if target.domain.finite:
        return recoded(source, target.domain, complaint)
    if source.domain.kind == "integer" or (source.domain.kind, target.domain) == ("real", REAL):
        return as_reals(source) if target.domain == REAL else as_numbers(source)
    raise ScmsimError(
        f"{target.name!r} is of the kind {source.domain.kind} in the trial's world and "
        f"{target.domain.kind} in the bandit's. Declare the two alike."
    )
