"""A bandit's roles as the engine's nodes, for the code that plays it or draws trials from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from scmsim.bandit.allowed import allowed_matrix
from scmsim.bandit.observed import Observed
from scmsim.bandit.outcome import Outcome
from scmsim.bandit.truth import regret
from scmsim.bandit.truth.means import ArmMeans, arm_means
from scmsim.bandit.truth.reward_table import RewardTable, reward_table
from scmsim.engine.nodes import Node, ancestors, as_reals, clocks_of, draws_of, spans_of
from scmsim.equations.world import World
from scmsim.errors import ScmsimError
from scmsim.inference.conditions import Conditions
from scmsim.inference.solver import UNITS, Solver
from scmsim.model.domain import Domain


@dataclass(frozen=True, eq=False)
class BanditNodes:
    """`actors` holds each actor's intent as the number of an arm."""

    world: World
    arms: Domain
    outcome: Outcome
    actors: dict[str, Node]
    context: list[Node]
    state: list[Node]
    yardstick: str
    observed: Observed
    #: For each arm that some units may not have, whether a unit may.
    rules: dict[int, Node]
    #: The world, with each of those rules as a variable.
    ruled_world: World

    def named(self, names: Iterable[str]) -> list[Node]:
        return [self.world.nodes[name] for name in names]

    def as_seen(self, names: Iterable[str]) -> list[Node]:
        """A fitted measurement has a list of values, but agents bin it or regress on it."""
        nodes, mechanisms = self.world.nodes, self.world.mechanisms
        return [as_reals(nodes[n]) if mechanisms[n].is_measured else nodes[n] for n in names]

    @property
    def intents(self) -> list[Node]:
        return list(self.actors.values())

    @cached_property
    def features(self) -> list[Node]:
        """The continuous context."""
        seen = self.as_seen(node.name for node in self.context)
        return [as_reals(node) for node in seen if not node.domain.finite]

    @cached_property
    def allowed(self) -> Node | None:
        return allowed_matrix(self.rules, self.arms.size) if self.rules else None

    @cached_property
    def reward_table(self) -> RewardTable | None:
        return reward_table(self.outcome)

    @cached_property
    def by_repetition(self) -> list[Node]:
        """The tables of scores and of rewards, if all of a repetition's units have the same row."""
        if not self.drawn:
            return []
        scores, rewards = self.scores, self.reward_table
        is_shared = scores.table is None and not spans_of([scores.node])[scores.node]
        entries = [rewards.entries] if rewards and isinstance(rewards.entries, Node) else []
        return [scores.node, *entries] if is_shared else entries

    @cached_property
    def overall_means(self) -> tuple[list[float], float] | None:
        return None if draws_of(self.outcome.rewards) else self.means_over(UNITS)

    def means_over(self, units: int) -> tuple[list[float], float] | None:
        """Each arm's mean reward, and the largest standard error among them if they are sampled.

        None if they cannot be relied on.
        """
        try:
            found = Solver(n=units, sample_if_costly=True).means(
                self.outcome.rewards, [], Conditions()
            )
        except ScmsimError:
            return None
        return found.mean[:, 0].tolist(), float(found.stderr.max())

    @cached_property
    def drawn(self) -> list[str]:
        """The variables that each repetition draws once."""
        return [name for name, every in self.world.shared.items() if every == 0]

    @cached_property
    def means_given_the_draw(self) -> ArmMeans | None:
        """Each arm's mean in a repetition, unless that changes or cannot be worked out."""
        rewards = self.outcome.rewards
        try:
            return None if clocks_of(rewards) else arm_means(rewards, draws_of(rewards))
        except ScmsimError:
            return None

    @cached_property
    def means(self) -> ArmMeans:
        return arm_means(self.outcome.rewards, self.state)

    @cached_property
    def scores(self) -> regret.RegretTable:
        if self.yardstick == "state":
            return regret.against_best_arm(self.means.node, self.rules, self.allowed)
        seen = dict.fromkeys([*self.context, *self.intents] if self.yardstick == "seen" else [])
        seen |= dict.fromkeys(self.rules.values())
        rewards = self.outcome.rewards
        if not (clocks := [*clocks_of([*rewards, *seen]), *draws_of([*rewards, *seen])]):
            return regret.against_best_policy(self.means.node, rewards, list(seen), self.rules)
        if seen:
            raise ScmsimError(
                f"With the clock or shared variable {clocks[0].name!r}, "
                f"yardstick={self.yardstick!r} cannot take "
                "intents, a context or allowed= into account. Use yardstick='state'."
            )
        return regret.against_best_at_the_time(self.means.node, arm_means(rewards, clocks))

    @cached_property
    def notes(self) -> list[str]:
        notes = [note for note in (self.means.note, self.scores.note) if note]
        if self.means.note and clocks_of(self.state):
            notes.append("That error was measured at the start of the clock, and may change later.")
        unexplained = set(ancestors(self.outcome.rewards, stop=self.state)) - set(self.state)
        seen = ancestors([*self.named(self.actors), *self.context], stop=self.state)
        if any(not node.parents and not node.tabulated and node in unexplained for node in seen):
            notes.append(
                "The intents or context tell agents more about the outcome than state= does. "
                "`regret` ignores that advantage, and `realized_regret` includes it."
            )
        return notes
