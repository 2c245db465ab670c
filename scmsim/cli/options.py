"""Options that several commands share."""

import csv
import inspect
from collections.abc import Callable, Iterable, Mapping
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


Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The file's, if it is not Unicode or Windows-1252.")
]


def _of_design(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Design")


Patient = Annotated[str | None, _of_design("COLUMN", "What identifies a patient.")]
_DESIGN = {
    "good": Good,
    "reference": Annotated[
        str | None, _of_design("ARM", "The arm that the others are compared with.")
    ],
    "strata": Annotated[
        str | None, _of_design("A,B", "The columns within which arms were randomised.")
    ],
    "periods": Annotated[int | None, _of_design("N", "Compare within so many runs of rows.")],
    "cluster": Annotated[
        str | None, _of_design("COLUMN", "The groups that were randomised whole.")
    ],
    "patient": Patient,
    "propensity": Annotated[
        str | None, _of_design("COLUMN", "The chance of the arm that a row got.")
    ],
    "confounders": Annotated[
        str | None, _of_design("A,B", "What set the arm, if it was not chance.")
    ],
    "trim": Annotated[float | None, _of_design("CHANCE", "The least chance of any arm to keep.")],
    "weights": Annotated[str | None, _of_design("COLUMN", "How many patients each row counts.")],
    "time": Annotated[str | None, _of_design("COLUMN", "Follow-up. The outcome marks the event.")],
    "entry": Annotated[str | None, _of_design("COLUMN", "The time at which follow-up began.")],
    "at": Annotated[float | None, _of_design("TIME", "The time by which risks are compared.")],
    "event": Annotated[str | None, _of_design("VALUES", "The outcome's values for the event.")],
    "censored": Annotated[str | None, _of_design("VALUES", "Those that only end follow-up.")],
    "dropout": Annotated[str | None, _of_design("random", "Outcomes are missing at random.")],
    "missing": Annotated[list[str] | None, _of_design("[COLUMN=]CODES", "Codes such as 999.")],
    "exclude": Annotated[str | None, _of_design("A,B", "Columns recorded after treatment.")],
    "features": Annotated[str | None, _of_design("A,B", "Columns recorded before treatment.")],
    "decimal": Decimal,
    "encoding": Encoding,
}


def with_design(command: Callable[..., None]) -> Callable[..., None]:
    """Gives it an option for each argument of the design, in place of its `**given`."""
    signature, only = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
    *own, _ = signature.parameters.values()
    more = [
        inspect.Parameter(name, only, default=None, annotation=k) for name, k in _DESIGN.items()
    ]
    command.__signature__ = signature.replace(parameters=[*own, *more])  # type: ignore[attr-defined]
    command.__annotations__ |= _DESIGN
    return command


def design_in(given: Mapping[str, Any], outcome: str) -> dict[str, Any]:
    """The design's arguments, from the command's options."""
    design: dict[str, Any] = {name: [] if value == "" else value for name, value in given.items()}
    for name in ("strata", "confounders", "features", "exclude"):
        design[name] = names_in(given[name])
    missing: dict[str, list[str]] = {}
    for column, _, codes in (text.rpartition("=") for text in given["missing"] or ()):
        missing.setdefault(column or outcome, []).extend(names_in(codes) or ())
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
