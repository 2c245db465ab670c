"""Pictures of a trial's analysis."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from scmsim.io.figures import COLOURS, Picture, as_percent, literal, plain_axes
from scmsim.trial.analysis.findings import IntentFindings
from scmsim.trial.analysis.report import group_heading, group_text

_MOST_GROUPS = 12
_MOST_ACTORS = 40
_MARKERS = "osD^v"


def effects_picture(analysis: IntentFindings) -> Picture:
    effects, arms = analysis.effects, analysis.arms
    groups = [rows for _, rows in effects[effects["kind"] == "class"].groupby("intent", sort=False)]
    common = np.argsort([-rows["n"].sum() for rows in groups], kind="stable")[:_MOST_GROUPS]
    shown = [effects[effects["kind"] == "experimental"], *(groups[i] for i in sorted(common))]
    height = min(14, 1.3 + len(shown) * (0.3 + 0.12 * len(arms)))
    figure = Picture(figsize=(8.5, height), layout="constrained")
    axes = figure.subplots()
    for place in range(len(arms)):
        rows = pd.DataFrame([group.iloc[place] for group in shown])
        heights = np.arange(len(shown)) + 0.7 * ((place + 0.5) / len(arms) - 0.5)
        marker = _MARKERS[place % len(_MARKERS)]
        colour = COLOURS[place % len(COLOURS)]
        _bars(axes, rows["mean"], rows["low"], rows["high"], heights, colour, marker)
    names = ["everyone", *(_short(group_text(group["intent"].iloc[0])) for group in shown[1:])]
    labels = [f"{n} (n = {group['n'].sum():,})" for n, group in zip(names, shown, strict=True)]
    axes.set_yticks(range(len(shown)), list(map(literal, labels)))
    axes.axhline(0.5, color="0.6", linewidth=0.8)
    binary = analysis._trial.outcomes.is_rate
    measure = "Good outcomes" if binary else literal(f"Mean ({analysis.good})")
    axes.set(
        ylim=(len(shown) - 0.5, -0.5),
        ylabel=group_heading(len(analysis.classes)).capitalize(),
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


def gains_picture(analysis: IntentFindings) -> Picture:
    policy, binary = analysis.policy, analysis._trial.outcomes.is_rate
    gains = policy.gains[["gain", "low", "high"]][:_MOST_ACTORS]
    values = np.vstack([policy.gain, gains]) * (100 if binary else 1)
    figure = Picture(figsize=(8.5, 1.1 + 0.28 * len(values)), layout="constrained")
    axes = figure.subplots()
    _bars(axes, values[:, 0], values[:, 1], values[:, 2], np.arange(len(values)), COLOURS[0], "o")
    names = [literal(_short(name)) for name in ("the best single arm", *gains.index)]
    axes.set_yticks(range(len(values)), names)
    axes.axvline(0, color="0.3", linewidth=0.8)
    unit = " in percentage points" if binary else ""
    axes.set(ylim=(len(values) - 0.5, -0.5), xlabel=f"The policy's gain{unit}, with 95% intervals")
    plain_axes(axes, grid="x")
    return figure


def _bars(
    axes: Any, means: Any, lows: Any, highs: Any, heights: Any, colour: str, marker: str
) -> None:
    axes.hlines(heights, lows, highs, color=colour)
    axes.plot(means, heights, marker, color=colour, markersize=5)


def _short(name: object) -> str:
    return textwrap.shorten(str(name), 45, placeholder=" …")
