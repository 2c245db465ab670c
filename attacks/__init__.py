"""Adversarial patients (Papangelou et al. 2018), for any differentiable model with two outputs."""

from typing import Any

import lazy_loader

from scmsim.errors import needing_extra

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with needing_extra("nets"):
        return _load(name)
