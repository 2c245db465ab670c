"""The Confounded Physicians of Forney and Bareinboim 2019, and their six-agent study."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from scmsim import SCM, Agent, Bandit, Bernoulli, ScmsimError, Study, roster
from scmsim.agents import HIRDC, Committee, Oracle
from scmsim.trial import HIRCT

__all__ = ["bandit", "replicate", "study", "world"]

# Table 1(a): P(Y = 1) by drug X, socio-economic status S and treatment request R.
RECOVERY = np.array([[[0.7, 0.8], [0.6, 0.7]], [[0.9, 0.7], [0.7, 0.5]]])

# The paper's mean and SD of realised u-regret, over 1,000 repetitions of 10,000 trials.
PUBLISHED = {
    "HI-RDC-A": (153.52, 49.48),
    "HI-RDC-L": (68.13, 69.27),
    "HI-RDC-RCT-R": (67.28, 68.26),
    "HI-RDC-RCT-H": (46.78, 52.94),
}


def world() -> SCM:
    """Section 2: the lenient physician P1 and the stringent physician P2. P1 prescribes."""
    return SCM(
        {
            "S": Bernoulli(0.5),
            "R": Bernoulli(0.5),
            "P1": lambda S, R: S ^ R,
            "P2": lambda S: S,
            "X": lambda P1: P1,
            "Y": Bernoulli(lambda X, S, R: RECOVERY[X, S, R]),
        },
        latent=["S", "R"],
    )


def bandit(lenient: list[float], stringent: list[float]) -> Bandit:
    """The world with a roster of each kind of physician, given as their error rates."""
    actors = roster("stringent", "P2", stringent) | roster("lenient", "P1", lenient)
    return Bandit(world().extend(actors), treatment="X", outcome="Y", intents=list(actors))


def study(
    noise: float = 0.04,
    actors_per_class: int = 5,
    all_noisy: bool = False,
    tolerance: float = 0.1,
    rule: Literal["algorithm-1", "committee"] = "algorithm-1",
    diversity: Literal["intents", "intents and arm"] = "intents",
    calibration_size: int = 20,
    trial_size: int = 10_000,
) -> Study:
    """Section 5. As in the released simulation, one actor of each class makes no errors."""
    if rule not in ("algorithm-1", "committee"):
        raise ScmsimError(f"rule must be 'algorithm-1' or 'committee', not {rule!r}.")
    first = noise if all_noisy else 0.0
    errors = [first, *[noise] * actors_per_class][:actors_per_class]
    design = HIRCT(bandit([first], [first, noise]), trial_size)
    at_random = design.calibration(calibration_size, selection="random")
    curated = design.calibration(calibration_size, diversity=diversity, tolerance=tolerance)
    learner = Committee if rule == "committee" else HIRDC
    agents: dict[str, Agent] = {
        # With a class for each actor there is one team, so the two rules are the same.
        "HI-RDC-A": HIRDC(classes="separate"),
        "HI-RDC-L": learner(tolerance=tolerance),
        "HI-RDC-RCT-R": learner(tolerance=tolerance, calibration=at_random),
        "HI-RDC-RCT-H": learner(tolerance=tolerance, calibration=curated),
        "Oracle": Oracle(),
        "Oracle with calibration": Oracle(calibration=curated),
    }
    return Study(bandit(errors, errors), agents, horizon=10_000, repetitions=1000, seed=0)


def replicate(repetitions: int = 1000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """Our figures beside the published ones, as tables by title."""

    def run(**settings: Any) -> Any:
        plan = study(**settings)
        return Study(plan.bandit, plan.agents, plan.horizon, repetitions, seed).run(threads)

    released = run(rule="committee", diversity="intents and arm")
    ours = released.summary().loc[list(PUBLISHED)]
    mean, sd = np.array(list(PUBLISHED.values())).T
    combined = np.sqrt(sd**2 / 1000 + ours["realized_sd"] ** 2 / repetitions)
    figures = {
        "published": mean,
        "published_sd": sd,
        "ours": ours["realized_regret"],
        "ours_sd": ours["realized_sd"],
        "z": (ours["realized_regret"] - mean) / combined,
    }
    tests = pd.DataFrame(
        released.compare(*pair, paired=False, realized=True)
        for pair in (("HI-RDC-A", "HI-RDC-L"), ("HI-RDC-RCT-R", "HI-RDC-RCT-H"))
    ).assign(published_t=[31.71, 7.50])
    as_written, with_arm = run().summary(), run(diversity="intents and arm").summary()
    return {
        "The released committee rule: realised u-regret": pd.DataFrame(figures),
        "The paper's two-sample t-tests, under that rule": tests[
            ["published_t", "t", "df", "p_value"]
        ],
        "Algorithm 1: u-regret under each diversity score": pd.DataFrame(
            {
                "intents": as_written["regret"],
                "stderr": as_written["stderr"],
                "intents_and_arm": with_arm["regret"],
                "its_stderr": with_arm["stderr"],
            }
        ),
    }
