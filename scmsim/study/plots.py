"""Pictures of a study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.intervals import Z, student
from scmsim.io.figures import COLOURS, Picture, as_percent, literal, plain_axes
from scmsim.study.record import label

_LINES = ("-", "--", ":", "-.")
_MOST_PANELS, _ACROSS = 12, 3


def curves_picture(curves: pd.DataFrame, repetitions: int) -> Picture:
    figure = Picture(figsize=(11, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    reach = student(max(repetitions - 1, 1))
    panels = ((left, "regret", "stderr"), (right, "optimal_rate", "optimal_stderr"))
    agents = curves.groupby("agent", sort=False)
    for index, (_, rows) in enumerate(agents):
        colour, line = _style(index)
        for axes, mean, stderr in panels:
            low, high = (rows[mean] + sign * reach * rows[stderr] for sign in (-1, 1))
            axes.plot(rows["trial"], rows[mean], line, color=colour, linewidth=1.5)
            axes.fill_between(rows["trial"], low, high, color=colour, alpha=0.2, linewidth=0)
    lowest = min(0, left.get_ylim()[0]) if (curves["regret"] < 0).any() else 0
    left.set(title="Cumulative u-regret", ylim=(lowest, None))
    bottom, top = right.get_ylim()
    right.set(title="Optimal choices", ylim=(max(0, bottom), min(1.005, top)))
    as_percent(right.yaxis)
    for axes in (left, right):
        axes.set(xlabel="Trial", xlim=(0, curves["trial"].max()))
        plain_axes(axes)
    title = f"Mean of {repetitions:,} repetitions,\nwith 95% bands"
    names = [literal(agent) for agent, _ in agents]
    _legend(figure, left.lines, names, "upper", title if repetitions > 1 else "One repetition")
    return figure


def sweep_picture(summary: pd.DataFrame, against: str, parameters: list[str]) -> Picture:
    others = [name for name in parameters if name != against]
    settings = list(summary.groupby(others, sort=False)) if others else [((), summary)]
    panels = settings[:_MOST_PANELS]
    across = 2 if len(settings) == 4 else min(len(settings), _ACROSS)
    down = -(-len(panels) // across)
    figure = Picture(figsize=(3.4 + 3.6 * across, 0.8 + 3.2 * down), layout="constrained")
    grid = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    agents, values, lines = list(summary["agent"].unique()), summary[against].unique(), {}
    numeric = summary[against].dtype.kind in "iuf"
    for axes, (setting, rows) in zip(grid, panels, strict=False):
        for agent, own in rows.groupby("agent", sort=False):
            colour, line = _style(agents.index(agent))
            aside = 0.4 * (agents.index(agent) + 0.5) / len(agents) - 0.2
            x = own[against] if numeric else own[against].map(list(values).index) + aside
            own, x = own.iloc[np.argsort(x.to_numpy())], np.sort(x)
            reach = student(own["repetitions_run"] - 1) * own["stderr"]
            style = f"o{line}" if numeric else "o"
            lines[agent] = axes.errorbar(
                x, own["regret"], reach, fmt=style, color=colour, markersize=3.5
            )
        if not numeric:
            axes.set_xticks(range(len(values)), list(map(literal, values)))
        elif values.min() > 0 and values.max() >= 50 * values.min():
            axes.set_xscale("log")
        elif len(values) <= 6:
            axes.set_xticks(values, [f"{value:g}" for value in values])
        title = label(dict(zip(others, setting, strict=True)))
        axes.set_title(literal(title), fontsize=10, wrap=True)
        axes.set_xlabel(literal(against))
        plain_axes(axes)
    for axes in grid[len(panels) :]:
        axes.remove()
    for axes in grid[::across]:
        axes.set_ylabel("Final u-regret")
    if (summary["regret"] >= 0).all():
        grid[0].set_ylim(bottom=0)
    if len(settings) > len(panels):
        figure.suptitle(f"The first {len(panels)} of {len(settings)} settings")
    names = list(map(literal, lines))
    _legend(figure, lines.values(), names, "center", "Means, with\n95% intervals")
    return figure


def _legend(figure: Picture, lines: Any, names: list[str], height: str, title: str) -> None:
    place: Any = f"outside right {height}"
    figure.legend(lines, names, loc=place, title=title, frameon=False, alignment="left")


def _style(index: int) -> tuple[str, str]:
    return COLOURS[index % len(COLOURS)], _LINES[index // len(COLOURS) % len(_LINES)]


def estimators_picture(summary: pd.DataFrame, parameters: Sequence[str]) -> Picture:
    """A row for each cell of a sweep, or for each estimator of a lone study."""
    titles = {"bias": "Bias", "rmse": "RMSE", "coverage": "Coverage", "power": "Power"}
    titles = {name: title for name, title in (titles | {"pehe": "PEHE"}).items() if name in summary}
    known = {name: title for name, title in titles.items() if summary[name].notna().any()}
    titles = known or titles
    cells = [
        ", ".join(f"{name}={row[name]}" for name in parameters) or row["estimator"]
        for row in summary.to_dict("records")
    ]
    (places, labels), names = pd.factorize(np.array(cells)), list(summary["estimator"].unique())
    size = 2 + 2.3 * len(titles), min(1.3 + 0.3 * len(summary), 30)
    figure = Picture(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for axes, (measure, title) in zip(panels, titles.items(), strict=True):
        for i, name in enumerate(names):
            own = (summary["estimator"] == name).to_numpy()
            heights = places[own] + (0.6 * ((i + 0.5) / len(names) - 0.5) if parameters else 0.0)
            reach, colour = Z * summary[f"{measure}_stderr"][own], COLOURS[i % len(COLOURS)]
            values = summary[measure][own]
            axes.errorbar(values, heights, xerr=reach, fmt="o", color=colour, label=literal(name))
        if measure != "power":
            ideal = 0.95 if measure == "coverage" else 0.0
            axes.axvline(ideal, color="#777777", linewidth=0.8, linestyle="--")
        if measure in ("coverage", "power"):
            axes.set_xlim(-0.04, 1.04)
            as_percent(axes.xaxis)
        axes.set_title(title)
        plain_axes(axes, "x")
    panels[0].set_yticks(range(len(labels)), list(map(literal, labels)))
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    if parameters:
        entries = panels[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside lower center", ncols=min(len(names), 5), frameon=False)
    return figure
