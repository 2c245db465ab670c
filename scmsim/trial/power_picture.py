"""The picture of a trial's power."""

import pandas as pd

from scmsim.io.figures import COLOURS, Picture, as_percent, plain_axes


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
