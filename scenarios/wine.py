"""scikit-learn's 178 wines as a bandit: name the cultivar from 13 measurements."""

from typing import Any

from scmsim import SCM, Bandit, Study
from scmsim.agents import LinearThompson, LinUCB

__all__ = ["replicate", "study", "world"]


def _bandit() -> Bandit:
    from sklearn.datasets import load_wine

    return Bandit.from_table(load_wine(as_frame=True).frame, label="target")


def world() -> SCM:
    """Each unit is one of the wines, with its measurements standardised."""
    return _bandit().world


def study(alpha: float = 1.0) -> Study:
    """Regret is the number of mistakes in 1,000 trials."""
    agents = {"LinUCB": LinUCB(alpha), "LinearThompson": LinearThompson()}
    return Study(_bandit(), agents, horizon=1000, repetitions=200)


def replicate(repetitions: int = 1000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """The mean number of mistakes."""
    plan = study()
    plan.repetitions, plan.seed = repetitions, seed
    return {"Mistakes": plan.run(threads).summary()[["regret", "stderr"]].rename_axis(None)}
