"""Read a stored study or sweep. It needs none of the scenario's code, and unpickles nothing."""

import os
from pathlib import Path
from typing import Any

from scmsim.errors import ScmsimError, warn
from scmsim.study.estimating.results import EstimatorResults
from scmsim.study.part import kind_of_part
from scmsim.study.record import Record
from scmsim.study.results import Results
from scmsim.study.storage.part_files import read_part
from scmsim.study.storage.store import Store
from scmsim.study.sweep_results import SweepResults


def load(folder: str | os.PathLike[str]) -> Results | SweepResults | EstimatorResults:
    """The results in a run's `out` folder. Of an unfinished one, those so far, with a warning.

    >>> import tempfile
    >>> from scmsim.scenarios import greedy_casino
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     stored = greedy_casino.study().run(out=folder)
    ...     load(folder).regret.equals(stored.regret)
    True
    """
    store = Store.read(Path(folder))
    cells = [(record, _finished(store.folder, record)) for record in store.records]
    short = [record for record, part in cells if not part or len(part) < record.repetitions]
    if not any(part for _, part in cells):
        reason = next((record.error for record in short if record.error), "Run it again.")
        raise ScmsimError(f"{folder} holds no finished repetitions. {reason}")
    for record, part in cells:
        if not part:
            record.error = record.error or "It has not finished."
        elif len(part) < record.repetitions:
            record.notes.append(
                f"Only the first {len(part):,} of {record.repetitions:,} repetitions"
                f"{record.where} are stored and sound. The same run finishes the rest."
            )
    if short:
        which = f"{len(short)} of its {len(cells)} cells" if short[0].parameters else "its study"
        warn(f"{folder} lacks results for {which}. See the notes, and any failures.")
    if any(record.estimand for record, _ in cells):
        return EstimatorResults(cells, warns=False)
    record, part = cells[0]
    return Results(record, part) if part and not record.parameters else SweepResults(cells)


def _finished(folder: Path, record: Record) -> Any:
    parts = []
    for index in range(len(record.parts)):
        if part := read_part(folder, record, index):
            parts.append(part)
        if not part or len(part) < record.part_size:
            break
    return kind_of_part(record).joined(parts) if parts else None
