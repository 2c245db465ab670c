"""Pictures of a trial's analysis and of its planning."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scmsim.io.figures import COLOURS, Picture, as_percent, literal, plain_axes
from scmsim.trial.analysis.findings import cell_heading, cell_text

if TYPE_CHECKING:
    from scmsim.trial.analysis.analyze import Analysis

_MOST_CELLS = 12
_MOST_ACTORS = 40
_MARKERS = "osD^v"


def effects_picture(analysis: Analysis) -> Picture:
    effects, arms = analysis.effects, analysis.arms
    cells = [rows for _, rows in effects[effects["kind"] == "class"].groupby("intent", sort=False)]
    common = np.argsort([-rows["n"].sum() for rows in cells], kind="stable")[:_MOST_CELLS]
    groups = [effects[effects["kind"] == "experimental"], *(cells[i] for i in sorted(common))]
    height = min(14, 1.3 + len(groups) * (0.3 + 0.12 * len(arms)))
    figure = Picture(figsize=(8.5, height), layout="constrained")
    axes = figure.subplots()
    for place in range(len(arms)):
        rows = pd.DataFrame([group.iloc[place] for group in groups])
        heights = np.arange(len(groups)) + 0.7 * ((place + 0.5) / len(arms) - 0.5)
        marker = _MARKERS[place % len(_MARKERS)]
        colour = COLOURS[place % len(COLOURS)]
        _bars(axes, rows["mean"], rows["low"], rows["high"], heights, colour, marker)
    names = ["everyone", *(_short(cell_text(group["intent"].iloc[0])) for group in groups[1:])]
    labels = [f"{n} (n = {group['n'].sum():,})" for n, group in zip(names, groups, strict=True)]
    axes.set_yticks(range(len(groups)), list(map(literal, labels)))
    axes.axhline(0.5, color="0.6", linewidth=0.8)
    binary = analysis._trial.outcomes.binary
    measure = "Good outcomes" if binary else literal(f"Mean ({analysis.good})")
    axes.set(
        ylim=(len(groups) - 0.5, -0.5),
        ylabel=cell_heading(len(analysis.classes)).capitalize(),
        xlabel=f"{measure}, with 95% intervals",
    )
    if binary:
        as_percent(axes.xaxis)
    plain_axes(axes, grid="x")
    names = [literal(_short(arm)) for arm in arms]
    figure.legend(
        axes.lines[: len(arms)], names, loc="outside right upper", title="Arm", frameon=False
    )
    return figure


def gains_picture(analysis: Analysis) -> Picture:
    policy, binary = analysis.policy, analysis._trial.outcomes.binary
    gains = policy.gains[["gain", "low", "high"]][:_MOST_ACTORS]
    values = np.vstack([policy.gain, gains]) * (100 if binary else 1)
    figure = Picture(figsize=(8.5, 1.1 + 0.28 * len(values)), layout="constrained")
    axes = figure.subplots()
    _bars(axes, values[:, 0], values[:, 1], values[:, 2], np.arange(len(values)), COLOURS[0], "o")
    names = [literal(_short(name)) for name in ("the best single arm", *gains.index)]
    axes.set_yticks(range(len(values)), names)
    axes.axvline(0, color="0.3", linewidth=0.8)
    unit = " in percentage points" * binary
    axes.set(ylim=(len(values) - 0.5, -0.5), xlabel=f"The policy's gain{unit}, with 95% intervals")
    plain_axes(axes, grid="x")
    return figure


def power_picture(table: pd.DataFrame, alpha: float) -> Picture:
    figure = Picture(figsize=(12, 3.9), layout="constrained")
    titles = {
        "confounding": f"Theorem 4.3's test rejects at {alpha:.3g}",
        "gain": "The policy's gain is shown",
        "classes": "The classes are exactly right",
    }
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for place, (count, rows) in enumerate(table.groupby("actors")):
            reach = 1.96 * rows[f"{column}_stderr"]
            style = {"color": COLOURS[place % len(COLOURS)], "marker": "o", "markersize": 4}
            axes.errorbar(rows["patients"], rows[column], reach, label=str(count), **style)
        axes.set(title=title, xlabel="Patients", xscale="log", ylim=(-0.02, 1.02))
        sizes = table["patients"].unique()
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        as_percent(axes.yaxis)
        plain_axes(axes)
    panels[0].set_ylabel("Trials, with 95% intervals")
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside right upper", title="Physicians", frameon=False)
    return figure


def _bars(
    axes: Any, means: Any, lows: Any, highs: Any, heights: Any, colour: str, marker: str
) -> None:
    axes.hlines(heights, lows, highs, color=colour)
    axes.plot(means, heights, marker, color=colour, markersize=5)


def _short(name: object) -> str:
    return textwrap.shorten(str(name), 45, placeholder=" …")
