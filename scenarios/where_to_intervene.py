"""Lee and Bareinboim 2018: three tasks whose arms are interventions on sets of variables."""

from typing import Any

import pandas as pd

from scmsim import SCM, Bandit, Bernoulli, ScmsimError, Study
from scmsim.agents import KLUCB, Thompson

__all__ = ["replicate", "study", "world"]

# Each task's coins, with their P(U = 1), and its equations.
TASKS: dict[int, tuple[dict[str, float], dict[str, Any]]] = {
    1: (
        {"U_Z1": 0.54, "U_Z2": 0.44, "U_X1": 0.54, "U_X2": 0.67, "U_Y": 0.58},
        {
            "Z1": lambda U_Z1: U_Z1,
            "Z2": lambda U_Z2: U_Z2,
            "X1": lambda Z1, Z2, U_X1: Z1 ^ Z2 ^ U_X1,
            "X2": lambda Z1, Z2, U_X2: 1 ^ Z1 ^ Z2 ^ U_X2,
            "Y": lambda X1, X2, U_Y: (X1 & X2) | U_Y,
        },
    ),
    2: (
        {"U_Z": 0.6, "U_X": 0.11, "U_Y": 0.15, "U_XY": 0.51},
        {
            "Z": lambda U_Z: U_Z,
            "X": lambda Z, U_X, U_XY: Z ^ U_X ^ U_XY,
            "Y": lambda X, U_Y, U_XY: 1 ^ X ^ U_Y ^ U_XY,
        },
    ),
    3: (
        {"U_S": 0.45, "U_T": 0.81, "U_W": 0.07, "U_X": 0.06, "U_Y": 0.06, "U_Z": 0.05}
        | {"U_WX": 0.51, "U_YZ": 0.54},
        {
            "S": lambda U_S: U_S,
            "T": lambda U_T: U_T,
            "W": lambda S, U_W, U_WX: S ^ U_W ^ U_WX,
            "Z": lambda U_Z, U_YZ: U_Z ^ U_YZ,
            "X": lambda Z, T, U_X, U_WX: 1 ^ Z ^ T ^ U_X ^ U_WX,
            "Y": lambda X, W, T, U_Y, U_YZ: X ^ W ^ T ^ U_Y ^ U_YZ,
        },
    ),
}
KINDS = ("possibly-optimal", "minimal", "all")
# The possibly-optimal sets, the number of arms of each kind, and the best mean.
PUBLISHED = {
    1: ("{X1, X2}", (4, 49, 81), 1.0),
    2: ("{X} {Z}", (4, 5, 9), 0.773),
    3: ("{S, T} {T, W} {T, W, X}", (16, 75, 243), 0.7996928),
}


def world(task: int = 3) -> SCM:
    """The model of task 1, 2 or 3."""
    if task not in list(TASKS):
        raise ScmsimError(f"task must be 1, 2 or 3, not {task!r}.")
    coins, equations = TASKS[task]
    return SCM({name: Bernoulli(p) for name, p in coins.items()} | equations, latent=coins)


def study(task: int = 3, arms: str = "possibly-optimal") -> Study:
    """Thompson sampling and kl-UCB, on "possibly-optimal", "minimal" or "all" arms."""
    model = world(task)
    treatments = [name for name in TASKS[task][1] if name != "Y"]
    bandit = Bandit(model, treatment=treatments, outcome="Y", arms=arms)
    agents = {"Thompson": Thompson(), "kl-UCB": KLUCB(c=3)}
    return Study(bandit, agents, horizon=5000 if task == 2 else 10_000, repetitions=300, seed=0)


def replicate(repetitions: int = 300, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """Our figures beside the published ones, as tables by title."""
    sets, arms, regret = {}, {}, {}
    for task, (published, counts, best) in PUBLISHED.items():
        found = (", ".join(sorted(names)) for names in world(task).intervention_sets("Y"))
        ours = " ".join(sorted((f"{{{names}}}" for names in found), key=lambda s: (len(s), s)))
        sets[f"task {task}"] = {"published": published, "ours": ours}
        for kind, count in zip(KINDS, counts, strict=True):
            plan, row = study(task, kind), f"task {task}, {kind}"
            arms[row] = {
                "published_arms": count,
                "our_arms": len(plan.bandit.arms),
                "published_best": best,
                "our_best": float(plan.bandit.value()),
            }
            results = Study(plan.bandit, plan.agents, plan.horizon, repetitions, seed).run(threads)
            regret[row] = {
                name if column == "regret" else f"{name} stderr": figures[column]
                for name, figures in results.summary().iterrows()
                for column in ("regret", "stderr")
            }
    tables = {"Possibly-optimal sets": sets, "Arms, and the best mean": arms, "Regret": regret}
    return {title: pd.DataFrame.from_dict(rows, "index") for title, rows in tables.items()}
