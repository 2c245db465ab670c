"""Copies of a user's functions that share no memory with one another, as `deepcopy` cannot make."""

import builtins
import io
import pickle
import random
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from scmsim.compiler.bytecode import assigns_outside, names_within
from scmsim.compiler.values import is_installed, users_imports, users_members, wrapped_by_a_library

# Copies of a random generator would all draw the same numbers.
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_UNCHANGING = (type(None), bool, int, float, complex, str, bytes, tuple, frozenset, range)
_LARGEST_COPIED_ARRAY = 2**20


class Copier:
    """Copies a value with the closures, globals, classes and modules of the user's that it reads.

    Libraries' code, caches, random generators and what cannot be pickled are shared.
    """

    def __init__(self, value: Any) -> None:
        buffer = io.BytesIO()
        pickler = _Pickler(buffer)
        pickler.dump(value)
        self._data, self._shared = buffer.getvalue(), pickler.shared
        #: If not, the value cannot differ from one call to the next, and needs no copies.
        self.may_remember = pickler.may_remember

    def __call__(self) -> Any:
        unpickler = _Unpickler(io.BytesIO(self._data))
        unpickler.shared = self._shared
        return unpickler.load()


@dataclass(eq=False)
class _Shared:
    value: Any


@dataclass(eq=False)
class _Scope:
    """A module's globals, which its functions' copies must have in common."""

    names: dict[str, Any]


class _Unpickler(pickle.Unpickler):
    shared: list[Any]

    def persistent_load(self, place: int) -> Any:
        return self.shared[place]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO) -> None:
        super().__init__(buffer, 4)
        self.shared: list[Any] = []
        self.may_remember = False
        self._scopes: dict[int, _Scope] = {}

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, _Shared):
            value = value.value
        elif isinstance(value, np.ndarray) and value.nbytes > _LARGEST_COPIED_ARRAY:
            value = value.view()
            value.flags.writeable = False
        elif isinstance(value, (*_UNCHANGING, CellType, ModuleType, FunctionType, _Scope)):
            if not (isinstance(value, ModuleType | FunctionType) and is_installed(value)):
                return None
        elif not _is_shared(value):
            self.may_remember = True
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _Scope):
            return _module_of, (_Shared(value.names),)
        if isinstance(value, ModuleType):
            return _same, (self._scope(vars(value)),)
        if isinstance(value, CellType):
            is_empty = value == CellType()
            held = () if is_empty else ((value, "cell_contents", value.cell_contents),)
            return _reduced(CellType, (), held)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if k not in ("__dict__", "__weakref__")}
            own = [k for k, v in members.items() if isinstance(v, FunctionType) or k[:2] != "__"]
            rest = _Shared({name: members[name] for name in members.keys() - own})
            settings = tuple((value, name, members[name]) for name in own)
            return _reduced(type, (value.__name__, value.__bases__, rest), settings)
        return NotImplemented

    def _function(self, function: FunctionType) -> Any:
        code, scope = function.__code__, self._scope(function.__globals__)
        self.may_remember |= assigns_outside(code)
        names = names_within(code)
        settings: list[Any] = [
            (function, name, value)
            for name in ("__defaults__", "__kwdefaults__", "__dict__")
            if (value := getattr(function, name))
        ]
        imported = tuple(users_imports(function).items())
        for start in (function.__globals__, *(vars(module) for _, module in imported)):
            for names_of_module, name, value in users_members(start, names):
                settings.append((self._scope(names_of_module), name, value))
        return _reduced(
            _function_of, (code, scope, function.__closure__, imported), tuple(settings)
        )

    def _scope(self, names: dict[str, Any]) -> _Scope:
        return self._scopes.setdefault(id(names), _Scope(names))


def _is_shared(value: Any) -> bool:
    if isinstance(value, type):
        is_plain = type(value) is type and not hasattr(value, "__slots__")
        return not is_plain or is_installed(value)
    if isinstance(value, GeneratorType):
        return False  # It does remember, so the failure to copy it must be seen.
    if type(value) in cloudpickle.Pickler.dispatch_table and not isinstance(value, CodeType):
        return isinstance(value, io.IOBase)
    is_stateless = isinstance(value, CodeType | np.generic | np.ufunc | type(np.sum))
    if is_stateless or isinstance(value, _GENERATORS) or wrapped_by_a_library(value):
        return True
    if type(value).__module__.startswith("scipy."):  # A frozen distribution is slow to unpickle.
        return True
    try:
        return isinstance(value.__reduce_ex__(4), str)
    except TypeError:  # A lock or an open file, say.
        return True


def _reduced(make: Any, arguments: tuple[Any, ...], settings: tuple[Any, ...]) -> Any:
    """What is set after the object is made may refer back to it."""
    return make, arguments, settings or None, None, None, _set


def _set(_: Any, settings: tuple[tuple[Any, str, Any], ...]) -> None:
    for owner, name, value in settings:
        setattr(owner, name, value)


def _module_of(names: dict[str, Any]) -> ModuleType:
    module = ModuleType("")
    vars(module).update(names)
    return module


def _function_of(code: CodeType, module: ModuleType, cells: Any, imported: Any) -> FunctionType:
    """Its import statements give the copies of the modules."""
    scope, copies = vars(module), dict(imported)
    scope.setdefault("__builtins__", builtins)
    if copies:

        def load(name: str, *rest: Any) -> ModuleType:
            return copies.get(name) or builtins.__import__(name, *rest)

        scope["__builtins__"] = vars(builtins) | {"__import__": load}
    return FunctionType(code, scope, None, None, cells)


def _same(value: Any) -> Any:
    return value
