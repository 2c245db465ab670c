"""The experiments' settings and results. Nothing here needs torch, which is slow to import."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scmsim.nets import Patients, evaluate, subgroup_curve

ATTACKS = ("factual", "ITE(nn)", "ITE")
ATTACK_THETA, TRAINING_THETA = 0.4, 0.25
PLAIN = "the paper's net"
IHDP_THETAS = (0.1, 0.2, 0.3, 0.4, 0.5)
_THRESHOLDS = [-np.inf, *np.linspace(-0.4, 1, 141)]

#: By (experiment, variant, θ).
Predictions = Mapping[tuple[str, str, float], NDArray[np.float64]]


@dataclass(frozen=True)
class Simulated:
    """`scores` is indexed by (experiment, variant, θ, realisation). `curves` has TPR and FPR."""

    scores: pd.DataFrame
    curves: dict[tuple[str, str], pd.DataFrame]

    @classmethod
    def of(cls, stacks: Sequence[Predictions], test: Patients) -> "Simulated":
        joined = {key: np.concatenate([stack[key] for stack in stacks]) for key in stacks[0]}
        scores = pd.concat({key: evaluate(found, test) for key, found in joined.items()})
        curves = {
            (experiment, name): subgroup_curve(found, test, _THRESHOLDS)
            for (experiment, name, theta), found in joined.items()
            if experiment == "frozen attack"
            or (experiment == "training" and theta in (0, TRAINING_THETA))
        }
        return cls(scores.sort_index(), curves)

    def at(self, experiment: str, variant: str, theta: float) -> pd.DataFrame:
        plain = theta == 0 or variant == PLAIN
        return self.scores.loc[("training", PLAIN, 0.0) if plain else (experiment, variant, theta)]
