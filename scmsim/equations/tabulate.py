"""Terms whose parents are few and finite become tables, and compile nothing."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from scmsim.engine.nodes import Lookup, Node, cell_count, recoded, shape_of
from scmsim.equations.functions import Fault, Function, results_of
from scmsim.equations.labels import arguments_of
from scmsim.equations.mechanism import Probabilities, Weights
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import BINARY, REAL, Array, Domain, domain_of

MOST_CELLS = 2**16


def can_tabulate(parents: Sequence[Node], most: int = MOST_CELLS) -> bool:
    # NumPy allows 64 axes, and parents with a single state count among them.
    return len(parents) < 32 and 0 < cell_count(parents) <= most


def tabulated_function(name: str, term: Function, parents: Sequence[Node], vector: bool) -> Node:
    rows = itertools.product(*map(arguments_of, parents))
    results = results_of(name, term, rows, vector=vector)
    faults = {cell: item.message for cell, item in enumerate(results) if isinstance(item, Fault)}
    good = [item for item in results if not isinstance(item, Fault)]
    if not good:
        raise ScmsimError(faults[0])
    results = [good[0] if isinstance(item, Fault) else item for item in results]
    if vector:
        width = common_width(name, good)
        return Node(name, REAL, Lookup(np.array(results), faults), tuple(parents), width)
    domain = term.values or _derived_domain(name, good, parents)
    table = np.array([domain.codes[item] for item in results])
    return Node(name, domain, Lookup(table, faults), tuple(parents))


def tabulated_sum(name: str, term: Weights, parents: Sequence[Node]) -> Node:
    total = np.array(term.intercept)
    with np.errstate(over="ignore", invalid="ignore"):
        for weight, parent in zip(term.weights, parents, strict=True):
            total = total[..., None] + weight * parent.domain.array
    if not np.isfinite(total).all():
        raise ScmsimError(f"{name!r} overflows to infinity. Rescale its weights.")
    total = scipy.special.expit(total) if term.logistic else total
    values, table = np.unique(total.ravel(), return_inverse=True)
    return Node(name, Domain("real", tuple(values.tolist())), Lookup(table), tuple(parents))


def tabulated_rows(
    name: str, term: Probabilities, parents: Sequence[Node], declared: Mapping[str, Domain]
) -> Node:
    """A `Table`. Its axes stay tied to the states that the parents had before any intervention."""
    axes = []
    for parent, length in zip(parents, term.masses.shape, strict=False):
        states = declared.get(parent.name, parent.domain)
        if states is parent.domain and states.size == length:
            axes.append(parent)
            continue
        # An integer whose range is unknown, or not all reached, indexes the axis by its value.
        indexes = states.kind == "integer" and set(states.values) <= set(range(length))
        if states.size != length and indexes and (states.size <= 1 or 0 in states.codes):
            states = Domain("integer", tuple(range(length)))
        if states.size != length:
            has = f"the states {listing(states.values)}" if states.finite else "no finite states"
            raise ScmsimError(
                f"The table of {name!r} has {length} entries along {parent.name!r}, which has "
                f"{has}. Its axes must be the parents in order, then {name!r} itself."
            )
        if parent.domain == states:
            axes.append(parent)
            continue
        no_row = f"The table of {name!r} has no row for {parent.name}="
        rows = f". It has rows for {listing(states.values)}."
        axes.append(recoded(parent, states, lambda v, a=no_row, b=rows: f"{a}{v!r}{b}"))  # type: ignore[misc]
    width = term.masses.shape[-1]
    return Node(name, REAL, Lookup(term.masses.reshape(-1, width)), tuple(axes), width)


def joined(lookups: Sequence[Node]) -> tuple[tuple[Node, ...], list[Array], dict[int, str]]:
    """Several look-ups as tables over all of their parents, with their faults."""
    axes = tuple(dict.fromkeys(parent for node in lookups for parent in node.parents))
    tables = []
    faults: dict[int, str] = {}
    for node in lookups:
        assert isinstance(node.operation, Lookup)
        if node.parents == axes:
            tables.append(node.operation.table)
            faults.update(node.operation.faults)
            continue
        grid = dict(zip(axes, np.indices(shape_of(axes), sparse=True), strict=True))
        cells = np.zeros(shape_of(axes), int)
        for parent in node.parents:
            cells = cells * parent.domain.size + grid[parent]
        cells = cells.ravel()
        tables.append(node.operation.table[cells])
        if not node.operation.faults:
            continue
        for cell in np.flatnonzero(np.isin(cells, list(node.operation.faults))):
            faults[int(cell)] = node.operation.faults[int(cells[cell])]
    return axes, tables, faults


def describe_cell(axes: Sequence[Node], cell: int) -> str:
    codes = np.unravel_index(cell, shape_of(axes)) if axes else ()
    settings = [f"{a.name}={a.domain.values[code]!r}" for a, code in zip(axes, codes, strict=True)]
    return f" at {', '.join(settings)}" if settings else ""


def common_width(name: str, vectors: Sequence[tuple[float, ...]]) -> int:
    widths = sorted(set(map(len, vectors)))
    if len(widths) > 1 or not widths[0]:
        raise ScmsimError(
            f"The equation of {name!r} returns lists of {' and '.join(map(str, widths))} "
            "probabilities. Return one for each state, every time."
        )
    return widths[0]


def checked_domain(name: str, results: Sequence[Any]) -> Domain:
    try:
        return domain_of(results, sort=True)
    except ValueError as problem:
        raise ScmsimError(f"The equation of {name!r} returns {problem}.") from None


def _derived_domain(name: str, results: Sequence[Any], parents: Sequence[Node]) -> Domain:
    if all(isinstance(item, bool) for item in results):
        return BINARY
    domain = checked_domain(name, results)
    # A variable that passes on a parent's labels keeps their order, so tables line up.
    for parent in parents:
        if domain.kind == "label" and set(parent.domain.values) == set(domain.values):
            return parent.domain
    return domain
