"""Drop reference counting from a helper that only borrows arrays.

numba counts every array that a function touches, with a call each time, and cannot prune the calls
around loops and errors. A function that makes no array and returns none has no need of them.
"""

from typing import Any

from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass

from scmsim.compiler.intrinsics import borrowed, borrowed_as_contiguous

_LENDERS = (borrowed, borrowed_as_contiguous)
_BORROWING = {"getattr", "build_tuple", "cast", "phi", "null"}
_BORROWING |= {"getiter", "iternext", "pair_first", "exhaust_iter"}


@register_pass(mutates_CFG=False, analysis_only=False)
class Uncounted(FunctionPass):  # type: ignore[misc]
    _name = "scmsim_uncounted"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        def counted(kind: Any) -> bool:
            return bool(state.targetctx.data_model_manager[kind].contains_nrt_meminfo())

        def may_allocate(statement: Any) -> bool:
            if isinstance(statement, ir.SetItem | ir.StaticSetItem):
                return counted(state.typemap[statement.value.name])
            if not isinstance(statement, ir.Assign) or not isinstance(statement.value, ir.Expr):
                return False
            made = state.typemap[statement.target.name]
            return counted(made) and not _borrows(statement.value, state.typemap)

        statements = (each for block in state.func_ir.blocks.values() for each in block.body)
        if not counted(state.return_type) and not any(map(may_allocate, statements)):
            state.targetctx = state.targetctx.subtarget(enable_nrt=False, cached_internal_func={})
        return False


def _borrows(expression: Any, typemap: Any) -> bool:
    if expression.op == "call":
        callee = typemap[expression.func.name]
        lends = isinstance(callee, types.Function) and callee.typing_key in _LENDERS
        return lends or isinstance(callee, types.NamedTupleClass)
    if expression.op in ("getitem", "static_getitem"):
        index = expression.index if expression.op == "getitem" else expression.index_var
        kind = types.intp if index is None else typemap[index.name]
        parts = kind if isinstance(kind, types.BaseTuple) else [kind]
        viewed = isinstance(typemap[expression.value.name], types.Array | types.BaseTuple)
        return viewed and all(isinstance(p, types.Integer | types.SliceType) for p in parts)
    return expression.op in _BORROWING
