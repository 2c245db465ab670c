"""An average effect from a table: by the identified formula, or doubly robust by adjustment."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.covariates import MOST_LEVELS
from scmsim.data.doubts.chances import poor_overlap
from scmsim.data.doubts.misfit import missed_confounding
from scmsim.data.intervals import Interval
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.reading import read_trial
from scmsim.data.request import Request
from scmsim.errors import ScmsimError, listing, warn
from scmsim.inference.solver import Estimate
from scmsim.learning.evaluation import Evaluation
from scmsim.learning.formula import (
    PRIOR_ROWS,
    Formula,
    estimated,
    interval_of,
    require_discrete,
    require_premises,
)
from scmsim.learning.premises import Source, contradiction, refuted, repairs, require_unselected
from scmsim.learning.rows import Rows, VariableColumn, arms_of, outcome_name, worth_of
from scmsim.model.adjustment import efficient_set, is_adjustment_set
from scmsim.model.domain import Array
from scmsim.model.mixed_graph import MixedGraph, with_hidden_causes
from scmsim.tables.sheet import read_table

MOST_COUNTED = 10**7
#: The estimator finds fewer codes than this by itself.
_MANY_CODES = 60


def effect(
    graph: MixedGraph,
    source: Source,
    treatments: Any,
    outcome: Any,
    arms: Any,
) -> Interval:
    formula, chosen = Formula(graph, name := outcome_name(outcome), treatments, ()), list[str]()
    if isinstance(treatments, str):
        with contextlib.suppress(ScmsimError):
            valid = efficient_set(with_hidden_causes(graph), [treatments], name)
            chosen = [each for each in graph.variables if each in valid]
    rows = source.rows(list(dict.fromkeys([*formula.variables, *chosen])))
    if not chosen or not rows.real_among({*formula.variables, *chosen} - {name, treatments}):
        require_premises(formula, source, rows)
        return interval_of(*by_formula(formula, rows, treatments, outcome, arms))
    require_unselected(source, [([name], [treatments, *chosen]), (chosen, [])], [treatments, name])
    claims = refuted(source, rows, [treatments, name])
    for repaired in repairs(graph, claims):
        if not is_adjustment_set(with_hidden_causes(repaired), [treatments], name, set(chosen)):
            raise contradiction(claims)
    return _doubly_robust(source, rows, treatments, outcome, arms, chosen)


def by_formula(
    formula: Formula, rows: Rows, treatments: Any, outcome: Any, arms: Any
) -> tuple[Estimate, Array]:
    if isinstance(treatments, str):
        treatments = [treatments]
        arms = arms and [[arm] for arm in arms] if isinstance(arms, tuple | list) else arms
    if arms is not None and np.shape(np.array(arms, object)) != (2, len(treatments)):
        raise ScmsimError(
            f"arms= is (treated, control), with a value for each treatment, not {arms!r}."
        )
    pairs = [None] * len(treatments) if arms is None else list(zip(*arms, strict=True))
    codes = {name: arms_of(rows[name], pair) for name, pair in zip(treatments, pairs, strict=True)}
    _require_two_arms(codes.values())
    name, shares = outcome_name(outcome), None
    require_discrete(
        rows, [each for each in formula.variables if each != name or isinstance(outcome, Mapping)]
    )
    rows = rows.merged(formula.variables).with_unseen(name, treatments, PRIOR_ROWS)
    if rows[name].values:
        worth = worth_of(rows[name], outcome)
    else:  # Its mean is that of a coin whose chance is the outcome's place within its range.
        least, reach = rows[name].column.min(), np.ptp(rows[name].column)
        worth, shares = np.array([0, reach]), (name, (rows[name].column - least) / reach)

    def difference(evaluation: Evaluation) -> Array:
        treated, control = (
            evaluation.at(
                formula._product,
                {name: worth}
                | {t: np.eye(len(rows[t].values))[pair[side]] for t, pair in codes.items()},
            )
            for side in range(2)
        )
        return np.asarray(treated - control)

    return estimated(formula, rows, difference, shares)


def _require_two_arms(pairs: Iterable[tuple[int, int]]) -> None:
    if all(treated == control for treated, control in pairs):
        raise ScmsimError("arms= names one arm twice. Give (treated, control).")


def _doubly_robust(
    source: Source,
    rows: Rows,
    treatment: str,
    outcome: Any,
    arms: Sequence[Any] | None,
    chosen: list[str],
) -> Interval:
    name = outcome_name(outcome)
    if isinstance(outcome, Mapping):
        require_discrete(rows, [name])
    values = (
        worth_of(rows[name], outcome)[rows[name].column] if rows[name].values else rows[name].column
    )
    lost_by = list[str]()
    if (losses := rows.losses) and losses.by:
        # The rows without an outcome come back, and the estimator fills them in.
        lost_by = [each for each in dict.fromkeys([*chosen, *losses.by]) if each != treatment]
        others = [treatment, *(each for each in lost_by if each != name)]
        with warnings.catch_warnings(action="ignore"):  # The first reading has said it all.
            rows = source.rows(others)
        if name in losses.by or (rows.losses and rows.losses.by):
            raise ScmsimError(
                f"Values of {listing(losses.lacking)} are missing by {listing(losses.by)}, which "
                "cannot be allowed for with real-valued covariates. Group those, as pandas.qcut "
                "does, or impute what is missing, as statsmodels' MICE does."
            )
        known, values = values, np.full(len(losses.kept), np.nan)
        values[losses.kept] = known
        values = values[rows.losses.kept] if rows.losses else values
    treated, control = arms_of(rows[treatment], arms)
    _require_two_arms([(treated, control)])
    if not rows.are_counts or rows.weights.sum() > MOST_COUNTED:
        raise ScmsimError(
            f"With real-valued covariates, weights= must count up to {MOST_COUNTED:,} rows. Group "
            "the covariates, as pandas.qcut does, or use a tool such as R's survey package."
        )
    places = np.arange(len(rows.weights)).repeat(rows.weights.astype(int))
    arm = rows[treatment].column
    sizes = np.bincount(arm[places])
    rare = int(np.where(sizes > 0, sizes, len(places)).argmin())
    if sizes[rare] < 3 * len(chosen):
        raise ScmsimError(
            f"{treatment!r} is {rows[treatment].values[rare]!r} in only {sizes[rare]} of the rows, "
            "which is too few to adjust within. Correct those rows, or leave them out."
        )
    covariates = [_as_codes_if_so(rows[each], arm, values) for each in lost_by or chosen]
    for variable in (each for each in covariates if each.values and each.name in chosen):
        for code in (treated, control):
            _check_levels(variable, rows, rows[treatment], code)
    columns: dict[str, Any] = {
        each.name: pd.Categorical(each.column)
        if each.is_labelled or each.is_coded
        else each.numbers
        for each in covariates
    }
    sheet = read_table(
        pd.DataFrame(columns | {treatment: arm, name: values}).iloc[places].reset_index(drop=True)
    )
    request = Request(treatment, name, "higher", reference=control, confounders=tuple(chosen))
    trial = read_trial(sheet, replace(request, lost_by=tuple(lost_by)))
    for sign in poor_overlap(trial):
        raise ScmsimError(f"{sign.seen} Leave out the kinds of row that hardly ever get some arm.")
    for sign in missed_confounding(trial):
        raise ScmsimError(f"{sign.seen} {sign.remedy}")
    found = MainEffect(trial).gain(trial.arms.index(treated))
    # Two values are analysed as the rate of the higher.
    scale = np.nanmax(values) - np.nanmin(values) if trial.outcomes.is_rate else 1
    return Interval(*(float(part * scale) for part in found))


def _as_codes_if_so(variable: VariableColumn, arm: Array, values: Array) -> VariableColumn:
    """Whole numbers are codes if neighbouring ones differ in outcome as no amount's would."""
    levels, level = np.unique(variable.column, return_inverse=True)
    if variable.values or (levels % 1).any() or not _MANY_CODES < len(levels) < len(level) / 2:
        return variable
    frame = pd.DataFrame({"level": level, "arm": arm, "y": values}).dropna()
    cells = frame.groupby(["arm", "level"])["y"]
    freedom = len(frame) - cells.ngroups
    within = ((frame["y"] - cells.transform("mean")) ** 2).sum() / max(freedom, 1)
    means, noise = cells.mean().to_numpy(), within / cells.size().to_numpy()
    bends = np.diff(means, 2) ** 2 / (noise[:-2] + 4 * noise[1:-1] + noise[2:] + 1e-300)
    # The median of a χ² of one degree is 0.455, and a few steps or bends leave it there.
    if np.median(bends) < 0.455 * np.exp(10 / len(bends) ** 0.5):
        return variable
    if len(levels) > MOST_LEVELS:
        raise ScmsimError(
            f"{variable.name!r} acts as {len(levels):,} codes, and not as an amount. Group them "
            f"into at most {MOST_LEVELS} categories."
        )
    return VariableColumn(variable.name, level, tuple(levels.astype(int).tolist()), True)


def _check_levels(
    variable: VariableColumn, rows: Rows, treatment: VariableColumn, arm: int
) -> None:
    """Levels without the arm may hold so few rows that a guess there moves less than the error."""
    shown = variable.column[(treatment.column == arm) & (rows.weights > 0)]
    lacking = ~np.isin(variable.column, shown) & (rows.weights > 0)
    if not lacking.any():
        return
    seen = (
        f"No row has {treatment.name} = {treatment.values[arm]!r} and {variable.name} = "
        f"{variable.values[variable.column[lacking.argmax()]]!r}"
    )
    count = rows.weights[lacking].sum()
    if count > rows.weights.sum() ** 0.5:
        raise ScmsimError(
            f"{seen}, so the effect is unknown for {count:,.0f} rows. Merge such levels with "
            "others, or leave their rows out."
        )
    warn(f"{seen}. The outcome model fills in those {count:,.0f} rows, which are few.")
