"""Pickle kernels, snapshots and users' own code, for a process that has none of their files."""

import io
import pickle
import pkgutil
import sys
import threading
from types import ModuleType
from typing import Any

import cloudpickle

from scmsim.compiler.origins import is_from_a_package, is_standard
from scmsim.compiler.values import is_our_intrinsic

_registry = threading.Lock()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, threading.local):
            return threading.local, ()
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is not value:
            return ModuleType, (value.__name__,), vars(value)  # A snapshot of it.
        if is_our_intrinsic(value):
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__name__}",)
        return super().reducer_override(value)


def pickled(value: Any) -> bytes:
    buffer = io.BytesIO()
    with _registry:
        own = _users_modules()
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue()


def _users_modules() -> list[ModuleType]:
    """Those that are not installed, and so may be absent from a worker."""
    skipped = {*cloudpickle.list_registry_pickle_by_value(), "__main__"}
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and not (is_standard(module) or is_from_a_package(module))
        and name == module.__name__
        and name not in skipped
        and name.partition(".")[0] != "scmsim"
    ]
