"""A private copy of a function and of all that it reads, so that later edits cannot reach it."""

import copy
import functools
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from scmsim.engine.bytecode import names_read
from scmsim.errors import ScmsimError

LIBRARIES = frozenset({"llvmlite", "numba", "numpy", "pandas", "scipy"})
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


@dataclass(frozen=True)
class Typed:
    """A helper that was jitted for fixed signatures. They cast, so they are part of its meaning."""

    function: FunctionType
    signatures: tuple[Any, ...]

    @functools.cached_property
    def _compiled(self) -> Any:
        from scmsim.engine.jit import jitted

        return jitted(self, f"{id(self):x}", check_bounds=True)

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)


def from_library(value: Any) -> bool:
    """Whether a module, function or class is one that only a new library version can change."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(_module_name(value))
    if module is None or sys.modules.get(module.__name__) is not module:
        return isinstance(value, np.ufunc)
    package = module.__name__.partition(".")[0]
    # A user's own `code.py` or `statistics.py` has a standard name but lives elsewhere.
    file = getattr(module, "__file__", None) or sys.base_prefix
    standard = package in sys.stdlib_module_names and file.startswith(sys.base_prefix)
    return standard or package in LIBRARIES


def is_namespace(value: Any) -> bool:
    """Whether compiled code can treat the value as a bag of constant attributes."""
    if isinstance(value, ModuleType):
        return not from_library(value)
    return isinstance(value, SimpleNamespace) or (
        is_dataclass(value) and not isinstance(value, type | Typed) and hasattr(value, "__dict__")
    )


def fields_of(namespace: Any) -> dict[str, Any]:
    return {name: part for name, part in vars(namespace).items() if not name.startswith("__")}


def _module_name(value: Any) -> str:
    # functools.wraps copies __module__, so only a function's globals say where it was written.
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))
    return str(getattr(value, "__module__", None))


def rebuilt(
    function: FunctionType,
    convert: Callable[[Any], Any],
    announce: Callable[[FunctionType], None],
) -> FunctionType:
    """Clone a function, passing all that it reads through `convert`.

    `announce` gets the clone before it is filled in, so that recursive helpers can refer to it.
    """
    cells = tuple(CellType() for _ in function.__closure__ or ())
    scope = {"__name__": _module_name(function)}
    clone = FunctionType(function.__code__, scope, function.__name__, None, cells)
    clone.__qualname__ = function.__qualname__
    clone.__dict__.update({k: v for k, v in vars(function).items() if k == "_seldom"})
    clone.__defaults__ = function.__defaults__ and tuple(map(convert, function.__defaults__))
    clone.__kwdefaults__ = {k: convert(v) for k, v in (function.__kwdefaults__ or {}).items()}
    announce(clone)
    for name in names_read(function.__code__)[0]:
        if name in function.__globals__:
            scope[name] = convert(function.__globals__[name])
    for name, cell, original in zip(
        function.__code__.co_freevars, cells, function.__closure__ or (), strict=True
    ):
        if original == CellType():
            raise ScmsimError(f"It reads {name!r}, which has no value yet. Set that first.")
        cell.cell_contents = convert(original.cell_contents)
    return clone


class Snapshot:
    """Copies values. Equations copied by the same snapshot share one copy of a large array."""

    def __init__(self) -> None:
        # Each original is kept, so that its id is not used again.
        self._copies: dict[Any, tuple[Any, Any]] = {}

    def of(self, value: Any, attributes: tuple[str, ...] = ()) -> Any:
        """Copy a value. Of a module or a plain class only these attributes are copied."""
        _refuse_own_randomness(value, attributes)
        if value is None or isinstance(value, int | float | str | bytes | np.generic):
            return value
        key = (id(value), attributes) if isinstance(value, ModuleType | type) else id(value)
        if key not in self._copies:
            self._copies[key] = (value, self._copy(value, attributes, key))
        return self._copies[key][1]

    def _copy(self, value: Any, attributes: tuple[str, ...], key: Any) -> Any:
        def remember(clone: Any) -> None:
            self._copies[key] = (value, clone)

        if isinstance(value, np.ndarray):
            array = value.copy(order="C")
            array.flags.writeable = False
            return array
        if type(value) in (tuple, list):
            return type(value)(self.of(item, attributes) for item in value)
        if type(value) is dict:
            return {name: self.of(item, attributes) for name, item in value.items()}
        if isinstance(value, functools.partial):
            return functools.partial(
                self.of(value.func), *self.of(value.args), **self.of(value.keywords)
            )
        if isinstance(value, MethodType):
            return MethodType(self.of(value.__func__), self.of(value.__self__, attributes))
        if type(value).__name__ == "CPUDispatcher":
            # Its machine code may hold values that have changed since, so start from its source.
            function = self.of(value.py_func)
            return (
                function if value._can_compile else Typed(function, (*value.nopython_signatures,))
            )
        if isinstance(value, FunctionType) and not from_library(value):
            read = names_read(value.__code__)[1]
            return rebuilt(value, lambda item: self.of(item, read), remember)
        if isinstance(value, ModuleType) and not from_library(value):
            module = ModuleType(value.__name__)
            remember(module)
            for name in attributes:
                if hasattr(value, name):
                    setattr(module, name, self.of(getattr(value, name), attributes))
            return module
        if type(value) is type and value.__bases__ == (object,) and not from_library(value):
            remember(value)
            settings = {
                name: self.of(item)
                for name, item in vars(value).items()
                if isinstance(item, int | float | str | tuple | list | dict | np.ndarray)
                and not name.startswith("__")
            }
            return type(value.__name__, (value,), settings) if settings else value
        if isinstance(value, ModuleType) or _module_name(type(value)).startswith("numba."):
            return value
        try:
            return copy.deepcopy(value)
        except (TypeError, copy.Error):  # A lock or an open file, say, which holds no model.
            return value


def _refuse_own_randomness(value: Any, attributes: tuple[str, ...]) -> None:
    owner = value.__self__ if isinstance(value, MethodType | BuiltinFunctionType) else value
    if (
        isinstance(owner, _GENERATORS)
        or value is random
        or value is np.random
        or (value is np and "random" in attributes)
        or "rvs" in attributes
    ):
        raise ScmsimError(
            "It draws its own random numbers, which no seed or counterfactual could repeat. "
            "In a model, declare the noise as a variable, such as 'U': Normal(0, 1), and read "
            "that. In an agent, use scmsim.draw."
        )
