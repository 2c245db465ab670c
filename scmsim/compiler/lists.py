"""Lists whose type of item only numba knows, used as quickly as arrays."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.cpython.listobj import ListInstance

from scmsim.compiler.intrinsics import intrinsic_or, unchanged


@intrinsic_or(lambda items: None)
def blank_item(_: Any, items: Any) -> Any:
    """An item of the list's type with all bits 0, to be overwritten before it is read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.get_null_value(context.get_value_type(items.dtype))

    return items.dtype(items), emit


@intrinsic_or(unchanged)
def borrowed_items(_: Any, items: Any) -> Any:
    """A pointer to its items, or the list itself if they hold arrays, which must be counted.

    The caller keeps the list alive, and its length as it is.
    """
    is_counted = default_manager[items.dtype].contains_nrt_meminfo()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if is_counted:
            context.nrt.incref(builder, items, arguments[0])
            return arguments[0]
        return ListInstance(context, builder, items, arguments[0]).data

    return (items if is_counted else types.CPointer(items.dtype))(items), emit
