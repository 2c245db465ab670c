"""Dataclasses that only the type checker keeps frozen. Real ones take thrice as long to make."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(declared: Class) -> Class:
    """Records are compared by identity."""
    return dataclass(eq=False)(declared)  # type: ignore[return-value]
