"""A trial's table once it is parsed. Every analysis takes this, for a real or a simulated trial."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.request import Request
from scmsim.io.amounts import Scale
from scmsim.model.domain import Array
from scmsim.tables.columns import Column, key_of, truths
from scmsim.tables.sheet import Sheet


@dataclass(frozen=True)
class Arms:
    """Finds an arm's number from any of its spellings."""

    values: list[Any]
    keys: dict[str, int]

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Arms":
        return cls(list(values), {key_of(value): code for code, value in enumerate(values)})

    def find(self, key: str) -> int | None:
        both = truths([key, *self.keys])
        if key not in self.keys and both and both[0] in both[1:]:
            return list(self.keys.values())[both[1:].index(both[0])]
        return self.keys.get(key)


@dataclass(frozen=True)
class FollowUp:
    """Each row's `time` ends in the event, or else in censoring. Risks are those by `at`."""

    time: Array
    event: Array
    at: float
    #: Pseudo-observations of the time without the event, up to `at`.
    restricted_time: Array
    #: A row is at risk after this time, which is -1 unless it entered late.
    entry: Array
    #: Whether it ended in another event, which prevents this one.
    competing: Array
    #: The groups within an arm that have curves of their own, where censoring depends on risk.
    group: Array


@dataclass(frozen=True)
class Outcomes:
    """On the user's scale. If they are binary, 1 stands for the good value.

    With `follow_up`, or where missing ones were filled in, they are pseudo-observations of that:
    their means are chances, but one alone may lie outside 0 to 1.
    """

    values: Array
    binary: bool
    sign: float
    meaning: str
    #: A binary outcome's values, of which the first `good_count` are good.
    labels: Sequence[Any] = ()
    #: What risks and ratios count, such as "died = 1", and whether that is the good outcome.
    event: str = ""
    event_is_good: bool = True
    good_count: int = 1
    follow_up: FollowUp | None = None

    @property
    def rewards(self) -> Array:
        """With higher always better."""
        return self.sign * self.values

    @property
    def recorded(self) -> Array:
        """The amount itself, or 1 for the event."""
        return self.values if self.event_is_good else 1 - self.values

    @property
    def is_rate(self) -> bool:
        return self.binary or self.follow_up is not None or bool(self.labels)

    @property
    def scale(self) -> Scale:
        return Scale() if self.is_rate else Scale.of_amounts(self.values)


@dataclass(frozen=True)
class Covariate:
    """Numbers with NaN where one is missing, or the codes of labels with -1."""

    values: Array
    labelled: bool
    labels: Sequence[Any] = ()

    @property
    def missing(self) -> Array:
        return self.values < 0 if self.labelled else np.isnan(self.values)


@dataclass(frozen=True)
class Design:
    """How the arms were assigned. What does not apply is None, as all is in a simple trial."""

    stratum: Array | None = None
    #: The units that are independent: the clusters, or else the patients who have several rows.
    cluster: Array | None = None
    patient: Array | None = None
    #: Each row's chance of the arm that it got and, where that is known, [row, arm] of every arm.
    chance: Array | None = None
    chances: Array | None = None
    #: What outcomes are regressed on for a doubly robust estimate.
    terms: pd.DataFrame | None = None
    #: Whether the chances were given, and whether they were modelled from confounders.
    is_known: bool = False
    is_observational: bool = False
    #: Where known chances come near 0, as in an agent's log, what each row's weight is scaled by.
    stabilising: Array | None = None

    @property
    def has_cells(self) -> bool:
        """Whether its confounders are so few labels that each combination is a stratum."""
        return self.is_observational and self.stratum is not None

    @property
    def is_simple(self) -> bool:
        return self.cluster is None and self.chance is None


@dataclass(frozen=True)
class Origin:
    """Where a real trial's patients are in its sheet, so that more can be joined to them."""

    sheet: Sheet
    request: Request
    kept: Array  # Whether each row of the sheet is one of them.

    @property
    def treatment(self) -> str:
        return self.request.treatment

    @property
    def outcome(self) -> str:
        return self.request.outcome

    def column(self, name: str, place: int | None = None) -> Column:
        if (name, place) not in self._parsed:
            self._parsed[name, place] = self.sheet.column(name, place).only(self.kept)
        return self._parsed[name, place]

    @cached_property
    def digest(self) -> str:
        """Of the table's names and cells."""
        cells = pd.util.hash_pandas_object(self.sheet.frame.astype(str), index=False).to_numpy()
        return hashlib.sha256(repr(self.sheet.names).encode() + cells.tobytes()).hexdigest()

    @cached_property
    def _parsed(self) -> dict[tuple[str, int | None], Column]:
        return {}

    def columns(self) -> Iterator[tuple[int, Column]]:
        """The place and the analysed rows of each column that has no role in the request."""
        taken = set(map(self.sheet.position, self.request.columns))
        for place, name in enumerate(self.sheet.names):
            if place not in taken:
                yield place, self.column(name or f"column {place + 1}", place)


@dataclass(frozen=True)
class Trial:
    """The patients who have an arm and an outcome. `left_out` counts the other rows, by reason.

    `arm` and `intents` ([patient, actor], with -1 for a missing one) index `arms`.
    """

    arms: list[Any]
    arm: Array
    outcomes: Outcomes
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    actors: tuple[str, ...] = ()
    intents: Array = field(default_factory=lambda: np.empty((0, 0), np.int16))
    left_out: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    _origin: Origin | None = None
    design: Design = Design()
    #: The signs of another design under which no result would differ by enough to matter.
    doubts: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def origin(self) -> Origin:
        assert self._origin, "A simulated trial has no sheet."
        return self._origin

    @property
    def allocation(self) -> Array:
        return np.bincount(self.arm, minlength=len(self.arms)) / len(self)

    @property
    def chance(self) -> Array:
        """Each row's chance of the arm that it got."""
        return self.allocation[self.arm] if self.design.chance is None else self.design.chance

    @property
    def strata(self) -> Array:
        """Each row's stratum. A trial without strata has one."""
        return np.zeros(len(self), np.int64) if self.design.stratum is None else self.design.stratum

    @property
    def unit(self) -> Array:
        """A number for each row, which is the same for rows that are not independent."""
        return np.arange(len(self)) if self.design.cluster is None else self.design.cluster

    @property
    def share_of_patient(self) -> Array:
        """The weight of each row that makes every patient count alike."""
        return shares_of(self.design.patient, len(self))

    @property
    def all_notes(self) -> list[str]:
        """Also what was done with unusual cells, in the columns that are used."""
        used = [*self.origin.request.columns, *self.covariates, *self.actors]
        sheet = self.origin.sheet
        notes = [*self.notes, *(note for name in used for note in sheet.notes.get(name, ()))]
        return [note.replace(sheet.name, Path(sheet.name).name) for note in notes]

    def only(self, rows: Array, reason: str) -> "Trial":
        """Before the design and the covariates are read."""
        kept, count = self.origin.kept.copy(), int((~rows).sum())
        kept[self.origin.kept] = rows
        return replace(
            self,
            arm=self.arm[rows],
            outcomes=replace(self.outcomes, values=self.outcomes.values[rows]),
            left_out=self.left_out | ({reason: count} if count else {}),
            _origin=replace(self.origin, kept=kept),
        )

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The covariates, under their rows' numbers in the file."""
        columns = {
            name: pd.Categorical.from_codes(c.values, list(map(str, c.labels)))
            if c.labelled
            else c.values
            for name, c in self.covariates.items()
        }
        rows = self.origin.sheet.frame.index[self.origin.kept]
        return pd.DataFrame(columns, rows.set_names("row") if rows.nlevels == 1 else None)


def shares_of(patient: Array | None, rows: int) -> Array:
    return np.ones(rows) if patient is None else 1 / np.bincount(patient)[patient]
