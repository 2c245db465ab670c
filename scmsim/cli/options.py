"""Options that several commands share."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from scmsim.errors import ScmsimError

Scenario = Annotated[str, Argument(help="A built-in name, or a Python file.", metavar="SCENARIO")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter of the scenario.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Threads = Annotated[int | None, Option(help="By default one a core. It changes no result.")]

File = Annotated[
    str, Argument(help="A CSV, Excel, Parquet, Stata, SPSS or SAS file.", metavar="FILE")
]
Treatment = Annotated[str, Option(metavar="COLUMN", help="The assigned arm.")]
Outcome = Annotated[str, Option(metavar="COLUMN", help="The outcome.")]
Good = Annotated[
    str | None, Option(metavar="VALUES", help="The good outcome's values, or higher or lower.")
]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="The decimal mark, where the file leaves it open.")
]


def _of_design(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Design")


Reference = Annotated[str | None, _of_design("ARM", "The arm that the others are compared with.")]
Strata = Annotated[str, _of_design("A,B", "The columns within which arms were randomised.")]
Cluster = Annotated[str | None, _of_design("COLUMN", "The groups that were randomised whole.")]
Patient = Annotated[str | None, _of_design("COLUMN", "What identifies a patient.")]
Propensity = Annotated[str | None, _of_design("COLUMN", "The chance of the arm that a row got.")]
Confounders = Annotated[str, _of_design("A,B", "What set the arm, in an observational table.")]
Time = Annotated[str | None, _of_design("COLUMN", "Follow-up. The outcome then marks the event.")]
At = Annotated[float | None, _of_design("TIME", "The time by which risks are compared.")]
Event = Annotated[str | None, _of_design("VALUES", "The outcome's values that mark the event.")]
Missing = Annotated[
    list[str] | None, _of_design("[COLUMN=]CODES", "Codes for a missing value, such as 999.")
]
Exclude = Annotated[str, _of_design("A,B", "The columns that were recorded after treatment.")]


def design_in(given: Mapping[str, Any]) -> dict[str, Any]:
    """The design's arguments, from those of a command."""
    design = {
        name: given[name]
        for name in ("reference", "cluster", "patient", "propensity", "time", "at", "event")
    }
    design |= {name: names_in(given[name]) for name in ("strata", "confounders", "exclude")}
    missing: dict[str, list[str]] = {}
    for column, _, codes in (text.rpartition("=") for text in given["missing"] or ()):
        missing.setdefault(column or given["outcome"], []).extend(names_in(codes) or ())
    return design | {"missing": missing or None}


def names_in(text: str | None) -> list[str] | None:
    """Names between commas. One that holds a comma is put in double quotes."""
    if text is None:
        return None
    return [
        name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()
    ]


def numbers_in(text: str, option: str) -> list[int]:
    parts = names_in(text) or []
    if not all(part.isdecimal() and not part.startswith("0") for part in parts):
        raise ScmsimError(f"{option} takes whole numbers such as 100,1000, not {text!r}.")
    return list(map(int, parts))


def refuse_to_overwrite(output: Path | None, inputs: Iterable[str]) -> None:
    if output and output.resolve() in (Path(name).resolve() for name in inputs):
        raise ScmsimError(f"{output} is an input, and would be overwritten. Choose another name.")
