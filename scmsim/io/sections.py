"""The parts of a report, which can be laid out for a terminal or as one HTML file."""

from __future__ import annotations

import base64
import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from scmsim.errors import ScmsimError
from scmsim.io.files import writing

if TYPE_CHECKING:
    from scmsim.io.figures import Picture


@dataclass(frozen=True)
class Section:
    """The table's cells are shown as they are, and its index is not."""

    title: str
    paragraphs: Sequence[str] = ()
    table: pd.DataFrame | None = None
    picture: Picture | None = None


def as_text(opening: Sequence[str], sections: Sequence[Section]) -> str:
    parts = ["\n".join(map(_wrapped, opening))]
    for section in sections:
        lines = [section.title, "-" * len(section.title), *map(_wrapped, section.paragraphs)]
        if section.table is not None and len(section.table):
            lines += ["", section.table.to_string(index=False)]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def require_html(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ScmsimError(f"A report's name must end in .html, which {path} does not.")


def write_html(
    path: str | os.PathLike[str], title: str, lead: Sequence[str], sections: Sequence[Section]
) -> None:
    """The first paragraph of `lead` is the heading."""
    import jinja2

    require_html(path)
    template = jinja2.Template(
        files("scmsim.io").joinpath("report.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
    )
    page = template.render(title=title, lead=lead, sections=sections, embedded=_embedded)
    with writing(path) as draft:
        draft.write_text(page, "utf-8")


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, break_on_hyphens=False, break_long_words=False)


def _embedded(picture: Picture) -> str:
    return f"data:image/png;base64,{base64.b64encode(picture._repr_png_()).decode()}"
