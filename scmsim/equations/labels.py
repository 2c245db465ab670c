"""Catch comparisons that can never be true, such as `drug == "warfrin"`."""

import numbers
from collections.abc import Iterable
from typing import Any

from scmsim.compiler.bytecode import compared_constants
from scmsim.engine.nodes import Node
from scmsim.errors import ScmsimError, listing


class NoSuchLabelError(ScmsimError):
    pass


class Label(str):
    """What a labelled parent arrives as, wherever an equation runs in Python."""

    parent: Node

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Label):
            check_comparison(self.parent, other)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    __hash__ = str.__hash__


def arguments_of(parent: Node) -> list[Any]:
    """What an equation receives for each code of a finite parent."""
    if parent.domain.kind != "label":
        return list(parent.domain.values)
    labels = [Label(value) for value in parent.domain.values]
    for label in labels:
        label.parent = parent
    return labels


def check_comparison(parent: Node, other: object) -> None:
    domain = parent.domain
    if domain.kind != "label" and isinstance(other, str):
        raise NoSuchLabelError(
            f"compares {parent.name!r} with {other!r}, but {parent.name!r} is a number. "
            "Compare it with a number, or give it labels."
        )
    comparable = isinstance(other, str | numbers.Number)
    if domain.kind == "label" and comparable and other not in domain.codes:
        raise NoSuchLabelError(
            f"compares {parent.name!r} with {other!r}, which is not one of its labels: "
            f"{listing(domain.values)}."
        )


def check_written_comparisons(code: Any, parents: Iterable[tuple[str, Node]]) -> None:
    """Check those in branches that a trial run might miss. `parents` go by parameter name."""
    by_parameter = dict(parents)
    for parameter, other in compared_constants(code):
        if parameter in by_parameter:
            check_comparison(by_parameter[parameter], other)
