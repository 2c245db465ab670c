"""Adversarial patients (Papangelou et al. 2018), for any differentiable model with two outputs."""

from scmsim.errors import needing_extra

with needing_extra("nets"):
    from .attack import Attack
    from .auditing.audit import audit
    from .certificates import certify
    from .objectives import (
        ITE,
        AverageEffect,
        ControlModel,
        Factual,
        Joint,
        NearestITE,
        RandomNoise,
        TreatmentModel,
    )
    from .region import Region
    from .smallest import smallest_change

__all__ = [
    "ITE",
    "Attack",
    "AverageEffect",
    "ControlModel",
    "Factual",
    "Joint",
    "NearestITE",
    "RandomNoise",
    "Region",
    "TreatmentModel",
    "audit",
    "certify",
    "smallest_change",
]
