"""Check that an agent keeps to the interface, before anything is compiled."""

import inspect
import keyword
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.participants import Source
from scmsim.bandit.python_agent import PythonAgent
from scmsim.errors import ScmsimError, name_list, require_known

MOST_STATE_BYTES = 4 * 2**30
#: The settings in which a built-in agent holds another rule.
RULES = ("explore", "rule")


def is_built_in(agent: Agent) -> bool:
    """Whether it is one of ours, with none of its functions replaced."""
    modules = (str(getattr(f, "__module__", "")) for f in (agent.start, agent.choose, agent.learn))
    is_ours = "_stored_as" in vars(type(agent)) and all(m.startswith("scmsim.") for m in modules)
    return is_ours and all(is_built_in(vars(agent)[part]) for part in RULES if part in vars(agent))


def hook_of(agent: Agent, name: str) -> Any:
    """An optional method, if the agent defines it as `Agent` declares it.

    A method of that name but another form is its author's own. An inherited propensity would be
    that of another `choose`.
    """
    default = getattr(PythonAgent if isinstance(agent, PythonAgent) else Agent, name)
    own = getattr(agent, name)
    function = getattr(own, "__func__", own)
    if function is default or not isinstance(function, FunctionType):
        return None
    is_static = isinstance(inspect.getattr_static(Agent, name), staticmethod)
    is_method = isinstance(agent, PythonAgent) or not is_static
    if (
        isinstance(own, MethodType) != is_method
        or function.__code__.co_argcount != default.__code__.co_argcount
    ):
        return None
    holders = [vars(agent), *map(vars, type(agent).__mro__)]
    first = next(held for held in holders if name in held or "choose" in held)
    return own if name != "propensity" or name in first else None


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


def _check_interface(agent: Agent) -> None:
    if not isinstance(agent, Agent):
        hint = f" Call it: {agent.__name__}()." if isinstance(agent, type) else ""
        raise ScmsimError(f"{agent!r} is not an instance of scmsim.Agent.{hint}")
    if isinstance(agent, PythonAgent):
        if type(agent).choose is PythonAgent.choose:
            raise ScmsimError("it needs a method choose(self, seen).")
        if agent.calibration is not None:
            raise ScmsimError("a PythonAgent takes no calibration=. Give its data to its __init__.")
        return
    if agent.choose is Agent.choose:
        raise ScmsimError("it needs a static method choose(state, seen, rng) or, as a Rule, pick.")
    for function in ("start", "choose", "learn"):
        if isinstance(getattr(agent, function), MethodType):
            raise ScmsimError(
                f"{function} is compiled, so it must be a @staticmethod. Pass settings to it "
                "through state(). For plain Python, subclass PythonAgent."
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


def checked_state(agent: Agent, problem: Problem) -> dict[str, Any]:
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
