"""Multi-armed bandits with unobserved confounders: the problem, the agent interface, the loop."""

from scmsim.bandit.agent import Agent, Prior, Problem, Seen
from scmsim.bandit.bandit import Bandit
from scmsim.engine.jit import seldom

__all__ = ["Agent", "Bandit", "Prior", "Problem", "Seen", "seldom"]
