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


class Displayed:
    """A result that reads as text in a terminal, and as tables and pictures in a notebook."""

    def _parts(self, pictures: bool) -> tuple[Sequence[str], Sequence[Section]]:
        """Its opening paragraphs and its sections."""
        raise NotImplementedError

    def __repr__(self) -> str:
        opening, sections = self._parts(pictures=False)
        parts = ["\n".join(map(_wrapped, opening))]
        for section in sections:
            lines = [section.title, "-" * len(section.title), *map(_wrapped, section.paragraphs)]
            if section.table is not None and len(section.table):
                lines += ["", section.table.to_string(index=False)]
            parts.append("\n".join(lines))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return in_notebook(*self._parts(pictures=True))


def in_notebook(opening: Sequence[str], sections: Sequence[Section]) -> str:
    return _rendered(title=None, lead=opening, sections=sections)


def require_html(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ScmsimError(f"A report's name must end in .html, which {path} does not.")


def write_html(
    path: str | os.PathLike[str],
    title: str,
    lead: Sequence[str],
    sections: Sequence[Section],
    private: bool = False,
) -> None:
    """The first paragraph of `lead` is the heading."""
    require_html(path)
    page = _rendered(title=title, lead=lead, sections=sections)
    with writing(path, private=private) as draft:
        draft.write_text(page, "utf-8")


def _rendered(**parts: object) -> str:
    """Without a title it is a fragment, which takes the style of the page around it."""
    import jinja2

    source = files("scmsim.io").joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    return str(template.render(embedded=_embedded, **parts))


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, break_on_hyphens=False, break_long_words=False)


def _embedded(picture: Picture) -> str:
    return f"data:image/png;base64,{base64.b64encode(picture._repr_png_()).decode()}"
