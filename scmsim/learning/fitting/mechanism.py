"""Choose one variable's mechanism, widen it until it fits its rows, and score it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scmsim.errors import ScmsimError, listing, require_known
from scmsim.learning.fitting import misfit, regressions
from scmsim.learning.fitting.misfit import Miss, Residuals
from scmsim.learning.fitting.predictor import Product, Terms, columns_of, curve_of
from scmsim.learning.fitting.regressions import MechanismFit, Regression
from scmsim.learning.rows import Rows
from scmsim.learning.tables import counts_of, table_of
from scmsim.model.domain import Array

FAMILIES: dict[str, Regression] = {
    "normal": regressions.normal,
    "lognormal": regressions.lognormal,
    "count": regressions.counts,
    "logistic": regressions.logistic,
}
KINDS = ("table", "empirical", *FAMILIES, *(f"additive {name}" for name in FAMILIES))
#: The kinds are compared on at most this many rows.
_ENOUGH_TO_CHOOSE = 5000
_MOST_ADDED, _ROWS_A_TERM = 16, 5
#: Terms below the first p-value are fitted, and those below the second add to answers' errors.
_BEYOND_DOUBT, _IN_DOUBT = 0.001, 0.05
#: A miss that cannot be fitted matters if it makes up this share of the residuals' variance.
_MATERIAL = 0.01


class Form(NamedTuple):
    """`kind` is a name or an estimator. `spread` is None where the noise's size is constant."""

    kind: Any
    products: tuple[Product, ...] = ()
    spread: tuple[Product, ...] | None = None
    has_own_noise: bool = False

    @property
    def family(self) -> str:
        return self.kind.removeprefix("additive ") if isinstance(self.kind, str) else ""

    def __str__(self) -> str:
        parts = [product.label for product in self.products]
        if self.spread is not None:
            parts.append("a spread that varies")
        if self.has_own_noise:
            parts.append("the residuals' own shape")
        return ", ".join(parts)


class Choice(NamedTuple):
    """`wider` also has what the rows hint at, but do not prove."""

    form: Form
    wider: Form


def fills_a_table(rows: Rows, parents: Sequence[str]) -> bool:
    return math.prod(rows.shape(parents)) <= min(max(rows.weights.sum() / 10, 8), 2**16)


class Fitter:
    def __init__(self, rows: Rows, name: str, parents: Sequence[str]) -> None:
        self._rows, self._variable, self._parents = rows, rows[name], parents
        self._matrices: dict[Any, tuple[Terms, Array]] = {}
        self._last: dict[Form, MechanismFit] = {}

    def named(self, kind: Any) -> Choice:
        """The user's own assumption, which is not tested."""
        if isinstance(kind, str):
            require_known(kind, KINDS, "kind of mechanism")
            if kind not in self._possible():
                raise ScmsimError(
                    f"{self._variable.name!r} cannot have a {kind!r} mechanism. It can have "
                    f"{listing(self._possible())}."
                )
        elif not self._parents:
            raise ScmsimError(f"{self._variable.name!r} has no parents to be predicted from.")
        return Choice(Form(kind), Form(kind))

    def chosen(self) -> Choice:
        best = Form(self._best())
        if best.kind in ("table", "empirical"):
            return Choice(best, best)
        if not self._parents:
            p_value, own = self._shape_p_value(best), Form("empirical")
            return Choice(*(own if p_value < p else best for p in (_BEYOND_DOUBT, _IN_DOUBT)))
        found = self._widened(best)
        if isinstance(found, str) and best.family in ("lognormal", "count"):
            found = self._widened(Form("normal"))
        if isinstance(found, Choice):
            return found
        name = self._variable.name
        raise ScmsimError(
            f"No built-in mechanism fits {name!r} given {listing(self._parents, 5)}: {found}. In "
            f"mechanisms=, give {name!r} a declaration or a scikit-learn estimator. To assume the "
            f"nearest kind all the same, pass mechanisms={{{name!r}: {best.kind!r}}}."
        )

    def declaration(self, form: Form) -> Any:
        if form.kind == "table":
            return table_of(self._rows, self._variable.name, self._parents)[0]
        return self._whole(form).declaration

    def diagnostics(self, form: Form, held: Array) -> dict[str, Any]:
        score = self.score(form, held) | {"further": str(form)}
        if self._parents:
            is_classified = form.family == "logistic" or hasattr(form.kind, "predict_proba")
            plain = "table" if is_classified and self._variable.values else form.family or "normal"
            alone = Fitter(self._rows, self._variable.name, []).score(Form(plain), held)
            score["gain"] = score["log_likelihood"] - alone["log_likelihood"]
        if form.kind == "table":
            score["unseen"] = table_of(self._rows, self._variable.name, self._parents)[1]
        return score

    def score(self, form: Form, held: Array) -> dict[str, Any]:
        """On the `held` weights, of a fit to the rest."""
        score: dict[str, Any] = {
            "mechanism": form.kind if form.family else type(form.kind).__name__
        }
        variable, total = self._variable, held.sum() or np.nan
        if form.kind == "table":
            tested = counts_of(self._rows, variable.name, self._parents, held)
            # Half a row in each cell spares a value that only the held-out rows have.
            counts = counts_of(self._rows, variable.name, self._parents) - tested + 0.5
            chances = counts / counts.sum(axis=1, keepdims=True)
            return score | {"log_likelihood": (tested * np.log(chances)).sum() / total}
        fit = self.fit(form, self._rows.weights - held)
        score["log_likelihood"] = held @ fit.log_likelihood / total
        if fit.mean is not None and self._parents:
            values = variable.numbers
            variation = held @ (values - held @ values / total) ** 2
            score["r2"] = 1 - held @ (values - fit.mean) ** 2 / (variation or np.nan)
        return score

    def fit(self, form: Form, weights: Array) -> MechanismFit:
        arguments = self._variable, *self.terms(form), weights
        if not form.family:
            return regressions.by_estimator(form.kind)(*arguments)
        if form.spread is None and not form.has_own_noise:
            return (FAMILIES | {"empirical": regressions.empirical})[form.family](*arguments)
        spread = None if form.spread is None else self.terms(Form("", form.spread))
        logs = form.family == "lognormal"
        return regressions.location_and_scale(*arguments, spread, logs, form.has_own_noise)

    def terms(self, form: Form) -> tuple[Terms, Array]:
        bends = bool(form.family) and form.kind.startswith("additive")
        if (key := (bends, form.products)) not in self._matrices:
            curves = tuple(curve_of(self._rows[name], bends) for name in self._parents)
            terms, columns = Terms(curves, form.products), columns_of(self._rows, self._parents)
            self._matrices = dict([*self._matrices.items()][-2:])
            self._matrices[key] = terms, terms.matrix(columns, len(self._rows.weights))
        return self._matrices[key]

    def _whole(self, form: Form) -> MechanismFit:
        if not form.family:
            return self.fit(form, self._rows.weights)
        if form not in self._last:
            self._last = dict([*self._last.items()][-1:])
            self._last[form] = self.fit(form, self._rows.weights)
        return self._last[form]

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
        if not rows.real_among(names) and fills_a_table(rows, self._parents):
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
            fitter = Fitter(rows, variable.name, self._parents)

        def criterion(kind: str) -> Any:
            fit = fitter._whole(Form(kind))
            log_likelihood = np.nan_to_num(rows.weights @ fit.log_likelihood, nan=-np.inf)
            return fit.size * np.log(rows.weights.sum()) - 2 * log_likelihood

        return min(kinds, key=criterion)

    def _widened(self, form: Form) -> Choice | str:
        """With the terms, spread and shape that the rows call for, or else what it misses."""
        rows, is_gaussian = self._rows, form.family in ("normal", "lognormal")
        for added in range(_MOST_ADDED + 1):
            if self._whole(form).is_deterministic:
                return Choice(form, form)
            of_mean = self._misses_of_mean(form)
            of_spread = self._misses_of_spread(form) if is_gaussian else []
            level = _BEYOND_DOUBT / max(len(of_mean) + len(of_spread), 1)
            wider = _with_best(form, of_mean, of_spread, level)
            if wider == form:
                break
            if added < _MOST_ADDED:
                form = wider
            elif max(m.statistic - m.freedom for m in of_mean + of_spread) > (
                _MATERIAL * rows.weights.sum()
            ):
                return f"it depends on them through more than {_MOST_ADDED} further terms"
        wider = _with_best(form, of_mean, [], _IN_DOUBT)
        wider = _with_best(wider, [], of_spread, _IN_DOUBT)
        if misfit.neighbours_agree(rows, self._parents, self._residuals(form)):
            return "rows with like parents still have like residuals"
        if form.family == "logistic":
            return Choice(form, wider)
        if is_gaussian and misfit.has_an_atom(rows, self._variable.name):
            return "one value, such as a zero or a cap, has a chance of its own"
        p_value = self._shape_p_value(form)
        if form.family == "normal":
            form = form._replace(has_own_noise=p_value < _BEYOND_DOUBT)
            wider = wider._replace(has_own_noise=p_value < _IN_DOUBT)
        elif p_value < _BEYOND_DOUBT / 10:
            return "its noise has another shape"
        ranks, (residuals,) = self._whole(form).ranks(), self._residuals(form)
        if misfit.shape_varies(rows, self.terms(form)[1], ranks, residuals):
            return "the shape of its noise depends on them"
        return Choice(form, wider)

    def _shape_p_value(self, form: Form) -> float:
        return misfit.shape_p_value(self._rows, self._whole(form).ranks())

    @cached_property
    def _candidates(self) -> list[Product]:
        return list(misfit.candidates(self._rows, self._parents, thorough=True))

    def _residuals(self, form: Form) -> list[Residuals]:
        fit, variable = self._whole(form), self._variable
        if fit.chances is None:
            assert fit.residuals
            return [Residuals(*fit.residuals)]
        # The commonest value is implied by the others. Many labels leave time to test only some.
        order = np.argsort(-np.bincount(variable.column, self._rows.weights, len(variable.values)))
        most = max(400 // len(self.terms(form)[1]), 2)
        return [
            Residuals((variable.column == code) - chance, chance * (1 - chance))
            for code in order[1 : most + 1]
            for chance in [fit.chances[:, code]]
        ]

    def _misses_of_mean(self, form: Form) -> list[Miss]:
        matrix, size = self.terms(form)[1], self._rows.weights.sum()
        if form.family == "logistic":
            counts = np.bincount(self._variable.column, self._rows.weights)
            size = 2 * (size - counts.max()) / max(len(counts) - 1, 1)
        products = [each for each in self._candidates if each not in form.products]
        room, residuals = size / _ROWS_A_TERM - len(matrix), self._residuals(form)
        return misfit.misses(self._rows, products, matrix, residuals, room) if residuals else []

    def _misses_of_spread(self, form: Form) -> list[Miss]:
        rows, (residuals,) = self._rows, self._residuals(form)
        sizes = abs(residuals.values) / np.sqrt(residuals.information)
        sizes -= np.average(sizes, weights=rows.weights)
        variances = np.full(len(sizes), np.average(sizes**2, weights=rows.weights) + 1e-12)
        terms, matrix = self.terms(Form("", form.spread or ()))
        products = [Product(curve.name, (curve,)) for curve in terms.curves]
        if form.spread is None:
            matrix = matrix[:1]
        products += misfit.candidates(rows, self._parents, thorough=False)
        products = [each for each in products if each not in (form.spread or ())]
        room = rows.weights.sum() / _ROWS_A_TERM / 4 - len(matrix)
        return misfit.misses(rows, products, matrix, [Residuals(sizes, variances)], room)


def _with_best(form: Form, of_mean: list[Miss], of_spread: list[Miss], level: float) -> Form:
    """With the term that gains most for its size. A wrong mean mimics spread, so it is first."""

    def best(misses: list[Miss]) -> Miss | None:
        passed = [miss for miss in misses if miss.p_value < level]
        return max(passed, key=lambda miss: miss.statistic - 4 * miss.freedom, default=None)

    mean, spread = best(of_mean), best(of_spread)
    if mean and not (spread and form.spread is None and spread.statistic > 4 * mean.statistic):
        return form._replace(products=(*form.products, mean.product))
    if spread:
        return form._replace(spread=(*(form.spread or ()), spread.product))
    return form
