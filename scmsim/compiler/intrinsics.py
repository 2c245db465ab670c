"""What numba does not offer: arrays with no reference count. The caller must keep them alive."""

from collections.abc import Callable
from typing import Any

from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

#: With NUMBA_DISABLE_JIT=1, kernels run as plain Python, where a debugger can enter an agent.
IN_PYTHON = bool(config.DISABLE_JIT)


def intrinsic_or(in_python: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda typing: in_python if IN_PYTHON else intrinsic(typing)


def unchanged(value: Any) -> Any:
    return value


@intrinsic_or(unchanged)
def borrowed(_: Any, arrays: Any) -> Any:
    """An array or a tuple of them, without the count that costs two atomic operations a use."""
    return arrays(arrays), _emit


@intrinsic_or(unchanged)
def borrowed_as_contiguous(_: Any, array: Any) -> Any:
    """For a slice that the caller knows to be contiguous, where numba's types cannot show it."""
    return array.copy(layout="C")(array), _emit


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def uncounted(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = map(uncounted, kind, cgutils.unpack_tuple(builder, value))
            return context.make_tuple(builder, kind, list(parts))
        view = context.make_array(kind)(context, builder, value)
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        view.parent = cgutils.get_null_value(view.parent.type)
        return view._getvalue()

    return uncounted(signature.args[0], arguments[0])
