"""The main effect within prespecified subgroups, and whether it differs between them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from scmsim.data.covariates import covariate_of
from scmsim.data.intervals import Z
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.trial import Covariate
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

MOST_LEVELS = 50
_FEW_VALUES = 5
COLUMNS = ["variable", "level", "arm", "n", "estimate", "low", "high", "p_interaction"]


def subgroup_table(main: MainEffect, names: Sequence[str]) -> pd.DataFrame:
    """A row for each level of each variable, and each arm but the reference."""
    trial, rows = main.trial, []
    for name in names:
        group, levels = _levels(covariate_of(trial.origin.column(name)))
        if len(levels) > MOST_LEVELS:
            raise ScmsimError(
                f"{name!r} makes {len(levels)} subgroups. Group them into at most {MOST_LEVELS}."
            )
        found = main.scores.by(group, len(levels))
        for place, arm in list(enumerate(trial.arms))[1:]:
            figures = np.array(found[4:])[:, :, place]
            p_value, counts = _interaction(*figures), found.n[:, 0] + found.n[:, place]
            for level, count, own in zip(levels, counts, figures.T, strict=True):
                rows.append([name, level, arm, count, *own, p_value])
    return pd.DataFrame(rows, columns=COLUMNS)


def _levels(covariate: Covariate) -> tuple[Array, list[str]]:
    """A measurement is cut at its median. A missing value is a level."""
    values, known = covariate.values, ~covariate.missing
    distinct = np.unique(values[known])
    if covariate.labelled:
        order = sorted(
            distinct,
            key=lambda code: (isinstance(covariate.labels[code], str), covariate.labels[code]),
        )
        group = pd.Index(order).get_indexer(values)
        levels = [str(covariate.labels[code]) for code in order]
    elif len(distinct) <= _FEW_VALUES:
        group, levels = np.searchsorted(distinct, values), [f"{value:g}" for value in distinct]
    else:
        cut = min(np.quantile(values[known], 0.5, method="lower"), distinct[-2])
        group, levels = 1 * (values > cut), [f"≤ {cut:.12g}", f"> {cut:.12g}"]
    return np.where(known, group, len(levels)), levels if known.all() else [*levels, "missing"]


def _interaction(estimate: Array, low: Array, high: Array) -> float:
    """Cochran's Q."""
    usable = high > low
    if usable.sum() < 2:
        return np.nan
    estimate, precision = estimate[usable], (2 * Z / (high - low)[usable]) ** 2
    statistic = precision @ (estimate - np.average(estimate, weights=precision)) ** 2
    return float(scipy.special.chdtrc(usable.sum() - 1, statistic))
