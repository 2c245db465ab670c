"""Figures 2 and 3 on a trained net, in the plane of X1 and X2."""

from typing import Any

import numpy as np

from scmsim.attacks import ITE, Attack, ControlModel, Joint, Region, TreatmentModel
from scmsim.io.figures import COLOURS, Picture
from scmsim.nets import Patients, fit_net

from .simulated import patients

_REACH = 3.0
# With the paper's 1,000 training rows, the control head seldom reaches 0.5 in this plane.
_ROWS = 10_000
_ARROWS = ("k", "tab:red", "tab:purple")
_HEADS = (("control", COLOURS[1], "--"), ("treated", COLOURS[0], "-"))


def directions_picture(seed: int) -> Picture:
    train, validation = patients(2 * _ROWS, seed=seed).split(0.5, 0.5, seed=seed)
    net = fit_net(train, validation, batch_size=500, patience=5, seed=seed)
    axis = np.linspace(-_REACH, _REACH, 121)
    x = np.zeros((len(axis) ** 2, len(train.features)))
    x[:, :2] = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    chances = net.predict(x)
    # The most typical patient whom the net puts between its two boundaries.
    margin = np.minimum(chances[:, 1] - 0.5, 0.5 - chances[:, 0])
    patient = x[np.argmax(margin - 0.03 * (x**2).sum(axis=1))]
    region = Region({"X1": 1, "X2": 1}, norm="l2")
    panels: list[tuple[str, tuple[int, int], dict[str, Attack]]] = [
        (
            "Figure 2: a direction for each head",
            (0, 1),
            {"control": ControlModel(region), "treated": TreatmentModel(region)},
        ),
        (
            "Figure 3(a): the joint loss",
            (0, 1),
            {f"π = {pi}": Joint(region, pi=pi) for pi in (0.2, 0.5, 0.8)},
        ),
        ("Figure 3(b): the effect", (1, 1), {"joint": Joint(region), "ITE": ITE(region)}),
    ]
    figure = Picture(figsize=(13.5, 4.9), layout="constrained")
    surfaces = chances.T.reshape(2, len(axis), len(axis))
    for axes, (title, (y0, y1), attacks) in zip(figure.subplots(1, 3), panels, strict=True):
        shading = axes.contourf(axis, axis, surfaces[1] - surfaces[0], 10, cmap="Greens", alpha=0.5)
        for surface, (_, colour, line) in zip(surfaces, _HEADS, strict=True):
            axes.contour(axis, axis, surface, [0.5], colors=colour, linestyles=line)
        one = Patients([patient], [1], [y1], potential=[[y0, y1]])  # type: ignore[arg-type]
        for (name, attack), colour in zip(attacks.items(), _ARROWS, strict=False):
            _arrow(axes, patient[:2], attack(net, one).x[0, :2], name, colour)
        axes.legend(loc="lower left", title="Direction")
        axes.set(title=f"{title}\ny0 = {y0}, y1 = {y1}", xlabel="X1", ylabel="X2", aspect="equal")
    figure.colorbar(shading, ax=figure.axes, label="Estimated effect", shrink=0.8)
    lines = [axes.plot([], [], line, color=colour)[0] for _, colour, line in _HEADS]
    names = [f"The {name} head's boundary" for name, _, _ in _HEADS]
    figure.legend(lines, names, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(f"A net trained on {_ROWS:,} patients of SM1, with the other features at 0")
    return figure


def _arrow(axes: Any, start: Any, end: Any, name: str, colour: str) -> None:
    axes.plot([], [], color=colour, label=name)
    axes.plot(*start, "ko", markersize=4)
    axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": colour, "shrinkB": 0})
