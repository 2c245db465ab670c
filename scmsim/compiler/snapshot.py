"""A private copy of a function and of all that it reads, so that later edits cannot reach it."""

import copy
import functools
import random
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from scmsim.compiler.bytecode import names_read
from scmsim.compiler.jit import jitted
from scmsim.compiler.values import Typed, from_library, module_name, rebuilt
from scmsim.errors import ScmsimError

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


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
            function, arguments, keywords = map(self.of, (value.func, value.args, value.keywords))
            return functools.partial(function, *arguments, **keywords)
        if isinstance(value, MethodType):
            return MethodType(self.of(value.__func__), self.of(value.__self__, attributes))
        if type(value).__name__ == "CPUDispatcher":
            # Its machine code may hold values that have changed since, so start from its source.
            function = self.of(value.py_func)
            signatures = tuple(value.nopython_signatures)
            return function if value._can_compile else Typed(function, signatures, jitted)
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
        if isinstance(value, ModuleType) or module_name(type(value)).startswith("numba."):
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
