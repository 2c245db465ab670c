"""The chance that a trial has stopped, and how it allocates its patients, over time."""

from typing import Any

import numpy as np

from scmsim.bandit.stopping import HORIZON
from scmsim.io.figures import COLOURS, Picture, as_percent, literal, plain_axes
from scmsim.model.domain import Array
from scmsim.study.endings import Endings
from scmsim.study.record import Record

_MOST_AGENTS, _MOST_STEPS = 8, 400


def protocol_picture(record: Record, endings: Endings, allocation: Array | None) -> Picture:
    """A row for each agent. `allocation` is [agent, stage, arm], and cumulative."""
    agents, why = record.agents[:_MOST_AGENTS], endings.reasons_in_full()
    across = 1 if allocation is None else 2
    figure = Picture(figsize=(5.5 * across + 0.5, 0.4 + 2.8 * len(agents)), layout="constrained")
    grid = figure.subplots(len(agents), across, squeeze=False, sharex=True)
    reasons = sorted(set(why.ravel()) - {HORIZON})
    last = max(int(endings.trials[: len(agents)].max()), 1)
    for place, (name, row) in enumerate(zip(agents, grid, strict=True)):
        _stopped(row[0], endings.trials[place], why[place], reasons, last)
        row[0].set_title(f"{literal(name)}: chance of having stopped", fontsize=10)
        if allocation is not None:
            _allocated(row[1], record, allocation[place])
            row[1].set_title(f"{literal(name)}: allocation while it runs", fontsize=10)
    for axes in grid.ravel():
        # A little room shows what is decided at the last analysis.
        axes.set(xlim=(0, 1.04 * last), ylim=(0, 1))
        as_percent(axes.yaxis)
        plain_axes(axes)
    for axes in grid[-1]:
        axes.set_xlabel("Patients treated")
    if len(agents) < len(record.agents):
        figure.suptitle(f"The first {len(agents)} of {len(record.agents)} agents")
    return figure


def _stopped(axes: Any, trials: Array, why: Array, reasons: list[str], last: int) -> None:
    steps = np.unique(trials)
    steps = np.unique([0, *steps[:: -(-len(steps) // _MOST_STEPS)], trials.max(), 1.04 * last])
    shares = [np.searchsorted(np.sort(trials[why == each]), steps, "right") for each in reasons]
    if np.any(shares):
        bands = axes.stackplot(steps, np.array(shares) / len(trials), step="post", colors=COLOURS)
        own = [place for place, share in enumerate(shares) if share.any()]
        _legend(axes, [bands[i] for i in own], [reasons[i] for i in own], "Reason")


def _allocated(axes: Any, record: Record, so_far: Array) -> None:
    units = np.diff(so_far, axis=0, prepend=0)
    units = units[units.any(axis=1)]  # The stages that some repetition reached.
    if len(units):
        shares = units / units.sum(axis=1, keepdims=True)
        steps, heights = [0, *record.stages[: len(units)]], np.vstack([shares, shares[-1]]).T
        bands = axes.stackplot(steps, heights, step="post", colors=[*COLOURS[2:], *COLOURS[:2]])
        if len(bands) <= len(COLOURS):
            _legend(axes, bands, record.arms, "Arm")


def _legend(axes: Any, bands: list[Any], names: list[Any], title: str) -> None:
    """In the order of the bands, from the top."""
    labels, place = list(map(literal, names[::-1])), {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    axes.legend(bands[::-1], labels, title=title, frameon=False, alignment="left", **place)
