"""An agent in a study: what it sees of the bandit."""

from typing import Any

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.bandit import Bandit, nodes_of
from scmsim.bandit.checks import checking, own_context
from scmsim.bandit.contexts import context_node
from scmsim.engine.nodes import Node
from scmsim.play.loop import loop
from scmsim.play.prepared import Prepared


class Player(Prepared):
    def __init__(
        self, name: str, agent: Agent, bandit: Bandit, horizon: int, contexts: dict[Any, Node]
    ):
        """Through `contexts`, agents that condition on the same things share one context node."""
        nodes = nodes_of(bandit)
        with checking(name, agent):
            self.source, self.sees_trial = agent.calibration, agent.sees_trial
            seen = *(bandit.state if agent.sees_state else ()), *own_context(agent, bandit.context)
            self.variables, self.bins = key = tuple(dict.fromkeys(seen)), agent.bins
            if key not in contexts:
                contexts[key] = context_node(nodes.named(self.variables), agent.bins)
            self.context = contexts[key]
            problem = Problem(
                arms=len(bandit.arms),
                contexts=self.context.domain.size,
                intents=bandit.intents,
                features=tuple(node.name for node in nodes.features),
                binary=nodes.outcome.binary,
                horizon=horizon,
                bounds=nodes.outcome.bounds,
                **(self.source._sizes(agent.sees_trial) if self.source else {}),
            )
            super().__init__(name, agent, problem, [loop])
