"""An average effect from a table: by the identified formula, or doubly robust by adjustment."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.doubts.chances import poor_overlap
from scmsim.data.doubts.misfit import missed_confounding
from scmsim.data.doubts.outcome import codes_for_missing
from scmsim.data.intervals import Interval
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.reading import read_trial
from scmsim.data.request import Request
from scmsim.errors import ScmsimError, warn
from scmsim.inference.solver import Estimate
from scmsim.learning.evaluation import Evaluation
from scmsim.learning.formula import PRIOR_ROWS, Formula, estimated, interval_of, require_discrete
from scmsim.learning.rows import Rows, arms_of, outcome_name, read_rows, worth_of
from scmsim.model.adjustment import efficient_set
from scmsim.model.domain import Array
from scmsim.model.mixed_graph import MixedGraph, with_hidden_causes
from scmsim.tables.sheet import Data, read_table

MOST_COUNTED = 10**7


def effect(
    graph: MixedGraph,
    data: Data,
    treatments: Any,
    outcome: Any,
    arms: Any,
    weights: str | None,
    decimal: str | None,
    encoding: str | None,
) -> Interval:
    formula, chosen = Formula(graph, name := outcome_name(outcome), treatments, ()), list[str]()
    if isinstance(treatments, str):
        with contextlib.suppress(ScmsimError):
            valid = efficient_set(with_hidden_causes(graph), [treatments], name)
            chosen = [each for each in graph.variables if each in valid]
    rows = read_rows(
        data,
        list(dict.fromkeys([*formula.variables, *chosen])),
        weights,
        decimal,
        encoding,
        graph.variables,
    )
    if rows.real_among(chosen) or (
        chosen and rows.real_among(set(formula.variables) - {name, treatments})
    ):
        return _doubly_robust(rows, treatments, outcome, arms, chosen)
    return interval_of(*by_formula(formula, rows, treatments, outcome, arms))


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


def _doubly_robust(
    rows: Rows, treatment: str, outcome: Any, arms: Sequence[Any] | None, chosen: list[str]
) -> Interval:
    name, (treated, control) = outcome_name(outcome), arms_of(rows[treatment], arms)
    if not rows.are_counts or rows.weights.sum() > MOST_COUNTED:
        raise ScmsimError(
            f"With real-valued covariates, weights= must count up to {MOST_COUNTED:,} rows."
        )
    if isinstance(outcome, Mapping):
        require_discrete(rows, [name])
    places = np.arange(len(rows.weights)).repeat(rows.weights.astype(int))
    arm = rows[treatment].column
    sizes = np.bincount(arm[places])
    rare = int(np.where(sizes > 0, sizes, len(places)).argmin())
    if sizes[rare] < 3 * len(chosen):
        raise ScmsimError(
            f"{treatment!r} is {rows[treatment].values[rare]!r} in only {sizes[rare]} of the rows, "
            "which is too few to adjust within. Correct those rows, or leave them out."
        )
    for variable in (rows[each] for each in chosen if rows[each].values):
        for code in (treated, control):
            for lacking in np.setdiff1d(
                variable.column[places], variable.column[places][arm[places] == code]
            )[:1]:
                warn(
                    f"No row has {treatment} = {rows[treatment].values[code]!r} and "
                    f"{variable.name} = {variable.values[lacking]!r}, so the effect there is the "
                    "outcome model's guess."
                )
    values = (
        worth_of(rows[name], outcome)[rows[name].column] if rows[name].values else rows[name].column
    )
    columns: dict[str, Any] = {
        each: pd.Categorical(rows[each].column)
        if rows[each].is_labelled or rows[each].is_coded
        else rows[each].numbers
        for each in chosen
    }
    sheet = read_table(
        pd.DataFrame(columns | {treatment: arm, name: values}).iloc[places].reset_index(drop=True)
    )
    trial = read_trial(
        sheet, Request(treatment, name, "higher", reference=control, confounders=tuple(chosen))
    )
    for sign in (*poor_overlap(trial), *codes_for_missing(trial)):
        raise ScmsimError(f"{sign.seen} Correct or leave out such rows.")
    for sign in missed_confounding(trial):
        raise ScmsimError(f"{sign.seen} {sign.remedy}")
    found = MainEffect(trial).gain(trial.arms.index(treated))
    # Two values are analysed as the rate of the higher.
    return Interval(
        *(float(part * (np.ptp(values) if trial.outcomes.binary else 1)) for part in found)
    )
