"""`scmsim audit`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from scmsim.cli import options
from scmsim.cli.options import Decimal, File, Good, Json, Outcome, Treatment, names_in

app = typer.Typer()


@app.command()
def audit(
    file: File,
    treatment: Treatment,
    outcome: Outcome,
    good: Good = None,
    arms: Annotated[str | None, Option(metavar="TREATED,CONTROL", help="Two of the arms.")] = None,
    features: Annotated[str | None, Option(metavar="A,B,C", help="Use only these columns.")] = None,
    reference: options.Reference = None,
    strata: options.Strata = "",
    cluster: options.Cluster = None,
    patient: options.Patient = None,
    propensity: options.Propensity = None,
    confounders: options.Confounders = "",
    time: options.Time = None,
    at: options.At = None,
    event: options.Event = None,
    missing: options.Missing = None,
    exclude: options.Exclude = "",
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
    decimal: Decimal = None,
    seed: int = 0,
    json: Json = False,
) -> None:
    """Estimate a trial's effect, who benefits, and whose decision an error could change."""
    design = options.design_in(locals())
    from scmsim import attacks
    from scmsim.cli.output import print_json
    from scmsim.io.files import writable_folder

    folder = out or Path("results", Path(file).stem)
    table, report, guess = (folder / name for name in ("patients.csv", "report.html", "errors.csv"))
    options.refuse_to_overwrite(table, [file, errors or file])
    writable_folder(folder if out else Path())
    found = attacks.audit(
        file,
        treatment=treatment,
        outcome=outcome,
        good=good,
        arms=names_in(arms),
        features=names_in(features),
        subgroups=names_in(subgroups) or (),
        **design,
        errors=errors,
        threshold=threshold,
        cost_of_treating=cost_of_treating,
        cost_of_not_treating=cost_of_not_treating,
        model=model,  # type: ignore[arg-type]
        decimal=decimal,
        seed=seed,
    )
    found.write_patients(table)
    found.report(report)
    if json:
        print_json(_document(found))
        print(*found.notes, sep="\n", file=sys.stderr)
    else:
        print(f"{found}\n")
    print(f"Wrote {table} and {report}", file=sys.stderr)
    if not found._was_searched:
        return
    if errors is None and guess.exists():
        print(f"{guess} was left as it is, and not used. Pass it with --errors.", file=sys.stderr)
    elif errors is None:
        found.write_starting_errors(guess)
        print(f"Wrote {guess}. Correct it, and pass it with --errors.", file=sys.stderr)


def _document(found: Any) -> dict[str, Any]:
    subgroup, counts = found.subgroup, Counter(found.patients.get("status", ()))
    control, *others = found._trial.arms
    intervals = {
        name: getattr(subgroup, name)._asdict() for name in ("inside", "outside", "difference")
    }
    return {
        "rows": len(found.patients),
        "arms": {"treated": others[0] if len(others) == 1 else others, "control": control},
        "doubts": found.doubts,
        "assumptions": found.assumptions,
        "by_arm": found.arms,
        "contrasts": found.contrasts.reset_index().to_dict("records"),
        "subgroups": found.subgroups.to_dict("records"),
        "estimates": found.estimates,
        "overlap": found.overlap,
        "balance": found.balance,
        "supported": sum(found.patients.get("supported", ())),
        "good": found._trial.outcomes.meaning,
        "average_effect": found.average_effect._asdict(),
        "variation": {"p_value": found.variation_p_value},
        "features": found.features,
        "subgroup": {"rule": subgroup.rule, "held_out": subgroup.held_out, **intervals},
        "threshold": found.threshold,
        "patients": {name: counts.get(name, 0) for name in ("certified", "flagged", "undecided")},
        "errors": found.errors,
        "left_out": {"rows": found._trial.left_out, "columns": found.left_out},
        "notes": found.notes,
    }
