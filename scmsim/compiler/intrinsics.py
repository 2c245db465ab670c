"""What numba does not offer: arrays and lists with no reference count, which the caller keeps."""

from collections.abc import Callable
from typing import Any

from numba import config, types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.cpython.listobj import ListInstance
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


@intrinsic_or(lambda array: array.reshape(-1))
def flat(_: Any, array: Any) -> Any:
    """A contiguous array as one row, without the call and the checks of `reshape`."""
    assert array.layout == "C"
    kind = array.copy(ndim=1)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        row, size = context.make_array(kind)(context, builder), whole.itemsize
        context.populate_array(
            row, data=whole.data, shape=[whole.nitems], strides=[size], itemsize=size, meminfo=None
        )
        return row._getvalue()

    return kind(array), emit


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def uncounted(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = map(uncounted, kind, cgutils.unpack_tuple(builder, value))
            return context.make_tuple(builder, kind, list(parts))
        if not isinstance(kind, types.Array):
            return value
        view = context.make_array(kind)(context, builder, value)
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        view.parent = cgutils.get_null_value(view.parent.type)
        return view._getvalue()

    return uncounted(signature.args[0], arguments[0])


@intrinsic_or(lambda items: None)
def blank_item(_: Any, items: Any) -> Any:
    """An item of the list's type with all bits 0, to be overwritten before it is read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.get_null_value(context.get_value_type(items.dtype))

    return items.dtype(items), emit


@intrinsic_or(unchanged)
def borrowed_items(_: Any, items: Any) -> Any:
    """A pointer to its items, or the list itself if they hold arrays, which must be counted.

    So too if they hold booleans, which are stored otherwise than they are passed. The caller keeps
    the list alive, and its length as it is.
    """
    model = default_manager[items.dtype]
    is_counted = model.contains_nrt_meminfo() or model.get_value_type() != model.get_data_type()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if is_counted:
            context.nrt.incref(builder, items, arguments[0])
            return arguments[0]
        return ListInstance(context, builder, items, arguments[0]).data

    return (items if is_counted else types.CPointer(items.dtype))(items), emit
