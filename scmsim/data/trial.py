"""A trial as arrays, whether it was read or simulated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.data.reading import Covariate, Outcomes
from scmsim.model.domain import Array


@dataclass(frozen=True)
class Trial:
    """`arm` and `intents` ([patient, actor]) index `arms`. A missing intent is -1."""

    arms: list[Any]
    arm: Array
    outcomes: Outcomes
    actors: tuple[str, ...]
    intents: Array
    covariates: Mapping[str, Covariate]

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def allocation(self) -> Array:
        return np.bincount(self.arm, minlength=len(self.arms)) / len(self)
