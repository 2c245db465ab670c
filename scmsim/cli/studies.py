"""`scmsim run` and `scmsim report`."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scmsim import Bandit, ScmsimError, Study, Sweep, load
from scmsim.bandit import decisions_of, nodes_of
from scmsim.cli.output import print_json, print_table
from scmsim.errors import needing_extra
from scmsim.io.files import writable_folder, write_table
from scmsim.io.sections import require_html
from scmsim.loader import Scenario, check_arguments, pairs, parsed, value_of
from scmsim.study.estimating.results import EstimatorResults
from scmsim.study.record import label
from scmsim.study.results import Results, record_of
from scmsim.study.storage.store import MANIFEST
from scmsim.study.study import SIZES
from scmsim.study.sweep_results import SweepResults, cells_of, remarks_of

# Describing compares every actor with every class, which is not worth a wait before a run.
_MOST_ACTORS_DESCRIBED = 100
_SECONDS_TO_CONNECT = 10


def run(
    reference: str,
    settings: Sequence[str],
    sweeps: Sequence[str],
    options: Mapping[str, int | None],
    how: Mapping[str, Any],
    scheduler: str | None,
    json: bool,
) -> None:
    scenario, fixed = Scenario(reference), parsed(settings)
    sizes = {name: size for name, size in options.items() if size is not None}
    grid = {name: _values(name, text) for name, text in pairs(sweeps).items()}
    if both := grid.keys() & {*fixed, *sizes}:
        raise ScmsimError(f"{min(both)} is both swept and fixed. Give it once.")
    function = scenario.function("study", Study)
    own = inspect.signature(function).parameters

    def make_study(**cell: Any) -> Study:
        swept = {name: cell.pop(name) for name in SIZES if name in cell and name not in own}
        plan = scenario.call("study", Study, fixed | cell)
        chosen: Any = {name: getattr(plan, name) for name in SIZES} | sizes | swept
        if plan.is_unseeded and "seed" not in sizes | swept:
            chosen["seed"] = None
        chosen |= {"looks": plan.looks, "stop": plan.stop, "measures": plan.measures}
        study = Study(plan.bandit, plan.agents, **chosen)
        study.shared_settings = fixed
        return study

    for name, values in grid.items():
        if name in own or name not in SIZES:
            for value in values:
                check_arguments(function, fixed | {name: value})
    plan = Sweep(make_study, grid) if grid else make_study()
    folder = how["out"] or Path("results", scenario.name)
    if not how["out"] and (folder / MANIFEST).exists():
        raise ScmsimError(f"{folder} holds a stored study. Resume it or name another, with --out.")
    writable_folder(folder if how["out"] else Path())
    if isinstance(plan, Study) and _has_arms(plan.bandit) and not json:
        _describe(plan.bandit)
    with _cluster(scheduler) as client:
        results = plan.run(executor=client, **how)
    _print(results, {"scenario": scenario.name}, json)
    summary = results.summary()
    write_table(summary if grid else summary.reset_index(), folder / "summary.csv")
    write_table(results.curves, folder / "curves.csv")
    results.plot(folder / "regret.png")
    written = "summary.csv, curves.csv and regret.png"
    if isinstance(results, Results) and record_of(results).stages:
        results.plot_protocol(folder / "protocol.png")
        written = f"protocol.png, {written}"
    print(f"Wrote {written} to {folder}", file=sys.stderr)
    if isinstance(results, SweepResults) and len(results.failures):
        rows = results.failures.to_dict("records")
        lines = (f"\n  At {label({k: row[k] for k in grid})}: {row['failure']}" for row in rows)
        raise ScmsimError(f"These cells failed, and the others are done.{''.join(lines)}")


def report(folder: Path, out: Path | None, json: bool) -> None:
    path = out or folder / "report.html"
    require_html(path)
    results = load(folder)
    if not isinstance(results, EstimatorResults):
        _print(results, {}, json)
    elif json:
        print_json({"summary": results.summary(), "notes": results.notes})
    else:
        print(results)
    results.report(path)
    print(f"Wrote {path}", file=sys.stderr)


def _has_arms(bandit: Any) -> bool:
    return isinstance(bandit, Bandit) and not decisions_of(bandit)


def _values(name: str, text: str) -> list[Any]:
    """Commas part the values, but not within brackets or quotes."""
    whole = value_of(f"[{text}]")
    values = whole if isinstance(whole, list) else [value_of(v.strip()) for v in text.split(",")]
    if "" in values or re.search(r"(^|,)\s*0\d", text):
        raise ScmsimError(f"Write the values of {name} as 0,0.04,0.1 and not as {text!r}.")
    return values


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    with needing_extra("cluster"):
        from distributed import Client
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as problem:
        raise ScmsimError(
            f"No Dask scheduler answers at {address} ({problem}). Check the address."
        ) from None
    with client:
        if not client.nthreads():
            print("Waiting for the cluster's workers.", file=sys.stderr)
        yield client


def _print(results: Results | SweepResults, heading: dict[str, Any], json: bool) -> None:
    summary = results.summary()
    if isinstance(results, Results):
        record, count = record_of(results), len(results.regret)
        sizes = {name: getattr(record, name) for name in SIZES} | {"repetitions": count}
        document = {**sizes, "summary": summary}
        title = f"u-regret after {record.horizon:,} trials, over {count:,} repetitions"
    else:
        cells = [
            {
                "parameters": record_of(cell).parameters,
                "repetitions": len(cell.regret),
                "summary": cell.summary(),
            }
            for cell in cells_of(results)
        ]
        document = {"cells": cells, "failures": results.failures.to_dict("records")}
        summary, title = summary.astype(dict.fromkeys(results.parameters, str)), "u-regret"
    if json:
        yardstick = summary.attrs["yardstick"]
        print_json({**heading, **document, "yardstick": yardstick, "notes": results.notes})
    else:
        print_table(title, summary, index=isinstance(results, Results))
        print(*(f"{note}\n\n" for note in remarks_of(results)), sep="", end="")


def _describe(bandit: Bandit) -> None:
    nodes = nodes_of(bandit)
    if nodes.world.clocks or nodes.drawn:  # Floors then change with the time, or the repetition.
        return
    if 0 < len(bandit.intents) <= _MOST_ACTORS_DESCRIBED:
        classes = (f"  {', '.join(names)}" for names in bandit.classes)
        print("True intent classes", *classes, sep="\n")
        worth = bandit.describe()
        if len(worth):
            title = "\nThe best policy's mean outcome, and its u-regret per trial, given"
            print_table(title, worth if worth["stderr"].any() else worth.drop(columns="stderr"))
        sys.stdout.flush()
