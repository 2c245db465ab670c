"""Functions of single numbers that equations use, and that numba lacks."""

import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target
from numba.extending import get_cython_function_address, overload

_NUMBER = types.Integer | types.Float | types.Boolean
_OF_DOUBLES = re.compile(r'"double \(((?:double, )+)int __pyx_skip_dispatch\)"')


def teach_numba() -> None:
    _teach_clip()
    if "scipy.special" in sys.modules:  # Otherwise no equation reads it, and it is slow to import.
        _teach_special_functions()


@cache
def can_call(ufunc: np.ufunc) -> bool:
    """Whether compiled code can, on real numbers."""
    teach_numba()
    context = cpu_target.typing_context
    context.refresh()
    try:
        kind, given = context.resolve_value_type(ufunc), (types.float64,) * ufunc.nin
        return context.resolve_function_type(kind, given, {}) is not None
    except (NumbaError, ValueError):
        return False


@cache
def _teach_clip() -> None:
    def clip(a: Any, a_min: Any, a_max: Any) -> Callable[..., Any] | None:
        if not isinstance(a, _NUMBER):
            return None
        if a_min == types.none:
            return lambda a, a_min, a_max: np.minimum(a, a_max)
        if a_max == types.none:
            return lambda a, a_min, a_max: np.maximum(a, a_min)
        return lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)

    overload(np.clip, strict=False)(clip)


@cache
def _teach_special_functions() -> None:
    """Each calls SciPy's own machine code, by a symbol that a cached kernel can find again."""
    from scipy import special
    from scipy.special import cython_special

    for symbol, capsule in cython_special.__pyx_capi__.items():
        function = getattr(special, re.sub(r"^__pyx_fuse_[\d_]+", "", symbol), None)
        if isinstance(function, np.ufunc) and (match := _OF_DOUBLES.search(repr(capsule))):
            name, count = f"scmsim_{symbol}", match[1].count(",")
            address = get_cython_function_address(cython_special.__name__, symbol)
            llvmlite.binding.add_symbol(name, address)
            signature = types.float64(*[types.float64] * count, types.intc)
            external = types.ExternalFunction(name, signature)
            overload(function, strict=False)(_calling(external, count))


def _calling(external: Any, count: int) -> Callable[..., Any]:
    def typed(*arguments: Any) -> Callable[..., Any] | None:
        if len(arguments) == count and all(isinstance(kind, _NUMBER) for kind in arguments):
            return call
        return None

    def call(*arguments):  # type: ignore[no-untyped-def]
        return external(*arguments, 0)

    return typed
