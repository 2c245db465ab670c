"""One mechanism, fitted again to rows with the random weights of the Bayesian bootstrap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scmsim.learning.fitting.mechanism import Fitter, Form
from scmsim.learning.fitting.misfit import variance_weights
from scmsim.learning.fitting.regressions import logistic
from scmsim.learning.formula import PRIOR_ROWS
from scmsim.learning.rows import Rows
from scmsim.learning.tables import counts_of
from scmsim.model.distributions import Table
from scmsim.model.domain import Array


def refitted(
    rows: Rows, name: str, parents: Sequence[str], form: Form, generator: np.random.Generator
) -> Any:
    if form.kind == "table":
        return _table(rows, name, parents, generator)
    rows = replace(rows, variables={each: rows[each] for each in (name, *parents)})
    if not form.family:  # An estimator may take no weights, and half of the rows vary as much.
        half: Array = rows.weights * generator.integers(2, size=len(rows.weights))
        if rows.are_counts:
            half = 1.0 * generator.binomial(rows.weights.astype(np.int64), 0.5)
        return Fitter(rows, name, parents).fit(form, half).declaration
    scales = variance_weights(rows).clip(1e-300) / rows.weights.clip(1e-300)
    weights = generator.gamma(rows.weights / scales, scales)
    # The logistic regression's ridge is in proportion to the least weight.
    weights = np.where(rows.weights > 0, weights.clip(rows.weights / 50), 0)
    if form.family == "logistic":
        return _logistic(replace(rows, weights=weights), name, parents, form, generator)
    return Fitter(rows, name, parents).fit(form, weights).declaration


def _table(rows: Rows, name: str, parents: Sequence[str], generator: np.random.Generator) -> Table:
    """A prior gives an error to a value that no row has. n - 1 makes small cells' errors fair."""
    counts = counts_of(rows, name, parents)
    variances = counts_of(rows, name, parents, variance_weights(rows)).sum(axis=1, keepdims=True)
    counts = counts * counts.sum(axis=1, keepdims=True) / variances.clip(1e-300)
    sizes = counts.sum(axis=1, keepdims=True)
    shares = (counts + PRIOR_ROWS / counts.shape[1]) / (sizes + PRIOR_ROWS)
    drawn = generator.gamma(shares * (sizes - 1).clip(0.5)) + 1e-300
    chances = drawn / drawn.sum(axis=1, keepdims=True)
    return Table(parents, chances.reshape(rows.shape([*parents, name])), rows[name].values)


def _logistic(
    rows: Rows, name: str, parents: Sequence[str], form: Form, generator: np.random.Generator
) -> Any:
    """A few more rows, with values at random, give an error to an arm that has no events."""
    terms, matrix = Fitter(rows, name, parents).terms(form)
    extra = generator.integers(len(rows.weights), size=2 * len(terms.curves) + 2)
    variable = rows[name]
    values = generator.integers(len(variable.values), size=len(extra))
    variable = replace(variable, column=np.append(variable.column, values))
    weights = np.append(rows.weights, generator.exponential(0.5, len(extra)).clip(0.02))
    return logistic(variable, terms, np.hstack([matrix, matrix[:, extra]]), weights).declaration
