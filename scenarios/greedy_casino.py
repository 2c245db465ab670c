"""Bareinboim, Forney and Pearl 2015: the machine that a gambler is drawn to pays less."""

from typing import Any

from scmsim import SCM, Study

from ._shared.casinos import casino, three_gamblers
from ._shared.published import beside

__all__ = ["replicate", "study", "world"]

PUBLISHED = {"Thompson": 149.22, "Intent-specific": 11.07}


def world() -> SCM:
    """Two hidden coins make the gambler's intent, and set what the two machines pay."""
    return casino([[0.1, 0.5, 0.4, 0.2], [0.5, 0.1, 0.2, 0.4]])


def study(observations: int = 200) -> Study:
    """Three gamblers, of whom one starts from so many `observations` of others."""
    return three_gamblers(world(), observations)


def replicate(repetitions: int = 4000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """Our figures beside the published ones, as tables by title.

    >>> list(replicate(repetitions=10))
    ['Regret after 1,000 trials']
    """
    return {"Regret after 1,000 trials": beside(study(), PUBLISHED, repetitions, seed, threads)}
