"""Turn a snapshot into fresh numba functions. Dispatchers that users made are never reused."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from scmsim.compiler.fingerprint import fingerprint
from scmsim.compiler.values import (
    Typed,
    fields_of,
    from_library,
    is_namespace,
    module_name,
    rebuilt,
)

F = TypeVar("F", bound=Callable[..., Any])

#: helpers.py, lines.py and uncounted.py use numba's internals, so only tested releases get them.
FAST_RELEASES = ("0.68.",)
# The project's own helpers serve many kernels, and need compile only once in a process.
_shared: dict[str | None, Any] = {}


def seldom(function: F) -> F:
    """Keep a helper out of line, as suits one that is rarely called. All others are inlined.

    >>> @seldom
    ... def forget(state):
    ...     state.pulls[:] = 0
    """
    function._seldom = True  # type: ignore[attr-defined]
    return function


def jitted(value: Any, digest: str, *, check_bounds: bool) -> Any:
    made: dict[int, Any] = {}
    plain: dict[int, Any] = {}

    def compile_function(function: FunctionType, signatures: tuple[Any, ...] = ()) -> Any:
        if _enters_python(function):
            clone = for_both_modes(function)
            made[id(function)] = numba.njit(clone, boundscheck=check_bounds)
            return made[id(function)]
        own_digest = None if check_bounds or signatures else fingerprint(function)
        if own_digest in _shared:
            return _shared[own_digest]

        def announce(clone: FunctionType) -> None:
            # Same-named functions cached by different processes would share one symbol.
            clone.__qualname__ = f"{function.__name__}_{own_digest or f'{digest}_{len(made)}'}"
            clone.__module__ = __name__  # numba imports it when it loads from the cache.
            made[id(function)] = numba.njit(
                clone,
                boundscheck=check_bounds,
                error_model="python" if check_bounds else "numpy",
                forceinline=not hasattr(function, "_seldom"),
                no_cpython_wrapper=not signatures,
                no_cfunc_wrapper=True,
                pipeline_class=Compiler if signatures else _compiler_for(function),
            )

        rebuilt(function, convert, announce)
        dispatcher = made[id(function)]
        if _is_fast() and not (signatures or _is_users(function)):
            from scmsim.compiler.helpers import HelperDispatcher

            dispatcher.__class__ = HelperDispatcher
        for signature in signatures:
            dispatcher.compile(signature)
        dispatcher._can_compile = not signatures
        if own_digest:
            _shared[own_digest] = dispatcher
        return dispatcher

    def for_both_modes(item: Any) -> Any:
        """What a function with an `objmode` block reads may run in Python, or be compiled."""
        if id(item) in plain:
            return plain[id(item)]
        if isinstance(item, FunctionType) and _is_users(item):

            def announce(clone: Any) -> None:
                clone.__module__ = None  # numba then looks in the clone's own globals.
                plain[id(item)] = register_jitable(boundscheck=check_bounds)(clone)

            return rebuilt(item, for_both_modes, announce)
        return convert(item)

    def convert(item: Any) -> Any:
        if id(item) in made:
            return made[id(item)]
        if isinstance(item, Typed):
            return compile_function(item.function, item.signatures)
        if isinstance(item, FunctionType) and not from_library(item):
            return compile_function(item)
        if is_namespace(item):
            module = made[id(item)] = ModuleType(f"namespace_{digest}_{len(made)}")
            sys.modules[module.__name__] = module  # numba's cache refers to it by name.
            vars(module).update({name: convert(part) for name, part in fields_of(item).items()})
            return module
        if type(item) in (list, tuple):
            return _sequence(item, convert)
        return item

    return convert(value)


def _is_users(function: FunctionType) -> bool:
    return not (from_library(function) or module_name(function).startswith("scmsim."))


def _enters_python(function: FunctionType) -> bool:
    has_own_name = any(value is numba.objmode for value in function.__globals__.values())
    return has_own_name or "objmode" in function.__code__.co_names


def _is_fast() -> bool:
    return bool(numba.__version__.startswith(FAST_RELEASES))


@contextmanager
def compiling() -> Iterator[None]:
    """The context in which a kernel is compiled. Collecting garbage would take a tenth of it."""
    thresholds = gc.get_threshold()
    with ExitStack() as stack:
        stack.callback(gc.set_threshold, *thresholds)
        gc.set_threshold(thresholds[0] and 200_000)
        if _is_fast():
            from scmsim.compiler.helpers import numbas_own_linked_only

            stack.enter_context(numbas_own_linked_only())
        yield


def _compiler_for(function: FunctionType) -> Any:
    """Users' functions are compiled in full, since `print` and recursion need machine code."""
    if not _is_fast():
        return Compiler
    if not _is_users(function):
        from scmsim.compiler.helpers import HelperCompiler

        return HelperCompiler
    from scmsim.compiler.lines import marked_compiler

    return marked_compiler(function.__code__)


def with_line(error: Exception) -> str:
    """The message of an error from compiled code, with the user's line where that is known."""
    lines = sys.modules.get("scmsim.compiler.lines")
    return str(lines.with_line(error) if lines else error)


def _sequence(items: Any, convert: Callable[[Any], Any]) -> Any:
    """numba reads no global list, and indexes a tuple only if its items have one type."""
    kinds = set(map(type, items))
    if kinds and kinds <= {int, float} and (len(items) > 64 or len(kinds) > 1):
        return np.array(items)
    return tuple(map(convert, items))
