"""What a function's bytecode says about it. Source is not used: a REPL keeps none."""

import dis
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

_ALIKE = {"LOAD_SMALL_INT": "LOAD_CONST", "LOAD_METHOD": "LOAD_ATTR", "LOAD_NAME": "LOAD_GLOBAL"}


class _Step(NamedTuple):
    opname: str
    argval: Any
    argrepr: str
    offset: int


def _steps(code: CodeType) -> list[_Step]:
    """Its instructions, spelt alike in every Python. From 3.13 on, one may stand for two."""
    found = []
    for step in dis.get_instructions(code):
        names = re.findall(r"(?:LOAD|STORE)_FAST", step.opname)
        if step.opname not in ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "TO_BOOL"):
            names = names or [_ALIKE.get(step.opname, step.opname)]
            values = step.argval if len(names) == 2 else [step.argval]
            pairs = zip(names, values, strict=True)
            found += [_Step(name, value, step.argrepr, step.offset) for name, value in pairs]
    return found


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@lru_cache(maxsize=4096)
def names_read(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals and the attributes that the code reads."""
    steps = [step for part in nested(code) for step in _steps(part)]
    global_names = {s.argval for s in steps if s.opname == "LOAD_GLOBAL"}
    attributes = {s.argval for s in steps if s.opname == "LOAD_ATTR"}
    return tuple(sorted(global_names)), tuple(sorted(attributes))


def names_within(code: CodeType) -> list[str]:
    """Every global, attribute and import that the code names."""
    return sorted({name for part in nested(code) for name in part.co_names})


@lru_cache(maxsize=4096)
def imports(code: CodeType) -> tuple[tuple[str, Any, int], ...]:
    """The name, the names taken from it and the level of each import statement."""
    steps = [step for part in nested(code) for step in _steps(part)]
    return tuple(
        (step.argval, steps[place - 1].argval, steps[place - 2].argval)
        for place, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    )


def assigns_outside(code: CodeType) -> bool:
    """Whether it sets a global, a variable of its closure or an attribute."""
    return "setattr" in names_within(code) or any(
        step.opname in ("STORE_GLOBAL", "STORE_ATTR")
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for part in nested(code)
        for step in _steps(part)
    )


@lru_cache(maxsize=4096)
def inverts_a_comparison(code: CodeType) -> bool:
    return any(
        (first.opname, second.opname) == ("COMPARE_OP", "UNARY_INVERT")
        for part in nested(code)
        for first, second in pairwise(_steps(part))
    )


@lru_cache(maxsize=4096)
def adds_a_comparison(code: CodeType) -> bool:
    return any(
        (first.opname, second.opname, second.argrepr) == ("COMPARE_OP", "BINARY_OP", "+")
        for first, second in pairwise(_steps(code))
    )


@lru_cache(maxsize=4096)
def compared_constants(code: CodeType) -> tuple[tuple[str, Any], ...]:
    """Each (local name, constant) that the code compares by ==, != or in."""
    steps = _steps(code)
    found: list[tuple[str, Any]] = []
    for left, right, test in zip(steps, steps[1:], steps[2:], strict=False):
        equality = test.opname == "COMPARE_OP" and test.argval in ("==", "!=")
        if equality and left.opname == "LOAD_CONST":
            left, right = right, left
        if left.opname != "LOAD_FAST" or right.opname != "LOAD_CONST":
            continue
        if equality:
            found.append((left.argval, right.argval))
        elif test.opname == "CONTAINS_OP" and isinstance(right.argval, tuple | frozenset):
            found.extend((left.argval, item) for item in right.argval)
    reassigned = {step.argval for step in steps if step.opname == "STORE_FAST"}
    return tuple(pair for pair in found if pair[0] not in reassigned)


def returned_labels(code: CodeType) -> list[str]:
    """The strings that the code returns as literals."""
    steps = _steps(code)
    returns = {step.offset for step in steps if step.opname == "RETURN_VALUE"}
    returns |= {s.offset for s in steps if s.opname == "JUMP_FORWARD" and s.argval in returns}
    return [
        step.argval
        for step, following in pairwise([*steps, steps[0]])
        if isinstance(step.argval, str)
        and (
            step.opname == "RETURN_CONST"
            or (step.opname == "LOAD_CONST" and following.offset in returns)
        )
    ]
