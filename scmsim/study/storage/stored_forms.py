"""The forms in which a study's parts are digested. They hold no private name of ours.

Users' folders hold digests of the names and the order of fields written here, so neither may
change. A new kind of part gets a new form.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from scmsim.bandit import Agent
from scmsim.bandit.agent import settings_of
from scmsim.bandit.checks import hook_of, is_built_in
from scmsim.compiler.fingerprint import python_digest
from scmsim.compiler.snapshot import Snapshot
from scmsim.engine.families import FAMILIES
from scmsim.equations.mechanism import Constant, Mechanism, Probabilities, Term, Vectorised, Weights
from scmsim.model.domain import Domain


def of_variable(variable: Mechanism) -> Any:
    terms = list(map(_of_term, variable.terms))
    form = variable.family, terms, _of_domain(variable.labels), variable.generation
    # These count only where they are used, so that the fingerprints of format 1 still match.
    more: dict[str, Any] = {name: fixed.value for name, fixed in variable.fixed.items()}
    if variable.is_measured:
        more["it is measured"] = True
    if variable.every != 1:
        more["the units that share it"] = variable.every
    if variable.natural:
        more["its natural value"] = of_variable(variable.natural)
    if variable.arithmetic and variable.arithmetic.name not in FAMILIES:
        more["its law"] = variable.arithmetic.name, _some_quantiles(variable)
    return (form, more) if more else form


def _some_quantiles(variable: Mechanism) -> list[str]:
    """A user's own SciPy distribution is known by them. Any valid parameters would do."""
    assert variable.arithmetic
    values = [term.value if isinstance(term, Constant) else 1 for term in variable.terms]
    noise = np.linspace(0.01, 0.99, 33)
    with np.errstate(all="ignore"):
        found = variable.arithmetic.value(noise, *(np.full(33, v, float) for v in values))
    return [f"{quantile:.7g}" for quantile in found]


def of_agent(agent: Agent, initial_state: dict[str, Any], observes: bool) -> Any:
    """A built-in agent counts by its name and settings, and a user's by its state and code."""
    if is_built_in(agent):
        settings = _settings(agent)
        del settings["calibration"]  # Prior data have a form of their own.
        return type(agent).__name__, settings
    start, *steps = Snapshot().of((agent.start, agent.choose, agent.learn))
    # These count only where they are used, so that the fingerprints of format 1 still match.
    state = {k: v for k, v in initial_state.items() if k != "index_caps" or np.isfinite(v).any()}
    hooks = [hook_of(agent, "learn_after") if observes else None, hook_of(agent, "recommend")]
    more = [python_digest(getattr(hook, "__func__", hook)) for hook in hooks if hook]
    return agent.bins, state, start, steps + more


def _of_term(term: Term) -> Any:
    if isinstance(term, Constant):
        return _record("Constant", term.value, ())
    if isinstance(term, Weights):
        return _record(
            "Logistic" if term.logistic else "Weights", term.parents, term.weights, term.intercept
        )
    if isinstance(term, Vectorised):
        return _record("Vectorised", term.parents, python_digest(term.function))
    if isinstance(term, Probabilities):
        return _record("Rows", term.parents, term.masses)
    return term.parents, term.call, _of_domain(term.values)


def _of_domain(domain: Domain | None) -> Any:
    return domain and _record("Domain", domain.kind, domain.values)


def _record(name: str, *fields: Any) -> Any:
    return _class_called(name, len(fields))(*fields)


def _settings(agent: Agent) -> dict[str, Any]:
    settings = settings_of(agent)
    for name, rule in settings.items():
        if isinstance(rule, Agent):
            settings[name] = _class_called(type(rule).__name__)()
            vars(settings[name]).update(_settings(rule))
    return settings


@cache
def _class_called(name: str, fields: int = 0) -> Any:
    """A digest holds a class's name, but not those of a dataclass's fields."""
    kind = type(name, (), {"__annotations__": {f"field{i}": Any for i in range(fields)}})
    return dataclass(kind) if fields else kind
