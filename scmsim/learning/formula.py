"""An identified query, which can be printed and evaluated."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from operator import or_
from typing import Any

import numpy as np
import scipy

from scmsim.data.intervals import Interval, Z
from scmsim.errors import ScmsimError, listing, warn
from scmsim.inference.solver import Estimate
from scmsim.learning.algebra import Chance, Product, Sum
from scmsim.learning.bit_graph import BitGraph
from scmsim.learning.evaluation import Evaluation, Joint
from scmsim.learning.identification import NotIdentifiableError, identified
from scmsim.learning.premises import (
    Claim,
    Source,
    contradiction,
    refuted,
    repairs,
    require_unselected,
)
from scmsim.learning.printing import Printer
from scmsim.learning.rows import Rows, VariableColumn
from scmsim.learning.small_cells import widened
from scmsim.model.domain import Array
from scmsim.model.mixed_graph import MixedGraph, known_names

FEWEST_IN_A_STRATUM = 5
#: With Jeffreys's prior of one row, a 95% interval for a difference of rare rates can cover 92%.
PRIOR_ROWS = 1.5
#: Below this ratio, a gap between percentiles and standard errors may be the resamples' noise.
_LOPSIDED = 1.15
Value = Callable[[Evaluation], Array]


class Formula:
    """P(outcomes | do(treatments), given) in terms of the observed `variables`' distribution."""

    def __init__(self, graph: MixedGraph, outcomes: Any, treatments: Any, given: Any) -> None:
        roles = {"The outcomes": outcomes, "do=": treatments, "given=": given}
        self._roles = [known_names(graph, names, role) for role, names in roles.items()]
        named = [name for names in self._roles for name in names]
        if not self._roles[0] or len(set(named)) < len(named):
            raise ScmsimError("Name at least one outcome, and give each variable one role.")
        self._graph, self._mixed = BitGraph(graph), graph
        self._sets = list(map(self._graph.of, self._roles))
        self._product = identified(self._graph, *self._sets)
        self.variables = self._graph.names(_used(self._product) | sum(self._sets))

    def __repr__(self) -> str:
        return Printer(self._graph, latex=False).equation(self._sets, self._product)

    def latex(self) -> str:
        return Printer(self._graph, latex=True).equation(self._sets, self._product)

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    def probability(
        self,
        source: Any,
        event: Mapping[str, Any],
        *,
        do: Mapping[str, Any] | None = None,
        given: Mapping[str, Any] | None = None,
        weights: str | None = None,
        survey: bool | None = None,
        missing: Any = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> Estimate:
        """From a finite SCM's observed distribution, exactly, or from a table, with a `stderr`."""
        settings = [event, do or {}, given or {}]
        roles = "The event", "do=", "given="
        for names, setting, role in zip(self._roles, settings, roles, strict=True):
            if not isinstance(setting, Mapping) or setting.keys() != set(names):
                raise ScmsimError(
                    f"{role} must give a value for each of {listing(names)}, and no other."
                    if names
                    else f"This formula takes no {role}. Pass that to identify too."
                )
        if hasattr(source, "latent_projection"):
            variables, joint = _of_model(source, self.variables)
        else:
            table = Source.of(
                self._mixed, source, self._roles[0], weights, survey, missing, decimal, encoding
            )
            rows = table.rows(self.variables)
            require_premises(self, table, rows)
            variables = require_discrete(rows, self.variables)
        indicators = {
            name: np.eye(len(variables[name].values))[variables[name].code(value)]
            for setting in settings
            for name, value in setting.items()
        }

        def value(evaluation: Evaluation) -> Array:
            return evaluation.at(self._product, indicators)

        if hasattr(source, "latent_projection"):
            values = {name: variable.values for name, variable in variables.items()}
            return Estimate(_known(Evaluation(self._graph, values, joint), value, "unit"))
        rows = rows.merged(self.variables).with_unseen(
            self._roles[0][-1], self._roles[1], PRIOR_ROWS
        )
        return _allowing_for_skew(*estimated(self, rows, value))


def require_premises(formula: Formula, source: Source, rows: Rows) -> None:
    """Refuses if selection, or an edge that the table shows and the graph lacks, changes it."""
    names = formula._graph.names
    roles = [name for role in formula._roles for name in role]
    factors = [(names(each.of), names(each.given)) for each in _chances(formula._product)]
    require_unselected(source, factors, roles)
    require_same_formula(formula, refuted(source, rows, roles))


def require_same_formula(formula: Formula, claims: Sequence[Claim]) -> None:
    """With the edges that these refuted independences call for."""
    for repaired in repairs(formula._mixed, claims):
        try:
            other = Formula(repaired, *formula._roles)
        except NotIdentifiableError:
            raise contradiction(claims) from None
        if _named(other._product, other._graph) != _named(formula._product, formula._graph):
            raise contradiction(claims)


def _named(product: Product, graph: BitGraph) -> Any:
    """A form that does not depend on the variables' order."""

    @cache
    def form(factor: Chance | Sum) -> Any:
        free = frozenset(graph.names(factor.free))
        if isinstance(factor, Chance):
            return free, frozenset(graph.names(factor.of))
        return free, frozenset((form(each), power) for each, power in factor.body.items())

    return {form(each): power for each, power in product.items()}


def require_discrete(rows: Rows, names: Sequence[str]) -> Mapping[str, VariableColumn]:
    if real := rows.real_among(names):
        raise ScmsimError(
            f"This needs discrete variables, and {listing(real)} has many values. Group them, as "
            "pandas.qcut does. For a linear model of real values, use statsmodels or DoWhy."
        )
    return rows.variables


def estimated(
    formula: Formula, rows: Rows, value: Value, shares: tuple[str, Array] | None = None
) -> tuple[Estimate, Array]:
    """The value, and that in each resample.

    `shares` names a real outcome, and gives each row's share of 1 in place of its value.
    """
    values = {name: variable.values or (0, 1) for name, variable in rows.variables.items()}

    beside_outcome = set[str]()

    def evaluation(weights: Array, least: float = 0, ones: Array | None = None) -> Evaluation:
        @cache
        def masses(names: tuple[str, ...]) -> Array:
            others = [name for name in names if not shares or name != shares[0]]
            size, count = math.prod(rows.shape(others)), len(rows.weights)
            entries = np.ones(count), (range(count), rows.cells(others))
            by_cell = scipy.sparse.csr_array(entries, (count, size))
            shape = len(weights), *rows.shape(others)
            if not shares or len(others) == len(names):
                return np.asarray(weights @ by_cell).reshape(shape)
            beside_outcome.update(others)
            share = shares[1] if ones is None else ones
            parts = [((weights * s) @ by_cell).reshape(shape) for s in (1 - share, share)]
            return np.stack(parts, names.index(shares[0]) + 1)

        return Evaluation(formula._graph, values, lambda names: masses(tuple(names)), least)

    estimate = _known(plain := evaluation(rows.weights[None]), value, "row")
    if rows.is_exact:
        return Estimate(estimate), np.array([estimate])
    thin = evaluation(rows.sizes[None], FEWEST_IN_A_STRATUM - 1)
    if np.isnan(value(thin)).any() and (stratum := thin.stratum_needed(value)):
        warn(f"Fewer than {FEWEST_IN_A_STRATUM} rows have {stratum}, which widens the error.")
    at_once = max(2**22 // max(plain.largest, len(rows.weights)), 1)
    again = np.concatenate([value(evaluation(each)) for each in rows.resampled(0, at_once)])
    if shares:
        cell = rows.cells(sorted(beside_outcome))

        def slopes(cells: Array) -> Array:
            """The value is linear in the cells' means, so each in turn is 1 and the rest are 0."""
            batches = np.split(cells, range(at_once, len(cells), at_once))
            marks = (1.0 * (cell == batch[:, None]) for batch in batches)
            return np.concatenate(
                [value(evaluation(np.broadcast_to(rows.weights, m.shape), ones=m)) for m in marks]
            )

        again = widened(estimate, again, rows, cell, shares[1], slopes)
    # A standard error of 0 would claim that it is exact.
    stderr = again.std(ddof=1) if np.ptp(again) > 1e-13 else 1 / rows.weights.sum()
    return Estimate(estimate, stderr), again


def interval_of(estimate: float, resamples: Array) -> Interval:
    """By percentiles, which follow the skew of a rare event's error."""
    low, high = np.quantile(resamples, [0.025, 0.975]).tolist()
    return Interval(float(estimate), min(low, float(estimate)), max(high, float(estimate)))


def _allowing_for_skew(estimate: Estimate, resamples: Array) -> Estimate:
    """With few events, 1.96 standard errors must still reach the interval's farther end."""
    _, low, high = interval_of(estimate, resamples)
    stderr = max(high - estimate, estimate - low) / Z
    return Estimate(estimate, stderr) if stderr > _LOPSIDED * estimate.stderr else estimate


def _known(evaluation: Evaluation, value: Value, row: str) -> float:
    (found,) = value(evaluation)
    if np.isnan(found):
        stratum = evaluation.stratum_needed(value)
        cause = f"no {row} has {stratum}" if stratum else "one of its denominators is 0"
        raise ScmsimError(
            f"The formula needs a stratum that is empty: {cause}. Nothing says what would happen "
            "there. Group some values, leave such units out, or use graph.bounds."
        )
    return float(found)


def _of_model(world: Any, names: Sequence[str]) -> tuple[Mapping[str, VariableColumn], Joint]:
    def joint(chosen: Sequence[str]) -> Array:
        chances = world.distribution(list(chosen), method="exact")["probability"].to_numpy()
        return np.reshape(chances, (1, *(len(variables[name].values) for name in chosen)))

    states = {name: world.distribution(name, method="exact").index.tolist() for name in names}
    variables = {name: VariableColumn(name, np.empty(0), tuple(states[name])) for name in names}
    return variables, joint


def _factors(product: Product) -> set[Chance | Sum]:
    found, stack = set[Chance | Sum](), [product]
    while stack:
        new = set(stack.pop()) - found
        found |= new
        stack += [factor.body for factor in new if isinstance(factor, Sum)]
    return found


def _chances(product: Product) -> list[Chance]:
    return [factor for factor in _factors(product) if isinstance(factor, Chance)]


def _used(product: Product) -> int:
    return reduce(or_, (factor.free for factor in _factors(product)), 0)
