"""The results of a run of repetitions, as arrays and as the columns that are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from scmsim.engine.noise import address
from scmsim.model.domain import Array
from scmsim.study.endings import Endings
from scmsim.study.moments import Moments
from scmsim.study.record import Record

ESTIMATES, TRUTHS = ("estimate", "low", "high"), ("truth", "truth_stderr")
_FINALS = ("regret", "realized_regret", "optimal_choices")
_CURVES = ("regret", "optimal_rate", "regret_squares", "optimal_rate_squares")
REASON, _WORLD = "why it ended", "its world: "
#: By table and column. Each array is [agent, repetition or checkpoint], and may have arms too.
Tables = Mapping[str, Mapping[str, Array]]


@dataclass(frozen=True)
class Part:
    """Of a regret study."""

    #: The table that is written last.
    LAST: ClassVar = "regret"

    finals: Array  # [agent, repetition, (regret, realised regret, optimal choices)]
    curves: Moments  # Of [agent, (regret, rate of optimal choices), checkpoint].
    endings: Endings | None = None
    allocation: Array | None = None  # [agent, stage, arm]: the units so far, in all repetitions.

    def __len__(self) -> int:
        return self.curves.count

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        finals = np.concatenate([part.finals for part in parts], axis=1)
        known = [part.endings for part in parts if part.endings]
        endings = Endings.joined(known) if len(known) == len(parts) else None
        units = [part.allocation for part in parts if part.allocation is not None]
        allocation = np.sum(units, axis=0) if len(units) == len(parts) else None
        return cls(finals, reduce(Moments.merged, (p.curves for p in parts)), endings, allocation)

    @staticmethod
    def table_names(record: Record) -> list[str]:
        optional = {"measures": record.arms or record.decisions, "allocation": record.stages}
        return ["curves", *(name for name, is_kept in optional.items() if is_kept), "regret"]

    @classmethod
    def from_tables(cls, tables: Tables, record: Record) -> Self:
        finals = np.stack([tables["regret"][name] for name in _FINALS], axis=2)
        curves = np.stack([tables["curves"][name] for name in _CURVES], axis=1)
        endings = None
        if own := tables.get("measures"):
            n, total = own.get("n"), own.get("total")
            measures = {name: own[name] for name in record.measures}
            arrays = own["trials"], own["recommended"], n, total, own.get(REASON)
            of_worlds = {k.removeprefix(_WORLD): v for k, v in own.items() if k.startswith(_WORLD)}
            endings = Endings(*arrays, measures, of_worlds, record.horizon)
        moments = Moments(finals.shape[1], curves[:, :2], curves[:, 2:])
        return cls(finals, moments, endings, tables["allocation"]["n"] if record.stages else None)

    def tables(self, record: Record) -> Tables:
        series = [*self.curves.mean.swapaxes(0, 1), *self.curves.squared_deviations.swapaxes(0, 1)]
        counts = {"repetitions": np.full(series[0].shape, len(self))}
        tables = {"curves": counts | dict(zip(_CURVES, series, strict=True))}
        if (record.arms or record.decisions) and self.endings:
            own = {k: v for k, v in self.endings._asdict().items() if isinstance(v, np.ndarray)}
            if "reasons" in own:
                own[REASON] = own.pop("reasons")
            own |= {_WORLD + name: values for name, values in self.endings.of_worlds.items()}
            tables["measures"] = own | self.endings.measures
        if record.stages and self.allocation is not None:
            tables["allocation"] = {"n": self.allocation}
        return tables | {"regret": dict(zip(_FINALS, np.moveaxis(self.finals, 2, 0), strict=True))}

    def by_repetition(self) -> dict[str, Array]:
        """The numbers that are kept of each [agent, repetition]."""
        if not (ends := self.endings):
            return {"regret": self.finals}
        own = {"regret": self.finals, "trials": ends.trials, "recommended": ends.recommended}
        return own | {REASON: _numbered(ends.reasons_in_full())} | ends.measures

    def checksummed(self, record: Record) -> list[Array]:
        tables = self.tables(record)
        columns = (*tables.get("measures", {}).values(), *tables.get("allocation", {}).values())
        numbers = (_numbered(each) if each.dtype == object else each for each in columns)
        return [self.finals, self.curves.mean, self.curves.squared_deviations, *numbers]


def _numbered(words: Array) -> Array:
    """Each word as a number that is the same in every process."""
    places, distinct = pd.factorize(words.ravel())
    numbers = np.array([address(word) >> 40 for word in distinct])
    return numbers[places].reshape(words.shape)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class EstimatesPart:
    """Of a study of estimators."""

    LAST: ClassVar = "estimates"

    finals: Array  # [estimator, repetition, (estimate, low, high)]
    failures: Array  # [estimator, repetition]: why it failed, or "".
    #: [estimator, repetition, (truth, its stderr)], unless the record has the one truth of all.
    truths: Array | None = None

    def __len__(self) -> int:
        return int(self.finals.shape[1])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        known = [part.truths for part in parts if part.truths is not None]
        finals, failures = (
            np.hstack([p.finals for p in parts]),
            np.hstack([p.failures for p in parts]),
        )
        return cls(finals, failures, np.hstack(known) if known else None)

    @staticmethod
    def table_names(record: Record) -> list[str]:
        return ["estimates"]

    @classmethod
    def from_tables(cls, tables: Tables, record: Record) -> Self:
        own = tables["estimates"]
        truths = np.stack([own[name] for name in TRUTHS], axis=2) if "truth" in own else None
        return cls(np.stack([own[name] for name in ESTIMATES], axis=2), own["failure"], truths)

    def tables(self, record: Record) -> Tables:
        columns = dict(zip(ESTIMATES, np.moveaxis(self.finals, 2, 0), strict=True))
        if self.truths is not None:
            columns |= dict(zip(TRUTHS, np.moveaxis(self.truths, 2, 0), strict=True))
        return {"estimates": columns | {"failure": self.failures}}

    def by_repetition(self) -> dict[str, Array]:
        return {"estimates": self.finals} | ({} if self.truths is None else {"truths": self.truths})

    @property
    def errors(self) -> Array:
        """Or the estimates themselves, which vary as much where there is one truth."""
        return self.finals[..., 0] - (0 if self.truths is None else self.truths[..., 0])

    def checksummed(self, record: Record) -> list[Array]:
        return list(self.by_repetition().values())


def kind_of_part(record: Record) -> type[Part] | type[EstimatesPart]:
    return EstimatesPart if record.estimand else Part
