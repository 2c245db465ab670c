"""The forms in which a study's parts are digested. They hold no private name of ours.

Users' folders hold digests of these classes' names and of their fields in order, so neither may
change. A new kind of part gets a new form.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from scmsim.bandit import Agent
from scmsim.bandit.checks import is_built_in
from scmsim.compiler.snapshot import Snapshot
from scmsim.equations import mechanism
from scmsim.model import domain


@dataclass
class Constant:
    value: Any
    parents: tuple[()] = ()


@dataclass
class Weights:
    parents: tuple[str, ...]
    weights: tuple[float, ...]
    intercept: float


@dataclass
class Rows:
    parents: tuple[str, ...]
    masses: Any


@dataclass
class Domain:
    kind: str
    values: tuple[Any, ...]


def of_variable(variable: mechanism.Mechanism) -> Any:
    terms = list(map(_of_term, variable.terms))
    return variable.family, terms, _of_domain(variable.labels), variable.generation


def of_agent(agent: Agent, initial_state: dict[str, Any]) -> Any:
    """A built-in agent counts by its name and settings, and a user's by its state and code."""
    if is_built_in(agent):
        settings = _settings(agent)
        del settings["calibration"]  # Prior data have a form of their own.
        return _name(agent), settings
    start, *steps = Snapshot().of((agent.start, agent.choose, agent.learn))
    return agent.bins, initial_state, start, steps


def _of_term(term: mechanism.Term) -> Any:
    if isinstance(term, mechanism.Constant):
        return Constant(term.value)
    if isinstance(term, mechanism.Weights):
        return Weights(term.parents, term.weights, term.intercept)
    if isinstance(term, mechanism.Rows):
        return Rows(term.parents, term.masses)
    return term.parents, term.call, _of_domain(term.values)


def _of_domain(values: domain.Domain | None) -> Domain | None:
    return None if values is None else Domain(values.kind, values.values)


def _name(agent: Any) -> str:
    name, version, _ = agent._stored_as
    return str(name if version == 1 else f"{name} {version}")


def _settings(agent: Any) -> dict[str, Any]:
    """Those that the instance holds. So a new setting is kept on the class unless it is given."""
    own = vars(agent)
    names = ["explore", "context", "bins", "calibration", *agent._stored_as.settings]
    names += [name for name in own if not name.startswith("_") and not callable(own[name])]
    settings = {name: own[name] for name in names if name in own}
    if "explore" in settings and is_built_in(rule := settings["explore"]):
        settings["explore"] = _class_called(_name(rule))()
        vars(settings["explore"]).update(_settings(rule))
    return settings


@cache
def _class_called(name: str) -> type:
    return type(name, (), {})
