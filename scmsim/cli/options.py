"""Options that several commands share."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scmsim.errors import ScmsimError

Scenario = Annotated[str, Argument(help="A built-in name, or a Python file.", metavar="SCENARIO")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter of the scenario.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Threads = Annotated[int | None, Option(help="By default one a core. It changes no result.")]

File = Annotated[str, Argument(help="A CSV, TSV, Excel or Parquet file.", metavar="FILE")]
Treatment = Annotated[str, Option(metavar="COLUMN", help="The randomly assigned arm.")]
Outcome = Annotated[str, Option(metavar="COLUMN", help="The outcome.")]
Good = Annotated[
    str | None, Option(metavar="VALUE", help="The good outcome's value, or higher or lower.")
]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="The decimal mark, where the file leaves it open.")
]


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
