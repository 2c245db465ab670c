"""`scmsim list` and `replicate`."""

import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from scmsim.cli.output import print_json, print_table
from scmsim.io.files import writable_folder
from scmsim.loader import Scenario, built_in_names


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
