"""A digest of all that can change what a snapshot computes."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from scmsim.compiler.bytecode import imports, names_read, names_within
from scmsim.compiler.values import (
    Typed,
    fields_of,
    from_library,
    is_installed,
    is_namespace,
    is_our_intrinsic,
    module_name,
    users_imports,
    users_members,
    wrapped_by_a_library,
)

# numba refers to a larger array by its address, which another process cannot use.
LARGEST_CACHED_ARRAY = 10**6


class _UncacheableError(Exception):
    pass


def fingerprint(value: Any) -> str | None:
    """The digest, or None if the value holds something that no cached kernel can."""
    try:
        return _digest(value, of_anything=False)
    except _UncacheableError:
        return None


def content_digest(value: Any) -> str:
    """The digest of any value.

    Stored studies hold these digests, and are played again in full if the spelling has changed.
    """
    return _digest(value, of_anything=True)


def python_digest(value: Any) -> str:
    """The same for what is never compiled, and may use any library. Those count by name."""
    return _digest(value, of_anything=True, special=_in_python)


def _in_python(item: Any) -> Any:
    if isinstance(item, _NAMED) and is_installed(item):
        return module_name(item), getattr(item, "__qualname__", item.__name__)
    if isinstance(item, FunctionType) and not module_name(item).startswith("scmsim."):
        *rest, scope, slots = _parts_with_modules(item)
        return rest, scope, slots
    if isinstance(item, type):
        own = [vars(base) for base in item.__mro__ if not is_installed(base)]
        return item.__name__, [
            (name, getattr(part, "__func__", getattr(part, "fget", part)))
            for members in own
            for name, part in members.items()
            if not name.startswith(("__", "_abc")) or isinstance(part, FunctionType)
        ]
    # What pickle saves of a tensor holds its address.
    is_tensor = hasattr(type(item), "detach") and hasattr(item, "cpu")
    return item.detach().cpu().numpy() if is_tensor else None


def _digest(value: Any, of_anything: bool, special: Any = None) -> str:
    digest = hashlib.blake2b(digest_size=16)
    _spell_out(value, of_anything, digest.update, special)
    return digest.hexdigest()


@lru_cache(4096)
def _spelled_out(code: CodeType) -> bytes:
    """A helper is part of the digest of every function above it."""
    pieces: list[bytes] = []
    names = code.co_names, code.co_varnames, code.co_freevars
    counts = code.co_argcount, code.co_kwonlyargcount, code.co_flags
    for part in (code.co_code, code.co_consts, *names, *counts, code.co_exceptiontable):
        _spell_out(part, False, pieces.append)
    return b"".join(pieces)


def _spell_out(
    value: Any, of_anything: bool, emit: Callable[[bytes], None], special: Any = None
) -> None:
    """A kernel's digest is not `of_anything`, and takes only what a cached kernel can hold.

    `special` may give an item's parts in place of the usual ones.
    """
    visited: dict[int, tuple[int, Any]] = {}  # An item is kept, so that its id is not used again.

    def write(data: bytes) -> None:
        emit(len(data).to_bytes(8, "little") + data)

    def add(*items: Any) -> None:
        for item in items:
            write(type(item).__name__.encode())
            add_content(item)

    def add_content(item: Any) -> None:
        if item is None or item is Ellipsis or type(item) in _ATOMS:
            write(repr(item).encode())
        elif isinstance(item, np.ndarray | np.generic):
            if (item.dtype.hasobject or item.nbytes > LARGEST_CACHED_ARRAY) and not of_anything:
                raise _UncacheableError
            add(str(item.dtype), item.shape)
            if item.dtype.hasobject:
                add(item.tolist())
            else:
                write(item.tobytes())
        elif isinstance(item, tuple | list):
            add(len(item), repr(getattr(item, "_fields", None)), *item)
        elif isinstance(item, frozenset) or (of_anything and isinstance(item, set)):
            add(sorted(map(repr, item)))
        elif isinstance(item, dict):
            add(list(item.items()))
        elif isinstance(item, CodeType):
            emit(_spelled_out(item))
        elif isinstance(item, Typed):
            add(item.function, repr(item.signatures))
        elif isinstance(item, type) and issubclass(item, tuple) and hasattr(item, "_fields"):
            add(item.__module__, item.__name__, item._fields, vars(item).get("_field_defaults"))
        elif of_anything and (inner := wrapped_by_a_library(item)):
            add(inner)
        elif isinstance(item, _NAMED) and from_library(item):
            add(getattr(item, "__module__", None), item.__name__)
        elif is_our_intrinsic(item):
            add(item._defn.__code__)
        elif id(item) in visited:
            add(visited[id(item)][0])
        else:
            visited[id(item)] = len(visited), item
            if special and (parts := special(item)) is not None:
                add(parts)
            else:
                add(_parts_of_anything(item) if of_anything else _parts(item))

    add(value)


_ATOMS = (bool, int, float, complex, str, bytes, range, slice, np.dtype)
_NAMED = (ModuleType, FunctionType, BuiltinFunctionType, type, np.ufunc, type(np.sum))


def _parts(item: Any) -> Any:
    if isinstance(item, FunctionType):
        scope = {name: item.__globals__.get(name) for name in names_read(item.__code__)[0]}
        slots = [slot.cell_contents for slot in item.__closure__ or ()]
        return item.__code__, item.__defaults__, item.__kwdefaults__, vars(item), scope, slots
    if is_namespace(item):
        return fields_of(item)
    raise _UncacheableError


def _parts_with_modules(function: FunctionType) -> tuple[Any, ...]:
    """A module of the user's counts by what is read of it, also if the function imports it."""
    *rest, scope, slots = _parts(function)
    code = function.__code__
    scope |= {f"import {name}": module for name, module in users_imports(function).items()}
    names = names_within(code) if imports(code) else names_read(code)[1]
    for name, module in scope.items():
        is_live = isinstance(module, ModuleType) and sys.modules.get(module.__name__) is module
        if is_live and not is_installed(module):
            scope[name] = {
                key if owner is vars(module) else f"{owner['__name__']}.{key}": value
                for owner, key, value in users_members(vars(module), names)
            }
    return *rest, scope, slots


def _parts_of_anything(item: Any) -> Any:
    """An object of no known kind counts by what pickle would save of it."""
    if isinstance(item, ModuleType) and sys.modules.get(item.__name__) is item:
        return item.__name__
    module = item.__globals__.get("__name__", "") if isinstance(item, FunctionType) else ""
    # A scenario counts as a user's file would. Other functions of ours count by name.
    if module.startswith("scmsim.") and not module.startswith("scmsim.scenarios"):
        return item.__name__, [slot.cell_contents for slot in item.__closure__ or ()]
    if is_dataclass(item) and not isinstance(item, type):
        return [getattr(item, field.name) for field in fields(item)], type(item)
    if isinstance(item, FunctionType):
        return _parts_with_modules(item)
    if is_namespace(item):
        return _parts(item)
    if isinstance(item, type):
        own = [base for base in item.__mro__ if not from_library(base)]
        users = [vars(base) for base in own if not base.__module__.startswith("scmsim.")]
        return item.__name__, [
            (name, getattr(part, "__func__", getattr(part, "fget", part)))
            for members in users
            for name, part in members.items()
            if not name.startswith("__") or name == "__call__"
        ]
    try:
        saved = item.__reduce_ex__(4)
    except TypeError:  # A lock or an open file, say, which holds no model.
        return None
    return [list(part) if isinstance(part, Iterator) else part for part in saved]
