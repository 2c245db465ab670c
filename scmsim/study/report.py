"""The HTML report of a study or a sweep."""

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from scmsim.io.amounts import SMALLEST_P
from scmsim.io.graph_picture import graph_picture
from scmsim.io.sections import Section, write_html
from scmsim.study.comparison import t_test
from scmsim.study.plots import curves_picture, sweep_picture
from scmsim.study.record import Record, label

#: A study's record, each repetition's final regret, and its curves.
Cell = tuple[Record, pd.DataFrame, pd.DataFrame]
_MOST_DRAWN, _MOST_FOR_ALL_PAIRS, _MOST_CURVES = 100, 8, 6
_REGRET = (
    "u-regret adds up, over the trials, how much better the yardstick's arm is on average than the "
    "arm played. Realised regret uses the played arm's outcome in place of its mean."
)
_ENDINGS = (
    "Each reason's share of the trials, and the mean and quartiles of their size. The bias is that "
    "of the recommended arm's observed mean, and is left out where the true means are not known."
)
_ARMS = (
    "The chance that each arm is the one recommended, for whatever reason the trial ended, its "
    "mean number of patients, and the bias of its observed mean."
)
_PAIRED = (
    "All agents met the same units, so each difference in u-regret is paired. Each 95% interval "
    "stands on its own, with no correction for their number."
)


def write_study_report(
    path: str | os.PathLike[str],
    cell: Cell,
    summary: pd.DataFrame,
    notes: list[str],
    protocol: list[Section],
    decisions: list[Section],
) -> None:
    record, regret, curves = cell
    picture = curves_picture(curves, len(regret))
    sections = [
        *protocol,
        Section("Regret", [_REGRET], rounded_table(summary.reset_index()), picture),
        *_comparisons([cell], every_pair=len(record.agents) <= _MOST_FOR_ALL_PAIRS),
        *decisions,
        *_background([record]),
    ]
    heading = f"A regret study of {len(regret):,} repetitions of {record.horizon:,} trials"
    if protocol:
        heading = f"A trial of up to {record.horizon:,} patients, simulated {len(regret):,} times"
    write_html(
        path, "A simulated trial" if protocol else "A regret study", [heading, *notes], sections
    )


def write_sweep_report(
    path: str | os.PathLike[str],
    cells: Sequence[Cell],
    summary: pd.DataFrame,
    failures: pd.DataFrame,
    notes: list[str],
    protocol: list[Section],
) -> None:
    names = list(cells[0][0].parameters)
    shown = some_of(cells)
    sections = [
        *failures_section(failures),
        *protocol,
        *(Section(f"Regret against {n}", picture=sweep_picture(summary, n, names)) for n in names),
        Section("Regret", [_REGRET], rounded_table(summary, names)),
        *_comparisons(cells, every_pair=False),
        *(
            Section(f"Curves at {record.label}", picture=curves_picture(curves, len(regret)))
            for record, regret, curves in shown
        ),
        *_background([record for record, _, _ in cells]),
    ]
    heading = f"A sweep of {len(cells):,} regret studies over {', '.join(names)}"
    some = [f"Curves are shown for {len(shown)} of the cells."] if len(shown) < len(cells) else []
    write_html(path, "A sweep of regret studies", [heading, *some, *notes], sections)


def protocol_sections(
    by_agent: pd.DataFrame,
    by_arm: pd.DataFrame,
    pictures: Mapping[str, Any],
    repetitions: int,
    parameters: Sequence[str] = (),
) -> list[Section]:
    """`pictures` are by their cells' labels."""
    error = f"A share's standard error is at most {0.5 / repetitions**0.5:.2g}."
    arms = Section("The arms", [_ARMS], rounded_table(by_arm, [*parameters, "arm"]))
    return [
        Section("How the trials ended", [_ENDINGS, error], rounded_table(by_agent, parameters)),
        *([] if by_arm.empty else [arms]),
        *(Section(f"Stopping and allocation{at}", picture=each) for at, each in pictures.items()),
    ]


def by_decision_section(table: pd.DataFrame) -> Section:
    meaning = "What each decision's arms lost, had the yardstick made all the later decisions."
    return Section("Where the regret arose", [meaning], rounded_table(table))


def some_of(cells: Sequence[Any]) -> list[Any]:
    """From first to last, since a fixed step could keep one parameter at one value."""
    places = np.linspace(0, len(cells) - 1, min(len(cells), _MOST_CURVES)).round().astype(int)
    return [cells[place] for place in places]


def failures_section(failures: pd.DataFrame) -> list[Section]:
    return [] if failures.empty else [Section("Cells without results", table=failures)]


def _comparisons(cells: Sequence[Cell], every_pair: bool) -> list[Section]:
    rows = []
    for record, regret, _ in (cell for cell in cells if len(cell[1]) > 1):
        ranked = regret.mean().sort_values(kind="stable").index
        pairs = itertools.combinations(ranked, 2)
        for better, worse in itertools.islice(pairs, None if every_pair else len(ranked) - 1):
            test = t_test(regret[worse], regret[better], paired=True)
            p_value = f"< {SMALLEST_P:g}" if test["p_value"] < SMALLEST_P else test["p_value"]
            numbers = test[["difference", "low", "high"]]
            rows.append([*record.parameters.values(), worse, better, *numbers, p_value])
    names = [*cells[0][0].parameters, "agent", "against"]
    table = pd.DataFrame(rows, columns=[*names, "more regret", "95% from", "95% to", "p-value"])
    how = [] if every_pair else ["Each agent is set against the one with the least regret."]
    section = Section("Paired comparisons", [_PAIRED, *how], rounded_table(table, names))
    return [section] if rows else []


def _background(records: Sequence[Record]) -> list[Section]:
    first = records[0]
    graph = nx.DiGraph()
    graph.add_nodes_from((name, {"latent": name in first.latent}) for name in first.parents)
    graph.add_edges_from((parent, name) for name, row in first.parents.items() for parent in row)
    lines = ["Latent variables are dashed."]
    if len(graph) > _MOST_DRAWN:
        lines = [f"It has {len(graph):,} variables, too many to draw."]
    if first.has_new_worlds:
        lines.append("Each repetition has a world of its own. This is the first one's.")
    if any(record.parents != first.parents for record in records):
        lines.append(f"It differs between cells. This is the one at {first.label}.")
    facts = {
        name: ", ".join(dict.fromkeys(str(getattr(record, name)) for record in records))
        for name in ("seed", "horizon", "delay", "batch")
    }
    how = [label(part) for part in (first.settings, facts, first.versions) if part]
    picture = graph_picture(graph) if len(graph) <= _MOST_DRAWN else None
    return [Section("The graph", lines, picture=picture), Section("How it was run", how)]


def rounded_table(table: pd.DataFrame, exact: Sequence[str] = ()) -> pd.DataFrame:
    def rounded(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return "-" if pd.isna(value) else f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"

    return table.apply(lambda column: column if column.name in exact else column.map(rounded))
