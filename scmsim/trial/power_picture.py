"""The picture of a trial's power."""

import pandas as pd

from scmsim.data.intervals import Z
from scmsim.io.figures import COLOURS, Picture, as_percent, plain_axes


def power_picture(table: pd.DataFrame, alpha: float) -> Picture:
    titles = {
        "effect": f"The arms differ at {alpha:.3g}",
        "confounding": f"Theorem 4.3's test rejects at {alpha:.3g}",
        "gain": "The policy's gain is shown",
        "classes": "The classes are exactly right",
    }
    titles = {column: title for column, title in titles.items() if table[column].notna().any()}
    figure = Picture(figsize=(2 + 3.1 * len(titles), 3.9), layout="constrained")
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for place, (count, rows) in enumerate(table.groupby("actors")):
            reach = Z * rows[f"{column}_stderr"]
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
    if len(titles) > 1:
        figure.legend(*handles, loc="outside right upper", title="Physicians", frameon=False)
    return figure
