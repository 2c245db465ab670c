"""The problem: a world, a treatment to choose, an outcome, and what may be seen first."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import networkx as nx
import pandas as pd

from scmsim.bandit.allowed import allowed_nodes
from scmsim.bandit.arms import Arms, arms_on_one, arms_on_sets, intent_as_arm
from scmsim.bandit.decisions.doses import Dose
from scmsim.bandit.decisions.nodes import Decisions
from scmsim.bandit.decisions.several import SeveralDecisions
from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.observed import Observed
from scmsim.bandit.outcome import outcome_of
from scmsim.bandit.truth import policy_values
from scmsim.bandit.truth.tables import table_of_means
from scmsim.engine.nodes import Masked, clocks_of, draws_of, may_be_missing
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, listing, name_list, require_known
from scmsim.inference.conditions import Between
from scmsim.inference.finite.exact import refuse_reachable_faults
from scmsim.inference.regimes.regime import Regime
from scmsim.inference.solver import Estimate
from scmsim.scm import SCM, world_of

if TYPE_CHECKING:
    from gymnasium import Env

    from scmsim.tables.sheet import Data

MOST_ACTORS = 1000


class Bandit:
    """A multi-armed bandit with unobserved confounders (Forney and Bareinboim, Definition 4.6).

    The arms are the treatment's values, or those in `arms`. With a list of treatments, an arm sets
    some of them and leaves the rest alone: `arms` is then "possibly-optimal", "minimal", "all" or a
    list of dictionaries. `good` is the outcome's one good value, or "higher" (the default) or
    "lower", and `bounds` its range. Regret compares means given `state`, the unit's u, with those
    of a `yardstick`: the best arm given u ("state"), the best policy on the intents and context
    ("seen"), or the best single arm ("fixed", the default for a list of treatments).

    `arms` may also name interventions in a dictionary, or be `Between(low, high)` for a dose. With
    `decisions` in place of `treatment`, each of several treatments is chosen in turn from what it
    sees, and the yardstick is the best regime or the rules that you give.

    Agents see the variables in `observes` after acting. `allowed` maps an arm to a function that
    says whether a unit may have it, and the yardstick then keeps to allowed arms too.

    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = Bandit(greedy_casino.world(), treatment="X", outcome="Y", intents=["intent"])
    >>> bandit.arms, round(bandit.value([]), 2), round(bandit.value(["intent"]), 2)
    ((0, 1), 0.3, 0.45)
    >>> bandit.means("counterfactual")["mean"].round(2).tolist()
    [0.15, 0.45, 0.45, 0.15]
    """

    treatment: str | tuple[str, ...]
    arms: tuple[Any, ...]
    #: What each of several decisions sees.
    decisions: dict[str, tuple[str, ...]] | None = None
    _decisions: Decisions | None = None

    def __init__(
        self,
        world: SCM,
        *,
        treatment: str | Sequence[str] | None = None,
        outcome: str,
        decisions: Mapping[str, Iterable[str]] | None = None,
        intents: Iterable[str] = (),
        context: Iterable[str] = (),
        state: Iterable[str] | None = None,
        arms: Sequence[Any] | Mapping[str, Any] | Between | None = None,
        good: Any = None,
        bounds: tuple[float, float] | None = None,
        yardstick: Literal["state", "seen", "fixed"] | Mapping[str, Any] | Regime | None = None,
        observes: Iterable[str] = (),
        allowed: Mapping[Any, Callable[..., Any]] | None = None,
    ) -> None:
        if not isinstance(world, SCM):
            raise ScmsimError(f"A bandit's world must be an SCM, not a {type(world).__name__}.")
        require_known(outcome, world.graph, "outcome")
        self.world, self.outcome, unused = (
            world,
            outcome,
            {"observes": observes, "allowed": allowed},
        )
        if decisions is not None:
            _refuse("decisions=", treatment=treatment, context=context, state=state, **unused)
            roles = outcome, intents, arms, good, bounds, yardstick
            self._take(SeveralDecisions(world, decisions, *roles))
            return
        self._name_treatments(treatment, arms)
        self.yardstick: Any = yardstick or ("state" if isinstance(self.treatment, str) else "fixed")
        require_known(self.yardstick, ("state", "seen", "fixed"), "yardstick")
        self.intents = self._known_beforehand(intents, "intent")
        self.context = self._known_beforehand(context, "context variable")
        if state is None:
            self.state = self._default_state(allowed)
        else:
            self.state = self._known_beforehand(state, "state")
        if len(self.intents) > MOST_ACTORS:
            raise ScmsimError(f"A bandit has at most {MOST_ACTORS} actors. List fewer in intents=.")
        if isinstance(arms, Between):
            other = {"yardstick": self.yardstick != "state", "intents": self.intents}
            _refuse("A dose", **other, **unused)
            names = str(treatment), outcome, self.context, self.state
            self._take(Dose(world_of(world), *names, arms, good, bounds))
            return
        domain, self.interventions = self._arms_of(arms)
        self.arms, lowered = domain.values, world_of(world)
        worlds, self.observes = Worlds(lowered), name_list(observes, "observes")
        for name in self.observes:
            require_known(name, world.graph, "observed variable")
            self._require_visible(name, "observed variable")
        rewards = [worlds.node(outcome, do) for do in self.interventions]
        beforehand = (*self.intents, *self.context, *self.state)
        for name in (*self._treatments, outcome, *beforehand, *self.observes):
            if isinstance(lowered.nodes[name].operation, Masked):
                raise may_be_missing(lowered.nodes[name], "A bandit cannot use")
        # Regret is against the best arm at that time, whatever else the state leaves out.
        in_state = {lowered.nodes[name] for name in self.state}
        clocks = clocks_of(rewards, stop=in_state) if lowered.clocks else []
        # So it is against the best arm of the repetition's own draw.
        draws = draws_of(rewards, stop=in_state) if lowered.shared else []
        self.state += tuple(node.name for node in (*clocks, *draws))
        rules, ruled_world = allowed_nodes(lowered, domain, {} if allowed is None else allowed)
        for name in ruled_world.nodes.keys() - lowered.nodes.keys():
            self._known_beforehand(ruled_world.parents[name], "variable of allowed=")
        seen = [
            worlds.nodes(self.observes, do) if self.observes else [] for do in self.interventions
        ]
        self._of_arms = nodes = BanditNodes(
            lowered,
            domain,
            outcome_of(rewards, good, bounds),
            {actor: intent_as_arm(lowered, actor, domain) for actor in self.intents},
            [lowered.nodes[name] for name in self.context],
            [lowered.nodes[name] for name in self.state],
            str(self.yardstick),
            Observed(self.observes, seen),
            rules,
            ruled_world,
        )
        refuse_reachable_faults([*nodes.outcome.rewards, *nodes.intents, *rules.values()])

    @classmethod
    def from_table(
        cls,
        table: "Data",
        label: str,
        *,
        features: Iterable[str] | None = None,
        standardise: bool = True,
        missing: Any = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> "Bandit":
        """A classification table as a bandit, whose arms are the values of its `label` column.

        Rows are drawn with replacement, and the right label pays 1, so regret counts mistakes. The
        context is the `features`, by default all other columns. One of labels becomes indicators.

        >>> table = pd.DataFrame({"length": [1.2, 1.4, 4.7], "kind": ["small", "small", "large"]})
        >>> bandit = Bandit.from_table(table, label="kind")
        >>> sorted(bandit.arms), bandit.context
        (['large', 'small'], ('length',))
        """
        from scmsim.bandit.table_world import world_of_table

        world, roles = world_of_table(
            table, label, features, standardise, missing, decimal, encoding
        )
        return cls(world, **roles)

    @cached_property
    def classes(self) -> list[list[str]]:
        """The true intent classes, from the equations. The slips of `Noisy` are no policy."""
        return policy_values.true_classes(self._nodes.world, self.intents)

    def value(self, intents: Iterable[str] | None = None) -> Estimate:
        """The mean outcome of the best policy on the context and these intents (by default all)."""
        names = self.intents if intents is None else name_list(intents, "intents")
        for name in names:
            require_known(name, self.intents, "intent")
        seen = [self._nodes.actors[name] for name in names]
        return self._on_own_scale(policy_values.values_of_intents(self._nodes, [seen])[0])

    def floor(self, intents: Iterable[str] | None = None) -> Estimate:
        """The regret per trial that even that best policy has."""
        return self._floor_of(self.value(intents))

    def describe(self) -> pd.DataFrame:
        """The `value` and regret `floor` of no intents, of each class's policy, and of them all."""
        sets, rows = policy_values.sets_to_describe(self._nodes, self.classes), {}
        rewards = policy_values.values_of_intents(self._nodes, sets.values())
        for label, value in zip(sets, map(self._on_own_scale, rewards), strict=True):
            floor = self._floor_of(value)
            rows[label] = (float(value), float(floor), floor.stderr)
        return pd.DataFrame.from_dict(rows, "index", columns=["value", "floor", "stderr"])

    def means(self, kind: Literal["observational", "counterfactual", "class"]) -> pd.DataFrame:
        """The outcome's mean under each arm: Forney and Bareinboim's Tables 1(b), 2 and 3."""
        require_known(kind, ("observational", "counterfactual", "class"), "kind of table")
        return table_of_means(self._nodes, kind, self.classes if kind == "class" else [])

    def environment(self, horizon: int = 1000, seed: int | None = None) -> "Env[Any, Any]":
        """A `gymnasium.Env`. Its episodes are the repetitions of a study with that seed.

        Without a seed here or in `reset`, each environment draws its own.

        >>> from scmsim.scenarios import greedy_casino
        >>> env = greedy_casino.study().bandit.environment(horizon=10)
        >>> observation, info = env.reset(seed=1)
        >>> round(env.step(observation["intent"])[4]["regret"], 1) in (0.2, 0.4)
        True
        """
        from scmsim.bandit.decisions.environment import PatientEnvironment
        from scmsim.bandit.environment import Environment

        if self._decisions:
            return PatientEnvironment(self._decisions, horizon, seed)
        return Environment(self._nodes, horizon, seed)

    def __repr__(self) -> str:
        if self._decisions:
            what = "a dose of" if self._decisions.doses else "decisions on"
            return f"<Bandit: {what} {listing(name_list(self.treatment, 'treatment'), 6)}>"
        return f"<Bandit: {len(self.arms)} arms of {self.treatment!r}, {len(self.intents)} actors>"

    @property
    def _nodes(self) -> BanditNodes:
        if self._decisions:
            raise ScmsimError(
                "This needs a bandit with one choice among listed arms, and not one with "
                "decisions= or a dose. Those are played in a Study or an environment, and "
                "world.best_regime and world.do give their values."
            )
        return self._of_arms

    def _take(self, decisions: Decisions) -> None:
        self._decisions, self.yardstick, stages = decisions, decisions.yardstick, decisions.stages
        self.observes, self.interventions = (), ()
        if decisions.doses:
            self.arms = decisions.doses
            return
        self.treatment = tuple(stage.name for stage in stages)
        self.decisions = {stage.name: tuple(stage.seen) for stage in stages}
        self.arms = tuple(stage.arms.values for stage in stages)
        self.intents = tuple(actor for stage in stages for actor in stage.actors)
        self.context = self.state = ()

    def _name_treatments(self, treatment: Any, arms: Any) -> None:
        if treatment is None:
            raise ScmsimError("A bandit needs treatment=, or decisions= for several in turn.")
        world, listed = world_of(self.world), name_list(treatment, "treatment")
        is_one = isinstance(treatment, str) and not isinstance(arms, Mapping)
        if not is_one:
            listed = tuple(
                n for each in listed for n in world.repeated.get(each, {0: each}).values()
            )
        for name in listed or [None]:
            require_known(name, world.nodes, "treatment")
        if self.outcome in listed:
            raise ScmsimError(f"{self.outcome!r} cannot be both the treatment and the outcome.")
        if isinstance(arms, Between) and not is_one:
            raise ScmsimError(f"A dose is of one treatment. Write treatment={listed[0]!r}.")
        self._treatments, self.treatment = listed, treatment if is_one else listed
        # What an arm's rule reads bears on the outcome, as a parent of the treatment does.
        self._graph = graph = self.world.graph
        if isinstance(arms, Mapping):
            self._graph = graph = graph.copy()
            for arm in arms_on_sets(self.world, listed, self.outcome, arms)[1]:
                parents = world_of(self.world.do(arm)).parents
                read = ((parent, name) for name in listed for parent in parents[name])
                graph.add_edges_from(read)
        self._downstream = set().union(*(nx.descendants(graph, name) for name in listed))
        self._ruled = set(listed) if isinstance(arms, Mapping) else set()

    def _on_own_scale(self, reward: Estimate) -> Estimate:
        outcome = self._nodes.outcome
        return Estimate(outcome.offset + outcome.sign * reward, reward.stderr)

    @cached_property
    def _yardstick_value(self) -> Estimate:
        return policy_values.yardstick_value(self._nodes, self.yardstick)

    def _floor_of(self, value: Estimate) -> Estimate:
        best = self._yardstick_value
        gap = best - self._nodes.outcome.sign * (value - self._nodes.outcome.offset)
        stderr = (best.stderr**2 + value.stderr**2) ** 0.5
        return Estimate(gap if abs(gap) > 1e-12 * abs(best) else 0, stderr)

    def _known_beforehand(self, names: Iterable[str], role: str) -> tuple[str, ...]:
        found = name_list(names, f"The list of each {role}")
        for name in found:
            require_known(name, self.world.graph, role)
            if name in self._downstream or name == self.outcome:
                raise ScmsimError(
                    f"The {role} {name!r} is the outcome or depends on {self.treatment!r}, so it "
                    "is not known before the arm is chosen. Leave it out."
                )
            if role != "state":
                self._require_visible(name, role)
        return found

    def _require_visible(self, name: str, role: str) -> None:
        if self.world.graph.nodes[name]["latent"]:
            raise ScmsimError(
                f"The {role} {name!r} is latent, so agents cannot see it. Leave it out, or "
                "take it off the world's latent= list."
            )

    def _default_state(self, allowed: object) -> tuple[str, ...]:
        is_blind = self.yardstick == "fixed" and not (self.context or allowed)
        if is_blind and not isinstance(self.treatment, str):
            return ()  # No agent sees anything, so each arm's plain mean is all that matters.
        graph = self._graph
        mediators = (self._downstream | self._ruled) & nx.ancestors(graph, self.outcome)
        parents = {parent for name in (self.outcome, *mediators) for parent in graph.pred[name]}
        # Of several treatments, an arm may leave one at its natural value.
        always_set = {self.treatment} if isinstance(self.treatment, str) else set()
        return tuple(name for name in graph if name in parents - self._downstream - always_set)

    def _arms_of(self, arms: Any) -> Arms:
        if isinstance(self.treatment, str):
            return arms_on_one(self.world, self.treatment, arms)
        why = (
            "treatment= is a list, so each arm sets some of those variables. For arms that are "
            f"the values of one, write treatment={self.treatment[0]!r}."
        )
        if self.intents:
            raise ScmsimError(
                f"{why} An intent names such a value, so with a list put the actors in context=."
            )
        arms = "possibly-optimal" if arms is None else arms
        if isinstance(arms, str) and arms == "possibly-optimal" and self.context:
            raise ScmsimError(
                f"{why} Given a context, the best arm need not be on a possibly-optimal set, so "
                "with a list use arms='minimal'."
            )
        return arms_on_sets(self.world, self._treatments, self.outcome, arms)


def nodes_of(bandit: Bandit) -> BanditNodes:
    return bandit._nodes


def decisions_of(bandit: Bandit) -> Decisions | None:
    """None if it has one choice among listed arms."""
    return bandit._decisions


def _refuse(problem: str, **settings: Any) -> None:
    for name, value in settings.items():
        if value:
            raise ScmsimError(f"{problem} does not go with {name}=. Leave that out.")
