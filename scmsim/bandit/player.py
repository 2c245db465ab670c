"""One agent, checked and compiled for one bandit."""

import copy
import keyword
from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from types import MethodType
from typing import Any

import numpy as np

from scmsim.bandit import loop
from scmsim.bandit.agent import Agent, Prior, Problem
from scmsim.bandit.bandit import Bandit
from scmsim.bandit.cells import context_node
from scmsim.bandit.delayed import make_delayed_loop
from scmsim.bandit.participants import Source
from scmsim.engine.intrinsics import borrowed
from scmsim.engine.kernel import COMPILE_ERRORS, Kernel, compile_failure
from scmsim.engine.nodes import Node
from scmsim.engine.noise import address
from scmsim.engine.snapshot import Snapshot
from scmsim.errors import ScmsimError, name_list, require_known
from scmsim.model.domain import Array

MOST_STATE_BYTES = 4 * 2**30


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
        try:
            _check_interface(agent)
            self.source = agent.calibration
            self.variables, self.bins = _conditioned_on(agent, bandit), agent.bins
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
                prior_size=self.source.size if self.source else 0,
            )
            self._fields = _checked_state(agent, self.problem)
            arrays = tuple(isinstance(field, np.ndarray) for field in self._fields.values())
            functions = (agent.start, agent.choose, agent.learn)
            built_in = all(map(_is_built_in, (type(agent), *functions)))
            make = _lasting_kernel if built_in else _kernel
            self._kernel = make(functions, tuple(self._fields), arrays, agent.check_bounds, delayed)
        except ScmsimError as problem:
            raise ScmsimError(f"Agent {name!r}: {problem}") from None
        self.state_bytes = sum(np.asarray(field).nbytes for field in self._fields.values())
        self._code = getattr(agent.choose, "py_func", agent.choose).__code__
        self._arms = len(bandit.arms)
        self._compiled: dict[type, Any] = {}
        # A release may rearrange a built-in agent's code and state, but keeps its settings.
        settings = {k: v for k, v in vars(agent).items() if not callable(v) and k != "calibration"}
        self._built_in = (type(agent).__name__, copy.deepcopy(settings)) if built_in else None

    def identity(self) -> Any:
        """All that decides how it plays, but for its prior data."""
        bindings = self._kernel._bindings
        return self.variables, self._built_in or (
            self.bins,
            self._fields,
            bindings["start"],
            [c.cell_contents for c in bindings["play"].__closure__],
        )

    def state_of(self, state: list[Any]) -> dict[str, Any]:
        """That of the first lane."""
        lanes = (field[0] if isinstance(field, np.ndarray) else field for field in state)
        return dict(zip(self._fields, lanes, strict=True))

    def allocate(self, lanes: int) -> list[Any]:
        return [
            np.empty((lanes, *field.shape), field.dtype) if isinstance(field, np.ndarray) else field
            for field in self._fields.values()
        ]

    def reset(self, state: list[Any], lanes: int) -> None:
        for stack, field in zip(state, self._fields.values(), strict=True):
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
            self._compiled[kind] = self._compile(arguments)
        try:
            lane, memos = self._compiled[kind](*arguments)
        except Exception as error:
            raise ScmsimError(
                f"Agent {self.name!r} raised {type(error).__name__}: {error}. "
                "Check its indices against the shapes in its state()."
            ) from None
        if lane >= 0:
            raise ScmsimError(
                f"Agent {self.name!r} chose arm {totals[lane, loop.REGRET]:g}. "
                f"Arms are numbered from 0 to {self._arms - 1}, whatever the treatment's values."
            )
        return memos

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}

    def _compile(self, arguments: tuple[Any, ...]) -> Any:
        try:
            return self._kernel.specialised(*arguments)
        except COMPILE_ERRORS as error:
            raise ScmsimError(
                f"numba cannot compile agent {self.name!r}"
                f"{compile_failure(error, self._code)}\n"
                "choose(state, seen, rng) must return (a whole number, a memo), and "
                "learn(state, seen, arm, memo, outcome) can change only the arrays of state()."
            ) from None


def continuous_context(bandit: Bandit) -> list[Node]:
    return [node for node in bandit._nodes(bandit.context) if not node.domain.finite]


def _check_interface(agent: Agent) -> None:
    if not isinstance(agent, Agent):
        hint = f" Call it: {agent.__name__}()." if isinstance(agent, type) else ""
        raise ScmsimError(f"{agent!r} is not an instance of scmsim.Agent.{hint}")
    if agent.choose is Agent.choose:
        raise ScmsimError("it needs a static method choose(state, seen, rng).")
    for function in ("start", "choose", "learn"):
        if isinstance(getattr(agent, function), MethodType):
            raise ScmsimError(
                f"{function} is compiled, so it must be a @staticmethod. Pass settings to it "
                "through state()."
            )
    if agent.calibration is not None and not isinstance(agent.calibration, Source):
        raise ScmsimError("calibration= takes a set drawn from a design: HIRCT(...).calibration().")
    if agent.calibration is not None and agent.start is Agent.start:
        raise ScmsimError("it is given calibration= but has no start(state, prior, rng) to use it.")


def _conditioned_on(agent: Agent, bandit: Bandit) -> tuple[str, ...]:
    names = bandit.context if agent.context is None else name_list(agent.context, "context")
    for name in names:
        require_known(name, bandit.context, "context variable")
    return tuple(dict.fromkeys((*(bandit.state if agent.sees_state else ()), *names)))


def _checked_state(agent: Agent, problem: Problem) -> dict[str, Any]:
    too_large = (
        f"its state would take more than {MOST_STATE_BYTES // 2**30} GB. "
        "Use fewer contexts, actors or trials."
    )
    try:
        fields = agent.state(problem)
    except MemoryError:
        raise ScmsimError(too_large) from None
    if not isinstance(fields, Mapping):
        raise ScmsimError(f"state() must return a dictionary, not {fields!r}.")
    for name, field in fields.items():
        if not str(name).isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            raise ScmsimError(f"{name!r} cannot be read as state.{name}. Rename it.")
        numeric = isinstance(field, np.ndarray | np.generic) and field.dtype.kind in "biuf"
        if not (numeric or isinstance(field, int | float)):
            raise ScmsimError(
                f"state.{name} must be a number or a NumPy array of them, not {field!r}."
            )
        if isinstance(field, np.ndarray) and not field.ndim:
            raise ScmsimError(f"state.{name} has no axis. For one changing number, use shape (1,).")
    if sum(np.asarray(field).nbytes for field in fields.values()) > MOST_STATE_BYTES:
        raise ScmsimError(too_large)
    # numba has no empty named tuple.
    return dict(fields) or {"nothing": 0}


@cache
def _state_type(fields: tuple[str, ...]) -> type:
    # numba's symbols hold a tuple's name and types but not its fields, so the name must.
    return namedtuple(f"State_{address(*fields):x}", fields)


def _is_built_in(part: Any) -> bool:
    return str(getattr(part, "__module__", "")).startswith(("scmsim.agents.", "scmsim.bandit."))


def _kernel(
    functions: tuple[Any, ...],
    fields: tuple[str, ...],
    is_array: tuple[bool, ...],
    check_bounds: bool,
    delayed: bool,
) -> Kernel:
    snapshot, (start, choose, learn) = Snapshot(), functions
    bindings = {
        "play": snapshot.of((make_delayed_loop if delayed else loop.make_loop)(choose, learn)),
        "start": snapshot.of(start),
        "State": _state_type(fields),
        "Prior": Prior,
        "borrowed": borrowed,
    }
    source = loop.kernel_source(list(is_array), delayed)
    return Kernel(source, bindings, ("play", "start") if check_bounds else ())


# Built-in code cannot change, so a sweep need not copy and digest it for every cell.
_lasting_kernel = cache(_kernel)
