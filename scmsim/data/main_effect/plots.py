"""Kaplan-Meier curves, the overlap of the arms, and a forest plot of subgroups."""

import textwrap

import numpy as np
import pandas as pd

from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.survival import curve_of, follow_up_rows
from scmsim.data.trial import Trial
from scmsim.io.figures import COLOURS, Picture, as_percent, literal, plain_axes


def survival_picture(trial: Trial) -> Picture:
    follow_up, arms = trial.outcomes.follow_up, len(trial.arms)
    assert follow_up
    figure = Picture(figsize=(8.5, 4.2 + 0.25 * arms), layout="constrained")
    axes, counts = figure.subplots(2, sharex=True, height_ratios=[3.6, 0.25 * arms])
    rows = follow_up_rows(trial, follow_up)
    competes = follow_up.competing.any()
    start = max(rows["entry"][rows["entry"] < rows["time"]].min(), 0)
    for place, arm in enumerate(trial.arms):
        own = rows[trial.arm == place]
        times = np.unique(own["time"])
        if follow_up.group.any():  # Later, some group may have nobody left.
            times = np.append(times[times < follow_up.at], follow_up.at)
        incidence, ended = np.zeros((2, len(times) + 1))
        # The arm's curve is the mean of its groups' curves, as its risk is.
        for _, group in own.groupby("group"):
            curve, share = curve_of(group), group["weight"].sum() / own["weight"].sum()
            reached = np.searchsorted(curve.times, times, "right")
            incidence[1:] += share * np.append(0, curve.incidence)[reached]
            ended[1:] += share * np.append(0, 1 - curve.survival)[reached]
        times, colour = np.append(start, times.clip(start)), _colour(place)
        shown = incidence if competes else 1 - incidence
        axes.step(times, shown, where="post", color=colour, label=_short(arm))
        if competes:
            label = f"{_short(arm)}: a competing event"
            axes.step(times, ended - incidence, "--", where="post", color=colour, label=label)
    axes.axvline(follow_up.at, color="0.4", linestyle=":", label=f"at {follow_up.at:g}")
    what = "Cumulative incidence of" if competes else "Without"
    axes.set(ylim=(0, 1.02), ylabel=_short(f"{what} {trial.outcomes.event}"))
    axes.tick_params(labelbottom=True)
    as_percent(axes.yaxis)
    plain_axes(axes)
    axes.legend(frameon=False)
    for time in (tick for tick in axes.get_xticks() if start <= tick <= follow_up.time.max()):
        at_risk = (follow_up.time >= time) & (follow_up.entry <= time)
        for place, count in enumerate(np.bincount(trial.arm, at_risk)):
            counts.text(
                time, place, f"{count:,.0f}", ha="center", va="center", color=_colour(place)
            )
    counts.set_yticks(range(arms), list(map(_short, trial.arms)))
    counts.set(ylim=(arms - 0.5, -0.5), frame_on=False)
    counts.tick_params(length=0, labelbottom=False)
    counts.set_title("Patients at risk", loc="left", fontsize="medium")
    axes.set_xlabel(_short(trial.origin.request.time))
    return figure


def overlap_picture(trial: Trial) -> Picture:
    assert trial.design.chances is not None
    figure = Picture(figsize=(8.5, 3), layout="constrained")
    axes, chance = figure.subplots(), 1 - trial.design.chances[:, 0]
    for place, arm in enumerate(trial.arms):
        style = {"color": _colour(place), "alpha": 0.55, "label": _short(arm)}
        axes.hist(chance[trial.arm == place], bins=40, range=(0, 1), **style)  # type: ignore[arg-type]
    other = (
        _short(trial.arms[1]) if len(trial.arms) == 2 else f"any arm but {_short(trial.arms[0])}"
    )
    axes.set(xlabel=f"Estimated chance of getting {other}", ylabel="Rows")
    plain_axes(axes, grid="y")
    figure.legend(loc="outside right upper", title="Arm", frameon=False)
    return figure


def forest_picture(main: MainEffect, table: pd.DataFrame) -> Picture:
    trial, others = main.trial, main.trial.arms[1:]
    overall = main.contrasts.reset_index().query("measure == 'difference'")
    overall = overall.assign(arm=others, name="All patients")
    names = [f"{row.variable}: {row.level} (n = {row.n:,})" for row in table.itertuples()]
    rows = pd.concat([overall, table.assign(name=names)], ignore_index=True)
    if len(others) > 1:
        rows["name"] += [f", {arm}" for arm in rows["arm"]]
    factor, unit = (100, ", in percentage points") if trial.outcomes.is_rate else (1, "")
    figure = Picture(figsize=(8.5, min(1.1 + 0.27 * len(rows), 40)), layout="constrained")
    axes, colours = figure.subplots(), [_colour(others.index(arm)) for arm in rows["arm"]]
    axes.hlines(rows.index, factor * rows["low"], factor * rows["high"], colors=colours)
    axes.scatter(factor * rows["estimate"], rows.index, c=colours, marker="s", s=25)
    axes.axvline(0, color="0.3", linewidth=0.8)
    for place, estimate in enumerate(overall["estimate"]):
        axes.axvline(factor * estimate, color=_colour(place), linewidth=0.8, linestyle=":")
    for start in rows.index[rows["variable"] != rows["variable"].shift()][len(others) :]:
        axes.axhline(start - 0.5, color="0.85", linewidth=0.8)
    axes.set_yticks(rows.index, list(map(_short, rows["name"])))
    label = f"Difference from {_short(trial.arms[0])}{unit}, with 95% intervals"
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=label)
    plain_axes(axes, grid="x")
    return figure


def _colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def _short(name: object) -> str:
    return literal(textwrap.fill(str(name), 50, max_lines=1, placeholder=" …"))
