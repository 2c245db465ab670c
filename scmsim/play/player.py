"""One agent in a study: what it sees of the bandit, and its state in each lane."""

from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.bandit import Bandit
from scmsim.bandit.cells import context_node
from scmsim.engine.nodes import Node
from scmsim.model.domain import Array
from scmsim.play import loop
from scmsim.play.delayed import delayed_recipe
from scmsim.play.prepared import Prepared, checking, own_context


class Player:
    def __init__(
        self,
        name: str,
        agent: Agent,
        bandit: Bandit,
        horizon: int,
        views: dict[Any, Node],
        delayed: bool,
    ):
        """`views` lets agents that condition on the same things share one context node."""
        self.name = name
        with checking(name, agent):
            self.source, self.sees_trial, self.bins = (
                agent.calibration,
                agent.sees_trial,
                agent.bins,
            )
            seen = (
                *(bandit.state if agent.sees_state else ()),
                *own_context(agent, bandit.context),
            )
            self.variables = tuple(dict.fromkeys(seen))
            view = (self.variables, agent.bins)
            if view not in views:
                views[view] = context_node(bandit._nodes(self.variables), agent.bins)
            self.context = views[view]
            self.problem = Problem(
                arms=len(bandit.arms),
                contexts=self.context.domain.size,
                intents=bandit.intents,
                features=tuple(node.name for node in continuous_context(bandit)),
                binary=bandit._outcome.binary,
                horizon=horizon,
                bounds=bandit._outcome.bounds,
                **(self.source._sizes(agent.sees_trial) if self.source else {}),
            )
            self._prepared = Prepared(name, agent, self.problem)
            self._kernel = self._prepared.kernel(delayed_recipe if delayed else loop.recipe)
        self.fields = {name: _quick_to_copy(f) for name, f in self._prepared.fields.items()}
        self.state_bytes = sum(np.asarray(field).nbytes for field in self.fields.values())
        self._compiled: dict[type, Any] = {}

    def state_of(self, state: list[Any]) -> dict[str, Any]:
        """That of the first lane."""
        lanes = (field[0] if isinstance(field, np.ndarray) else field for field in state)
        return dict(zip(self.fields, lanes, strict=True))

    def allocate(self, lanes: int) -> list[Any]:
        return [
            np.empty((lanes, *field.shape), field.dtype) if isinstance(field, np.ndarray) else field
            for field in self.fields.values()
        ]

    def reset(self, state: list[Any], lanes: int) -> None:
        for stack, field in zip(state, self.fields.values(), strict=True):
            if isinstance(field, np.ndarray):
                stack[:lanes] = field

    def play(
        self,
        shared: tuple[Any, ...],
        rngs: Array,
        totals: Array,
        curves: Array,
        waiting: tuple[Any, Any],
        state: list[Any],
    ) -> Any:
        """`waiting` is the rings and the memos of late outcomes. Returns the memos."""
        arguments = (*shared, rngs, totals, curves, *waiting, *state)
        kind = type(waiting[1])
        if kind not in self._compiled:
            self._compiled[kind] = self._prepared.compiled(self._kernel, arguments)
        lane, memos = self._prepared.call(self._compiled[kind], arguments)
        if lane >= 0:
            raise self._prepared.no_such_arm(totals[lane, loop.REGRET])
        return memos

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}


def _quick_to_copy(field: Any) -> Any:
    """A broadcast array is copied a row at a time, but a large one is worth the memory saved."""
    small = isinstance(field, np.ndarray) and field.nbytes <= 2**20
    return np.ascontiguousarray(field) if small else field


def continuous_context(bandit: Bandit) -> list[Node]:
    return [node for node in bandit._nodes(bandit.context) if not node.domain.finite]
