"""The least and the greatest value of a query among all models that fit a graph and a table."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import scipy

from scmsim.errors import ScmsimError, warn
from scmsim.inference.solver import Estimate
from scmsim.learning.effect import by_formula
from scmsim.learning.formula import Formula, interval_of, require_discrete, require_same_formula
from scmsim.learning.identification import NotIdentifiableError
from scmsim.learning.premises import contradiction, refuted_among
from scmsim.learning.responses import Responses, TooLargeError, least, least_rescaled, nearest
from scmsim.learning.rows import Rows, arms_of, outcome_name, worth_of
from scmsim.learning.tables import table_of
from scmsim.model.domain import Array
from scmsim.model.graph import reached
from scmsim.model.mixed_graph import MixedGraph, districts

QUERIES = ("effect", "PN", "PS", "PNS")
#: Smaller chances are lost in the solver's tolerance, unless the programme is rescaled.
_TINY = 1e-6
#: A model's declarations, and its latent variables.
Witness = tuple[dict[str, Any], list[str]]


class Question(NamedTuple):
    of: str
    treatment: str
    outcome: Any
    arms: Sequence[Any] | None
    trial: Rows | None


@dataclass(frozen=True, repr=False)
class Bounds:
    """`low` and `high` have a `stderr`, and `interval` covers both with 95% confidence.

    If they are `sharp`, some model of the graph reaches each. `witnesses` are two such models, or
    None.
    """

    low: Estimate
    high: Estimate
    interval: tuple[float, float]
    sharp: bool
    witnesses: tuple[Any, Any] | None = None

    def __repr__(self) -> str:
        kind = "Sharp bounds" if self.sharp else "Bounds that are valid, but may not be sharp"
        error = ", or {:.4g} to {:.4g} with sampling error".format(*self.interval)
        is_sampled = bool(self.low.stderr or self.high.stderr)
        return f"{kind}: {self.low:.4g} to {self.high:.4g}{error if is_sampled else ''}."


def bounds(graph: MixedGraph, rows: Rows, question: Question, build: Callable[..., Any]) -> Bounds:
    """`build` makes a model from a witness."""
    treatment, outcome = question.treatment, outcome_name(question.outcome)
    require_discrete(rows, graph.variables)
    rows = rows.merged(graph.variables)
    merged, rows = rows, rows.with_unseen(outcome, [treatment])
    inside = _confounded_part(graph, treatment, outcome)
    point = None
    if question.of == "effect" and question.trial is None:
        with contextlib.suppress(NotIdentifiableError):
            point = Formula(graph, outcome, treatment, ())
    claims = refuted_among(graph, merged, graph.variables, [treatment, outcome], {})
    causes = reached(graph.directed.reverse(copy=False), [treatment, outcome])
    bearing = [claim for claim in claims if causes.issuperset(claim[:2])]
    if point:
        require_same_formula(point, bearing)
    elif bearing := [claim for claim in bearing if {*claim[:2]} & {*inside}]:
        raise contradiction(bearing)  # The others' joint distribution is taken as it is.
    try:
        responses = Responses(graph, rows, inside, [treatment])
    except TooLargeError:
        if not point and all(len(graph.bidirected[name]) == len(inside) - 1 for name in inside):
            raise
        responses = None
    others = _other_districts(graph, rows, inside) if responses and responses.is_saturated else None
    if claims:  # No model of the graph gives this table, so none is a witness.
        others = None
    if point and others is None:
        with contextlib.suppress(ScmsimError):  # With an empty stratum there are only bounds.
            found, again = by_formula(point, merged, treatment, question.outcome, question.arms)
            return Bounds(found, found, interval_of(found, again)[1:], True)
    if responses is None:  # The bounds of the bow hold in any graph.
        bow = MixedGraph(nx.DiGraph([("", treatment), ("", outcome), (treatment, outcome)]), [""])
        responses = Responses(bow, rows, [treatment, outcome])
    (low, below, first), (high, above, second) = _Programme(responses, rows, question).ends()
    interval = interval_of(low, below).low, interval_of(high, above).high
    if others is None:
        return Bounds(low, high, interval, False)
    (fixed, hidden), extremes = others, map(responses.declarations, (first, second))
    lowest, highest = (build(fixed | own, [*hidden, latent]) for own, latent in extremes)
    return Bounds(low, high, interval, True, (lowest, highest))


def _confounded_part(graph: MixedGraph, treatment: str, outcome: str) -> list[str]:
    """The outcome and its mediators, with their districts and all that lies between any two."""
    directed, district = graph.directed, {name: each for each in districts(graph) for name in each}
    inside = {outcome} | nx.descendants(directed, treatment) & nx.ancestors(directed, outcome)
    before = set[str]()
    while inside != before:
        before, inside = inside, {other for name in inside for other in district[name]}
        earlier = reached(directed.reverse(copy=False), inside | {treatment})
        inside |= reached(directed, inside) & earlier
    return [name for name in graph.variables if name in inside]


def _other_districts(graph: MixedGraph, rows: Rows, inside: Sequence[str]) -> Witness | None:
    """Mechanisms for the other variables that reproduce the table. None if that is not assured."""
    found, latent = dict[str, Any](), list[str]()
    for district in (each for each in districts(graph) if each[0] not in inside):
        if len(district) == 1:
            (name,) = district
            found[name] = table_of(rows, name, list(graph.directed.pred[name]))[0]
            continue
        try:
            own = Responses(graph, rows, district)
        except TooLargeError:
            return None
        (chances,), (wanted,) = own.observed(rows.weights[None])
        seen = chances.repeat(own.size) > 0
        shares, _ = nearest(own.shown[seen], wanted[seen], np.ones(seen.sum()))
        if not own.is_saturated or abs(own.shown @ shares - wanted)[seen].max() > 1e-8:
            return None
        declarations, name = own.declarations(shares)
        found, latent = found | declarations, [*latent, name]
    return found, latent


class _Programme:
    """The query, and what a trial shows, are averages over the outside variables."""

    def __init__(self, responses: Responses, rows: Rows, question: Question) -> None:
        self._responses, self._rows, self._question = responses, rows, question
        treatment, outcome = rows[question.treatment], rows[outcome_name(question.outcome)]
        arms, worth = arms_of(treatment, question.arms), worth_of(outcome, question.outcome)
        if question.of != "effect" and not set(worth) <= {0, 1}:
            raise ScmsimError(
                f"{question.of} needs an event, as in {{{outcome.name!r}: {outcome.values[-1]!r}}}."
            )
        every_arm = range(len(treatment.values))
        under = [responses.world({treatment.name: arm})[outcome.name] for arm in every_arm]
        natural = responses.world()[treatment.name]
        treated, control = (worth[under[arm]] for arm in arms)
        # [setting, type]: the query is the mean of the first among those that the second marks.
        self._among = {
            "PN": (natural == arms[0]) * treated,
            "PS": (natural == arms[1]) * (1 - control),
        }.get(question.of, np.ones_like(treated))
        helped = treated * (1 - control) * self._among
        self._value = treated - control if question.of == "effect" else helped
        self._tried = np.empty((0, *treated.shape))
        if trial := question.trial:
            arm, value = (
                np.array(list(map(own.code, trial[own.name].values)))[trial[own.name].column]
                for own in (treatment, outcome)
            )
            cells = list(product(np.unique(arm[trial.weights > 0]), range(len(worth))))
            cell_arms, cell_values = np.transpose(cells)
            self._trial_cells = arm[:, None] == cell_arms, value[:, None] == cell_values
            self._tried = np.array([under[each] == code for each, code in cells], float)

    def _data(self, weights: Array, trial_weights: Array | None) -> tuple[Array, Array]:
        """For each resample: the settings' chances, and all that the types must reproduce."""
        chances, wanted = self._responses.observed(weights)
        if trial_weights is None:
            return chances, wanted
        in_arm, has_value = self._trial_cells
        in_trial = trial_weights @ (in_arm & has_value) / (trial_weights @ in_arm)
        return chances, np.hstack([wanted, in_trial])

    def ends(self) -> list[tuple[Estimate, Array, Array]]:
        """The least and the greatest value, each with its resamples and the types' shares."""
        responses, trial = self._responses, self._question.trial
        trial_weights = trial.weights[None] if trial else None
        (chances,), (wanted,) = self._data(self._rows.weights[None], trial_weights)
        importance = np.append(chances.repeat(responses.size), np.full(len(self._tried), 0.5))
        seen, tried = importance > 0, scipy.sparse.csr_array(chances @ self._tried)
        matrix = scipy.sparse.vstack([responses.shown, tried], format="csr")[seen]
        data = self._rows.resampled(0, 2**24 // len(self._rows.weights))
        resampled = self._data(  # The data themselves come first.
            np.vstack([self._rows.weights, *data]),
            np.vstack([trial.weights, *trial.resampled(1, 10**6)]) if trial else None,
        )

        def shortfall(shares: Array, slopes: Array) -> Array:
            """For each resample, the sum by the slopes of what the shares fail to reproduce."""
            shown = np.tile(responses.shown @ shares, (len(resampled[0]), 1))
            given = np.hstack([shown, resampled[0] @ (self._tried @ shares).T])
            return np.asarray((resampled[1] - given)[:, seen] @ slopes)

        fitting, slopes = nearest(matrix, wanted[seen], importance[seen] ** 0.5)
        gap = (wanted[seen] - matrix @ fitting) @ slopes
        if gap > 1e-8:
            freedom = int(seen.sum() - (chances > 0).sum())
            self._report_contradiction(gap, shortfall(fitting, slopes).std(), freedom)
        solve: Callable[[Array, Any, Array], tuple[Array, Array]] = least
        target = matrix @ fitting
        if gap < _TINY and wanted[seen & (wanted > 0)].min() < _TINY:
            solve, target = least_rescaled, wanted[seen]
            fitting, _ = solve(np.zeros(len(fitting)), matrix, target)
        if not (share := chances @ self._among @ fitting) > (1e-12 if solve is least else 0):
            raise ScmsimError(
                f"No row is of the kind that {self._question.of} is about, so it has no value."
            )
        found = []
        for sign in (1, -1):
            shares, slopes = solve(sign * chances @ self._value, matrix, target)
            value = chances @ self._value @ shares / share
            # To first order, an optimum moves as its Lagrangian does.
            moved = resampled[0] @ (self._value @ shares) + sign * shortfall(shares, slopes)
            if self._question.of in ("PN", "PS"):
                _, of_share = solve(chances @ self._among, matrix, target)
                among = resampled[0] @ (self._among @ shares) + shortfall(shares, of_share)
                moved -= value * among
            is_exact = self._rows.is_exact and (not trial or trial.is_exact)
            again = (value + (moved - moved[0]) / share).clip(self._value.min(), self._value.max())
            stderr = 0 if is_exact else max(again.std(), 1e-12)
            found.append((Estimate(value + 0.0, stderr), again, shares))
        return found

    def _report_contradiction(self, gap: float, stderr: float, freedom: int) -> None:
        """The broken inequality was picked from many, so it is held to Scheffé's standard."""
        what = "the table and the trial together" if self._question.trial else "the table"
        if gap**2 > stderr**2 * scipy.special.chdtri(max(freedom, 1), 0.01):
            raise ScmsimError(
                f"The data contradict the graph: no model of it gives {what}, beyond sampling "
                "error. An instrument may affect the outcome directly or share a cause with it, or "
                "a trial may be of other people. Add the edge that is in doubt."
            )
        warn(
            f"No model of the graph gives {what} exactly. Sampling error can explain that, but the "
            "data may contradict the graph. These bounds are of the nearest table that one does."
        )
