"""The Parquet files that store a part."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from scmsim.io.files import writing
from scmsim.model.domain import Array
from scmsim.study.part import EstimatesPart, Part, kind_of_part
from scmsim.study.record import Record

TABLES = ("curves", "measures", "allocation", "regret", "estimates")


def write_part(folder: Path, record: Record, index: int, part: Part | EstimatesPart) -> None:
    """A damaged part fails its checksum, and is played again."""
    stamp = {"checksum": _checksum(record, index, part)}
    for name, table in _tables(record, index, part).items():
        with writing(_path(folder, name, record, index), synced=False) as draft:
            stamped = table.replace_schema_metadata(stamp)
            parquet.write_table(stamped, draft, use_dictionary=["cell", "agent"])


def read_part(folder: Path, record: Record, index: int) -> Any:
    """A part of the record's kind, or None if it is absent, damaged or from another study."""
    kind = kind_of_part(record)
    try:
        read = {n: _read(_path(folder, n, record, index)) for n in kind.table_names(record)}
        columns = {
            name: {column: _by_agent(table[column], record) for column in table.column_names[3:]}
            for name, table in read.items()
        }
        part = kind.from_tables(columns, record)
        checksum = _checksum(record, index, part).encode()
        sound = all(
            # The checksum covers the measures, whose NaNs would never be equal.
            (name in ("measures", "estimates") or read[name].equals(table))
            and (read[name].schema.metadata or {})[b"checksum"] == checksum
            for name, table in _tables(record, index, part).items()
        )
    except (OSError, pa.ArrowException, LookupError, ValueError, TypeError):
        return None
    return part if sound else None


def is_present(folder: Path, record: Record, index: int) -> bool:
    return _path(folder, kind_of_part(record).LAST, record, index).exists()


def cells_with_parts(folder: Path) -> set[int]:
    paths = (folder.glob(f"{kind.LAST}/{'[0-9]' * 5}-*.parquet") for kind in (Part, EstimatesPart))
    return {int(path.name[:5]) for each in paths for path in each}


def _read(path: Path) -> pa.Table:
    with parquet.ParquetFile(path) as file:
        return file.read(use_threads=False)


def _path(folder: Path, table: str, record: Record, index: int) -> Path:
    return folder / table / f"{record.cell:05d}-{index:07d}.parquet"


def _tables(record: Record, index: int, part: Part | EstimatesPart) -> dict[str, pa.Table]:
    tables, repetitions = {}, index * record.part_size + np.arange(len(part))
    for name, columns in part.tables(record).items():
        trials = {"curves": record.checkpoints, "allocation": record.stages}
        key, keys = ("trial", trials[name]) if name in trials else ("repetition", repetitions)
        agents = np.arange(len(record.agents)).repeat(len(keys))
        labels = {
            "cell": np.full(len(agents), record.cell),
            "agent": pa.array(record.agents).take(agents),
            key: np.tile(keys, len(record.agents)),
        }
        tables[name] = pa.table(labels | {column: _by_row(v) for column, v in columns.items()})
    return tables


def _by_row(values: Array) -> Any:
    """A third axis, such as that of the arms, becomes a list in each row."""
    flat = values.ravel()
    return flat if values.ndim == 2 else pa.FixedSizeListArray.from_arrays(flat, values.shape[2])


def _by_agent(column: Any, record: Record) -> Any:
    if not pa.types.is_nested(column.type):
        return column.to_numpy().reshape(len(record.agents), -1)
    flat = column.combine_chunks().flatten().to_numpy()
    return flat.reshape(len(record.agents), -1, len(flat) // len(column))


def _checksum(record: Record, index: int, part: Part | EstimatesPart) -> str:
    sizes = (record.seed, record.horizon, record.delay, record.batch, index)
    words = [*map(str, sizes), *sorted(record.fingerprint.values())]
    digest = hashlib.sha256(" ".join(words).encode())
    for values in part.checksummed(record):
        digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()
