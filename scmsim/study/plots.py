"""Pictures of a study."""

import pandas as pd

from scmsim.engine.families import scipy
from scmsim.io.figures import COLOURS, Picture, as_percent, literal, plain_axes

_LINES = ("-", "--", ":", "-.")


def curves_picture(curves: pd.DataFrame, repetitions: int) -> Picture:
    figure = Picture(figsize=(11, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    reach = scipy.special.stdtrit(max(repetitions - 1, 1), 0.975)
    panels = ((left, "regret", "stderr"), (right, "optimal_rate", "optimal_stderr"))
    agents = curves.groupby("agent", sort=False)
    for index, (_, rows) in enumerate(agents):
        colour, line = COLOURS[index % len(COLOURS)], _LINES[index // len(COLOURS) % len(_LINES)]
        for axes, mean, stderr in panels:
            low, high = (rows[mean] + sign * reach * rows[stderr] for sign in (-1, 1))
            axes.plot(rows["trial"], rows[mean], line, color=colour, linewidth=1.5)
            axes.fill_between(rows["trial"], low, high, color=colour, alpha=0.2, linewidth=0)
    left.set(
        title="Cumulative u-regret",
        ylim=(min(0, left.get_ylim()[0]) if (curves["regret"] < 0).any() else 0, None),
    )
    right.set(
        title="Optimal choices", ylim=(max(0, right.get_ylim()[0]), min(1.005, right.get_ylim()[1]))
    )
    as_percent(right.yaxis)
    for axes in (left, right):
        axes.set(xlabel="Trial", xlim=(0, curves["trial"].max()))
        plain_axes(axes)
    title = (
        f"Mean of {repetitions:,} repetitions,\nwith 95% bands"
        if repetitions > 1
        else "One repetition"
    )
    names = [literal(agent) for agent, _ in agents]
    figure.legend(
        left.lines, names, loc="outside right upper", title=title, frameon=False, alignment="left"
    )
    return figure
