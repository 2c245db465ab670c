"""A trial's table once it is parsed. Every analysis takes this, for a real or a simulated trial."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scmsim.io.amounts import Scale
from scmsim.io.columns import Column, key_of, truths
from scmsim.io.tables import Sheet
from scmsim.model.domain import Array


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
class Outcomes:
    """On the user's scale. If they are binary, 1 stands for the good value."""

    values: Array
    binary: bool
    sign: float
    meaning: str
    #: A binary outcome's values, the good one first.
    labels: Sequence[Any] = ()

    @property
    def rewards(self) -> Array:
        """With higher always better."""
        return self.sign * self.values

    @property
    def scale(self) -> Scale:
        if self.binary:
            return Scale()
        return Scale(False, max(0, 2 - math.floor(math.log10(np.std(self.values) or 1))))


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
class Origin:
    """Where a real trial's patients are in its sheet, so that more can be joined to them."""

    sheet: Sheet
    treatment: str
    outcome: str
    patient: str | None
    kept: Array  # Whether each row of the sheet is one of them.

    def column(self, name: str) -> Column:
        return self.sheet.column(name).only(self.kept)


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

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def origin(self) -> Origin:
        assert self._origin, "A simulated trial has no sheet."
        return self._origin

    @property
    def allocation(self) -> Array:
        return np.bincount(self.arm, minlength=len(self.arms)) / len(self)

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
