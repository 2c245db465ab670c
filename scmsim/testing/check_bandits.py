"""The bandits that `check_agent` plays: default ones, and easy versions of any."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.bandit import Bandit, decisions_of, nodes_of
from scmsim.bandit.outcome import Outcome
from scmsim.inference.conditions import Between
from scmsim.model.distributions import Bernoulli, Beta, Categorical, Normal, Uniform
from scmsim.model.equations import Equation
from scmsim.scm import SCM

#: Between the best choice's mean and the worst one's.
EASY_GAP = 0.8


def ordinary(arms: int, observes: Sequence[str] = ()) -> Bandit:
    world = {
        "U": Categorical([0.4, 0.3, 0.2, 0.1]),
        "C": Bernoulli(0.5),
        "P1": lambda U: U % arms,
        "P2": lambda U: U // 2,
        "X": lambda P1: P1,
        "Y": Bernoulli(lambda X, U, C: 0.3 + 0.4 * ((U + C) % arms == X)),
    }
    roles: dict[str, Any] = {"intents": ["P1", "P2"], "context": "C", "observes": observes}
    return Bandit(SCM(world, ["U"]), treatment="X", outcome="Y", **roles)


def with_an_easy_arm(bandit: Bandit, best: Any, observes_parents: bool) -> Bandit:
    """The same units and actors, with an outcome that depends on the arm alone."""
    treatment, added = bandit.treatment, {}
    if not isinstance(treatment, str):
        treatment, even = "the easy arm", np.full(len(bandit.arms), 1 / len(bandit.arms))
        added[treatment] = Categorical(even, bandit.arms)
    outcome = _like(nodes_of(bandit).outcome, treatment, lambda arm: 0.9 if arm == best else 0.1)
    return Bandit(
        bandit.world.extend({**added, "the easy outcome": outcome}),
        treatment=treatment,
        outcome="the easy outcome",
        intents=bandit.intents,
        context=bandit.context,
        arms=bandit.arms,
        observes=[treatment] if observes_parents else bandit.observes,
    )


def with_two_decisions() -> Bandit:
    later = {"S": Bernoulli(lambda X: 0.3 + 0.2 * X), "Z": Categorical([0.5, 0.3, 0.2])}
    outcome = Bernoulli(lambda S, Z, U: 0.3 + 0.4 * ((U + S) % 3 == Z))
    world = ordinary(2).world.extend(later | {"W": outcome})
    return Bandit(world, decisions={"X": ["C"], "Z": ["C", "X", "S"]}, outcome="W")


def with_a_dose() -> Bandit:
    outcome = Normal(lambda X, C: -((X - 3 - C) ** 2) / 20, 1)
    world = SCM({"C": Bernoulli(0.5), "X": Uniform(0, 10), "Y": outcome})
    return Bandit(world, treatment="X", outcome="Y", context=["C"], arms=Between(0, 10))


def with_an_easy_decision(bandit: Bandit, is_last: bool) -> Bandit:
    """Only the last decision matters, and its first or last arm, or dose, is far the best."""
    decisions = decisions_of(bandit)
    assert decisions
    name, arms = decisions.stages[-1].name, decisions.stages[-1].arms.values or bandit.arms
    best, span = arms[-is_last], float(np.ptp(decisions.doses or 0))

    def of_dose(dose: float) -> float:
        return 0.9 - EASY_GAP * abs(dose - float(best)) / span

    mean = of_dose if span else lambda arm: 0.9 if arm == best else 0.1
    roles: dict[str, Any] = {"outcome": "the easy outcome"}
    world = bandit.world.extend({roles["outcome"]: _like(decisions.outcome, name, mean)})
    if decisions.doses:
        doses = Between(*decisions.doses)
        return Bandit(world, treatment=name, context=bandit.context, arms=doses, **roles)
    roles["arms"] = {stage.name: stage.arms.values for stage in decisions.stages}
    roles["yardstick"] = {stage.name: stage.arms.values[-is_last] for stage in decisions.stages}
    return Bandit(world, decisions=bandit.decisions, intents=bandit.intents, **roles)


def _like(original: Outcome, treatment: str, mean_of: Any) -> Any:
    """An outcome of the same kind, with that mean."""
    mean, rest = Equation([treatment], mean_of), Equation([treatment], lambda x: 1 - mean_of(x))
    amount = Beta(mean, rest) if original.bounds else Normal(mean, 0.3)
    return Bernoulli(mean) if original.binary else amount
