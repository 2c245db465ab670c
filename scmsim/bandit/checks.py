"""Check that an agent keeps to the interface, before anything is compiled."""

import inspect
import keyword
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MethodType
from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.design import AdaptiveDesign, checked_looks
from scmsim.bandit.participants import Source
from scmsim.bandit.python_agent import PythonAgent
from scmsim.errors import ScmsimError, name_list, require_known

MOST_STATE_BYTES = 4 * 2**30
_HOOKS = ("learn_after", "propensity", "recommend", "beliefs", "estimates")
_CANNOT_PLAY = {
    "arms": "does not choose once among arms. Give it a bandit with decisions=, or with "
    "arms=Between(low, high) if it chooses doses.",
    "decisions": "makes only single decisions. Use PosteriorSampling, QLearning, UCDTR, Random or "
    "Follow. A compiled agent of your own declares plays = ['decisions'].",
    "doses": "chooses among listed arms, and not a dose. Use GPUCB, or list some doses with arms=. "
    "A compiled agent of your own declares plays = ['doses'].",
}


def is_built_in(agent: Agent) -> bool:
    """Whether it is one of ours, with none of its functions or rules replaced by a user's."""
    parts = type(agent), agent.start, agent.choose, agent.learn
    is_ours = all(str(getattr(part, "__module__", "")).startswith("scmsim.") for part in parts)
    rules = (value for value in vars(agent).values() if isinstance(value, Agent))
    return is_ours and all(map(is_built_in, rules))


def hook_of(agent: Agent, name: str) -> Any:
    """An optional method, or None if the agent does not define it."""
    base = PythonAgent if isinstance(agent, PythonAgent) else Agent
    own, default = getattr(agent, name), getattr(base, name)
    if not callable(own) or getattr(own, "__func__", own) is default:
        return None
    parameters = [each for each in inspect.signature(default).parameters if each != "self"]
    is_compiled = base is Agent and isinstance(vars(Agent)[name], staticmethod)
    if not _takes(own, parameters) or (is_compiled and isinstance(own, MethodType)):
        kind = "a static method" if is_compiled else "a method"
        raise ScmsimError(
            f"scmsim calls {name} as {kind} that takes ({', '.join(parameters)}). Define it so, "
            "or rename yours."
        )
    return own if name != "propensity" or is_defined_with(agent, name, "choose") else None


def _takes(function: Any, arguments: Sequence[str]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def is_defined_with(agent: Agent, propensity: str, choice: str) -> bool:
    """A propensity that is inherited from above the method that chooses is another policy's."""
    holders = [vars(agent), *map(vars, type(agent).__mro__)]
    return propensity in next(held for held in holders if propensity in held or choice in held)


def named_agents(agents: Mapping[str, Agent]) -> dict[str, Agent]:
    if not isinstance(agents, Mapping) or not agents or not all(isinstance(n, str) for n in agents):
        raise ScmsimError("This needs named agents, such as {'ts': Thompson()}.")
    return dict(agents)


@contextmanager
def checking(name: str, agent: Agent, problem: str = "arms") -> Iterator[None]:
    """Checks the agent's interface, and puts its name on any complaint from within the block."""
    try:
        _check_interface(agent)
        if problem not in agent.plays:
            raise ScmsimError(f"{type(agent).__name__} {_CANNOT_PLAY[problem]}")
        yield
    except ScmsimError as problem:
        raise ScmsimError(f"Agent {name!r}: {problem}") from None


def reasons_of(agent: Agent) -> tuple[str, ...]:
    reasons = getattr(agent, "reasons", ())
    if isinstance(reasons, str):
        return (reasons,)
    return tuple(r for r in reasons if isinstance(r, str)) if isinstance(reasons, Sequence) else ()


def own_context(agent: Agent, context: Sequence[str]) -> tuple[str, ...]:
    names = tuple(context) if agent.context is None else name_list(agent.context, "context")
    for name in names:
        require_known(name, context, "context variable")
    return names


def _check_interface(agent: Agent) -> None:
    if not isinstance(agent, Agent):
        hint = f" Call it: {agent.__name__}()." if isinstance(agent, type) else ""
        raise ScmsimError(f"{agent!r} is not an instance of scmsim.Agent.{hint}")
    if isinstance(agent, AdaptiveDesign):
        if type(agent).decide is AdaptiveDesign.decide:
            raise ScmsimError("it needs a method decide(self, run).")
        if isinstance(agent.looks, Iterator):
            raise ScmsimError("its looks can be read only once. Give a list or a range.")
        checked_looks(agent.looks)
        return
    for name in _HOOKS:
        hook_of(agent, name)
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
    for name, value in vars(agent).items():
        if isinstance(value, Source) and agent.calibration is None:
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
        if name in ("allowed_arms", "restricts_arms"):
            raise ScmsimError(f"the loop fills in state.{name}, so state() must not. Rename yours.")
        numeric = isinstance(field, np.ndarray | np.generic) and field.dtype.kind in "biuf"
        if not (numeric or isinstance(field, int | float | None)):
            raise ScmsimError(
                f"state.{name} must be a number or a NumPy array of them, not {field!r}."
            )
        if isinstance(field, np.ndarray) and not field.ndim:
            raise ScmsimError(f"state.{name} has no axis. For one changing number, use shape (1,).")
    if sum(np.asarray(field).nbytes for field in fields.values()) > MOST_STATE_BYTES:
        raise ScmsimError(too_large)
    return dict(fields) or {"nothing": 0}  # Stored studies' fingerprints hold this entry.
