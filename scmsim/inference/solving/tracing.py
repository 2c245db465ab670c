"""A user's function as a formula, found by running it down each of its branches."""

import math
from collections.abc import Callable
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from scmsim.compiler.values import fields_of, from_library, rebuilt
from scmsim.engine.nodes import Node
from scmsim.inference.solving.formula import ONE, Symbolic, as_formula, call
from scmsim.inference.solving.tracer import STAND_INS, Tracer, decide, formula_of

MOST_BRANCHES = 1024
_MOST_DECISIONS = 256


class _TooManyBranchesError(Exception):
    pass


@lru_cache(1024)
def traced(
    function: Callable[..., Any], node: Node, inputs: tuple[Symbolic, ...]
) -> Symbolic | None:
    """The node's column from those of its parents, or None if the function cannot be followed."""
    clone = _with_stand_ins(function)

    def run(enumerate_numbers: bool) -> Symbolic:
        pairs = zip(node.parents, inputs, strict=True)
        result = clone(*(_argument(*pair, enumerate_numbers) for pair in pairs))
        return formula_of(node.domain.codes[result] if isinstance(result, str) else result)

    # A finite parent can stay a formula unless it indexes something, which takes its real values.
    for enumerate_numbers in (False, True):
        try:
            return _explored(lambda: run(enumerate_numbers), {}, [MOST_BRANCHES])  # noqa: B023
        except (TypeError, AttributeError, IndexError, ValueError, _TooManyBranchesError):
            continue
    return None


def _argument(parent: Node, column: Symbolic, enumerate_numbers: bool) -> Any:
    domain = parent.domain
    if not domain.finite:
        return Tracer(column)
    if domain.kind != "label" and not enumerate_numbers:
        return Tracer(call("table", column, data=domain.array.astype(float)))
    codes = range(domain.size)
    while len(codes) > 1:
        middle = len(codes) // 2
        codes = codes[:middle] if Tracer(column) < codes[middle] else codes[middle:]
    return domain.values[codes[0]]


def _explored(
    run: Callable[[], Symbolic], taken: dict[Symbolic, bool], budget: list[int]
) -> Symbolic:
    """Follow the decisions `taken`. Each new condition is taken as true, and then as false."""
    path = dict(taken)

    def choose(condition: Symbolic) -> bool:
        if len(path) > _MOST_DECISIONS:
            raise _TooManyBranchesError
        return path.setdefault(condition, True)

    budget[0] -= 1
    if budget[0] < 0:
        raise _TooManyBranchesError
    token = decide.set(choose)
    try:
        result = run()
    except (ArithmeticError, AssertionError, KeyError):  # The branch may be one that no unit takes.
        result = as_formula(math.nan)
    finally:
        decide.reset(token)
    while len(path) > len(taken):
        condition, _ = path.popitem()
        result = _branch(condition, result, _explored(run, path | {condition: False}, budget))
    return result


def _branch(condition: Symbolic, yes: Symbolic, no: Symbolic) -> Symbolic:
    """A cap written with `if` becomes a minimum, which is known to have no jump."""
    for a, b, name in ((yes, no, "minimum"), (no, yes, "maximum")):
        if condition in (call("less", a, b), ONE - call("less", b, a)):
            return call(name, yes, no)
    return yes if yes is no else call("where", condition, yes, no)


def _with_stand_ins(function: Callable[..., Any]) -> Any:
    clones: dict[int, Any] = {}

    def convert(item: Any) -> Any:
        if id(item) in clones:
            return clones[id(item)]
        if isinstance(item, BuiltinFunctionType):
            return STAND_INS.get(item, item)
        if type(item) in (tuple, list):
            return type(item)(map(convert, item))
        if item is math or (isinstance(item, ModuleType) and not from_library(item)):
            namespace = clones[id(item)] = SimpleNamespace()
            vars(namespace).update({name: convert(part) for name, part in fields_of(item).items()})
            return namespace
        if isinstance(item, FunctionType) and not from_library(item):
            clone = rebuilt(item, convert, lambda made: clones.update({id(item): made}))
            for built_in in (min, max, int, float):
                clone.__globals__.setdefault(built_in.__name__, STAND_INS[built_in])
            return clone
        return item

    return convert(function)
