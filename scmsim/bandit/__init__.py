"""Multi-armed bandits with unobserved confounders: the problem, the agent interface, the loop."""

from scmsim.bandit.agent import Agent as Agent
from scmsim.bandit.agent import Prior, Problem, Seen
from scmsim.bandit.bandit import Bandit as Bandit
from scmsim.engine.jit import seldom

__all__ = ["Prior", "Problem", "Seen", "seldom"]
