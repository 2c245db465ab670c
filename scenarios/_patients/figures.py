"""Figures 4 to 7, as means over realisations with 95% bands."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from scmsim.data.intervals import student
from scmsim.io.figures import COLOURS, Picture, as_percent, plain_axes

from .results import ATTACK_THETA, ATTACKS, PLAIN, TRAINING_THETA, Simulated

_NAMES = [*ATTACKS, "factual, nothing frozen", "factual, features estimated", "random noise", PLAIN]
_COLOUR = dict(zip(_NAMES, COLOURS, strict=False))


def attacks_picture(result: Simulated) -> Picture:
    figure = Picture(figsize=(12, 3.9), layout="constrained")
    titles = {
        "factual_loss": "Factual loss",
        "pehe_outcomes": "PEHE against y1 - y0",
        "pehe_neighbours": "PEHE by nearest neighbour",
    }
    for axes, (measure, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for name in ATTACKS:
            _by_theta(axes, _table(result, "attack", name, measure), name)
        axes.set_title(title)
    return _finished(figure, "Figure 4: each attack against each objective, on SM1", result)


def children_picture(accuracy: pd.DataFrame, examples: pd.DataFrame) -> Picture:
    figure = Picture(figsize=(12, 3.9), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 3.6))
    _by_theta(left, accuracy, "factual")
    left.set(xlabel="θ, in each feature's SD", ylabel="Accuracy on the observed outcome")
    as_percent(left.yaxis)
    right.set_title("Children whose predicted outcome flips")
    right.axis("off")
    if len(examples):
        cells = examples.astype(str).to_numpy()
        table = right.table(
            cells,
            colLabels=list(examples),
            cellLoc="center",
            edges="horizontal",
            bbox=(0, 0.15, 1, 0.8),
        )
        table.auto_set_font_size(False)
        table.set_fontsize(9)
        table.auto_set_column_width(range(cells.shape[1]))
    figure.suptitle(
        f"Figure 5: changing three features of the IHDP ({len(accuracy):,} realisations, 95% band)"
    )
    return figure


def subgroups_picture(results: Mapping[str, Simulated]) -> Picture:
    figure = Picture(figsize=(10, 4.4), layout="constrained")
    for axes, (model, result) in zip(figure.subplots(1, 2), results.items(), strict=True):
        _rates(axes, result, "frozen attack", model)
    title = f"Figure 6: attacks at θ = {ATTACK_THETA}, predictive features frozen"
    return _finished(figure, title, result, "no attack")


def training_picture(results: Mapping[str, Simulated]) -> Picture:
    figure = Picture(figsize=(11, 8), layout="constrained")
    for (left, right), (model, result) in zip(figure.subplots(2, 2), results.items(), strict=True):
        for name in ("factual", "ITE(nn)"):
            _by_theta(left, _table(result, "training", name, "pehe"), name)
        left.set(title=model, ylabel="PEHE against the true effect")
        _rates(right, result, "training", f"{model}, θ = {TRAINING_THETA}")
    return _finished(figure, "Figure 7: adversarial training, predictive features frozen", result)


def _table(result: Simulated, experiment: str, name: str, measure: str) -> pd.DataFrame:
    thetas = [0.0, *result.scores.loc[experiment, name].index.unique(0)]
    return pd.DataFrame({theta: result.at(experiment, name, theta)[measure] for theta in thetas})


def _by_theta(axes: Any, table: pd.DataFrame, name: str) -> None:
    _band(axes, table.columns, table.mean(), table.sem(), len(table), name, "o-")
    axes.set_xlabel("θ")


def _rates(axes: Any, result: Simulated, experiment: str, title: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    for (kind, name), curve in result.curves.items():
        if kind == experiment or name == PLAIN:
            _band(axes, curve["fpr"], curve["tpr"], curve["tpr_stderr"], _count(result), name, "-")
    axes.set(title=title, xlabel="False positive rate", ylabel="True positive rate")
    axes.set(xlim=(0, 1), ylim=(0, 1))


def _band(axes: Any, x: Any, mean: Any, stderr: Any, count: int, name: str, style: str) -> None:
    reach, colour = student(count - 1) * stderr, _COLOUR[name]
    axes.plot(x, mean, style, color=colour, label=name, markersize=3, linewidth=1.4)
    axes.fill_between(x, mean - reach, mean + reach, color=colour, alpha=0.2, linewidth=0)
    plain_axes(axes)


def _count(result: Simulated) -> int:
    return len(result.at("training", PLAIN, 0))


def _finished(figure: Picture, title: str, result: Simulated, plain: str = PLAIN) -> Picture:
    figure.suptitle(f"{title} ({_count(result):,} realisations, 95% bands)")
    handles, names = figure.axes[-1].get_legend_handles_labels()
    names = [plain if name == PLAIN else name for name in names]
    figure.legend(handles, names, loc="outside right center", frameon=False)
    return figure
