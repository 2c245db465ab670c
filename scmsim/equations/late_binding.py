"""Warn about equations made in a loop that all read the loop's variable."""

import ast
import contextlib
import linecache
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from types import FunctionType, ModuleType

from scmsim.compiler.bytecode import names_read
from scmsim.errors import listing, warn

_LOOPS = (ast.For, ast.While, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)


def warn_of_shared_loop_variables(functions: Iterable[tuple[str, object]]) -> None:
    siblings: dict[int, dict[FunctionType, str]] = defaultdict(dict)
    for variable, function in functions:
        if isinstance(function, FunctionType):
            siblings[id(function.__code__)][function] = variable
    for made in siblings.values():
        shared = _shared_loop_variables(list(made)) if len(made) > 1 else []
        if shared:
            warn(
                f"The equations of {listing(made.values(), 5)} were made in a loop and share "
                f"{shared[0]!r}, so all of them see its last value. Bind it as a default: "
                f"lambda ..., {shared[0]}={shared[0]}: ..."
            )


def _shared_loop_variables(functions: list[FunctionType]) -> list[str]:
    first, second = functions[:2]
    code = first.__code__
    slots = zip(code.co_freevars, first.__closure__ or (), second.__closure__ or (), strict=True)
    shared = [name for name, one, other in slots if one is other]
    own_slots = len(shared) < len(code.co_freevars)
    shared += [
        name
        for name in names_read(code)[0]
        if name in first.__globals__ and not isinstance(first.__globals__[name], ModuleType)
    ]
    source = "".join(linecache.getlines(code.co_filename, first.__globals__))
    if source:
        with contextlib.suppress(SyntaxError):
            assigned = _assigned_in_loops_around(source, code.co_firstlineno)
            return [name for name in shared if name in assigned]
    # With no source to read, suspect functions that nothing tells apart.
    told_apart = own_slots or first.__defaults__ or first.__kwdefaults__
    return [] if told_apart else shared


@lru_cache(maxsize=256)
def _assigned_in_loops_around(source: str, line: int) -> frozenset[str]:
    return frozenset(
        name.id if isinstance(name, ast.Name) else name.name
        for loop in ast.walk(ast.parse(source))
        if isinstance(loop, _LOOPS) and loop.lineno <= line <= (loop.end_lineno or line)
        for name in ast.walk(loop)
        if isinstance(name, ast.FunctionDef)
        or (isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store))
    )
