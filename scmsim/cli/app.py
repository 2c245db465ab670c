"""The commands and their options."""

import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scmsim.cli import audits, trials
from scmsim.cli.options import Json, Scenario, Settings, Threads

app = typer.Typer(
    help="Simulate structural causal models and causal bandits.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(trials.app)
app.add_typer(audits.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("scmsim"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"


@app.command("list")
def list_scenarios(json: Json = False) -> None:
    """Show the built-in scenarios and their parameters."""
    from scmsim.cli import simulate

    simulate.list_scenarios(json)


@app.command()
def run(
    scenario: Scenario,
    horizon: Annotated[int | None, Option(help="Trials in each repetition.")] = None,
    repetitions: int | None = None,
    seed: int | None = None,
    threads: Threads = None,
    out: Annotated[Path | None, Option(help="A folder to store into, and resume from.")] = None,
    settings: Settings = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B,C", help="A parameter's values. Several make a grid."),
    ] = None,
    delay: Annotated[int | None, Option(help="Trials until an outcome is known.")] = None,
    batch: Annotated[int | None, Option(help="Trials between an agent's updates.")] = None,
    stderr: Annotated[
        float | None, Option(help="Add repetitions until the standard error is this small.")
    ] = None,
    stderr_of: Annotated[str, Option(metavar="MEASURE", help="What --stderr is of.")] = "regret",
    max_repetitions: Annotated[int, Option(help="The most that --stderr may use.")] = 10**6,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    json: Json = False,
) -> None:
    """Run a scenario's regret study, or a sweep of them."""
    from scmsim.cli import studies

    sizes = {"horizon": horizon, "repetitions": repetitions, "seed": seed}
    sizes |= {"delay": delay, "batch": batch}
    target = None if stderr is None else {stderr_of: stderr}
    how = {"threads": threads, "out": out, "stderr": target, "max_repetitions": max_repetitions}
    studies.run(scenario, settings or [], sweep or [], sizes, how, scheduler, json)


@app.command()
def report(
    folder: Annotated[Path, Argument(help="The --out folder of a run.", metavar="FOLDER")],
    out: Annotated[Path | None, Option(help="By default report.html in that folder.")] = None,
    json: Json = False,
) -> None:
    """Print a stored study's results, and write its HTML report."""
    from scmsim.cli import studies

    studies.report(folder, out, json)


@app.command()
def sample(
    scenario: Annotated[
        str, Argument(help="A built-in name, a Python file or a BIF file.", metavar="SCENARIO")
    ],
    n: Annotated[int, Option("--n", "-n", help="The number of rows.")] = 1000,
    seed: int = 0,
    do: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="An intervention.")] = None,
    include_latent: Annotated[bool, Option("--include-latent")] = False,
    out: Annotated[
        Path | None, Option(help="A .csv or .parquet file. By default CSV on standard output.")
    ] = None,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Draw rows from a scenario's world."""
    from scmsim.cli import sampling

    sampling.sample(scenario, settings or [], do or [], n, seed, include_latent, out, json)


@app.command()
def replicate(
    scenario: Scenario,
    repetitions: Annotated[int | None, Option(help="By default the paper's.")] = None,
    seed: int = 0,
    threads: int | None = None,
    quick: Annotated[bool, Option("--quick", help="A smaller run, where there is one.")] = False,
    data: Annotated[str | None, Option(metavar="FILE", help="The paper's real data.")] = None,
    out: Annotated[
        Path | None, Option(help="The folder for any pictures. By default results/NAME.")
    ] = None,
    json: Json = False,
) -> None:
    """Print our figures beside a paper's."""
    from scmsim.cli import simulate

    given = {"repetitions": repetitions, "threads": threads, "quick": quick or None, "data": data}
    arguments = {name: value for name, value in given.items() if value is not None}
    simulate.replicate(scenario, {"seed": seed, **arguments}, out, json)
