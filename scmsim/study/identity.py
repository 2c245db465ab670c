"""Fingerprints of a study, piece by piece, so that a change can be named."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from scmsim.bandit import Bandit
from scmsim.bandit.player import Player
from scmsim.engine.fingerprint import content_digest
from scmsim.engine.functions import Function
from scmsim.engine.mechanism import Mechanism
from scmsim.errors import listing
from scmsim.study.record import Record


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("scmsim", "numba", "numpy", "scipy")}
    return {"python": platform.python_version(), **libraries}


def fingerprints(bandit: Bandit, players: list[Player]) -> dict[str, str]:
    found = _of_bandit(bandit)
    for player in players:
        source = player.source and (_of_bandit(player.source.bandit), player.source._identity())
        found[f"the agent {player.name!r}"] = content_digest((player.identity(), source))
    return found


def changes(stored: Record, new: Record) -> list[str]:
    """What makes the two studies' results unfit to mix."""
    sizes = ("seed", "horizon", "delay", "batch")
    found = [
        f"{name} was {getattr(stored, name)} and is {getattr(new, name)}"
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


def _of_bandit(bandit: Bandit) -> dict[str, str]:
    outcome = bandit._outcome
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
    mechanisms = bandit.world._world.mechanisms
    return {f"the bandit's {role}": content_digest(value) for role, value in roles.items()} | {
        f"the variable {name!r}": content_digest(_content(mechanism))
        for name, mechanism in sorted(mechanisms.items())
    }


def _content(mechanism: Mechanism) -> Any:
    terms = [
        (term.parents, term.call, term.values) if isinstance(term, Function) else term
        for term in mechanism.terms
    ]
    return mechanism.family, terms, mechanism.labels, mechanism.generation
