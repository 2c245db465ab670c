"""Multi-armed bandits with unobserved confounders: the problem, and the agent interface."""

from scmsim.bandit.agent import Agent as Agent
from scmsim.bandit.agent import Prior, Problem, Seen
from scmsim.bandit.bandit import Bandit as Bandit
from scmsim.bandit.bandit import decisions_of as decisions_of
from scmsim.bandit.bandit import nodes_of as nodes_of
from scmsim.bandit.decisions.interface import Decision, Step
from scmsim.bandit.design import AdaptiveDesign as AdaptiveDesign
from scmsim.bandit.indices.arm import Arm
from scmsim.bandit.indices.rule import IndexRule
from scmsim.bandit.python_agent import PythonAgent as PythonAgent
from scmsim.bandit.rule import Rule
from scmsim.bandit.stopping import Stop as Stop
from scmsim.bandit.stopping import stop_with
from scmsim.bandit.toolkit.choosing import best_allowed
from scmsim.compiler.jit import seldom

__all__ = [
    "Arm",
    "Decision",
    "IndexRule",
    "Prior",
    "Problem",
    "Rule",
    "Seen",
    "Step",
    "best_allowed",
    "seldom",
    "stop_with",
]
