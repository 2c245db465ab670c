"""The results of a run of repetitions, and the Parquet files that store them."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from scmsim.io.files import writing
from scmsim.model.domain import Array
from scmsim.play.arena import Arena
from scmsim.study.looks import Endings, Plan
from scmsim.study.moments import Moments
from scmsim.study.record import Record

TABLES = ("curves", "measures", "regret")
_FINALS = ("regret", "realized_regret", "optimal_choices")
_CURVES = ("regret", "optimal_rate", "regret_squares", "optimal_rate_squares")


class Game(NamedTuple):
    """All that a worker needs to play a study's repetitions."""

    arena: Arena
    plan: Plan
    keeps_arms: bool


@dataclass(frozen=True)
class Part:
    finals: Array  # [agent, repetition, (regret, realised regret, optimal choices)]
    curves: Moments  # Of [agent, (regret, rate of optimal choices), checkpoint].
    endings: Endings | None = None

    @classmethod
    def played(
        cls,
        game: Game,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> "Part":
        arena, tally = game.arena, game.arena.run(seed, group, stop, advance)
        is_cut_short = stop is not None and stop.is_set()
        endings = None if is_cut_short else game.plan.ended(tally, arena, group, game.keeps_arms)
        series = tally.curves
        if len(arena.marks) > len(arena.checkpoints):
            series = series[..., np.isin(arena.marks, arena.checkpoints)]
        series[:, :, 1] = np.diff(series[:, :, 1], prepend=0) / np.diff(
            arena.checkpoints, prepend=0
        )
        return cls(tally.totals, Moments.of(series, axis=1), endings)

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        finals = np.concatenate([part.finals for part in parts], axis=1)
        known = [part.endings for part in parts if part.endings]
        endings = Endings.joined(known) if len(known) == len(parts) else None
        return cls(finals, reduce(Moments.merged, (part.curves for part in parts)), endings)

    def __len__(self) -> int:
        return self.curves.count


def write_part(folder: Path, record: Record, index: int, part: Part) -> None:
    """A damaged part fails its checksum, and is played again."""
    for name, table in _tables(record, index, part).items():
        with writing(_path(folder, name, record, index), synced=False) as draft:
            stamped = table.replace_schema_metadata({"checksum": _checksum(record, index, part)})
            parquet.write_table(stamped, draft, use_dictionary=["cell", "agent"])


def read_part(folder: Path, record: Record, index: int) -> Part | None:
    """None if it is absent, damaged or from another study."""
    try:
        tables = {
            name: _read(_path(folder, name, record, index))
            for name in TABLES
            if record.arms or name != "measures"
        }
        shape = len(record.agents), -1
        finals = np.stack([tables["regret"][n].to_numpy().reshape(shape) for n in _FINALS], axis=2)
        curves = np.stack([tables["curves"][n].to_numpy().reshape(shape) for n in _CURVES], axis=1)
        part = Part(finals, Moments(finals.shape[1], curves[:, :2], curves[:, 2:]))
        if record.arms:
            part = replace(part, endings=_endings(tables["measures"], record))
        checksum = _checksum(record, index, part).encode()
        sound = all(
            # The checksum covers the measures, whose NaNs would never be equal.
            (name == "measures" or tables[name].equals(table))
            and (tables[name].schema.metadata or {})[b"checksum"] == checksum
            for name, table in _tables(record, index, part).items()
        )
    except (OSError, pa.ArrowException, LookupError, ValueError, TypeError):
        return None
    return part if sound else None


def _endings(table: pa.Table, record: Record) -> Endings:
    shape = len(record.agents), -1

    def column(name: str) -> Array:
        return table[name].to_numpy().reshape(shape)  # type: ignore[no-any-return]

    def by_arm(name: str) -> Array | None:
        flat = table[name].combine_chunks().flatten() if record.keeps_arms else None
        return None if flat is None else flat.to_numpy().reshape(*shape, len(record.arms))

    measures = {name: column(name) for name in record.measures}
    return Endings(column("trials"), column("recommended"), by_arm("n"), by_arm("total"), measures)


def _columns_of(endings: Endings) -> dict[str, Array]:
    own = {
        name: values for name, values in endings._asdict().items() if isinstance(values, np.ndarray)
    }
    return own | endings.measures


def is_present(folder: Path, record: Record, index: int) -> bool:
    return _path(folder, "regret", record, index).exists()


def cells_with_parts(folder: Path) -> set[int]:
    return {int(path.name[:5]) for path in folder.glob(f"regret/{'[0-9]' * 5}-*.parquet")}


def _read(path: Path) -> pa.Table:
    with parquet.ParquetFile(path) as file:
        return file.read(use_threads=False)


def _path(folder: Path, table: str, record: Record, index: int) -> Path:
    return folder / table / f"{record.cell:05d}-{index:07d}.parquet"


def _tables(record: Record, index: int, part: Part) -> dict[str, pa.Table]:
    def table(key: str, keys: Array, columns: dict[str, Array]) -> pa.Table:
        agents = np.arange(len(record.agents)).repeat(len(keys))
        return pa.table(
            {
                "cell": np.full(len(agents), record.cell),
                "agent": pa.array(record.agents).take(agents),
                key: np.tile(keys, len(record.agents)),
                **{name: _by_row(values) for name, values in columns.items()},
            }
        )

    series = [*part.curves.mean.swapaxes(0, 1), *part.curves.squared_deviations.swapaxes(0, 1)]
    counts = {"repetitions": np.full(series[0].shape, len(part))}
    finals = dict(zip(_FINALS, np.moveaxis(part.finals, 2, 0), strict=True))
    repetitions = index * record.part_size + np.arange(len(part))
    tables = {
        "curves": table(
            "trial", record.checkpoints, counts | dict(zip(_CURVES, series, strict=True))
        )
    }
    if record.arms and part.endings:
        tables["measures"] = table("repetition", repetitions, _columns_of(part.endings))
    return tables | {"regret": table("repetition", repetitions, finals)}


def _by_row(values: Array) -> Any:
    """A third axis, of arms, becomes a list in each row."""
    flat = values.ravel()
    return flat if values.ndim == 2 else pa.FixedSizeListArray.from_arrays(flat, values.shape[2])


def _checksum(record: Record, index: int, part: Part) -> str:
    sizes = (record.seed, record.horizon, record.delay, record.batch, index)
    words = [*map(str, sizes), *sorted(record.fingerprint.values())]
    digest = hashlib.sha256(" ".join(words).encode())
    more = _columns_of(part.endings).values() if record.arms and part.endings else ()
    for values in (part.finals, part.curves.mean, part.curves.squared_deviations, *more):
        digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()
