"""Fixed, group-sequential and Thompson allocation of 200 patients: error rates against benefit."""

import math
from typing import Any

import pandas as pd

from scmsim import SCM, Bandit, Bernoulli, Study
from scmsim.agents import Random, Thompson
from scmsim.errors import require_known

__all__ = ["replicate", "study", "world"]

DESIGNS = ("fixed", "group-sequential", "Thompson")
PATIENTS = 200
#: For a two-sided 5%: at one look, and at the last of O'Brien and Fleming's four.
ONE_LOOK, FOUR_LOOKS = 1.959964, 2.024


def world(control: float = 0.3, treated: float = 0.5) -> SCM:
    """Each arm's chance of a response."""
    return SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: treated if X else control)})


def wald(run: Any) -> float:
    """The size of Wald's statistic with the pooled variance, or 0 where it has none."""
    rate = run.total.sum() / run.n.sum()
    variance = rate * (1 - rate) * (1 / run.n).sum() if run.n.all() else 0
    return abs(run.mean[1] - run.mean[0]) / math.sqrt(variance) if variance > 0 else 0.0


def study(design: str = "Thompson", control: float = 0.3, treated: float = 0.5) -> Study:
    """One of "fixed", "group-sequential" and "Thompson"."""
    require_known(design, DESIGNS, "design")
    sequential, better = design == "group-sequential", int(treated >= control)

    def rejects(run: Any) -> bool:
        return wald(run) > (
            FOUR_LOOKS * math.sqrt(PATIENTS / run.trial) if sequential else ONE_LOOK
        )

    measures = {
        "reject": rejects,
        "bias": lambda run: run.mean[1] - run.mean[0] - (treated - control),
        "control_bias": lambda run: run.mean[0] - control,
        "on_better_arm": lambda run: run.n[better] / run.trial,
    }
    return Study(
        Bandit(world(control, treated), treatment="X", outcome="Y"),
        {design: Thompson() if design == "Thompson" else Random()},
        PATIENTS,
        10_000,
        looks=[50, 100, 150] if sequential else [],
        stop=rejects if sequential else None,
        measures=measures,
    )


def replicate(
    repetitions: int = 20_000, seed: int = 0, threads: int | None = None
) -> dict[str, Any]:
    """Without an effect, `reject` is the type I error. With one, it is the power."""
    tables = {}
    for title, treated in (("Rates of 0.3 and 0.3", 0.3), ("Rates of 0.3 and 0.5", 0.5)):
        rows = []
        for design in DESIGNS:
            plan = study(design, treated=treated)
            plan.repetitions, plan.seed = repetitions, seed
            found = plan.run(threads)
            shown = found.summary()[
                ["reject", "reject_stderr", "bias", "control_bias", "on_better_arm"]
            ]
            rows.append(shown.assign(patients=found.measures["trials"].mean()))
        tables[title] = pd.concat(rows).rename_axis(None)
    return tables
