"""The results of a run of repetitions, and the Parquet files that store them."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from scmsim.io.files import writing
from scmsim.model.domain import Array
from scmsim.play.arena import Arena
from scmsim.study.looks import Endings, StoppingPlan
from scmsim.study.moments import Moments
from scmsim.study.record import Record

TABLES = ("curves", "measures", "regret", "estimates")
ESTIMATES = ("estimate", "low", "high")
_FINALS = ("regret", "realized_regret", "optimal_choices")
_CURVES = ("regret", "optimal_rate", "regret_squares", "optimal_rate_squares")


class Estimating(Protocol):
    """What takes a game's place in a study of estimators."""

    arena: None

    def played(
        self, seed: int, group: range, stop: threading.Event | None, advance: Callable[[int], None]
    ) -> "Part": ...


class Game(NamedTuple):
    """All that a worker needs to play a study's repetitions."""

    arena: Arena
    plan: StoppingPlan
    keeps_arms: bool


@dataclass(frozen=True)
class Part:
    finals: Array  # [agent, repetition, (regret, realised regret, optimal choices)]
    curves: Moments  # Of [agent, (regret, rate of optimal choices), checkpoint].
    endings: Endings | None = None
    #: Of estimators, whose `finals` are `ESTIMATES`: [estimator, repetition], why it failed or "".
    failures: Array | None = None

    @classmethod
    def of_estimates(cls, estimates: Array, failures: Array) -> "Part":
        return cls(estimates, Moments(estimates.shape[1], np.empty(0), np.empty(0)), None, failures)

    @classmethod
    def played(
        cls,
        game: Game | Estimating,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> "Part":
        if not isinstance(game, Game):
            return game.played(seed, group, stop, advance)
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
        if parts[0].failures is not None:
            return cls.of_estimates(
                finals, np.hstack([p.failures for p in parts if p.failures is not None])
            )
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
        names = (
            ["estimates"]
            if record.estimand
            else ["curves", "regret", *["measures"] * bool(record.arms)]
        )
        tables = {name: _read(_path(folder, name, record, index)) for name in names}
        part = _from_tables(tables, record)
        checksum = _checksum(record, index, part).encode()
        sound = all(
            # The checksum covers the measures, whose NaNs would never be equal.
            (name in ("measures", "estimates") or tables[name].equals(table))
            and (tables[name].schema.metadata or {})[b"checksum"] == checksum
            for name, table in _tables(record, index, part).items()
        )
    except (OSError, pa.ArrowException, LookupError, ValueError, TypeError):
        return None
    return part if sound else None


def _from_tables(tables: dict[str, pa.Table], record: Record) -> Part:
    def stacked(table: str, columns: Sequence[str], axis: int) -> Array:
        return np.stack(
            [tables[table][n].to_numpy().reshape(len(record.agents), -1) for n in columns], axis
        )

    if record.estimand:
        return Part.of_estimates(
            stacked("estimates", ESTIMATES, 2), stacked("estimates", ["failure"], 0)[0]
        )
    finals, curves = stacked("regret", _FINALS, 2), stacked("curves", _CURVES, 1)
    endings = _endings(tables["measures"], record) if record.arms else None
    return Part(finals, Moments(finals.shape[1], curves[:, :2], curves[:, 2:]), endings)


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
    return _path(folder, "estimates" if record.estimand else "regret", record, index).exists()


def cells_with_parts(folder: Path) -> set[int]:
    paths = (folder.glob(f"{table}/{'[0-9]' * 5}-*.parquet") for table in ("regret", "estimates"))
    return {int(path.name[:5]) for each in paths for path in each}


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

    repetitions = index * record.part_size + np.arange(len(part))
    if part.failures is not None:
        columns = dict(zip(ESTIMATES, np.moveaxis(part.finals, 2, 0), strict=True))
        return {"estimates": table("repetition", repetitions, columns | {"failure": part.failures})}
    series = [*part.curves.mean.swapaxes(0, 1), *part.curves.squared_deviations.swapaxes(0, 1)]
    counts = {"repetitions": np.full(series[0].shape, len(part))}
    finals = dict(zip(_FINALS, np.moveaxis(part.finals, 2, 0), strict=True))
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
