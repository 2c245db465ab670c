"""`scmsim audit`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from scmsim.cli import options
from scmsim.cli.options import File, Json, Outcome, Treatment, names_in

app = typer.Typer()


@app.command()
@options.with_design
def audit(
    file: File,
    treatment: Treatment,
    outcome: Outcome,
    arms: Annotated[str | None, Option(metavar="TREATED,CONTROL", help="Two of the arms.")] = None,
    subgroups: Annotated[str, Option(metavar="A,B,C", help="Prespecified subgroups.")] = "",
    errors: Annotated[
        str | None,
        Option(metavar="FILE", help="Measurement errors. By default a guess is written."),
    ] = None,
    threshold: Annotated[float | None, Option(help="Treat if the effect is above it.")] = None,
    cost_of_treating: Annotated[float | None, Option(help="Of treating one patient.")] = None,
    cost_of_not_treating: Annotated[
        float | None, Option(help="Of one bad outcome, or one unit, that treating would avoid.")
    ] = None,
    model: Annotated[str, Option(help="sparse, or the paper's net: paper.")] = "sparse",
    out: Annotated[Path | None, Option(help="A folder. By default results/NAME.")] = None,
    seed: int = 0,
    json: Json = False,
    **given: Any,
) -> None:
    """Estimate a trial's effect, who benefits, and whose decision an error could change."""
    design = options.design_in(given, outcome)
    from scmsim import attacks
    from scmsim.auditing.audit import as_document, require_room
    from scmsim.cli.output import print_json
    from scmsim.io.files import writable_folder

    folder = out or Path("results", Path(file).stem)
    table, report, guess = (folder / name for name in ("patients.csv", "report.html", "errors.csv"))
    writable_folder(next(each for each in (folder, *folder.parents) if each.exists()))
    found = attacks.audit(
        file,
        treatment=treatment,
        outcome=outcome,
        arms=names_in(arms),
        subgroups=names_in(subgroups) or (),
        **design,
        errors=errors,
        threshold=threshold,
        cost_of_treating=cost_of_treating,
        cost_of_not_treating=cost_of_not_treating,
        model=model,  # type: ignore[arg-type]
        seed=seed,
    )
    require_room(found, [table, report])
    found.write_patients(table)
    found.report(report)
    if json:
        print_json(as_document(found))
        print(*found.notes, sep="\n", file=sys.stderr)
    else:
        print(f"{found}\n")
    print(f"Wrote {table} and {report}", file=sys.stderr)
    if "decision" not in found.patients:
        return
    if errors is None and guess.exists():
        print(f"{guess} was left as it is, and not used. Pass it with --errors.", file=sys.stderr)
    elif errors is None:
        found.write_starting_errors(guess)
        print(f"Wrote {guess}. Correct it, and pass it with --errors.", file=sys.stderr)
