"""The numbers of an audit, which its report and its pictures read."""

from dataclasses import dataclass

import pandas as pd

from scmsim.data.features import Screening
from scmsim.data.intervals import Interval
from scmsim.data.trial import Trial
from scmsim.effects.subgroup import Subgroup


@dataclass(frozen=True, repr=False)
class Findings:
    average_effect: Interval
    variation_p_value: float
    features: pd.DataFrame
    subgroup: Subgroup
    patients: pd.DataFrame
    threshold: float
    errors: pd.DataFrame
    left_out: dict[str, str]
    notes: list[str]
    _trial: Trial
    _screening: Screening
