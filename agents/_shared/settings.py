"""Checking an agent's settings, and finding the arms and actors that they name."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

from scmsim import ScmsimError
from scmsim.bandit import Problem


def number(value: float, name: str, most: float = math.inf, *, zero: bool = True) -> float:
    valid = isinstance(value, Real) and math.isfinite(value) and 0 <= value <= most
    if not valid or (value == 0 and not zero):
        limit = f" and at most {most:g}" if most < math.inf else ""
        least = "at least 0" if zero else "above 0"
        raise ScmsimError(f"{name} must be a number that is {least}{limit}, not {value!r}.")
    return float(value)


def arm_number(control: Any, problem: Problem) -> int:
    if control not in problem.arm_values:
        raise ScmsimError(f"control= is one of the arms {problem.arm_values}, not {control!r}.")
    return problem.arm_values.index(control)


def position(actor: str | None, problem: Problem) -> int:
    """Where the actor's intent lies in `seen.intents`. None stands for the only actor."""
    if actor is None and len(problem.intents) == 1:
        return 0
    if actor not in problem.intents:
        example = (*problem.intents, "an actor")[0]
        unnamed = f"name one of the bandit's actors, as in actor={example!r}"
        wanted = unnamed if actor is None else f"{actor!r} is not an actor"
        raise ScmsimError(f"{wanted}. The bandit's intents= are {list(problem.intents)}.")
    return problem.intents.index(actor)


def named_classes(labels: Iterable[int], problem: Problem) -> dict[int, list[str]]:
    classes: dict[int, list[str]] = {}
    for label, actor in zip(labels, problem.intents, strict=True):
        classes.setdefault(label, []).append(actor)
    return classes
