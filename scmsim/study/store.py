"""A stored study's folder: its manifest, and the right to write to it."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from scmsim.errors import ScmsimError, listing
from scmsim.io.files import writable_folder, writing
from scmsim.study.identity import changes
from scmsim.study.part import TABLES, cells_with_parts
from scmsim.study.record import Record, label

FORMAT, VERSION = "scmsim study", 1
MANIFEST = "manifest.json"


@dataclass
class Store:
    folder: Path
    records: list[Record]

    @classmethod
    def read(cls, folder: Path) -> "Store":
        path = folder / MANIFEST
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format"] != FORMAT:
                raise KeyError("format")
            if manifest["version"] > VERSION:
                raise ScmsimError(f"{folder} was stored by a later scmsim. Upgrade to read it.")
            return cls(folder, [Record(**cell) for cell in manifest["cells"]])
        except OSError as problem:
            raise ScmsimError(
                f"{path} cannot be read: {problem.strerror}. A run stores its results only in the "
                "folder that it is given as out= (--out)."
            ) from None
        except (ValueError, LookupError, TypeError):
            raise ScmsimError(
                f"{path} is damaged, or is not scmsim's. Restore it, or choose another folder."
            ) from None

    def admit(self, records: Sequence[Record]) -> None:
        """Number the cells as they are stored. Cells that this run lacks stay as they are."""
        names = [list(cells[0].parameters) for cells in (self.records, records) if cells]
        if set(names[0]) != set(names[-1]):
            raise self._refusal(f"it sweeps {listing(names[0])}, and this run {listing(names[-1])}")
        stored = {frozenset(old.parameters.items()): old for old in self.records}
        begun = cells_with_parts(self.folder)
        for new in records:
            old = stored.get(frozenset(new.parameters.items()))
            if old and old.cell not in begun:  # Such as one that failed, and has been mended.
                old = self.records[old.cell] = Record(old.parameters, cell=old.cell)
            if old and old.fingerprint and new.fingerprint and (found := changes(old, new)):
                more = f"; and {len(found) - 8} more" * (len(found) > 8)
                where = f"at {label(new.parameters)}, " * bool(new.parameters)
                raise self._refusal(where + "; ".join(found[:8]) + more)
            new.cell = old.cell if old else len(self.records)
            if not old:
                self.records.append(new)

    def note(self, records: Sequence[Record]) -> None:
        """Write the manifest. A cell keeps its first versions, and never loses repetitions."""
        for new in records:
            old = self.records[new.cell]
            kept = Record(**vars(old if old.fingerprint else new))
            kept.repetitions, kept.error = max(old.repetitions, new.repetitions), new.error
            self.records[new.cell] = kept
        cells = ",\n".join(json.dumps(vars(record)) for record in self.records)
        with writing(self.folder / MANIFEST) as draft:
            draft.write_text(
                f'{{"format": "{FORMAT}", "version": {VERSION}, "cells": [\n{cells}\n]}}\n'
            )

    def _refusal(self, reason: str) -> ScmsimError:
        return ScmsimError(
            f"{self.folder} holds the results of another study: {reason}. Nothing was changed. "
            "Choose another folder, or undo the change."
        )


@contextmanager
def opened(folder: Path) -> Iterator[Store]:
    """The lock goes with its process, so a killed run leaves none behind."""
    names = sorted(path.name for path in writable_folder(folder).glob("[!.]*"))
    if (folder / MANIFEST).exists():
        Store.read(folder)
    elif names:
        raise ScmsimError(
            f"{folder} holds other files ({listing(names, 3)}) and no {MANIFEST}. Choose an "
            "empty or a new folder."
        )
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise ScmsimError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    with lock:
        for draft in (path for table in TABLES for path in folder.glob(f"{table}/.draft*")):
            shutil.rmtree(draft, ignore_errors=True)
        yield Store.read(folder) if (folder / MANIFEST).exists() else Store(folder, [])
