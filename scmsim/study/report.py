"""The HTML report of a study or a sweep."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from scmsim.io.amounts import SMALLEST_P
from scmsim.io.graph_picture import graph_picture
from scmsim.io.sections import Section, write_html
from scmsim.study.record import Record, label
from scmsim.study.results import Results
from scmsim.study.sweep_results import SweepResults

_MOST_DRAWN, _MOST_FOR_ALL_PAIRS, _MOST_CURVES = 100, 8, 6
_REGRET = (
    "u-regret adds up, over the trials, how much better the yardstick's arm is on average than the "
    "arm played. Realised regret uses the played arm's outcome in place of its mean."
)
_PAIRED = (
    "All agents met the same units, so each difference in u-regret is paired. Each 95% interval "
    "stands on its own, with no correction for their number."
)


def write_study_report(results: Results, path: str | os.PathLike[str]) -> None:
    record = results._record
    sections = [
        Section("Regret", [_REGRET], _shown(results.summary().reset_index()), results.plot()),  # type: ignore[arg-type]
        *_comparisons([results], every_pair=len(record.agents) <= _MOST_FOR_ALL_PAIRS),
        *_background([record]),
    ]
    heading = f"A regret study of {len(results.regret):,} repetitions of {record.horizon:,} trials"
    write_html(path, "A regret study", [heading, *results.notes], sections)


def write_sweep_report(results: SweepResults, path: str | os.PathLike[str]) -> None:
    cells, names = results._cells, results.parameters
    pictures: list[tuple[str, Any]] = [
        (f"Regret against {name}", results.plot(against=name)) for name in names
    ]
    # From first to last, since a fixed step could keep one parameter at one value.
    shown = np.linspace(0, len(cells) - 1, min(len(cells), _MOST_CURVES)).round().astype(int)
    curves: list[tuple[str, Any]] = [
        (f"Curves at {c._record.label}", c.plot()) for c in (cells[i] for i in shown)
    ]
    failures = [Section("Cells without results", table=results.failures)]
    sections = [
        *failures * (not results.failures.empty),
        *(Section(title, picture=picture) for title, picture in pictures),
        Section("Regret", [_REGRET], _shown(results.summary(), names)),
        *_comparisons(cells, every_pair=False),
        *(Section(title, picture=picture) for title, picture in curves),
        *_background([cell._record for cell in cells]),
    ]
    heading = f"A sweep of {len(cells):,} regret studies over {', '.join(names)}"
    some = [f"Curves are shown for {len(curves)} of the cells."] * (len(curves) < len(cells))
    write_html(path, "A sweep of regret studies", [heading, *some, *results.notes], sections)


def _comparisons(cells: Sequence[Results], every_pair: bool) -> list[Section]:
    rows = []
    for cell in (cell for cell in cells if len(cell.regret) > 1):
        ranked = cell.regret.mean().sort_values(kind="stable").index
        pairs = itertools.combinations(ranked, 2)
        for better, worse in itertools.islice(pairs, None if every_pair else len(ranked) - 1):
            test = cell.compare(worse, better)
            rows.append(
                [
                    *cell._record.parameters.values(),
                    worse,
                    better,
                    *test[["difference", "low", "high"]],
                    f"< {SMALLEST_P:g}" if test["p_value"] < SMALLEST_P else test["p_value"],
                ]
            )
    names = [*cells[0]._record.parameters, "agent", "against"]
    table = pd.DataFrame(rows, columns=[*names, "more regret", "95% from", "95% to", "p-value"])
    how = ["Each agent is set against the one with the least regret."] * (not every_pair)
    return [Section("Paired comparisons", [_PAIRED, *how], _shown(table, names))] * bool(rows)


def _background(records: Sequence[Record]) -> list[Section]:
    first = records[0]
    graph = nx.DiGraph()
    graph.add_nodes_from((name, {"latent": name in first.latent}) for name in first.parents)
    graph.add_edges_from((parent, name) for name, row in first.parents.items() for parent in row)
    lines = ["Latent variables are dashed."]
    if len(graph) > _MOST_DRAWN:
        lines = [f"It has {len(graph):,} variables, too many to draw."]
    if any(record.parents != first.parents for record in records):
        lines.append(f"It differs between cells. This is the one at {first.label}.")
    facts = {
        name: ", ".join(dict.fromkeys(str(getattr(record, name)) for record in records))
        for name in ("seed", "horizon", "delay", "batch")
    }
    how = [label(part) for part in (first.settings, facts, first.versions) if part]
    return [
        Section(
            "The graph", lines, picture=graph_picture(graph) if len(graph) <= _MOST_DRAWN else None
        ),
        Section("How it was run", how),
    ]


def _shown(table: pd.DataFrame, exact: Sequence[str] = ()) -> pd.DataFrame:
    def rounded(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return "-" if pd.isna(value) else f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"

    return table.apply(lambda column: column if column.name in exact else column.map(rounded))
