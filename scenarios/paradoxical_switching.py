"""Bareinboim, Forney and Pearl 2015: observation favours one machine, and experiment the other."""

from typing import Any

from scmsim import SCM, Study

from ._shared.casinos import casino, three_gamblers
from ._shared.published import beside

__all__ = ["replicate", "study", "world"]

PUBLISHED = {"Thompson": 84.24, "Intent-specific": 13.11}


def world() -> SCM:
    """Two hidden coins make the gambler's intent, and set what the two machines pay."""
    return casino([[0.4, 0.3, 0.3, 0.4], [0.6, 0.1, 0.2, 0.6]])


def study(observations: int = 200) -> Study:
    """Three gamblers, of whom one starts from so many `observations` of others."""
    return three_gamblers(world(), observations)


def replicate(repetitions: int = 4000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """Our figures beside the published ones, as tables by title."""
    return {"Regret after 1,000 trials": beside(study(), PUBLISHED, repetitions, seed, threads)}
