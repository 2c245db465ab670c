"""What one agent sees at each decision, and how that is numbered."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import networkx as nx

from scmsim.bandit import Agent, Decision, Problem, PythonAgent
from scmsim.bandit.contexts import MOST_CELLS, binned, cell_node, require_few_contexts
from scmsim.bandit.decisions.nodes import Decisions
from scmsim.bandit.decisions.several import SeveralDecisions
from scmsim.bandit.truth.closed_form import remaining_noise
from scmsim.engine.nodes import Node, ancestors, as_reals, constant, weighted_sum
from scmsim.engine.ranges import value_range
from scmsim.errors import ScmsimError, name_list, require_known
from scmsim.model.domain import REAL

#: Of more classes among one decision's actors, the largest are kept.
MOST_CLASSES = 3


class Vote(NamedTuple):
    """The intent of one class of the actors of the decision at that `place`."""

    place: int
    label: int


class Axis(NamedTuple):
    source: Node | Vote
    name: str
    values: tuple[Any, ...]


class View:
    """Each list has an entry for each decision."""

    def __init__(self, agent: Agent, decisions: Decisions, horizon: int) -> None:
        self._agent, self._decisions, self._horizon = agent, decisions, horizon
        self._bins: dict[Node, Node] = {}
        stages, wanted = decisions.stages, self._context()
        self.named = [{n: x for n, x in s.seen.items() if n in wanted} for s in stages]
        self.features = [
            {name: as_reals(node) for name, node in named.items() if not node.domain.finite}
            for named in self.named
        ]
        self.intents = [
            {name: stage.as_arm(named[name]) for name in stage.actors if name in named}
            for stage, named in zip(stages, self.named, strict=True)
        ]
        #: The number of classes that there is room for among each decision's actors.
        self.classes = [
            min(len(own), MOST_CLASSES) if agent.learns_classes and len(own) > 1 else 0
            for own in self.intents
        ]
        #: Whether the arms that it is told to follow rest on more than the decisions see.
        self.sees_more = False
        if agent.follows and isinstance(decisions, SeveralDecisions):
            self._follow(decisions, getattr(agent, "actor", None))
        self.axes = list(map(self._axes_of, self.named))
        #: The part of each context that the votes leave.
        self.contexts = [
            cell_node([axis.source for axis in axes if isinstance(axis.source, Node)])
            for axes in self.axes
        ]
        described = list(map(self._described, range(len(stages))))
        remembers = all(all(each.carried) for each in described)
        nothing = constant(decisions.reward.name, REAL, 0.0)
        self.rewards = [nothing] * (len(stages) - 1) + [decisions.reward]
        if decisions.parts and not remembers:  # The last context then tells too little.
            self.rewards = list(decisions.parts)
        if not remembers:
            self._give_returns(described)
        self.problem = self._problem(described)

    def wanted(self) -> list[list[Node]]:
        """Before each decision, and after the last."""
        is_python = isinstance(self._agent, PythonAgent)
        parts = zip(self.contexts, self.intents, self.features, self.named, strict=True)
        before = [
            [context, *intents.values(), *features.values(), *(named.values() if is_python else ())]
            for context, intents, features, named in parts
        ]
        return [*before, [self._decisions.reward, *self.rewards]]

    def _context(self) -> set[str]:
        agent, world = self._agent, self._decisions.world
        every = [name for stage in self._decisions.stages for name in stage.seen]
        # One that learns nothing leaves its data to an analysis, which may use all that is seen.
        if agent.context is None or (agent.learn is Agent.learn and not agent.context):
            return set(every)
        found = set()
        for listed in name_list(agent.context, "context"):
            is_bare = listed not in world.nodes and listed in world.repeated
            names = [name for name in world.meant_by(listed) if name in every] if is_bare else []
            for name in names or [listed]:
                require_known(name, every, "context variable")
                found.add(name)
        return found

    def _follow(self, decisions: SeveralDecisions, actor: Any) -> None:
        stages = decisions.stages
        if actor is None and all(len(stage.actors) == 1 for stage in stages):
            actor = [stage.actors[0] for stage in stages]
        if isinstance(actor, str | Sequence):
            names = [
                n for each in name_list(actor, "actor") for n in decisions.world.meant_by(each)
            ]
            if len(names) != len(stages):
                raise ScmsimError(
                    f"it follows an actor at each of {len(stages)} decisions, and was given "
                    f"{names}. List one for each, or none for the treatments' natural values."
                )
            nodes = [decisions.nodes([name], {}, place)[0] for place, name in enumerate(names)]
        else:
            rules = decisions.checked_rules({} if actor is None else actor, "what it follows")
            nodes = [decisions.nodes([s.name], rules, place)[0] for place, s in enumerate(stages)]
        pairs = list(zip(stages, nodes, strict=True))
        self.intents = [{node.name: stage.as_arm(node)} for stage, node in pairs]
        self.sees_more = any(remaining_noise([node], set(s.seen.values())) for s, node in pairs)

    def _axes_of(self, named: dict[str, Node]) -> list[Axis]:
        """Votes come first, the latest and least used foremost, so unused ones leave no gaps."""
        axes, voters = [], set[str]()
        for place, stage in reversed(list(enumerate(self._decisions.stages))):
            if self.classes[place] and self.intents[place].keys() <= named.keys():
                voters.update(self.intents[place])
                axes += [
                    Axis(
                        Vote(place, label), f"class {label + 1} of {stage.name}", stage.arms.values
                    )
                    for label in reversed(range(self.classes[place]))
                ]
        for name, node in named.items():
            if not node.domain.finite and node not in self._bins:
                self._bins[node] = binned(node, self._agent.bins, self._horizon)
            if name not in voters:
                axes.append(Axis(own := self._bins.get(node, node), name, own.domain.values))
        count = math.prod(len(axis.values) for axis in axes)
        if count > MOST_CELLS and (isinstance(self._agent, PythonAgent) or not self._learns):
            return []  # It reads the values by name, or not at all.
        require_few_contexts(count, [axis.name for axis in axes])
        return axes

    @property
    def _learns(self) -> bool:
        return self._agent.learn is not Agent.learn

    def _described(self, place: int) -> Decision:
        stage, axes = self._decisions.stages[place], self.axes[place]
        found = Decision(
            stage.name,
            stage.arms.values,
            tuple(axis.name for axis in axes),
            tuple(axis.values for axis in axes),
            tuple(self.intents[place]),
            tuple(self.features[place]),
        )
        if place + 1 == len(self.axes):
            return found
        given = self._decisions.stages[place + 1].seen.get(stage.name, stage.choice)
        later, own = self.axes[place + 1], [*(axis.source for axis in axes), given]
        strides = dict(zip((axis.source for axis in later), strides_of(later), strict=True))
        fresh = [(len(a.values), strides[a.source]) for a in later if a.source not in own]
        carried = tuple(strides.get(source, 0) for source in own)
        codes = tuple(given.domain.codes[arm] for arm in stage.arms.values)
        return replace(found, carried=carried, fresh=tuple(fresh), codes=codes)

    def _give_returns(self, described: list[Decision]) -> None:
        """Where the next context does not sum up a decision, that gets all the reward to come."""
        decisions, parts = self._decisions, list(self.rewards)
        arms = decisions.nodes([stage.name for stage in decisions.stages], {})
        known = [{*named.values(), arm} for named, arm in zip(self.named, arms, strict=True)]
        nodes = ancestors(
            [*parts, *itertools.chain(*known)], stop=(choices := set(decisions.choices))
        )
        graph = nx.DiGraph((p, node) for node in nodes if node not in choices for p in node.parents)
        graph.add_nodes_from(nodes)
        for place in range(len(described) - 1):
            later, forgotten = set(parts[place + 1 :]), known[place] - known[place + 1]
            # Between visits of one form, `markov` is believed unless the outcome reads the past.
            if self._agent.markov and described[place].values == described[place + 1].values:
                is_enough = forgotten.isdisjoint(ancestors(later, stop=known[place + 1] | choices))
            else:
                is_enough = nx.is_d_separator(graph, forgotten, later, known[place + 1])
            if not is_enough:
                described[place] = replace(described[place], carried=(), codes=(), fresh=None)
                rest = weighted_sum(decisions.reward.name, [(part, 1.0) for part in parts[place:]])
                self.rewards[place] = decisions.reward if parts[-1] is decisions.reward else rest

    def _problem(self, described: list[Decision]) -> Problem:
        outcome, firsts, decisions = self._decisions.outcome, dict[Any, int](), []
        for place, (each, reward) in enumerate(zip(described, self.rewards, strict=True)):
            low, high = value_range([reward])
            bounds = (low, high) if math.isfinite(high - low) else None
            is_whole = reward is self._decisions.reward
            each = replace(
                each,
                bounds=outcome.bounds if is_whole else bounds,
                binary=is_whole and outcome.binary,
            )
            form = replace(each, name="", sees=(), intents=(), features=())
            like = firsts.setdefault(form, place) if self._agent.markov and each.outcomes else place
            decisions.append(replace(each, like=like))
        sizes = {len(each.arms) for each in decisions}
        source = self._agent.calibration
        return Problem(
            arms=max(sizes),
            contexts=max(each.contexts for each in decisions),
            intents=decisions[0].intents,
            features=decisions[0].features,
            binary=outcome.binary,
            horizon=self._horizon,
            prior_size=source.size if source else 0,
            bounds=outcome.bounds,
            arm_values=decisions[0].arms,
            restricts_arms=len(sizes) > 1,
            outcome_sign=outcome.sign,
            outcome_offset=outcome.offset,
            decisions=tuple(decisions),
            doses=self._decisions.doses,
        )


def strides_of(axes: Sequence[Axis]) -> list[int]:
    return [math.prod(len(axis.values) for axis in axes[place + 1 :]) for place in range(len(axes))]
