"""What a function's bytecode says about it. Source is not used: a REPL keeps none."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@lru_cache(maxsize=4096)
def names_read(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals and the attributes that the code reads."""
    steps = [step for part in nested(code) for step in dis.get_instructions(part)]
    global_names = {s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    attributes = {s.argval for s in steps if s.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    return tuple(sorted(global_names)), tuple(sorted(attributes))


@lru_cache(maxsize=4096)
def inverts_a_comparison(code: CodeType) -> bool:
    return any(
        (first.opname, second.opname) == ("COMPARE_OP", "UNARY_INVERT")
        for part in nested(code)
        for first, second in pairwise(dis.get_instructions(part))
    )


@lru_cache(maxsize=4096)
def adds_a_comparison(code: CodeType) -> bool:
    return any(
        (first.opname, second.opname, second.argrepr) == ("COMPARE_OP", "BINARY_OP", "+")
        for first, second in pairwise(dis.get_instructions(code))
    )


@lru_cache(maxsize=4096)
def compared_constants(code: CodeType) -> tuple[tuple[str, Any], ...]:
    """Each (local name, constant) that the code compares by ==, != or in."""
    steps = list(dis.get_instructions(code))
    found: list[tuple[str, Any]] = []
    for left, right, test in zip(steps, steps[1:], steps[2:], strict=False):
        equality = test.opname == "COMPARE_OP" and test.argval in ("==", "!=")
        if equality and left.opname == "LOAD_CONST":
            left, right = right, left
        if not left.opname.startswith("LOAD_FAST") or right.opname != "LOAD_CONST":
            continue
        if equality:
            found.append((left.argval, right.argval))
        elif test.opname == "CONTAINS_OP" and isinstance(right.argval, tuple | frozenset):
            found.extend((left.argval, item) for item in right.argval)
    reassigned = {step.argval for step in steps if step.opname == "STORE_FAST"}
    return tuple(pair for pair in found if pair[0] not in reassigned)


def returned_labels(code: CodeType) -> list[str]:
    """The strings that the code returns as literals."""
    steps = list(dis.get_instructions(code))
    returns = {step.offset for step in steps if step.opname == "RETURN_VALUE"}
    returns |= {s.offset for s in steps if s.opname == "JUMP_FORWARD" and s.argval in returns}
    return [
        step.argval
        for step in steps
        if isinstance(step.argval, str)
        and (
            step.opname == "RETURN_CONST"
            or (step.opname == "LOAD_CONST" and step.offset + 2 in returns)
        )
    ]
