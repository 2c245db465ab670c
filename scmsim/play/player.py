"""An agent in a study: what it sees of the bandit, and what it knows of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.bandit import Bandit, nodes_of
from scmsim.bandit.checks import checking, hook_of, is_built_in, own_context
from scmsim.bandit.contexts import context_node
from scmsim.bandit.design import AdaptiveDesign, checked_looks
from scmsim.bandit.indices.formula import Code
from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.observed import carry_whole_effect
from scmsim.bandit.rule import Rule
from scmsim.bandit.toolkit import sliding
from scmsim.bandit.toolkit.steps import grouping_of, is_idle_without_data
from scmsim.engine.nodes import Node, as_reals, draws_of
from scmsim.engine.nodes import copy_of as node_copy
from scmsim.errors import ScmsimError, listing, name_list, warn
from scmsim.model.domain import Array
from scmsim.play.compiled_loop import loop, memo_list
from scmsim.play.looks.asking import own_copy
from scmsim.play.looks.randomiser import Randomiser
from scmsim.play.loop import stepper_for
from scmsim.play.prepared import Prepared
from scmsim.play.python_stepper import copy_of
from scmsim.play.stepper import failure

_FEW_REGRESSIONS = 16


class Player:
    """It holds the agent `compiled` or else, for the plain loop, a copy of it as `agent`."""

    compiled: Prepared | None = None
    agent: Any = None
    #: A design is asked in Python at its looks, and `compiled` randomises in between.
    design: AdaptiveDesign | None = None
    #: Of an index rule that can be played side by side: its code, and how it groups units.
    side_by_side: tuple[Code, Callable[..., Any]] | None = None
    #: How many of the latest outcomes such a rule keeps, or 0 for all.
    window = 0
    #: Whether its functions give the same bits in Python as compiled, which is tested of ours.
    runs_in_python = False
    #: Agents raise this entry of their state when a seed's choices change, but not their chances.
    sampler_version = 1

    def __init__(
        self,
        name: str,
        agent: Agent,
        bandit: Bandit,
        horizon: int,
        contexts: dict[Any, Node],
        delayed: bool = False,
    ):
        """Through `contexts`, agents that condition on the same things share one context node."""
        self.name, nodes, may_see = name, nodes_of(bandit), bandit.context
        with checking(name, agent):
            if isinstance(agent, AdaptiveDesign):
                self.design = design = copy_of(name, agent)
                design.looks, may_see = checked_looks(design.looks), may_see + bandit.intents
                context = bandit.context if design.context is None else design.context
                agent, delayed = Randomiser(context=context, bins=design.bins), False
                agent.eligible_only = bool(design.eligible_only and nodes.rules)
            is_compiled = stepper_for(agent).is_compiled
            self.recommends = hook_of(agent, "recommend") is not None
            self.source, self.sees_trial = agent.calibration, agent.sees_trial
            if self.source:
                nodes.world.require_independent("drawing its prior data")
            state = [name for name in bandit.state if name not in nodes.drawn]
            seen = *(state if agent.sees_state else ()), *own_context(agent, may_see)
            self.variables, self.bins = tuple(dict.fromkeys(seen)), agent.bins
            regresses = getattr(getattr(agent, "explore", agent), "regresses", False)
            numbers = _finite_numbers(nodes, self.variables) if regresses else []
            #: The variables whose values or bins make up `seen.context`.
            self.grouping = tuple(name for name in self.variables if name not in numbers)
            self.features = nodes.features
            if numbers:  # A block holds them side by side, so each must be a node of its own.
                every = [*nodes.features, *nodes.named(numbers)]
                self.features = [node_copy(as_reals(node), node.name) for node in every]
            key = self.grouping, self.bins
            try:
                if key not in contexts:
                    contexts[key] = context_node(nodes.as_seen(self.grouping), self.bins, horizon)
                self.context = contexts[key]
            except ScmsimError:
                if is_compiled:
                    raise
                self.context = context_node([], self.bins, horizon)  # It reads the values by name.
            self.problem = Problem(
                arms=len(bandit.arms),
                contexts=self.context.domain.size,
                intents=bandit.intents,
                features=tuple(node.name for node in self.features),
                binary=nodes.outcome.binary,
                horizon=horizon,
                bounds=nodes.outcome.bounds,
                arm_values=bandit.arms,
                interventions=bandit.interventions,
                restricts_arms=bool(nodes.rules),
                observes=bandit.observes,
                observed_values=tuple(domain.values for domain in nodes.observed.domains),
                observed_chances=self._chances(name, bandit) if agent.knows_observed else None,
                outcome_sign=nodes.outcome.sign,
                outcome_offset=nodes.outcome.offset,
                **(self.source.problem_sizes(agent.sees_trial) if self.source else {}),
            )
            if regresses:
                self._require_few_regressions()
            self.named: dict[str, Node] = {}
            if is_compiled:
                drivers = [loop, memo_list] if delayed else [loop]
                self.compiled = Prepared(name, agent, self.problem, drivers)
                self.sampler_version = self.compiled.fields.get("sampler_version", 1)
                self.is_idle_without_data = is_idle_without_data(agent.start)
                self._note_shortcuts(agent)
            else:
                self.agent = copy_of(name, agent)
                self.named = dict(zip(self.variables, nodes.named(self.variables), strict=True))
                self.named |= nodes.actors
            if self.design:
                self._try_to_start(own_copy(name, self.design))

    def _try_to_start(self, design: AdaptiveDesign) -> None:
        """A design that does not suit the problem says so before the run."""
        try:
            design.start(self.problem, np.random.default_rng(0))
        except ScmsimError:
            raise
        except Exception as fault:
            raise failure("it", fault, " in start()") from fault

    def _note_shortcuts(self, agent: Agent) -> None:
        if self.source or (self.compiled and self.compiled.functions.learn_after):
            return
        self.runs_in_python = is_built_in(agent) and not self.problem.features
        steps, group_of = grouping_of(agent) or (None, None)
        code = getattr(steps and steps.pick, "code", None)
        known = Rule().compiled_steps().observe, sliding.observe
        if steps and group_of and code and steps.observe in known:
            if self.compiled and steps.observe is sliding.observe:
                self.window = len(self.compiled.fields["recent"])
            self.runs_in_python = code.is_exact_in_numpy
            if not self.problem.restricts_arms:
                self.side_by_side = code, group_of

    def _require_few_regressions(self) -> None:
        problem = self.problem
        coefficients = problem.contexts * problem.arms * (len(problem.features) + 1)
        if problem.contexts > _FEW_REGRESSIONS and 2 * coefficients > problem.horizon:
            raise ScmsimError(
                f"it fits each arm anew for {problem.contexts:,} combinations of labels or bins, "
                f"and {problem.horizon:,} trials are too few for {coefficients:,} coefficients. "
                "Give it indicators of 0 and 1 in place of labels, or a smaller context=."
            )

    def _chances(self, name: str, bandit: Bandit) -> Array:
        if draws := draws_of(nodes_of(bandit).observed.columns.values()):
            raise ScmsimError(
                f"it must know the chances of what is seen after each arm, but those depend on "
                f"{draws[0].name!r}, which each repetition draws anew. Give the study a function "
                "of rng that makes each bandit."
            )
        chances = nodes_of(bandit).observed.chances(self.context)
        treatments = name_list(bandit.treatment, "treatment")
        given, is_one = [*bandit.observes, *self.variables], isinstance(bandit.treatment, str)
        if not carry_whole_effect(bandit.world.graph, treatments, bandit.outcome, given, is_one):
            warn(
                f"Agent {name!r} takes the outcome to depend on the arm only through "
                f"{listing(bandit.observes)}, and the graph does not say so. It may never learn "
                "the best arm. Add the outcome's other parents to observes=."
            )
        return chances


def _finite_numbers(bandit: BanditNodes, names: tuple[str, ...]) -> list[str]:
    seen = bandit.as_seen(names)
    return [node.name for node in seen if node.domain.finite and node.domain.kind != "label"]
