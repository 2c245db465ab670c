"""A recommender's file: JSON that holds what it was told, and none of the agent's arrays.

Loading plays the events again, so a file outlives any change to an agent's insides.
"""

import dataclasses
import inspect
import json
from typing import Any

import numpy as np

import scmsim
from scmsim.bandit.agent import Agent, settings_of
from scmsim.errors import ScmsimError, require_known
from scmsim.live.evidence import Evidence
from scmsim.live.setting import Setting, Variable

FORMAT, VERSION = "scmsim recommender", 3


@dataclasses.dataclass
class Journal:
    """An event is a recommendation, which has "intents", or else an outcome."""

    setting: Setting
    evidence: Evidence
    horizon: int
    seed: int
    events: list[dict[str, Any]]


def encoded(agent: dict[str, Any], journal: Journal) -> bytes:
    trial = {
        name: np.where(np.isnan(values), np.array(None), values).tolist()
        for name, values in vars(journal.evidence).items()
    }
    document = {
        "format": FORMAT,
        "version": VERSION,
        "agent": agent,
        "horizon": journal.horizon,
        "seed": journal.seed,
        "setting": dataclasses.asdict(journal.setting),
        "trial": trial if len(journal.evidence.arm) else None,
        "events": journal.events,
    }
    return json.dumps(document, allow_nan=False, default=np.generic.item).encode()


def decoded(content: bytes) -> tuple[dict[str, Any], Journal]:
    """Raises KeyError, TypeError or ValueError if the file is not whole."""
    document = json.loads(content)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ScmsimError("It is not a saved recommender.")
    if document["version"] > VERSION:
        raise ScmsimError(f"It is of format version {document['version']}. Upgrade scmsim.")
    described = document["setting"]
    setting = Setting(**described | {"context": [Variable(**v) for v in described["context"]]})
    evidence = Evidence.none(setting)
    if document["trial"] is not None:
        evidence = Evidence(**{k: np.array(v, float) for k, v in document["trial"].items()})
        _check(evidence, setting)
    sizes = document["horizon"], document["seed"]
    return document["agent"], Journal(setting, evidence, *sizes, document["events"])


def _check(evidence: Evidence, setting: Setting) -> None:
    """Compiled code would read past its arrays on numbers that do not fit."""
    patients, arms = len(evidence.arm), len(setting.arms)
    codes = [
        (evidence.arm, 0, arms),
        (evidence.asked, 0, patients),
        (evidence.intents, -1, arms),
        (evidence.class_intents, -1, arms),
    ]
    if (
        evidence.context.shape != (patients, len(setting.context))
        or evidence.intents.shape != (len(evidence.asked), len(setting.actors))
        or (evidence.reward.shape, len(evidence.class_intents)) != ((patients,), patients)
        or not np.isfinite(evidence.reward).all()
        or (setting.outcomes is not None and not np.isin(evidence.reward, (0, 1)).all())
        or not all(((least <= code) & (code < end)).all() for code, least, end in codes)
        or any(
            variable.labels is not None and ((column < 0) | (column >= len(variable.labels))).any()
            for variable, column in zip(setting.context, evidence.context.T, strict=True)
        )
    ):
        raise ValueError("its trial does not fit its setting")


def described(agent: Agent) -> dict[str, Any]:
    """A built-in agent's name and settings. Of a user's own, only the name."""
    kind = type(agent)
    if getattr(scmsim.agents, kind.__name__, None) is not kind:
        return {"name": kind.__name__, "settings": None}
    names = set(inspect.signature(kind).parameters)
    names |= {"context", "bins"} if "settings" in names else set()
    settings = {
        name: described(value) if isinstance(value, Agent) else value
        for name, value in settings_of(agent).items()
        if name in names
    }
    return {"name": kind.__name__, "settings": settings}


def revived(description: dict[str, Any]) -> Agent:
    name, settings = description["name"], description["settings"]
    if settings is None:
        raise ScmsimError(f"It holds no code. Pass your own agent, as in agent={name}().")
    require_known(name, vars(scmsim.agents)["__all__"], "built-in agent")
    values = {key: revived(v) if isinstance(v, dict) else v for key, v in settings.items()}
    agent: Agent = getattr(scmsim.agents, name)(**values)
    return agent
