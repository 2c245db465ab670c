"""The numbers of an audit, which its report and its pictures read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from scmsim.data.intervals import Interval
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.trial import Trial
from scmsim.effects.subgroup import Subgroup

CERTIFIED, FLAGGED, UNDECIDED = STATUSES = ("certified", "flagged", "undecided")


@dataclass(frozen=True, repr=False)
class Findings:
    average_effect: Interval
    arms: pd.DataFrame
    contrasts: pd.DataFrame
    subgroups: pd.DataFrame
    #: Each is None unless the table is observational.
    estimates: pd.DataFrame | None
    overlap: pd.DataFrame | None
    balance: pd.DataFrame | None
    variation_p_value: float
    features: pd.DataFrame
    subgroup: Subgroup
    patients: pd.DataFrame
    threshold: float
    errors: pd.DataFrame
    left_out: dict[str, str]
    doubts: list[str]
    assumptions: list[str]
    notes: list[str]
    _main: MainEffect
    _arguments: Mapping[str, Any]

    @property
    def _trial(self) -> Trial:
        return self._main.trial

    @property
    def _was_searched(self) -> bool:
        return not self.features.empty

    @property
    def _has_decisions(self) -> bool:
        return "decision" in self.patients

    @property
    def _row_numbers(self) -> pd.Index:
        """What a file or a report calls each row. A DataFrame's own index may identify patients."""
        is_frame = isinstance(self._arguments["data"], pd.DataFrame)
        rows = self._trial.origin.kept.nonzero()[0] if is_frame else self.patients.index
        return pd.Index(rows, name="row")
