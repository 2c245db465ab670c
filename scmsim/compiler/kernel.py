"""Compiled kernels, filed in the disk cache by their content.

numba's own cache checks only one function's file and bytecode. Here each kernel gets a file named
by the digest of all that it reads and of its argument types, so an edit anywhere is a new file.
"""

import contextlib
import linecache
import os
import re
import sys
import threading
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import llvmlite.binding
import numba
import numpy as np
import scipy
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from scmsim.compiler import disk_cache
from scmsim.compiler.fingerprint import fingerprint
from scmsim.compiler.intrinsics import IN_PYTHON
from scmsim.compiler.jit import compiling, jitted
from scmsim.compiler.overloads import teach_numba
from scmsim.compiler.snapshot import Snapshot
from scmsim.progress import compiling_notice

COMPILE_ERRORS = (NumbaError, UnsupportedBytecodeError, TypeError, NotImplementedError)


_lock = threading.RLock()
_loaded: dict[str, Any] = {}


class Kernel:
    """Source that defines `kernel(...)`, and snapshots of the names that it reads.

    It compiles on its first call with each set of argument types, and runs without the GIL.
    `checked` names the bindings that are users' code: they get Python's errors for a bad index
    or a division by zero.
    """

    def __init__(self, source: str, bindings: dict[str, Any], checked: tuple[str, ...] = ()):
        self._source, self._bindings, self._checked = source, bindings, checked
        self._compiled: dict[Any, Any] = {}
        self._digests: dict[Any, str | None] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.specialised(*arguments)(*arguments)

    @property
    def is_loaded(self) -> bool:
        return bool(self._compiled)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}, "_digests": {}}

    def specialised(self, *arguments: Any) -> Any:
        """The compiled function for arguments like these."""
        key = tuple(map(_type_key, arguments))
        if key not in self._compiled:
            with _lock:
                self._compiled[key] = self.load(self.types_of(arguments))
        return self._compiled[key]

    @staticmethod
    def types_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return () if IN_PYTHON else tuple(map(numba.typeof, arguments))

    def uncached(self, *arguments: Any) -> str | None:
        """Its digest for arguments like these, if the disk cache could hold it and does not."""
        if IN_PYTHON or tuple(map(_type_key, arguments)) in self._compiled:
            return None
        digest = self._digest(self.types_of(arguments))
        return None if not digest or digest in _loaded or disk_cache.is_on_disk(digest) else digest

    def _digest(self, types: tuple[Any, ...]) -> str | None:
        if types not in self._digests:
            parts = self._source, self._bindings, self._checked, str(types), _platform()
            self._digests[types] = fingerprint(parts)
        return self._digests[types]

    def load(self, types: tuple[Any, ...]) -> Any:
        if IN_PYTHON:
            scope = dict(self._bindings)
            exec(compile(self._source, "<kernel>", "exec"), scope)
            return np.errstate(over="ignore")(scope["kernel"])  # The generator wraps around.
        digest = self._digest(types)
        if digest is None:
            return self._compile(uuid.uuid4().hex, types, None)
        if digest not in _loaded:
            _loaded[digest] = self._compile_through_cache(digest, types)
        return _loaded[digest]

    def _compile_through_cache(self, digest: str, types: tuple[Any, ...]) -> Any:
        try:
            file = disk_cache.source_file(digest, self._source)
            dispatcher = self._compile(digest, types, file)
            if not file.exists():  # It was evicted meanwhile, and numba has remade its folder.
                disk_cache.discard(digest)
            return dispatcher
        except NumbaError:
            raise
        except Exception:
            # The cache is read-only or damaged. A fault of the kernel's own comes up again below.
            disk_cache.discard(digest)
            return self._compile(digest, types, None)

    def _compile(self, digest: str, types: tuple[Any, ...], file: Path | None) -> Any:
        teach_numba()
        module = ModuleType(f"scmsim_kernel_{digest}")
        for checked in (False, True):
            names = [name for name in self._bindings if (name in self._checked) == checked]
            values = tuple(self._bindings[name] for name in names)
            converted = jitted([None, *values], f"{digest}{checked:d}", check_bounds=checked)
            vars(module).update(zip(names, converted[1:], strict=True))
        sys.modules[module.__name__] = module
        exec(compile(self._source, str(file or "<kernel>"), "exec"), vars(module))
        module.kernel.__qualname__ = f"kernel_{digest}"
        options = {"nogil": True, "no_cfunc_wrapper": True, "cache": file is not None}
        dispatcher = numba.njit(**options)(module.kernel)
        checked_cache = disk_cache.verified(Path(dispatcher.stats.cache_path)) if file else None
        with checked_cache or contextlib.nullcontext(), compiling(), compiling_notice():
            dispatcher.compile(types)
        dispatcher.disable_compile()
        return dispatcher


class Call(NamedTuple):
    """A kernel, and arguments of the types that it will be called with."""

    kernel: Kernel
    arguments: tuple[Any, ...]


@cache
def compiled(function: Callable[..., Any]) -> Kernel:
    """The kernel for one of the project's own plain functions."""
    arguments = ", ".join(function.__code__.co_varnames[: function.__code__.co_argcount])
    source = f"def kernel({arguments}):\n    return function({arguments})\n"
    return Kernel(source, {"function": Snapshot().of(function)})


def without_colours(error: Exception) -> str:
    return re.sub(r"\x1b\[\d*m", "", str(error))


def compile_failure(error: Exception, code: Any = None) -> str:
    """The user's line and numba's reason, without the account of numba's own passes."""
    text = without_colours(error)
    places = re.findall(r'File "(.+?)", line (\d+)', text)
    ours = re.compile(r"<kernel>|<string>|kernel_\w{32}|[/\\]numba[/\\]|scmsim[/\\]play[/\\]")
    own = [place for place in places if not ours.search(place[0])]
    reasons = [row for row in text.splitlines() if row.strip() and not row.startswith("Failed in")]
    reason = " ".join(map(str.strip, reasons[:2]))
    if not own and not code:
        return f":\n{reason}"
    file, line = own[0] if own else (code.co_filename, code.co_firstlineno)
    return f" ({file}, line {line}):\n    {linecache.getline(file, int(line)).strip()}\n{reason}"


def _type_key(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.num
    if isinstance(argument, tuple):
        return tuple(map(_type_key, argument))
    return type(argument)


@cache
def _platform() -> tuple[Any, ...]:
    """What shapes machine code from outside a kernel, which includes this package's own code."""
    compilers = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = sys.version, numba.__version__, np.__version__, scipy.__version__
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    return versions, llvmlite.binding.get_host_cpu_name(), compilers, settings
