"""Choose and fit each variable's mechanism, and score it on rows that it was not fitted to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmsim.data.encoding import Curve
from scmsim.errors import ScmsimError, listing, require_known, warn
from scmsim.learning.fitting import regressions
from scmsim.learning.fitting.hidden import LatentClasses
from scmsim.learning.fitting.misfit import misses_the_mean
from scmsim.learning.fitting.predictor import columns_of, curve_of, matrix_of
from scmsim.learning.fitting.regressions import MechanismFit, Regression
from scmsim.learning.rows import Rows, read_rows
from scmsim.learning.tables import counts_of, table_of
from scmsim.model.domain import Array
from scmsim.model.mixed_graph import MixedGraph, districts, known_names
from scmsim.tables.sheet import Data

FAMILIES: dict[str, Regression] = {
    "normal": regressions.normal,
    "lognormal": regressions.lognormal,
    "count": regressions.counts,
    "logistic": regressions.logistic,
}
KINDS = ("table", "empirical", *FAMILIES, *(f"additive {name}" for name in FAMILIES))
_HELD_OUT, _FEWEST_ROWS = 0.2, 10
#: The kinds are compared on at most this many rows.
_ENOUGH_TO_CHOOSE = 5000


class Fitted(NamedTuple):
    declarations: dict[str, Any]
    latent: list[str]
    diagnostics: pd.DataFrame


def fitted(
    graph: MixedGraph,
    data: Data,
    chosen: Mapping[str, Any],
    weights: str | None,
    decimal: str | None,
    encoding: str | None,
    seed: int,
) -> Fitted:
    known_names(graph, chosen, "mechanisms=")
    rows = read_rows(data, graph.variables, weights, decimal, encoding)
    generator = np.random.default_rng(seed)
    if not rows.are_counts:  # A distribution counts as a million rows, and a survey as its own.
        total = 10**6 if rows.is_exact else len(rows.weights)
        rows = replace(rows, weights=rows.weights * total / rows.weights.sum())
    held: Array = rows.weights * (generator.random(len(rows.weights)) < _HELD_OUT)
    if rows.weights.mean() > 2:
        held = 1.0 * generator.binomial(rows.weights.astype(np.int64), _HELD_OUT)
    if rows.weights.sum() < _FEWEST_ROWS:
        raise ScmsimError(f"A fit needs at least {_FEWEST_ROWS} rows.")
    declarations, latent, scores = dict[str, Any](), list[str](), dict[str, dict[str, Any]]()
    for district in districts(graph):
        if len(district) == 1:
            (name,) = district
            fitter = _Fitter(rows, name, list(graph.directed.pred[name]))
            has_effects = bool(graph.directed.succ[name])
            declarations[name], scores[name] = fitter.declared(chosen.get(name), held, has_effects)
            continue
        if given := [name for name in district if name in chosen]:
            raise ScmsimError(
                f"{listing(given)} is fitted with its hidden causes. Take it out of mechanisms=."
            )
        classes = LatentClasses(graph, rows, district)
        declarations |= classes.fitted(rows.weights, seed)[0]
        latent += classes.causes
        together = np.average(classes.fitted(rows.weights - held, seed)[1], weights=held + 1e-300)
        alone = sum(_Fitter(rows, n, []).score("table", held)["log_likelihood"] for n in district)
        score = {"log_likelihood": together, "gain": together - alone}
        scores |= {name: score | {"mechanism": "latent classes"} for name in district}
    table = pd.DataFrame(
        [scores[name] for name in graph.variables],
        pd.Index(graph.variables, name="variable"),
        ["mechanism", "log_likelihood", "gain", "r2", "unseen"],
    )
    table["unseen"] = table["unseen"].fillna(0).astype(int)
    if unseen := table.index[table["unseen"] > 0].tolist():
        warn(
            f"Some settings of the parents of {listing(unseen, 5)} occur in no row, and were given "
            "that variable's overall distribution. An answer that needs them is a guess. See "
            "world.diagnostics, or choose 'logistic' in mechanisms=."
        )
    if latent:
        warn(
            "The graph has hidden causes, so this is only one of many models that fit the table. "
            "They agree on what graph.identify can give, and may differ on every other effect and "
            "counterfactual. Use graph.bounds for their range, or fit with another seed."
        )
    return Fitted({name: declarations[name] for name in (*latent, *graph.variables)}, latent, table)


class _Fitter:
    def __init__(self, rows: Rows, name: str, parents: Sequence[str]) -> None:
        self._rows, self._variable, self._parents = rows, rows[name], parents
        self._terms: dict[bool, tuple[list[Curve], Array]] = {}

    def declared(self, choice: Any, held: Array, has_effects: bool) -> tuple[Any, dict[str, Any]]:
        if not (choice is None or isinstance(choice, str) or hasattr(choice, "predict")):
            return choice, {"mechanism": "given"}
        if isinstance(choice, str):
            require_known(choice, KINDS, "kind of mechanism")
            if choice not in self._possible():
                raise ScmsimError(
                    f"{self._variable.name!r} cannot have a {choice!r} mechanism. It can have "
                    f"{listing(self._possible())}."
                )
        elif choice is not None and not self._parents:
            raise ScmsimError(f"{self._variable.name!r} has no parents to be predicted from.")
        kind = self._best() if choice is None else choice
        score = self.score(kind, held)
        if self._parents:
            plain = kind.removeprefix("additive ") if isinstance(kind, str) else "normal"
            is_classified = plain == "logistic" or hasattr(kind, "predict_proba")
            plain = "table" if is_classified and self._variable.values else plain
            alone = _Fitter(self._rows, self._variable.name, []).score(plain, held)
            score["gain"] = score["log_likelihood"] - alone["log_likelihood"]
        if kind != "table":
            fit = self._fit(kind, self._rows.weights)
            if self._parents:
                self._warn_of_misfit(fit, score, has_effects)
            return fit.declaration, score
        table, score["unseen"] = table_of(self._rows, self._variable.name, self._parents)
        return table, score

    def _warn_of_misfit(
        self, fit: MechanismFit, score: Mapping[str, Any], has_effects: bool
    ) -> None:
        variable, kind = self._variable, score["mechanism"]
        if fit.chances is not None:
            certain = np.average(fit.chances.max(axis=1) > 0.999, weights=self._rows.weights)
            if has_effects and certain > 0.5 and score["gain"] > 0.1:
                warn(
                    f"The parents of {variable.name!r} all but decide it in {certain:.0%} of the "
                    "rows. For those, the effect of setting it is the mechanisms' extrapolation."
                )
        if misses_the_mean(self._rows, variable.name, self._parents, fit):
            first = "'additive normal', " if "lognormal" in kind or "count" in kind else ""
            warn(
                f"The {kind} mechanism of {variable.name!r} misses how its mean depends on "
                f"{listing(self._parents, 5)}, so effects on it may be wrong. In mechanisms=, give "
                f"it {first}a scikit-learn estimator or a declaration."
            )

    def score(self, kind: Any, held: Array) -> dict[str, Any]:
        """On the `held` weights, of a fit to the rest."""
        name = kind if isinstance(kind, str) else type(kind).__name__
        score: dict[str, Any] = {"mechanism": name}
        variable, total = self._variable, held.sum() or np.nan
        if kind == "table":
            tested = counts_of(self._rows, variable.name, self._parents, held)
            # Half a row in each cell spares a value that only the held-out rows have.
            counts = counts_of(self._rows, variable.name, self._parents) - tested + 0.5
            chances = counts / counts.sum(axis=1, keepdims=True)
            return score | {"log_likelihood": (tested * np.log(chances)).sum() / total}
        fit = self._fit(kind, self._rows.weights - held)
        score["log_likelihood"] = held @ fit.log_likelihood / total
        if fit.mean is not None and self._parents:
            values = variable.numbers
            variation = held @ (values - held @ values / total) ** 2
            score["r2"] = 1 - held @ (values - fit.mean) ** 2 / (variation or np.nan)
        return score

    def _possible(self) -> list[str]:
        variable = self._variable
        kinds = ["logistic"] if variable.values else []
        if not variable.is_labelled:
            least, is_whole = variable.numbers.min(), not (variable.numbers % 1).any()
            kinds.append("normal")
            if least > 0:
                kinds.append("lognormal")
            if is_whole and least >= 0:
                kinds.append("count")
        if not self._parents:
            return ["table" if variable.values else "empirical", *kinds]
        kinds += [f"additive {kind}" for kind in kinds]
        return (
            kinds if self._rows.real_among([variable.name, *self._parents]) else ["table", *kinds]
        )

    def _best(self) -> str:
        """A table if the rows can fill it, and otherwise by the Bayesian information criterion."""
        rows, variable = self._rows, self._variable
        names = [variable.name, *self._parents]
        most_cells = min(max(rows.weights.sum() / 10, 8), 2**16)
        if not rows.real_among(names) and math.prod(rows.shape(self._parents)) <= most_cells:
            return "table"
        kinds = ["logistic", "additive logistic"] if variable.values else self._possible()
        if "empirical" in kinds:
            most_ties = np.unique(variable.column, return_counts=True)[1].max()
            if most_ties > max(5, len(variable.column) / 50):
                return "empirical"
        fitter = self
        if not variable.values:
            some = slice(None, None, -(-len(rows.weights) // _ENOUGH_TO_CHOOSE))
            fewer = {name: replace(rows[name], column=rows[name].column[some]) for name in names}
            rows = replace(rows, variables=fewer, weights=rows.weights[some])
            fitter = _Fitter(rows, variable.name, self._parents)

        def criterion(kind: str) -> Any:
            fit = fitter._fit(kind, rows.weights)
            log_likelihood = np.nan_to_num(rows.weights @ fit.log_likelihood, nan=-np.inf)
            return fit.size * np.log(rows.weights.sum()) - 2 * log_likelihood

        return min(kinds, key=criterion)

    def _fit(self, kind: Any, weights: Array) -> MechanismFit:
        bends = isinstance(kind, str) and kind.startswith("additive")
        if bends not in self._terms:
            curves = [curve_of(self._rows[name], bends) for name in self._parents]
            self._terms[bends] = (
                curves,
                matrix_of(curves, columns_of(self._rows, self._parents), len(weights)),
            )
        known = FAMILIES | {"empirical": regressions.empirical}
        return known[kind.removeprefix("additive ")](self._variable, *self._terms[bends], weights)
