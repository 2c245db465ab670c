"""The public signatures and the commands' options, as plain data."""

import dataclasses
import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

import typer

import scmsim
from scmsim.cli.app import app

MANUAL = Path(__file__).parents[2] / "docs/interface.md"
ROWS = re.findall(r"^\| (`scmsim.*) \| (.*) \|$", MANUAL.read_text(), re.M)
#: The names that the manual lists, by module.
LISTED = {
    module: set(re.findall(r"`(\w+)`", names))
    for modules, names in ROWS
    for module in re.findall(r"`(.+?)`", modules)
}


def signatures():
    found = {}
    for module, names in LISTED.items():
        for name in sorted(names):
            value = getattr(importlib.import_module(module), name)
            if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
                found[f"{module}.{name}"] = _parameters(value)
            if inspect.isclass(value):
                found |= _members(f"{module}.{name}", value)
    for name, result in _results().items():
        found |= _members(name, type(result))
        fields = dataclasses.fields(result) if dataclasses.is_dataclass(result) else ()
        attributes = [*(field.name for field in fields), *getattr(result, "__dict__", ())]
        found |= {f"{name}.{each}": [] for each in attributes if not each.startswith("_")}
    return found


def commands():
    group = typer.main.get_command(app)
    return {
        name: [
            ["argument" if p.opts == [p.name] else "option", *p.opts, p.required, repr(p.default)]
            for p in command.params
        ]
        for name, command in {"": group, **group.commands}.items()
    }


def _parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else _shown(p.default)]
        for p in inspect.signature(function).parameters.values()
        if not p.name.startswith("_")
    ]


def _shown(default):
    return re.sub(r" at 0x\w+", "", repr(default))


def _members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("scmsim")]
    found = {}
    for member in sorted({key for base in ours for key in vars(base) if key[0] != "_"}):
        value = getattr(kind, member)
        if inspect.isroutine(value) and not isinstance(value, cached_property):
            # Each built-in agent has the compiled functions of Agent, which are called by position.
            is_inherited = issubclass(kind, scmsim.Agent) and hasattr(scmsim.Agent, member)
            if kind is scmsim.Agent or not is_inherited:
                found[f"{name}.{member}"] = _parameters(value)
        elif not (issubclass(kind, scmsim.Agent) and kind is not scmsim.Agent):
            found[f"{name}.{member}"] = []
    return found


def _results():
    """One of each kind of object that the public functions return or hand over."""
    from released import programs

    bandit, (features, outcome, rx) = programs.ward(), programs.trial()
    study = scmsim.Study(bandit, {"ts": scmsim.agents.Thompson()}, 10, 2)
    table, roles = scmsim.trial.HIRCT(bandit, 200).sample(0), {"treatment": "X", "outcome": "Y"}
    analysis = scmsim.trial.analyze(table, intents=["P1", "P2"], **roles)
    audit = scmsim.attacks.audit(features.assign(X=rx, Y=outcome), progress=False, **roles)
    recommender = scmsim.Recommender(scmsim.agents.Thompson(), arms=[0, 1])
    return {
        "a bandit": bandit,
        "a study": study,
        "a study's results": study.run(),
        "a sweep's results": scmsim.Sweep(lambda n: study, {"n": [1]}).run(),
        "a trace": study.trace(0),
        "an analysis": analysis,
        "an analysis's policy": analysis.policy,
        "an analysis's test": analysis.confounding,
        "classes": scmsim.trial.find_classes(table[["P1", "P2"]]),
        "power": scmsim.trial.power(bandit, 20, repetitions=2),
        "an audit": audit,
        "an audit's subgroup": audit.subgroup,
        "a recommender": recommender,
        "advice": recommender.recommend(),
        "a replay": scmsim.replay_log(table, study.agents, repetitions=200, **roles),
    }
