"""An agent in a study: what it sees of the bandit, and what it knows of it."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from scmsim.bandit.agent import Agent, Problem, Seen
from scmsim.bandit.bandit import Bandit, nodes_of
from scmsim.bandit.checks import checking, hook_of, own_context
from scmsim.bandit.contexts import context_node
from scmsim.bandit.observed import carry_whole_effect
from scmsim.bandit.python_agent import PythonAgent
from scmsim.bandit.state import SAMPLER
from scmsim.engine.nodes import Node
from scmsim.errors import ScmsimError, listing, name_list, warn
from scmsim.model.domain import Array
from scmsim.play.loop import delayed_loop, loop
from scmsim.play.prepared import BadChoiceError, Prepared
from scmsim.play.python_stepper import copy_of, failure


class _AsPlayed(Agent):
    """Plays the arm that stands in place of the context, so that the one loop scores any agent."""

    check_bounds = False

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        return seen.context, None


class Player(Prepared):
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
        nodes, self._observed = nodes_of(bandit), nodes_of(bandit).observed
        with checking(name, agent):
            self.source, self.sees_trial = agent.calibration, agent.sees_trial
            self.is_python = isinstance(agent, PythonAgent)
            self.python_agent: Any = copy_of(name, agent) if self.is_python else None
            self._recommend: Any = None if self.is_python else hook_of(agent, "recommend")
            seen = *(bandit.state if agent.sees_state else ()), *own_context(agent, bandit.context)
            self.variables, self.bins = tuple(dict.fromkeys(seen)), agent.bins
            key = self.variables, self.bins, self.is_python
            if key not in contexts:
                contexts[key] = self._context_node(nodes.as_seen(self.variables), horizon)
            self.context = contexts[key]
            #: What a `PythonAgent` sees by name.
            self.named = (
                dict(zip(self.variables, nodes.named(self.variables), strict=True)) | nodes.actors
            )
            problem = Problem(
                arms=len(bandit.arms),
                contexts=self.context.domain.size,
                intents=bandit.intents,
                features=tuple(node.name for node in nodes.features),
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
                **(self.source._sizes(agent.sees_trial) if self.source else {}),
            )
            self.driver = delayed_loop if delayed and not self.is_python else loop
            super().__init__(name, _AsPlayed() if self.is_python else agent, problem, [self.driver])
        self.is_idle_without_data = self.is_python or hasattr(agent.start, "_idle_without_data")
        self.sampler_version: int = self.fields.get(SAMPLER, 1)

    def choose_sampler(self, state: list[Any], is_earlier: bool) -> None:
        if self.sampler_version > 1:
            state[list(self.fields).index(SAMPLER)] = 1 if is_earlier else self.sampler_version

    def recommendations(self, state: list[Any], lanes: int) -> list[int]:
        found = []
        for lane in range(lanes if self._recommend else 0):
            try:
                arm = self._recommend(SimpleNamespace(**self.lane_of(state, lane)), self.problem)
            except Exception as fault:
                raise failure(f"Agent {self.name!r}", fault, " in recommend()") from fault
            if arm is not None and arm not in range(self.problem.arms):
                raise ScmsimError(str(BadChoiceError(self.name, arm, self.problem, " as the best")))
            found.append(-1 if arm is None else arm)
        return found

    def _context_node(self, nodes: Sequence[Node], horizon: int) -> Node:
        try:
            return context_node(nodes, self.bins, horizon)
        except ScmsimError:
            if not self.is_python:
                raise
            return context_node([], self.bins, horizon)  # It has the values themselves.

    def _chances(self, name: str, bandit: Bandit) -> Array:
        chances, is_one = self._observed.chances(self.context), isinstance(bandit.treatment, str)
        treatments, given = (
            name_list(bandit.treatment, "treatment"),
            [*bandit.observes, *self.variables],
        )
        if not carry_whole_effect(bandit.world.graph, treatments, bandit.outcome, given, is_one):
            warn(
                f"Agent {name!r} takes the outcome to depend on the arm only through "
                f"{listing(bandit.observes)}, and the graph does not say so. It may never learn "
                "the best arm. Add the outcome's other parents to observes=."
            )
        return chances
