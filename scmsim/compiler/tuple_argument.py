"""Pass a named tuple of arrays as one argument.

numba takes a tuple apart at each call, and puts it together again inside. For an agent's state that
is some hundreds of instructions a call, each made in Python and then undone by LLVM.
"""

from typing import Any

from numba import types
from numba.core.datamodel.models import TupleModel
from numba.extending import register_model

from scmsim.compiler.intrinsics import intrinsic_or, unchanged


class _Whole(types.NamedTuple):  # type: ignore[misc]
    def __init__(self, kind: Any) -> None:
        super().__init__(kind.types, kind.instance_class)
        self.name = f"Whole{kind.name}"


@register_model(_Whole)
class _Model(TupleModel):  # type: ignore[misc]
    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


@intrinsic_or(unchanged)
def whole(_: Any, value: Any) -> Any:
    """Anything but a named tuple stays as it is."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, value, arguments[0])
        return arguments[0]

    return (_Whole(value) if type(value) is types.NamedTuple else value)(value), emit
