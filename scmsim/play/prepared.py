"""An agent that has been checked against one problem, and the kernels that are made of it."""

import keyword
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from types import MethodType
from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Prior, Problem, Seen
from scmsim.bandit.participants import Source
from scmsim.compiler.intrinsics import borrowed
from scmsim.compiler.kernel import COMPILE_ERRORS, Kernel, compile_failure
from scmsim.compiler.snapshot import Snapshot
from scmsim.engine.noise import address
from scmsim.errors import ScmsimError, name_list, require_known
from scmsim.play.remedies import remedy_for

MOST_STATE_BYTES = 4 * 2**30

#: From start, choose, learn and which fields are arrays: a kernel's source, and its functions.
Recipe = Callable[[Any, Any, Any, tuple[bool, ...]], tuple[str, dict[str, Any]]]


class Prepared:
    def __init__(self, name: str, agent: Agent, problem: Problem) -> None:
        self.name, self.problem = name, problem
        self.fields = _checked_state(agent, problem)
        self._functions = (agent.start, agent.choose, agent.learn)
        self._check_bounds = agent.check_bounds
        self._built_in = is_built_in(agent)

    def __getstate__(self) -> dict[str, Any]:
        # A worker needs only the kernels, which hold their own snapshots of the functions.
        return vars(self) | {"_functions": None}

    def fresh_state(self) -> list[Any]:
        return [f.copy() if isinstance(f, np.ndarray) else f for f in self.fields.values()]

    def kernel(self, recipe: Recipe) -> Kernel:
        arrays = tuple(isinstance(field, np.ndarray) for field in self.fields.values())
        make = _lasting_kernel if self._built_in else _kernel
        return make(recipe, self._functions, tuple(self.fields), arrays, self._check_bounds)

    def compiled(self, kernel: Kernel, arguments: Sequence[Any]) -> Any:
        try:
            return kernel.specialised(*arguments)
        except COMPILE_ERRORS as error:
            raise ScmsimError(
                f"numba cannot compile agent {self.name!r}"
                f"{compile_failure(error)}\n{remedy_for(error)}"
            ) from None

    def call(self, function: Any, arguments: Sequence[Any]) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            hint = " Check its indices against the shapes in its state()."
            raise ScmsimError(
                f"Agent {self.name!r} raised {type(error).__name__}: {error}."
                + hint * isinstance(error, IndexError)
            ) from None

    def no_such_arm(self, arm: float) -> ScmsimError:
        return ScmsimError(
            f"Agent {self.name!r} chose arm {arm:g}. Arms are numbered from 0 to "
            f"{self.problem.arms - 1}, whatever the treatment's values."
        )


def named_agents(agents: Mapping[str, Agent]) -> dict[str, Agent]:
    if not isinstance(agents, Mapping) or not agents or not all(isinstance(n, str) for n in agents):
        raise ScmsimError("This needs named agents, such as {'ts': Thompson()}.")
    return dict(agents)


@contextmanager
def checking(name: str, agent: Agent) -> Iterator[None]:
    """Checks the agent's interface, and puts its name on any complaint from within the block."""
    try:
        _check_interface(agent)
        yield
    except ScmsimError as problem:
        raise ScmsimError(f"Agent {name!r}: {problem}") from None


def own_context(agent: Agent, context: Sequence[str]) -> tuple[str, ...]:
    names = tuple(context) if agent.context is None else name_list(agent.context, "context")
    for name in names:
        require_known(name, context, "context variable")
    return names


def state_source(is_array: Sequence[bool], array: str = "{}") -> tuple[str, str]:
    """A kernel's parameters for the state, and an expression that makes the state of them."""
    names = [f"field{i}" for i in range(len(is_array))]
    parts = [array.format(n) if whole else n for n, whole in zip(names, is_array, strict=True)]
    return ", ".join(names), f"State({', '.join(parts)})"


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
        raise ScmsimError(
            "calibration= takes a set drawn from a design, HIRCT(...).calibration(), or Records."
        )
    for name, value in vars(agent).items() if agent.calibration is None else ():
        if isinstance(value, Source):
            raise ScmsimError(f"its prior data must be in self.calibration, and not self.{name}.")
    if agent.calibration is not None and agent.start is Agent.start:
        raise ScmsimError("it is given calibration= but has no start(state, prior, rng) to use it.")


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


def is_built_in(agent: Agent) -> bool:
    """Whether it is one of ours, with none of its functions replaced."""
    modules = (str(getattr(f, "__module__", "")) for f in (agent.start, agent.choose, agent.learn))
    return "_stored_as" in vars(type(agent)) and all(m.startswith("scmsim.") for m in modules)


def _kernel(
    recipe: Recipe,
    functions: tuple[Any, Any, Any],
    fields: tuple[str, ...],
    is_array: tuple[bool, ...],
    check_bounds: bool,
) -> Kernel:
    source, called = recipe(*functions, is_array)
    types = {"State": _state_type(fields), "Prior": Prior, "Seen": Seen, "borrowed": borrowed}
    return Kernel(source, Snapshot().of(called) | types, tuple(called) if check_bounds else ())


# Built-in code cannot change, so a sweep need not copy and digest it for every cell.
_lasting_kernel = cache(_kernel)
