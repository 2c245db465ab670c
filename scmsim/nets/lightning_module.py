"""Lightning comes as two packages, and each one's Trainer takes only its own kind of module."""

import importlib.util
import inspect
from typing import TYPE_CHECKING, Any

from scmsim.errors import needing_extra

with needing_extra("nets"):
    from pytorch_lightning import LightningModule

__all__ = ["LightningModule"]


class _OfItsTrainer:
    """The method from the attached Trainer's package. It would take the other's for an override."""

    def __init__(self, methods: tuple[Any, Any]) -> None:
        self._methods = methods

    def __get__(self, module: Any, kind: type) -> Any:
        trainers = type(getattr(module, "_trainer", None)).__mro__
        is_other = any(trainer.__module__.startswith("lightning.") for trainer in trainers)
        return self._methods[is_other].__get__(module, kind)


def _both(first: type, second: type) -> type:
    methods = {
        name: _OfItsTrainer((method, inspect.getattr_static(second, name)))
        for name in dir(first)
        if inspect.isfunction(method := inspect.getattr_static(first, name))
        and method.__module__.startswith("pytorch_lightning.")
        and hasattr(second, name)
        and not name.startswith("__")
    }
    return type("LightningModule", (first, second), methods)


if not TYPE_CHECKING and importlib.util.find_spec("lightning"):
    import lightning

    LightningModule = _both(LightningModule, lightning.LightningModule)
