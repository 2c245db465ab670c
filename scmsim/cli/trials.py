"""`scmsim analyze`, `classes`, `charts` and `power`, with their options."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from scmsim.cli import options
from scmsim.cli.options import File, Json, Outcome, Treatment, names_in, numbers_in
from scmsim.errors import ScmsimError

app = typer.Typer()

Intents = Annotated[str | None, Option(metavar="A,B,C", help="The actors' columns.")]
Long = Annotated[
    str | None, Option(metavar="ACTOR,INTENT", help="The columns of a table with a row an answer.")
]
ArmNames = Annotated[
    list[str] | None,
    Option(
        "--arm-name", metavar="WORD=ARM", help="An actor's word for an arm. WORD= is no answer."
    ),
]
Tolerance = Annotated[float | None, Option(help="Use the paper's rule for classes, with this τ.")]
_SHOW = Option(metavar="A,B,C", help="The columns that actors see, all from before randomisation.")


@app.command()
@options.with_design
def analyze(
    file: File,
    treatment: Treatment,
    outcome: Outcome,
    intents: Intents = None,
    covariates: Annotated[str, Option(metavar="A,B,C", help="What the test adjusts for.")] = "",
    answers: Annotated[
        list[str] | None, Option(metavar="PATH", help="A table of intents, or a folder of them.")
    ] = None,
    long: Long = None,
    arm_names: ArmNames = None,
    tolerance: Tolerance = None,
    report: Annotated[Path | None, Option(help="Write an HTML report here.")] = None,
    questionnaire: Annotated[
        Path | None, Option(help="Write a questionnaire for new actors here. Needs --show.")
    ] = None,
    show: Annotated[str, _SHOW] = "",
    questions: Annotated[int, Option(help="The questionnaire's size.")] = 20,
    match: Annotated[
        list[str] | None, Option(metavar="PATH", help="Filled-in questionnaires, to match.")
    ] = None,
    seed: int = 0,
    json: Json = False,
    **given: Any,
) -> None:
    """Find what actors' intents reveal about a randomised trial."""
    design = options.design_in(given, outcome)
    from scmsim import trial
    from scmsim.cli.output import print_json, print_table
    from scmsim.io.sections import require_html
    from scmsim.trial.analysis.report import data_notes

    options.refuse_to_overwrite(report, [file, *(answers or ()), *(match or ())])
    if report:
        require_html(report)
    columns, words = names_in(long), _arm_names(arm_names)
    found = trial.analyze(
        file,
        treatment=treatment,
        outcome=outcome,
        intents=names_in(intents),
        covariates=names_in(covariates) or (),
        answers=answers,
        **design,
        long=columns if answers or not match else None,
        arm_names=words,
        tolerance=tolerance,
        seed=seed,
    )
    matches = found.match(match, long=columns, arm_names=words) if match else None
    if questionnaire:
        found.questionnaire(questionnaire, show=names_in(show) or (), size=questions)
    if report:
        found.report(report)
    if json:
        print_json(_document(found) | ({} if matches is None else {"matches": matches}))
        print(*data_notes(found), sep="\n", file=sys.stderr)
    else:
        print(f"{found}\n")
        if matches is not None:
            print_table("New actors\n----------", matches)
    for path in filter(None, (questionnaire, report)):
        print(f"Wrote {path}", file=sys.stderr)


@app.command()
def classes(
    file: File,
    intents: Intents = None,
    patient: options.Patient = None,
    long: Long = None,
    arm_names: ArmNames = None,
    tolerance: Tolerance = None,
    encoding: options.Encoding = None,
    json: Json = False,
) -> None:
    """Group actors by their ratings alone."""
    from scmsim import trial
    from scmsim.cli.output import print_json

    found = trial.find_classes(
        file,
        names_in(intents),
        patient=patient,
        long=names_in(long),
        arm_names=_arm_names(arm_names),
        tolerance=tolerance,
        encoding=encoding,
    )
    if json:
        print_json(vars(found))
    else:
        print(found)


@app.command()
def charts(
    file: File,
    treatment: Treatment,
    outcome: Outcome,
    patient: Annotated[str, Option(metavar="COLUMN", help="What identifies a patient.")],
    show: Annotated[str, _SHOW],
    actors: Annotated[str, Option(metavar="A,B,C", help="Each of them gets a file.")],
    out: Annotated[Path, Option(help="The folder for the files.")] = Path("charts"),
    excel: Annotated[bool, Option("--excel", help="Write .xlsx in place of .csv.")] = False,
    encoding: options.Encoding = None,
    seed: Annotated[int | None, Option(help="Of the rows' order. By default a fresh one.")] = None,
    json: Json = False,
) -> None:
    """Write blinded charts on which actors state their intents."""
    from scmsim import trial
    from scmsim.cli.output import print_json

    paths = trial.charts(
        file,
        treatment=treatment,
        outcome=outcome,
        patient=patient,
        show=names_in(show) or (),
        actors=names_in(actors) or (),
        out=out,
        excel=excel,
        encoding=encoding,
        seed=seed,
    )
    if json:
        print_json({"files": list(map(str, paths))})
    print(*(f"Wrote {path}" for path in paths), sep="\n", file=sys.stderr)


@app.command()
def power(
    scenario: options.Scenario,
    patients: Annotated[str, Option(metavar="N,N")] = "100,200,500,1000,2000",
    actors: Annotated[
        str | None, Option(metavar="N,N", help="Sizes of panel. By default all the actors.")
    ] = None,
    repetitions: Annotated[int, Option(help="Simulated trials for each row.")] = 500,
    alpha: float = 0.05,
    strata: Annotated[str, Option(metavar="A,B", help="Variables to randomise within.")] = "",
    cluster: Annotated[
        str, Option(metavar="A,B", help="Variables that the patients of a cluster share.")
    ] = "",
    clusters: Annotated[
        int | None, Option(help="How many clusters. By default one for each value of those.")
    ] = None,
    seed: int = 0,
    out: Annotated[
        Path | None,
        Option(help="The folder for the table and plot. By default results/NAME-power."),
    ] = None,
    settings: options.Settings = None,
    json: Json = False,
) -> None:
    """Plan an HI-RCT in a scenario's world."""
    from scmsim import trial
    from scmsim.cli.output import print_json, print_table
    from scmsim.io.files import writable_folder, write_table
    from scmsim.loader import Scenario

    source = Scenario(scenario)
    sizes = numbers_in(patients, "--patients")
    panels = numbers_in(actors, "--actors") if actors else None
    bandit = source.study(settings or []).bandit_of(0)
    folder = writable_folder(out or Path("results", f"{source.name}-power"))
    found = trial.power(
        bandit,
        sizes,
        panels,
        repetitions=repetitions,
        alpha=alpha,
        seed=seed,
        strata=names_in(strata) or (),
        cluster=names_in(cluster) or (),
        clusters=clusters,
    )
    if json:
        print_json(
            {"repetitions": repetitions, "alpha": alpha, "power": found.table.to_dict("records")}
        )
    else:
        title = f"Of {repetitions:,} trials, the share that find each of these"
        print_table(title, found.table, index=False)
    write_table(found.table, folder / "power.csv")
    found.plot(folder / "power.png")
    print(f"Wrote power.csv and power.png to {folder}", file=sys.stderr)


def _arm_names(settings: list[str] | None) -> dict[str, str | None]:
    parts = [setting.rpartition("=") for setting in settings or ()]
    if not all(word for word, _, _ in parts):
        raise ScmsimError("Write --arm-name as WORD=ARM, or as WORD= for no answer.")
    return {word: arm or None for word, _, arm in parts}


def _document(found: Any) -> dict[str, Any]:
    policy = found.policy
    plain = ["rows", "left_out", "good", "arms", "classes", "actors"]
    plain += ["doubts", "assumptions", "notes"]
    return {name: getattr(found, name) for name in plain} | {
        "contrasts": found.contrasts.reset_index().to_dict("records"),
        "confounding": dataclasses.asdict(found.confounding),
        "policy": {
            "best_arm": policy.best_arm,
            "value": policy.value._asdict(),
            "gain": policy.gain._asdict(),
            "gains": policy.gains,
            "held_out": policy.held_out,
            "table": policy.table.to_dict("records"),
        },
        "effects": found.effects.to_dict("records"),
    }
