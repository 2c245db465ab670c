"""What all pictures share. Figures are made without pyplot, so no window or backend is needed."""

import io
import os
import re
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from scmsim.errors import require_known
from scmsim.io.files import writing

# Okabe and Ito's colours, which stay apart for readers with colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")


class Picture(Figure):
    """A matplotlib figure that shows itself in a notebook."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()


def literal(text: object) -> str:
    """A user's name for something, safe from being read as a formula and from breaking an SVG."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\ufffe\uffff]", " ", str(text)).replace("$", r"\$")


def plain_axes(axes: Any, grid: str = "both") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, alpha=0.25)


def as_percent(axis: Any) -> None:
    axis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")


def saved(figure: Picture, path: str | os.PathLike[str] | None) -> Picture:
    if path is not None:
        kind = Path(path).suffix.lower().lstrip(".")
        require_known(kind, ("png", "svg", "pdf", "jpg", "jpeg", "eps"), "ending for a picture")
        with writing(path) as draft:
            figure.savefig(draft, dpi=130)
    return figure
