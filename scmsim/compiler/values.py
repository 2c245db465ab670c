"""The kinds of value that a function can read, and a way to clone it along with them."""

import builtins
import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from scmsim.compiler.bytecode import imports, names_read
from scmsim.compiler.origins import is_from_a_package, is_standard
from scmsim.errors import ScmsimError

LIBRARIES = frozenset({"llvmlite", "numba", "numpy", "pandas", "scipy"})


@dataclass(frozen=True)
class Typed:
    """A helper that was jitted for fixed signatures. They cast, so they are part of its meaning."""

    function: FunctionType
    signatures: tuple[Any, ...]
    compile: Callable[..., Any]

    @functools.cached_property
    def _compiled(self) -> Any:
        return self.compile(self, f"{id(self):x}", check_bounds=True)

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)


def is_our_intrinsic(value: Any) -> bool:
    return type(value).__name__ == "_Intrinsic" and value.__module__.startswith("scmsim.")


def from_library(value: Any) -> bool:
    """Whether a module, function or class is one that only a new library version can change."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(module_name(value))
    if module is None or sys.modules.get(module.__name__) is not module:
        return isinstance(value, np.ufunc)
    package = module.__name__.partition(".")[0]
    # A user's own `code.py` or `statistics.py` has a standard name but lives elsewhere.
    return package in LIBRARIES or (package in sys.stdlib_module_names and is_standard(module))


def is_installed(value: Any) -> bool:
    """Whether a module, function or class belongs to any installed package, and is not a user's."""
    name = value.__name__ if isinstance(value, ModuleType) else module_name(value)
    is_ours = name.partition(".")[0] == "scmsim" and not name.startswith("scmsim.scenarios")
    return is_ours or from_library(value) or is_from_a_package(sys.modules.get(name))


def wrapped_by_a_library(value: Any) -> Any:
    """The user's function behind `functools.cache`, `numba.njit` or the like, or None."""
    if isinstance(value, functools.cached_property):
        return value.func
    maker = value if isinstance(value, FunctionType) else type(value)
    if callable(value) and is_installed(maker):
        inner = inspect.unwrap(value)
        if isinstance(inner, FunctionType) and not is_installed(inner):
            return inner
    return None


def users_imports(function: FunctionType) -> dict[str, ModuleType]:
    """What each import statement within the function gives, if that is a module of the user's."""
    home, found = sys.modules.get(module_name(function)), {}
    for name, taken, level in imports(function.__code__):
        with contextlib.suppress(ImportError):
            module = __import__(name, vars(home) if home else {}, None, taken, level)
            if not is_installed(module):
                found[name] = module
    return found


def users_members(
    scope: dict[str, Any], names: Sequence[str]
) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Each (scope, name, value) of these names, here and in the user's modules that they reach."""
    scopes = [scope]
    for members in scopes:
        for name in filter(members.__contains__, names):
            yield members, name, (value := members[name])
            is_users = isinstance(value, ModuleType) and not is_installed(value)
            if is_users and all(vars(value) is not known for known in scopes):
                scopes.append(vars(value))


def is_namespace(value: Any) -> bool:
    """Whether compiled code can treat the value as a module of constants."""
    if isinstance(value, ModuleType):
        return not from_library(value)
    return isinstance(value, SimpleNamespace) or (
        is_dataclass(value) and not isinstance(value, type | Typed) and hasattr(value, "__dict__")
    )


def fields_of(namespace: Any) -> dict[str, Any]:
    return {name: part for name, part in vars(namespace).items() if not name.startswith("__")}


def module_name(value: Any) -> str:
    # functools.wraps copies __module__, so only a function's globals say where it was written.
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))
    return str(getattr(value, "__module__", None))


def rebuilt(
    function: FunctionType, convert: Callable[[Any], Any], announce: Callable[[FunctionType], None]
) -> FunctionType:
    """Clone a function, passing all that it reads through `convert`.

    `announce` gets the clone before it is filled in, so that recursive helpers can refer to it.
    """
    slots = tuple(CellType() for _ in function.__closure__ or ())
    # C code that imports a module, as `array.sum()` first does, looks for its caller's built-ins.
    scope = {"__name__": module_name(function), "__builtins__": builtins}
    clone = FunctionType(function.__code__, scope, function.__name__, None, slots)
    clone.__qualname__ = function.__qualname__
    clone.__dict__.update({k: v for k, v in vars(function).items() if k == "_seldom"})
    clone.__defaults__ = function.__defaults__ and tuple(map(convert, function.__defaults__))
    clone.__kwdefaults__ = {k: convert(v) for k, v in (function.__kwdefaults__ or {}).items()}
    announce(clone)
    for name in names_read(function.__code__)[0]:
        if name in function.__globals__:
            scope[name] = convert(function.__globals__[name])
    originals = function.__closure__ or ()
    for name, slot, original in zip(function.__code__.co_freevars, slots, originals, strict=True):
        if original == CellType():
            raise ScmsimError(f"It reads {name!r}, which has no value yet. Set that first.")
        slot.cell_contents = convert(original.cell_contents)
    return clone
