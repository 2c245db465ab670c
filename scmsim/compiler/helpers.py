"""Compile the project's helpers as far as LLVM's intermediate form, and no further.

numba optimises every function, and makes machine code of it, along with all that it calls. A helper
five calls deep is so compiled six times, though only the copy inside the kernel ever runs.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NoPythonSupportedFeatureValidation

from scmsim.compiler.uncounted import Uncounted


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def add_ir_module(self, module: Any) -> None:
        """LLVM would inline a `seldom` helper after all, and run short of registers around it."""
        for function in module.functions:
            if self.name in function.name and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
                function.attributes.add("cold")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class HelperCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        (passes,) = super().define_pipelines()
        passes.add_pass_after(Uncounted, NoPythonSupportedFeatureValidation)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
