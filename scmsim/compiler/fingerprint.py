"""A digest of all that can change what a snapshot computes."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from scmsim.compiler.bytecode import names_read
from scmsim.compiler.values import (
    Typed,
    fields_of,
    from_library,
    is_installed,
    is_namespace,
    is_our_intrinsic,
    module_name,
)

# numba refers to a larger array by its address, which another process cannot use.
LARGEST_CACHED_ARRAY = 10**6


class _UncacheableError(Exception):
    pass


def fingerprint(value: Any) -> str | None:
    """The digest, or None if the value holds something that no cached kernel can."""
    try:
        return _digest(value, None)
    except _UncacheableError:
        return None


def content_digest(value: Any) -> tuple[str, set[str]]:
    """The digest of any value, and the full names of our own functions and classes within it.

    Stored studies hold these digests, so the way in which a value is spelt out must not change.
    """
    ours: set[str] = set()
    return _digest(value, ours), ours


def python_digest(value: Any) -> tuple[str, set[str]]:
    """The same for what is never compiled, and may use any library. Those count by name."""
    ours: set[str] = set()
    return _digest(value, ours, _in_python), ours


def _in_python(item: Any) -> Any:
    if isinstance(item, _NAMED) and is_installed(item):
        return module_name(item), getattr(item, "__qualname__", item.__name__)
    if isinstance(item, FunctionType) and not module_name(item).startswith("scmsim."):
        *rest, scope, slots = _parts(item)
        attributes = names_read(item.__code__)[1]
        for name, module in scope.items():
            if isinstance(module, ModuleType) and not is_installed(module):
                scope[name] = {key: vars(module)[key] for key in attributes if key in vars(module)}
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


def _digest(value: Any, ours: set[str] | None, special: Any = None) -> str:
    digest = hashlib.blake2b(digest_size=16)
    _spell_out(value, ours, digest.update, special)
    return digest.hexdigest()


@lru_cache(4096)
def _spelled_out(code: CodeType) -> bytes:
    """A helper is part of the digest of every function above it."""
    pieces: list[bytes] = []
    names = code.co_names, code.co_varnames, code.co_freevars
    counts = code.co_argcount, code.co_kwonlyargcount, code.co_flags
    for part in (code.co_code, code.co_consts, *names, *counts, code.co_exceptiontable):
        _spell_out(part, None, pieces.append)
    return b"".join(pieces)


def _spell_out(
    value: Any, ours: set[str] | None, emit: Callable[[bytes], None], special: Any = None
) -> None:
    """`ours` is None for a kernel's digest, which takes only what a cached kernel can hold.

    `special` may give an item's parts in place of the usual ones.
    """
    of_anything = ours is not None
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
                add(_parts(item) if ours is None else _parts_of_anything(item, ours))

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


def _parts_of_anything(item: Any, ours: set[str]) -> Any:
    """An object of no known kind counts by what pickle would save of it."""
    if isinstance(item, ModuleType) and sys.modules.get(item.__name__) is item:
        return item.__name__
    module = item.__globals__.get("__name__", "") if isinstance(item, FunctionType) else ""
    if module.startswith("scmsim."):
        ours.add(f"{module}.{item.__name__}")
        # A scenario counts as a user's file would. Other functions of ours count by name.
        if not module.startswith("scmsim.scenarios"):
            return item.__name__, [slot.cell_contents for slot in item.__closure__ or ()]
    if is_dataclass(item) and not isinstance(item, type):
        return [getattr(item, field.name) for field in fields(item)], type(item)
    if isinstance(item, FunctionType) or is_namespace(item):
        return _parts(item)
    if isinstance(item, type):
        own = [base for base in item.__mro__ if not from_library(base)]
        shipped = [base for base in own if base.__module__.startswith("scmsim.")]
        ours.update(f"{base.__module__}.{base.__name__}" for base in shipped)
        users = [vars(base) for base in own if base not in shipped]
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
