"""What an answer from a graph and a table rests on: unselected rows, and the absent edges."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from scmsim.errors import ScmsimError, listing
from scmsim.learning.bit_graph import BitGraph
from scmsim.learning.independence import independences, p_value_of
from scmsim.learning.losses import codes_by_column
from scmsim.learning.rows import Rows, read_rows, variable_of
from scmsim.model.arrows import with_confounders
from scmsim.model.domain import Array
from scmsim.model.graph import reached
from scmsim.model.mixed_graph import MixedGraph, selected, with_hidden_causes
from scmsim.tables.columns import truths
from scmsim.tables.sheet import Data, Sheet, read_table

#: In fewer rows, an event is easily absent by chance.
_FEWEST_TO_SHOW_SELECTION = 50
_MOST_TO_TEST, _MOST_CLAIMS = 100, 300
#: Weights make the tests approximate, so those need more.
_REFUTED, _REFUTED_IF_WEIGHTED = 1e-3, 1e-6
#: Two variables, and those that they are independent given.
Claim = tuple[str, str, tuple[str, ...]]


class Source(NamedTuple):
    """A table, and what the user has said of it."""

    graph: MixedGraph
    sheet: Sheet
    weights: str | None
    survey: bool | None
    missing: dict[str, list[Any]]

    @classmethod
    def of(
        cls,
        graph: MixedGraph,
        data: Data,
        outcomes: Sequence[str],
        weights: str | None,
        survey: bool | None,
        missing: Any,
        decimal: str | None,
        encoding: str | None,
    ) -> "Source":
        """Codes in `missing` that name no column are the outcomes'."""
        sheet = read_table(data, [*graph.variables, *filter(None, [weights])], decimal, encoding)
        codes = codes_by_column(missing, [name for name in outcomes if sheet.has(name)])
        return cls(graph, sheet.with_missing(codes), weights, survey, codes)

    def rows(self, needed: Sequence[str], is_whole_graph: bool = True) -> Rows:
        if chosen := [name for name in needed if name in selected(self.graph)]:
            raise _selection(self, chosen)
        others = [name for name in self.graph.variables if name not in selected(self.graph)]
        return read_rows(
            self.sheet,
            needed,
            self.weights,
            also_in_graph=others if is_whole_graph else (),
            missing=self.missing,
            survey=self.survey,
        )


def _selectors(source: Source, roles: Sequence[str]) -> list[str]:
    """Those marked so, and effects that never vary. A constant cause only names the population."""
    graph, sheet, found = source.graph, source.sheet, list(selected(source.graph))
    weight = sheet.column(source.weights).numbers() if source.weights else np.ones(len(sheet))
    if max(len(sheet), weight.sum()) < _FEWEST_TO_SHOW_SELECTION and (weight % 1 == 0).all():
        return found
    for name in graph.variables:
        has_causes = graph.directed.pred[name] or graph.bidirected[name]
        if has_causes and name not in (*roles, *found) and sheet.has(name):
            column = sheet.column(name, sheet.position(name))
            if len(column.distinct) == 1 and not column.missing.any():
                found.append(name)
    return found


def _selection(source: Source, names: Sequence[str]) -> ScmsimError:
    if names[0] in selected(source.graph):
        seen, otherwise = "is marked as selected", "remove that mark"
    else:
        seen, otherwise = "has one value in every row", f"pass latent={list(names)!r} to Graph"
    return ScmsimError(
        f"{names[0]!r} {seen}, and rows that were chosen by it give another answer than the "
        f"population does. Give a table of all rows. If none were left out, {otherwise}."
    )


def require_unselected(
    source: Source, factors: Sequence[tuple[Sequence[str], Sequence[str]]], roles: Sequence[str]
) -> None:
    """Each factor P(of | given) must be the same in the chosen rows as in the rest."""
    if not (selectors := _selectors(source, roles)):
        return
    bits = BitGraph(source.graph)
    for of, given in factors:
        chosen = bits.of(selectors) & ~bits.of(given)
        if chosen & bits.of(of) or not bits.separated(chosen, bits.of(of), bits.of(given)):
            raise _selection(source, bits.names(chosen))


def not_selectors(source: Source) -> list[str]:
    """All variables but those that are 1 or yes in every row, as a mark of selection is."""
    sheet = source.sheet
    return [
        name
        for name in source.graph.variables
        if not sheet.has(name)
        or len((column := sheet.column(name)).distinct) > 1
        or truths(column.labels.keys) != [1]
    ]


def without_selection(source: Source, roles: Sequence[str]) -> MixedGraph:
    """For an answer that needs the whole joint distribution, which selection must leave alone."""
    graph = source.graph
    selectors = _selectors(source, roles) if roles else selected(graph)
    if not selectors:
        return graph
    if any(graph.directed.degree(name) or graph.bidirected[name] for name in selectors):
        raise _selection(source, selectors)
    return MixedGraph(nx.restricted_view(with_hidden_causes(graph), selectors, ()))


def refuted(source: Source, rows: Rows, roles: Sequence[str]) -> list[Claim]:
    """The independences among the roles and their causes that the table plainly contradicts."""
    graph, variables = source.graph, dict(rows.variables)
    causes = reached(graph.directed.reverse(copy=False), roles)
    kept = rows.losses.kept if rows.losses else np.ones(len(source.sheet), bool)
    gaps = dict[str, Array]()
    for name in causes - variables.keys() - set(selected(graph)):
        with contextlib.suppress(ScmsimError):  # The answer does not need this column.
            column = source.sheet.column(name).only(kept)
            if len(column.distinct):
                gaps[name] = column.missing
                filled = replace(column, codes=column.codes.clip(0))
                variables[name] = variable_of(name, filled, bool(source.weights))
    names = [name for name in graph.variables if name in causes and name in variables]
    return refuted_among(graph, replace(rows, variables=variables), names, roles, gaps)


def refuted_among(
    graph: MixedGraph,
    rows: Rows,
    names: Sequence[str],
    roles: Sequence[str],
    gaps: Mapping[str, Array],
) -> list[Claim]:
    """In a large graph, those nearest the roles. `gaps` marks the rows that lack a variable."""
    if len(names) > _MOST_TO_TEST:
        layers = nx.bfs_layers(graph.directed.to_undirected(as_view=True), list(roles))
        names = [name for layer in layers for name in layer if name in names][:_MOST_TO_TEST]
    claims = [
        (first, second, given)
        for first, second, given in independences(graph, names).to_numpy()
        if set(given) <= rows.variables.keys()
    ]
    claims = sorted(claims, key=lambda claim: -len({*claim[:2]} & {*roles}))[:_MOST_CLAIMS]
    level = _REFUTED if rows.are_counts else _REFUTED_IF_WEIGHTED
    counted, found = rows.as_counts(), []
    for first, second, given in claims:
        weights = counted.weights
        for name in {first, second, *given} & gaps.keys():
            weights = weights * ~gaps[name]
        own = replace(counted, weights=weights)
        if weights.any() and p_value_of(own, first, second, given)[1] < level / len(claims):
            found.append((first, second, given))
    return found


def repairs(graph: MixedGraph, claims: Sequence[Claim]) -> Iterator[MixedGraph]:
    """The graphs in which arrows, or else hidden causes, join the pairs that proved dependent."""
    if not claims:
        return
    pairs, directed = [claim[:2] for claim in claims], with_hidden_causes(graph).copy()
    directed.add_edges_from(pairs)
    yield MixedGraph(directed)
    yield MixedGraph(with_confounders(with_hidden_causes(graph).copy(), pairs))


def contradiction(claims: Sequence[Claim]) -> ScmsimError:
    first, second, given = claims[0]
    condition = f" given {listing(given)}" if given else ""
    others = f" It contradicts {len(claims) - 1} more: see graph.test." if claims[1:] else ""
    return ScmsimError(
        f"The table contradicts the graph, in which {first!r} and {second!r} are independent"
        f"{condition}, and the answer depends on that. Add the edge that is missing, such as "
        f"{first} -> {second} or {first} <-> {second}.{others}"
    )
