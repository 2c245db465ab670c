"""Decisions as the engine's nodes. Each choice is a node that the loop supplies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from scmsim.bandit.outcome import Outcome
from scmsim.engine.nodes import Node, cell_count, recoded
from scmsim.equations.world import World
from scmsim.errors import listing
from scmsim.model.domain import Array, Domain


@dataclass(frozen=True, eq=False)
class Stage:
    """`codes` has each arm's code as the `choice`. A dose has none, and is the choice itself."""

    choice: Node
    codes: Array | None
    seen: dict[str, Node]
    #: The actors that this decision is the first to see.
    actors: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.choice.name

    @cached_property
    def arms(self) -> Domain:
        domain = self.choice.domain
        codes = () if self.codes is None else self.codes.tolist()
        return Domain(domain.kind, tuple(domain.values[code] for code in codes))

    def coded(self, arms: Array) -> Array:
        return arms if self.codes is None else self.codes.take(arms)

    def as_arm(self, node: Node) -> Node:
        """Its value as the number of an arm."""
        if self.codes is None:
            return node

        def complaint(value: Any) -> str:
            return (
                f"{node.name!r} can be {value!r}, which is no arm of {self.name!r}. Its arms are "
                f"{listing(self.arms.values)}; to have more, list them with arms=."
            )

        return recoded(node, self.arms, complaint)


class Scores(NamedTuple):
    """By patient: each decision's regret, the yardstick's reward, and 0 if all was optimal."""

    gaps: list[Node]
    best: Node
    mistakes: Node
    note: str | None = None
    error: float = 0.0


class Decisions(ABC):
    world: World
    stages: list[Stage]
    #: It has one reward, which is that of the choices made.
    outcome: Outcome
    yardstick: str
    scores: Scores
    doses: tuple[float, float] | None = None
    #: Whether what each decision sees is a table, so that a regime can be kept as one.
    has_tables = False
    #: The outcome as a sum over the decisions, if it is a known one.
    parts: list[Node] | None = None
    #: The rules that a user gave as the yardstick.
    given_rules: Mapping[str, Any] = {}

    @abstractmethod
    def nodes(
        self, names: Sequence[str], rules: Mapping[str, Any], decided: int | None = None
    ) -> list[Node]:
        """The variables where only the first `decided` choices are made, and then `rules` hold."""

    @property
    def scores_for_any_policy(self) -> Scores:
        """Right also for choices that rest on more than the decisions see."""
        return self.scores

    @property
    def cells(self) -> int:
        """The settings of what each decision sees, added up. A regime has an arm for each."""
        return sum(cell_count(stage.seen.values()) for stage in self.stages)

    @property
    def reward(self) -> Node:
        return self.outcome.rewards[0]

    @property
    def choices(self) -> list[Node]:
        return [stage.choice for stage in self.stages]
