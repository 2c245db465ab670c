"""Fingerprints of a study, piece by piece, so that a change can be named."""

import copy
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

from scmsim.bandit import Agent, Bandit, decisions_of, nodes_of
from scmsim.bandit.arms import labels_of
from scmsim.bandit.decisions.nodes import Decisions
from scmsim.compiler.fingerprint import content_digest, python_digest
from scmsim.equations.mechanism import Mechanism
from scmsim.equations.world import World, Worlds
from scmsim.errors import listing
from scmsim.inference.regimes.regime import Regime
from scmsim.play.decisions.player import DecisionPlayer
from scmsim.play.player import Player
from scmsim.study.endings import StoppingPlan
from scmsim.study.record import Record
from scmsim.study.storage import stored_forms

_CODE = re.compile(r"the (variable|function|agent|measure|estimator|stopping rule)")


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("scmsim", "numba", "numpy", "scipy")}
    return {"python": platform.python_version(), **libraries}


def identity_of(
    bandit: Bandit,
    agents: Mapping[str, Agent],
    players: Sequence[Player | DecisionPlayer],
    plan: StoppingPlan,
) -> dict[str, str]:
    """A digest for each variable, role and agent, under the words that an error would use."""
    digests = digests_of_bandit(bandit)
    if plan.stop:
        digests["the stopping rule"] = python_digest((plan.looks, plan.stop))
    digests |= {f"the measure {name!r}": python_digest(f) for name, f in plan.measures.items()}
    for player in players:
        source = player.source
        prior = (digests_of_bandit(source.bandit), source.identity()) if source else None
        if player.design:
            digest = python_digest((player.variables, player.design))
        elif player.compiled:
            state = player.compiled.own_fields
            form = stored_forms.of_agent(
                _followed(bandit, agents[player.name]), state, bool(bandit.observes)
            )
            digest = content_digest(((player.variables, form), prior))
        else:
            digest = python_digest((player.variables, player.agent))
        digests[f"the agent {player.name!r}"] = digest
    return digests


def changes(stored: Record, new: Record) -> list[str]:
    """What makes the two studies' results unfit to mix."""
    sizes = ("seed", "horizon", "delay", "batch")
    found = [
        f"{'n' if new.estimand and name == 'horizon' else name} was "
        f"{getattr(stored, name)} and is {getattr(new, name)}"
        for name in sizes
        if getattr(stored, name) != getattr(new, name)
    ]
    before, after = stored.fingerprint, new.fingerprint
    for piece in before | after:
        if before.get(piece) != after.get(piece):
            fate = "is new" if piece not in before else "differs" if piece in after else "is gone"
            found.append(f"{piece} {fate}")
    if stored.agents != new.agents and sorted(stored.agents) == sorted(new.agents):
        found.append(f"the agents were in the order {listing(stored.agents)}")
    causes = [
        f"{name} was {value} and is {new.settings.get(name, 'not set')}"
        for name, value in (dict.fromkeys(new.settings, "not set") | stored.settings).items()
        if new.settings.get(name, "not set") != value
    ]
    if stored.versions["python"].split(".")[:2] != new.versions["python"].split(".")[:2]:
        causes.append(f"Python was {stored.versions['python']}, whose functions read differently")
    return found and [*causes, *found]


def may_be_the_same(stored: Record, new: Record) -> bool:
    """Whether the fingerprints differ only in code, which another release may digest otherwise."""
    shared = stored.fingerprint.keys() & new.fingerprint.keys()
    code = {part: new.fingerprint[part] for part in shared if _CODE.match(part)}
    other_release = stored.versions["scmsim"] != new.versions["scmsim"]
    return other_release and not changes(
        replace(stored, fingerprint=stored.fingerprint | code), new
    )


def digests_of_bandit(bandit: Bandit) -> dict[str, str]:
    own = decisions_of(bandit) or nodes_of(bandit)
    outcome = own.outcome
    roles = {
        "treatment": bandit.treatment,
        "outcome": (bandit.outcome, outcome.meaning),
        "list of arms": bandit.arms,
        "list of intents": bandit.intents,
        "context": bandit.context,
        "state": sorted(bandit.state),
        "yardstick": bandit.yardstick,
    }
    if outcome.declared:
        roles["bounds"] = outcome.declared
    if bandit.observes:
        roles["list of observed variables"] = bandit.observes
    if isinstance(own, Decisions):
        mechanisms = own.world.mechanisms
        roles["list of decisions"] = list((bandit.decisions or {}).items())
        roles["given regime"] = _of_rules(own.world, own.given_rules)
    else:
        mechanisms = own.ruled_world.mechanisms
    # Other arms are known by their values alone.
    if (
        bandit.interventions
        and not isinstance(bandit.treatment, str)
        and bandit.arms != labels_of(bandit.interventions)
    ):
        roles["interventions"] = [_of_rules(own.world, arm) for arm in bandit.interventions]
    return {f"the bandit's {role}": content_digest(value) for role, value in roles.items()} | {
        f"the variable {name!r}": digest_of_variable(mechanism)
        for name, mechanism in sorted(mechanisms.items())
    }


def _of_rules(world: World, rules: Mapping[str, Any]) -> list[tuple[str, str]]:
    changed = world.intervened(rules).mechanisms
    return [
        (name, digest_of_variable(changed[name])) for name in sorted(Worlds(world).changes(rules))
    ]


def _followed(bandit: Bandit, agent: Agent) -> Agent:
    """Rules to follow count by their equations."""
    own, rules = decisions_of(bandit), getattr(agent, "actor", None)
    rules = rules.rules if isinstance(rules, Regime) else rules
    if own and agent.follows and isinstance(rules, Mapping):
        agent = copy.copy(agent)
        vars(agent)["actor"] = _of_rules(own.world, rules)
    return agent


def digest_of_variable(mechanism: Mechanism) -> str:
    return content_digest(stored_forms.of_variable(mechanism))
