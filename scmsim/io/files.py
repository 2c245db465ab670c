"""Write files whole or not at all, with users' text kept as text."""

import csv
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from scmsim.errors import ScmsimError

_FORMULA = re.compile(r"\s*([=@\t\r]|[+-](?![\d.,]*$))")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


@contextmanager
def writing(
    path: str | os.PathLike[str], *, synced: bool = True, private: bool = False
) -> Iterator[Path]:
    """Yields a draft, which replaces `path` only once the block has ended well.

    A file that is not `synced` is written sooner, but may be left damaged by a power cut. A
    `private` one holds patients' rows, and is for its owner alone. A link's target is written.
    """
    target = Path(os.path.realpath(path))
    try:
        with _own_folder_in(target.parent) as folder:
            draft = folder / target.name
            if private:
                draft.touch(0o600)
            yield draft
            if synced:
                with draft.open("rb+") as file:
                    os.fsync(file)
            if target.exists() and not private:
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as problem:
        raise ScmsimError(f"{path} cannot be written: {problem.strerror or problem}.") from None


@contextmanager
def _own_folder_in(parent: Path) -> Iterator[Path]:
    """On Windows, a file from one of `tempfile`'s folders stays closed to all but its owner."""
    folder = parent / f".draft{uuid.uuid4().hex[:12]}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def writable_folder(folder: Path) -> Path:
    """Find out before a long run, and not after it."""
    try:
        with _own_folder_in(folder):
            pass
    except OSError as problem:
        raise ScmsimError(
            f"The folder {folder} cannot be written to: {problem.strerror}. Choose another."
        ) from None
    return folder


def write_csv(table: pd.DataFrame, target: Any, header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = {
        name: column.map(_inert)
        for name, column in table.items()
        if not pd.api.types.is_numeric_dtype(column)
    }
    safe = pd.DataFrame({_inert(name): texts.get(name, column) for name, column in table.items()})
    # Python quotes a carriage return only if it ends lines, and a spreadsheet starts a row there.
    words = [*table, *(word for column in texts.values() for word in column.unique())]
    has_return = any("\r" in word for word in words if isinstance(word, str))
    quoting: Any = csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL
    safe.to_csv(target, header=header, index=False, lineterminator="\n", quoting=quoting)


def write_table(
    table: pd.DataFrame, path: str | os.PathLike[str], *, private: bool = False
) -> None:
    """A .csv or .xlsx file for a person to open."""
    ending = Path(path).suffix.lower()
    if ending not in (".csv", ".xlsx"):
        raise ScmsimError(f"A table's name must end in .csv or .xlsx, which {path} does not.")
    with writing(path, private=private) as draft:
        if ending == ".xlsx":
            _write_workbook(table, draft)
            return
        plain = all(str(text).isascii() for text in (*table, *table.to_numpy(object).ravel()))
        # Without the mark, Excel takes UTF-8 for a Windows encoding.
        with draft.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as file:
            write_csv(table, file)


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    def printable(value: Any) -> Any:
        return _NOT_IN_XML.sub(" ", value) if isinstance(value, str) else value

    table = table.map(printable).rename(columns=printable)
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        table.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type == "f":
                    cell.data_type = "s"


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
