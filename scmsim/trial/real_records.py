"""A table of real records, in the terms of the bandit that they are to inform."""

from typing import Any

import numpy as np

from scmsim.bandit import Bandit, decisions_of, nodes_of
from scmsim.bandit.decisions.nodes import Decisions
from scmsim.bandit.participants import Participants
from scmsim.data.trial import Arms
from scmsim.engine.nodes import Node
from scmsim.errors import ScmsimError, listing, warn
from scmsim.model.domain import Array, Domain
from scmsim.tables.columns import Column, truths
from scmsim.tables.sheet import Data, read_table


def read_records(
    data: Data,
    bandit: Bandit,
    randomised: bool | str,
    treatment: str,
    outcome: str,
    decimal: str | None,
    encoding: str | None,
) -> tuple[Participants, int]:
    """The rows, with a column for each context variable, and how many are observational.

    Those come first.
    """
    nodes, flag = nodes_of(bandit), [randomised] if isinstance(randomised, str) else []
    sheet = read_table(data, [treatment, outcome, *bandit.context, *flag], decimal, encoding)
    columns = [sheet.column(name) for name in (treatment, outcome, *bandit.context, *flag)]
    kept = ~np.any([column.missing for column in columns], axis=0)
    if not kept.any():
        raise ScmsimError(f"No row of {sheet.name} has all of {listing(c.name for c in columns)}.")
    if not kept.all():
        warn(f"Rows that lack a value were left out: {(~kept).sum():,} of {len(kept):,}.")
    assigned, observed, *rest = (column.only(kept) for column in columns)
    is_randomised = _truths(rest.pop()) if flag else np.full(kept.sum(), bool(randomised))
    order = np.argsort(is_randomised, kind="stable")
    context: list[Array] = [
        _values(c, node.domain).astype(node.dtype)
        for c, node in zip(rest, nodes.context, strict=True)
    ]
    rows = Participants(
        [c[order] for c in context],
        _values(assigned, nodes.arms)[order],
        _rewards(observed, bandit)[order],
    )
    return rows, int((~is_randomised).sum())


def recorded_nodes(decisions: Decisions) -> list[Node]:
    """In a record, a treatment's natural value is the one that it had."""
    return list(dict.fromkeys(n for s in decisions.stages for n in (*s.seen.values(), s.choice)))


def read_decisions(
    data: Data, bandit: Bandit, outcome: str, decimal: str | None, encoding: str | None
) -> Participants:
    """A row for each patient, with a column for each of the `recorded_nodes`."""
    decisions = decisions_of(bandit)
    assert decisions
    nodes = recorded_nodes(decisions)
    names = list(dict.fromkeys([*(node.name for node in nodes), outcome]))
    sheet = read_table(data, names, decimal, encoding)
    columns = {name: sheet.column(name) for name in names}
    for column in columns.values():
        if column.missing.any():
            reason = "is missing, and leaving such patients out could bias the records. Fill it in"
            raise column.complaint(column.missing, reason)
    values: list[Array] = [
        _values(columns[node.name], node.domain).astype(node.dtype) for node in nodes
    ]
    return Participants(values, np.empty(0), _rewards(columns[outcome], bandit))


def _truths(column: Column) -> Array:
    if (meanings := truths(column.labels.keys)) is None:
        raise ScmsimError(
            f"{column.name!r} must say yes or no to whether a row was randomised, but holds "
            f"{listing(column.labels.values, 8)}."
        )
    return np.array(meanings, bool)[column.labels.codes]


def _values(column: Column, domain: Domain) -> Array:
    """As the engine has them: numbers, or the codes of a finite variable."""
    if not domain.finite:
        numbers = column.numbers()
        if domain.kind == "integer" and (numbers % 1).any():
            raise column.complaint(numbers % 1 != 0, "must be a whole number, as in the model")
        return numbers
    codes: list[Any] = list(map(Arms.of(domain.values).find, column.labels.keys))
    if None in codes:
        reason = (
            f"is none of the model's values, {listing(domain.values)}. Correct it, or the model"
        )
        raise column.complaint(column.labels.codes == codes.index(None), reason)
    return np.array(codes)[column.labels.codes]


def _rewards(column: Column, bandit: Bandit) -> Array:
    nodes = decisions_of(bandit) or nodes_of(bandit)
    outcome, domain = nodes.outcome, nodes.world.nodes[bandit.outcome].domain
    if outcome.binary:
        domain = domain if domain.finite else outcome.rewards[0].parents[0].domain
        return np.array([float(value == outcome.good) for value in domain.values])[
            _values(column, domain)
        ]
    rewards, (low, high) = outcome.sign * column.numbers(), outcome.bounds or (-np.inf, np.inf)
    if (beyond := (rewards < low) | (rewards > high)).any():
        raise column.complaint(
            beyond, "lies outside the outcome's bounds. Correct it, or widen them"
        )
    return rewards
