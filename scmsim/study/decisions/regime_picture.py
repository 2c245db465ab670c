"""A picture of the regimes that an agent's repetitions ended with."""

import itertools

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from scmsim.io.figures import COLOURS, Picture, as_percent, literal, plain_axes
from scmsim.model.domain import Array
from scmsim.play.decisions.regimes import UNKNOWN
from scmsim.study.decisions.regimes import Described, by_decision

_MOST_PANELS, _MOST_ROWS = 4, 32


def regime_picture(agent: str, decisions: Described, regimes: Array) -> Picture:
    """`regimes` is [repetition, cell]."""
    every = list(by_decision(decisions, regimes))
    places = np.linspace(0, len(every) - 1, min(len(every), _MOST_PANELS)).round().astype(int)
    panels = [every[place] for place in places]
    met = [(arms != UNKNOWN).sum(axis=0) for _, arms in panels]
    shown = [
        np.sort(np.argsort(-n, kind="stable")[: min(_MOST_ROWS, np.count_nonzero(n))]) for n in met
    ]
    heights = [len(rows) + 2.5 for rows in shown]
    figure = Picture(figsize=(9, 1.2 + 0.22 * sum(heights)), layout="constrained")
    grid = figure.subplots(
        len(panels), squeeze=False, sharex=True, height_ratios=[len(r) + 0.5 for r in shown]
    )
    values = dict.fromkeys(arm for decision, _ in panels for arm in decision["arms"])
    colours = dict(zip(values, itertools.cycle(COLOURS)))
    for axes, (decision, arms), rows, n in zip(grid.ravel(), panels, shown, met, strict=True):
        left = np.zeros(len(rows))
        for number, arm in enumerate(decision["arms"]):
            share = (arms[:, rows] == number).mean(axis=0)
            axes.barh(range(len(rows)), share, 0.8, left, color=colours[arm])
            left = left + share
        if best := decision.get("yardstick"):
            marks = [colours.get(best[row], "white") for row in rows]
            axes.scatter(
                [1.03] * len(rows), range(len(rows)), 30, marks, marker="D", edgecolors="black"
            )
        cells = list(itertools.product(*decision["sees"].values()))
        labels = [
            ", ".join(f"{k}={v}" for k, v in zip(decision["sees"], cells[row], strict=True))
            for row in rows
        ]
        axes.set_yticks(
            range(len(rows)), [literal(label or "Everybody") for label in labels], fontsize=8
        )
        some = (
            f", {len(rows)} of {np.count_nonzero(n):,} histories"
            if len(rows) < np.count_nonzero(n)
            else ""
        )
        axes.set(xlim=(0, 1.06), ylim=(len(rows) - 0.4, -0.6))
        axes.set_title(literal(decision["name"]) + some, loc="left")
        as_percent(axes.xaxis)
        plain_axes(axes, "x")
    axes.set_xlabel(f"Share of {len(regimes):,} repetitions whose final regime gives each arm")
    handles = [Patch(color=colour, label=literal(arm)) for arm, colour in colours.items()]
    mark = Line2D(
        [],
        [],
        marker="D",
        color="black",
        markerfacecolor="white",
        linestyle="",
        label="The yardstick's",
    )
    key = [mark] if "yardstick" in decisions[0] else []
    figure.legend(handles=[*handles, *key], loc="outside right upper", title="Arm", frameon=False)
    figure.suptitle(f"The final regimes of {literal(agent)}")
    return figure
