"""Send a study to workers that have scmsim, but none of the user's files."""

import io
import pickle
import pkgutil
import sys
import threading
import zlib
from functools import lru_cache
from types import ModuleType
from typing import Any

import cloudpickle

from scmsim.compiler.values import installed_folders, is_our_intrinsic
from scmsim.errors import ScmsimError, error_text
from scmsim.study.identity import versions
from scmsim.study.part import Estimating, Game, Part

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


def packed(game: Game | Estimating) -> bytes:
    buffer = io.BytesIO()
    with _registry:
        own = _users_modules()
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(game)
        except (pickle.PicklingError, TypeError) as problem:
            raise ScmsimError(
                f"The study cannot be sent to workers: {problem}. Take that out of what its "
                "equations and agents read, or use no executor."
            ) from None
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)
    return zlib.compress(buffer.getbuffer(), 1)


def play(sender: dict[str, str], game: bytes, seed: int, groups: list[range]) -> list[Part] | str:
    """On a worker. The study's own failure comes back as text, unlike one of the executor."""
    for name in ("python", "scmsim"):
        digits = 2 if name == "python" else None
        if sender[name].split(".")[:digits] != versions()[name].split(".")[:digits]:
            raise ScmsimError(f"A worker has {name} {versions()[name]}. Install {sender[name]}.")
    try:
        return [Part.played(_unpacked(game), seed, group) for group in groups]
    except Exception as problem:
        return error_text(problem)


@lru_cache(2)
def _unpacked(game: bytes) -> Game:
    return pickle.loads(zlib.decompress(game))  # type: ignore[no-any-return]


def _users_modules() -> list[ModuleType]:
    """Those that are not installed, and so may be absent from a worker."""
    installed = installed_folders()
    skipped = {*cloudpickle.list_registry_pickle_by_value(), "__main__"}
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and not (vars(module).get("__file__") or installed[0]).startswith(installed)
        and name == module.__name__
        and name not in skipped
        and name.partition(".")[0] != "scmsim"
    ]
