"""A stored study's folder: its manifest, and the right to write to it."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import filelock

from scmsim.compiler.fingerprint import content_digest
from scmsim.errors import ScmsimError, error_text, listing
from scmsim.io.files import writable_folder, writing
from scmsim.study.record import YARDSTICKS, Record
from scmsim.study.storage.part_files import TABLES

FORMAT, VERSION = "scmsim study", 3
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
            records = [Record(**cell) for cell in manifest["cells"]]
            return cls(folder, records if manifest["version"] > 1 else [*map(_from_1, records)])
        except OSError as problem:
            raise ScmsimError(
                f"{path} cannot be read: {problem.strerror}. A run stores its results only in the "
                "folder that it is given as out= (--out)."
            ) from None
        except (ValueError, LookupError, TypeError):
            raise ScmsimError(
                f"{path} is damaged, or is not scmsim's. Restore it, or choose another folder."
            ) from None

    def note(self, records: Sequence[Record]) -> None:
        """Write the manifest. A cell keeps its first versions, and never loses repetitions."""
        for new in records:
            old = self.records[new.cell]
            kept = Record(**vars(old if old.fingerprint else new))
            kept.repetitions, kept.error = max(old.repetitions, new.repetitions), new.error
            if kept.yardstick_error is None and new.fingerprint:
                kept.yardstick_error, kept.notes = new.yardstick_error, new.notes
            self.records[new.cell] = kept
        cells = ",\n".join(json.dumps(vars(record)) for record in self.records)
        with writing(self.folder / MANIFEST) as draft:
            draft.write_text(
                f'{{"format": "{FORMAT}", "version": {VERSION}, "cells": [\n{cells}\n]}}\n', "utf-8"
            )


def _from_1(record: Record) -> Record:
    """Format 1 has the yardstick's digest but not its name, and notes but no error."""
    names = {content_digest(name): name for name in YARDSTICKS}
    name = names[record.fingerprint["the bandit's yardstick"]] if record.fingerprint else None
    estimated = any("closed form" in note or "simulated" in note for note in record.notes)
    return replace(record, yardstick=name, yardstick_error=None if estimated else 0.0)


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
    except (OSError, NotImplementedError) as problem:
        raise ScmsimError(
            f"{folder} cannot be locked against a second run ({error_text(problem)}). Store the "
            "study on a local disk, or on a file system that is mounted with locks."
        ) from None
    with lock:
        for draft in (path for table in TABLES for path in folder.glob(f"{table}/.draft*")):
            shutil.rmtree(draft, ignore_errors=True)
        yield Store.read(folder) if (folder / MANIFEST).exists() else Store(folder, [])
