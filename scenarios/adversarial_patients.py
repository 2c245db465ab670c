"""The simulated trials of Papangelou et al. 2018, for counterfactual nets and attacks on them."""

from typing import Any

from ._patients.infants import ihdp
from ._patients.simulated import patients, world

__all__ = ["ihdp", "patients", "replicate", "world"]


def replicate(
    repetitions: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    quick: bool = False,
    data: str | None = None,
) -> dict[str, Any]:
    """The paper's claims, each tested, and its figures. `data` is the IHDP file, for Figure 5."""
    from ._patients.replication import replication

    return replication(repetitions, seed, threads, quick, data)
