"""A Bayesian trial that adapts within the physicians' intent classes, beside one that does not."""

from typing import Any

from scmsim import SCM, Bandit, Study
from scmsim.agents import BayesianAdaptive

from . import confounded_physicians

__all__ = ["replicate", "study", "world"]


def world() -> SCM:
    """The Confounded Physicians, whose two drugs are equally good over all patients."""
    return confounded_physicians.world()


def study(superior: float = 0.99, patients: int = 4000) -> Study:
    """P1 and P2 each speak for a class. Both designs look twenty times."""
    looks = [patients * look // 20 for look in range(1, 20)]
    rules: dict[str, Any] = {"superior": superior, "equivalent": (0.05, 0.95), "min_share": 0.2}
    designs = {
        "ignores intents": BayesianAdaptive(looks, **rules),
        "within classes": BayesianAdaptive(looks, **rules, context=["P1", "P2"]),
    }
    bandit = Bandit(world(), treatment="X", outcome="Y", intents=["P1", "P2"])
    return Study(bandit, designs, patients, 1000, measures={"recovered": _recovered})


def _recovered(run: Any) -> float:
    return float(run.total.sum() / run.trial)


def replicate(repetitions: int = 2000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """How each trial ends, and how its own patients fare."""
    plan = study()
    plan.repetitions, plan.seed = repetitions, seed
    found = plan.run(threads).summary()
    shown = ["superior", "equivalent", "horizon", "trials", "recovered", "optimal_rate"]
    return {"How the trials end": found[shown].rename_axis(None)}
