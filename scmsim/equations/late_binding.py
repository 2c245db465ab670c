"""Refuse equations made in a loop that read a variable which the loop has changed since."""

import ast
import functools
import itertools
import linecache
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from traceback import walk_stack
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from scmsim.compiler.bytecode import names_read
from scmsim.compiler.values import from_library
from scmsim.errors import ScmsimError, listing

_COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)

#: Where some source starts and ends, each as (line, column).
Span = tuple[tuple[int, int], tuple[int, int]]


class _Loop(NamedTuple):
    """One that surrounds a function's source. It is `direct` if no other function lies between."""

    span: Span
    assigned: frozenset[str]
    #: The names whose items or fields it sets.
    filled: frozenset[str]
    is_direct: bool
    #: Whether it can be left part way, with its variables as the function saw them.
    can_pause: bool


def refuse_shared_loop_variables(functions: Iterable[tuple[str, object]]) -> None:
    siblings: dict[int, dict[FunctionType, str]] = defaultdict(dict)
    for variable, given in functions:
        for function in _with_helpers(given):
            siblings[id(function.__code__)][function] = variable
    for made in siblings.values():
        if shared := _changed_variables(list(made)):
            names, name = dict.fromkeys(made.values()), shared[0]
            raise ScmsimError(
                f"The equations of {listing(names, 5)} were made in a loop and share {name!r}, so "
                f"they would see its last value. Bind it as a default: lambda ..., {name}={name}: "
                "... If the loop changes it in place, bind a copy."
            )


def _with_helpers(given: Any, depth: int = 3) -> Iterator[FunctionType]:
    """The function, and those that were bound into it."""
    parts: list[Any] = []
    if isinstance(given, functools.partial):
        parts = [given.func, *given.args, *given.keywords.values()]
    elif isinstance(given, FunctionType) and not from_library(given):
        yield given
        parts = [*(given.__defaults__ or ()), *(given.__kwdefaults__ or {}).values()]
        parts += _values_read(given).values()
    elif type(given) in (list, tuple, dict) and len(given) <= 100:  # A longer one is data.
        parts = list(filter(callable, given.values() if isinstance(given, dict) else given))
    for part in parts if depth else ():
        yield from _with_helpers(part, depth - 1)


def _values_read(function: FunctionType) -> dict[str, Any]:
    code, scope = function.__code__, function.__globals__
    found = {name: scope[name] for name in names_read(code)[0] if name in scope}
    for name, slot in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = slot.cell_contents
        except ValueError:  # It has no value yet.
            continue
    return {name: value for name, value in found.items() if not isinstance(value, ModuleType)}


def _changed_variables(functions: list[FunctionType]) -> list[str]:
    """Of the variables that these functions of one source read from outside."""
    first, last, several = functions[0], functions[-1], len(functions) > 1
    code = first.__code__
    slots = zip(code.co_freevars, first.__closure__ or (), last.__closure__ or (), strict=True)
    own = {name for name, one, other in slots if one is not other}
    shared = {name: value for name, value in _values_read(first).items() if name not in own}
    if not shared:
        return []
    are_alike = several and not (own or first.__defaults__ or first.__kwdefaults__)
    source = "".join(linecache.getlines(code.co_filename, first.__globals__))
    if (loops := _loops_around(source, code)) is None:
        # With no source to read, suspect functions that nothing tells apart.
        return [name for name, value in shared.items() if are_alike and not callable(value)]
    changed: set[str] = set()
    for number, loop in enumerate(loops):
        made_them = several and loop.is_direct and number == 0
        can_be_stale = (several or loop.is_direct) and not loop.can_pause
        if made_them or (can_be_stale and not _is_running(loop, code.co_filename)):
            changed |= loop.assigned | loop.filled if are_alike else loop.assigned
    return [name for name in shared if name in changed]


def _is_running(loop: _Loop, file: str) -> bool:
    """The model is then made in the same round as its equations, and copies what they read."""
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_code.co_filename == file:
            place = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
            if _holds(loop.span, _span_at(place)):
                return True
    return False


@functools.lru_cache(maxsize=1024)
def _loops_around(source: str, code: CodeType) -> list[_Loop] | None:
    """The innermost first. None if there is no source."""
    if (tree := _parsed(source)) is None:
        return None
    spans = [_span_at(place) for place in code.co_positions() if None not in place and place[3]]
    path: list[ast.AST] = [tree]
    while spans and (inner := _child_holding(path[-1], min(spans, key=_extent))):
        path.append(inner)
    functions = [place for place, node in enumerate(path) if isinstance(node, _FUNCTIONS)]
    own = [place for place in functions if _first_line(path[place]) == code.co_firstlineno]
    if not own:
        return None
    loops, hidden, is_direct = [], set[str](), True
    for node in reversed(path[: own[-1]]):
        if isinstance(node, (ast.For, ast.While, *_COMPREHENSIONS)):
            parts = list(_in_scope(node))
            pauses = (ast.Yield, ast.YieldFrom, ast.Break, ast.Return)
            can_pause = isinstance(node, ast.GeneratorExp) or any(
                isinstance(p, pauses) for p in parts
            )
            assigned, filled = _assigned(parts) - hidden, _filled(parts) - hidden
            loops.append(_Loop(_span(node), assigned, filled, is_direct, can_pause))
        if isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS)):
            hidden |= _assigned(_in_scope(node))
            is_direct = is_direct and not isinstance(node, _FUNCTIONS)
    return loops


@functools.lru_cache(maxsize=16)
def _parsed(source: str) -> ast.AST | None:
    try:
        return ast.parse(source) if source else None
    except SyntaxError:
        return None


def _child_holding(node: ast.AST, span: Span) -> ast.AST | None:
    for child in ast.iter_child_nodes(node):
        if not hasattr(child, "lineno"):
            if found := _child_holding(child, span):
                return found
        elif _holds(_span(child), span):
            return child
    return None


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Its parts, but not what lies within those that have variables of their own."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*_FUNCTIONS, *_COMPREHENSIONS)):
            yield from _in_scope(child)


def _assigned(parts: Iterable[ast.AST]) -> frozenset[str]:
    names = set()
    for part in parts:
        if isinstance(part, ast.FunctionDef):
            names.add(part.name)
        elif isinstance(part, ast.arg):
            names.add(part.arg)
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            names.add(part.id)
    return frozenset(names)


def _filled(parts: Iterable[ast.AST]) -> frozenset[str]:
    targets = (part for part in parts if isinstance(part, ast.Subscript | ast.Attribute))
    owners = (target.value for target in targets if isinstance(target.ctx, ast.Store))
    return frozenset(owner.id for owner in owners if isinstance(owner, ast.Name))


def _first_line(function: Any) -> int:
    return int(min(n.lineno for n in (function, *getattr(function, "decorator_list", ()))))


def _span(node: Any) -> Span:
    return (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)


def _span_at(place: tuple[int | None, ...]) -> Span:
    line, end_line, column, end_column = (each or 0 for each in place)
    return (line, column), (end_line, end_column)


def _extent(span: Span) -> tuple[int, int]:
    return span[1][0] - span[0][0], span[1][1] - span[0][1]


def _holds(outer: Span, inner: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]
