"""`scmsim list`, `run` and `replicate`."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scmsim import Bandit, Study
from scmsim.cli.output import print_json, print_table
from scmsim.io.files import writable_folder, write_table
from scmsim.loader import Scenario, built_in_names

# Describing compares every actor with every class, which is not worth a wait before a run.
_MOST_ACTORS_DESCRIBED = 100


def list_scenarios(json: bool) -> None:
    listed = {}
    for name in built_in_names():
        module = Scenario(name).module
        parameters = inspect.signature(getattr(module, "study", None) or module.world).parameters
        defaults = {key: parameter.default for key, parameter in parameters.items()}
        listed[name] = {"description": str(module.__doc__).strip(), "parameters": defaults}
        if not json:
            settings = "".join(f"\n  --set {key}={value}" for key, value in defaults.items())
            print(f"{name}\n  {listed[name]['description']}{settings}\n")
    if json:
        print_json({"scenarios": listed})


def run(
    reference: str,
    settings: Sequence[str],
    sizes: Mapping[str, int | None],
    threads: int | None,
    out: Path | None,
    json: bool,
) -> None:
    scenario = Scenario(reference)
    plan = scenario.study(settings)
    chosen = {key: getattr(plan, key) if size is None else size for key, size in sizes.items()}
    study = Study(plan.bandit, plan.agents, **chosen)
    folder = writable_folder(out or Path("results", scenario.name))
    if not json:
        _describe(study.bandit)
    results = study.run(threads)
    summary = results.summary()
    if json:
        print_json(
            {"scenario": scenario.name, **chosen, "summary": summary, "notes": results.notes}
        )
    else:
        size = f"{study.horizon:,} trials, over {study.repetitions:,} repetitions"
        print_table(f"u-regret after {size}", summary)
        print(*(f"{note}\n\n" for note in results.notes), sep="", end="")
    for name, table in (("summary", summary.reset_index()), ("curves", results.curves)):
        write_table(table, folder / f"{name}.csv")
    results.plot(folder / "regret.png")
    print(f"Wrote summary.csv, curves.csv and regret.png to {folder}", file=sys.stderr)


def replicate(reference: str, arguments: Mapping[str, Any], out: Path | None, json: bool) -> None:
    scenario = Scenario(reference)
    folder = out or Path("results", scenario.name)
    writable_folder(folder if out else Path())
    found = scenario.call("replicate", dict, arguments)
    tables = {title: item for title, item in found.items() if isinstance(item, pd.DataFrame)}
    if json:
        print_json(tables)
    else:
        for title, table in tables.items():
            print_table(title, table)
    for name in sorted(found.keys() - tables.keys()):
        from scmsim.io.figures import saved

        saved(found[name], folder / f"{name}.png")
        print(f"Wrote {folder / name}.png", file=sys.stderr)


def _describe(bandit: Bandit) -> None:
    if 0 < len(bandit.intents) <= _MOST_ACTORS_DESCRIBED:
        print(
            "True intent classes", *(f"  {', '.join(names)}" for names in bandit.classes), sep="\n"
        )
        worth = bandit.describe()
        if len(worth):
            title = "\nThe best policy's mean outcome, and its u-regret per trial, given"
            print_table(title, worth if worth["stderr"].any() else worth.drop(columns="stderr"))
        sys.stdout.flush()
