"""Turn a snapshot into fresh numba functions. Dispatchers that users made are never reused."""

from collections.abc import Callable
from dataclasses import is_dataclass
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import numba
import numpy as np

from scmsim.engine.snapshot import Typed, from_library, rebuilt

F = TypeVar("F", bound=Callable[..., Any])


def seldom(function: F) -> F:
    """Mark a helper that compiled code rarely calls. All others are inlined into their callers."""
    function._seldom = True  # type: ignore[attr-defined]
    return function


def jitted(value: Any, digest: str, *, check_bounds: bool) -> Any:
    made: dict[int, Any] = {}

    def compile_function(function: FunctionType, signatures: tuple[Any, ...] = ()) -> Any:
        def announce(clone: FunctionType) -> None:
            # Same-named functions cached by different processes would share one symbol.
            clone.__qualname__ = f"{function.__name__}_{digest}_{len(made)}"
            made[id(function)] = numba.njit(
                clone,
                boundscheck=check_bounds,
                error_model="python" if check_bounds else "numpy",
                forceinline=not hasattr(function, "_seldom"),
                no_cpython_wrapper=not signatures,
                no_cfunc_wrapper=True,
            )

        rebuilt(function, convert, announce)
        dispatcher = made[id(function)]
        for signature in signatures:
            dispatcher.compile(signature)
        dispatcher._can_compile = not signatures
        return dispatcher

    def convert(item: Any) -> Any:
        if id(item) in made:
            return made[id(item)]
        if isinstance(item, Typed):
            return compile_function(item.function, item.signatures)
        if isinstance(item, FunctionType) and not from_library(item):
            return compile_function(item)
        if is_namespace(item):
            module = made[id(item)] = ModuleType(f"namespace_{digest}_{len(made)}")
            vars(module).update({name: convert(part) for name, part in fields_of(item).items()})
            return module
        if type(item) in (list, tuple):
            return _sequence(item, convert)
        return item

    return convert(value)


def is_namespace(value: Any) -> bool:
    """Whether compiled code can treat the value as a bag of constant attributes."""
    if isinstance(value, ModuleType):
        return not from_library(value)
    return isinstance(value, SimpleNamespace) or (
        is_dataclass(value) and not isinstance(value, type | Typed) and hasattr(value, "__dict__")
    )


def fields_of(namespace: Any) -> dict[str, Any]:
    return {name: part for name, part in vars(namespace).items() if not name.startswith("__")}


def _sequence(items: Any, convert: Callable[[Any], Any]) -> Any:
    """numba reads no global list, and indexes a tuple only if its items have one type."""
    kinds = set(map(type, items))
    if kinds and kinds <= {int, float} and (len(items) > 64 or len(kinds) > 1):
        return np.array(items)
    return tuple(map(convert, items))
