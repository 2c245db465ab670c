"""The paper's simulated trials, SM1 and SM2."""

import math
from typing import Any, Literal

from scmsim import SCM, Bernoulli, Equation, Normal, many
from scmsim.errors import require_known, whole_number
from scmsim.nets import Patients, simulate_patients

PREDICTIVE = {"SM1": ["X1", "X2"], "SM2": ["X3", "X4"]}
_HIDDEN = ["Y0", "Y1"]


def world(
    model: Literal["SM1", "SM2"] = "SM1",
    strength: float = 2.0,
    cut: float = 0.545,
    features: int = 15,
    treated: float = 0.5,
    coupling: Literal["independent", "monotone"] = "independent",
) -> SCM:
    """Treatment T adds `strength` (the paper's λ) to the log odds of Y within the subgroup S."""
    require_known(model, PREDICTIVE, "model")
    require_known(coupling, ("independent", "monotone"), "coupling")
    first, second = PREDICTIVE[model]
    equations = {
        **many("X", whole_number(features, "features", 7), Normal(0, 1)),
        "T": Bernoulli(treated),
        "S": Equation([first, second], lambda a, b: a < cut and b > -cut, values=[0, 1]),
        "baseline": lambda X1, X2, X7: -1 + 0.5 * (X1 + X2 - X7 + X2 * X7),
        "boost": lambda S: strength * S,
    }
    if coupling == "monotone":
        equations["Y"] = Bernoulli(lambda baseline, boost, T: _expit(baseline + boost * T))
    else:
        equations["Y0"] = Bernoulli(lambda baseline: _expit(baseline))
        equations["Y1"] = Bernoulli(lambda baseline, boost: _expit(baseline + boost))
        equations["Y"] = lambda T, Y0, Y1: Y1 if T else Y0
    return SCM(
        equations, [name for name in ("S", "baseline", "boost", *_HIDDEN) if name in equations]
    )


def patients(
    n: int = 2000, realisations: int | None = None, seed: int = 0, **settings: Any
) -> Patients:
    """Patients of `world(**settings)`."""
    roles: dict[str, Any] = {"treatment": "T", "outcome": "Y", "subgroup": "S"}
    return simulate_patients(world(**settings), **roles, n=n, realisations=realisations, seed=seed)


def _expit(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
