"""Make a bad index or a division by zero in compiled code say where it happened.

A cached kernel outlives edits that only move code. So it holds a function's digest and the rank of
the line within it, and today's function gives the file and the number.
"""

import linecache
import re
from types import CodeType
from typing import Any

from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from scmsim.compiler.fingerprint import content_digest

_codes: dict[str, CodeType] = {}


def marked_compiler(code: CodeType) -> Any:
    _codes[content_digest(code)] = code
    return _Compiler


def with_line(error: Exception) -> str:
    """The error's message, and the line that raised it if that is known."""

    def place(mark: re.Match[str]) -> str:
        code = _codes[mark[1]]
        file, line = code.co_filename, _lines(code)[: int(mark[2]) + 1][-1]
        text = linecache.getline(file, line).strip() or code.co_name
        return f" in `{text}` ({file}, line {line})"

    return re.sub(r" @(\w{32}):(\d+)$", place, str(error))


def _lines(code: CodeType) -> list[int]:
    return sorted({line for _, _, line in code.co_lines() if line})


class _Lower(Lower):  # type: ignore[misc]
    def lower_function_body(self) -> Any:
        """numba compiles under one lock, so no other thread meets the replaced method."""
        code, convention = self.func_ir.func_id.code, type(self.call_conv)
        digest, lines, plain = content_digest(code), _lines(code), convention.return_user_exc

        def marked(
            own: Any, builder: Any, exc: type, exc_args: Any = None, *rest: Any, **more: Any
        ) -> Any:
            is_here = builder is self.builder and digest in _codes and self.loc.line in lines
            if is_here and exc in (IndexError, ZeroDivisionError) and exc_args:
                exc_args = (f"{exc_args[0]} @{digest}:{lines.index(self.loc.line)}",)
            return plain(own, builder, exc, exc_args, *rest, **more)

        convention.return_user_exc = marked
        try:
            return super().lower_function_body()
        finally:
            convention.return_user_exc = plain


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "scmsim_marked_lowering"
    lowering_class = _Lower


class _Compiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, name) for step, name in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
