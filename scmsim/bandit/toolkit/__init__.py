"""What the built-in agents are made of, for agents of your own.

This one plays any rule separately for units whose first two actors agree, and for the others.

>>> from scmsim import Agent, Study, agents, scenarios
>>> def agreement(state, context, intents):
...     return int(intents[0] == intents[1])
>>> class ByAgreement(Agent):
...     def __init__(self, rule):
...         self.rule = rule
...
...     def state(self, problem):
...         return self.rule.state_for(problem, 2)
...
...     start, choose, learn, propensity = from_settings(
...         lambda agent: in_groups(agent.rule.compiled_steps(), agreement))
>>> bandit = scenarios.confounded_physicians.bandit(lenient=[0], stringent=[0])
>>> Study(bandit, {"a": ByAgreement(agents.Thompson())}, 100, 5).run().regret.shape
(5, 1)

The module `moments` keeps and summarises the sums in a rule's `state.beliefs`, `sliding`
limits them to a window of the latest outcomes, and `rows` multiplies small matrices.
"""

from scmsim.bandit.participants import Source
from scmsim.bandit.toolkit import moments as moments
from scmsim.bandit.toolkit.best_arm import chances_of_being_best
from scmsim.bandit.toolkit.choosing import allowed_count, any_allowed, chance_as_best
from scmsim.bandit.toolkit.state import State
from scmsim.bandit.toolkit.steps import (
    Steps,
    elementwise,
    from_settings,
    idle_without_data,
    in_groups,
)
from scmsim.errors import whole_number

__all__ = [
    "Source",
    "State",
    "Steps",
    "allowed_count",
    "any_allowed",
    "chance_as_best",
    "chances_of_being_best",
    "elementwise",
    "from_settings",
    "idle_without_data",
    "in_groups",
    "whole_number",
]
