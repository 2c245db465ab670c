"""Compile the project's helpers as far as LLVM's intermediate form, and no further.

numba optimises every function, and makes machine code of it, along with all that it calls. A helper
five calls deep is so compiled six times, though only the copy inside the kernel ever runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NopythonRewrites, NoPythonSupportedFeatureValidation
from numba.core.untyped_passes import InlineClosureLikes

from scmsim.compiler.uncounted import Uncounted

# Helpers have no expressions on whole arrays, and define no functions within themselves.
_NEEDLESS = (NopythonRewrites, InlineClosureLikes)


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """It takes in what it calls only when a function that is compiled in full asks for it."""

    _whole: Any = None

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def finalize(self) -> None:
        self._finalized = True
        for library in self._linking_libraries:
            self._reload_init.update(library._reload_init)

    def _optimize_functions(self, module: Any) -> None:
        """numba makes a pass manager for each function, even one that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _get_module_for_linking(self) -> Any:
        if self._whole is None:
            # Callers come before what they call, since linking drops what nothing calls yet.
            _, *called = reversed(self._with_all_called({}))
            whole = self._final_module.clone()
            for library in called:
                whole.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)
            for function in whole.functions:
                if not function.is_declaration and function.linkage.name == "external":
                    function.linkage = "linkonce_odr"
            self._whole = whole
        return self._whole

    def _with_all_called(self, found: dict[Any, None]) -> dict[Any, None]:
        for library in self._linking_libraries:
            if library not in found and isinstance(library, _LinkedOnly):
                library._with_all_called(found)
            found.setdefault(library)
        found[self] = None
        return found


class _Helper(_LinkedOnly):
    def add_ir_module(self, module: Any) -> None:
        """LLVM would inline a `seldom` helper after all, and run short of registers around it."""
        for function in module.functions:
            if self.name in function.name and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
                function.attributes.add("cold")
        super().add_ir_module(module)


class HelperCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        (passes,) = super().define_pipelines()
        passes.passes = [step for step in passes.passes if step[0] not in _NEEDLESS]
        passes.add_pass_after(Uncounted, NoPythonSupportedFeatureValidation)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Helper(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class HelperDispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, named: Any) -> Any:
        """numba would compile it again for each constant that it is called with."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), named)


@contextmanager
def numbas_own_linked_only() -> Iterator[None]:
    """Treat numba's own `np.empty`, `max` and the like as helpers too. Python never calls them."""

    def compile_extra(compiler: Any, function: Any) -> Any:
        state = compiler.state
        is_numbas = str(function.__module__).startswith(("numba.np.arrayobj", "numba.cpython."))
        if is_numbas and state.flags.no_cpython_wrapper and state.library is None:
            state.library = _LinkedOnly(state.targetctx.codegen(), function.__qualname__)
        return plain(compiler, function)

    # numba reads all of its flags, one property at a time, whenever it looks up an overload.
    defaults = {name: option.default for name, option in Flags.options.items()}
    with global_compiler_lock:
        plain, values = Compiler.compile_extra, Flags.values
        Compiler.compile_extra, Flags.values = compile_extra, lambda flags: defaults | flags._values
        try:
            yield
        finally:
            Compiler.compile_extra, Flags.values = plain, values
