"""Quantities that have names, each built on a few means or probabilities."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy

from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.inference.conditions import Conditions, Event, ImpossibleEvidenceError, function_node
from scmsim.inference.queries import Quantity, contrast, event_of, evidence_of, mean
from scmsim.inference.solver import Estimate, Solver
from scmsim.model.domain import Array
from scmsim.model.equations import Linear, Logistic
from scmsim.model.under import Under


def two_arms(worlds: Worlds, treatment: str, arms: Sequence[Any] | None) -> tuple[Any, Any]:
    """(treated, control). Only a treatment coded 0 and 1 says for itself which is which."""
    domain = worlds.node(worlds.base.meant_by(treatment)[-1]).domain
    if arms is None and domain.finite and set(domain.values) <= {0, 1}:
        return 1, 0
    if arms is None or isinstance(arms, str) or len(arms) != 2:
        states = f" Its states are {listing(domain.values)}." if domain.finite else ""
        raise ScmsimError(
            f"Say which two values of {treatment!r} to compare, as arms=(treated, control).{states}"
        )
    return arms[0], arms[1]


def two_settings(
    worlds: Worlds, treatments: str | Sequence[str], arms: Any
) -> list[dict[str, Any]]:
    """What is done to the treated, and to the controls. Several treatments take a value each."""
    if isinstance(treatments, str):
        return [{treatments: arm} for arm in two_arms(worlds, treatments, arms)]
    names = name_list(treatments, "The treatments")
    if arms is None and names:
        arms = list(zip(*(two_arms(worlds, name, None) for name in names), strict=True))
    sides: Any = arms if isinstance(arms, Sequence) and len(arms) == 2 else [None]
    fit = all(isinstance(side, tuple | list) and len(side) == len(names) for side in sides)
    if not (names and fit):
        raise ScmsimError(
            f"With {len(names)} treatments, arms= has a value for each of them in each of the two "
            f"arms, as in {((1,) * len(names), (0,) * len(names))}, not {arms!r}."
        )
    return [dict(zip(names, side, strict=True)) for side in sides]


def intercept_for(
    solver: Solver, worlds: Worlds, weights: Mapping[str, float], prevalence: Any
) -> Estimate:
    if not (isinstance(prevalence, Real) and 0 < float(prevalence) < 1):
        raise ScmsimError(f"A prevalence lies between 0 and 1, and {prevalence!r} does not.")
    wanted = float(prevalence)

    @cache
    def gap(intercept: float) -> Estimate:
        node = function_node(worlds, Logistic(weights, intercept), None)
        chance = mean(solver, node, Conditions())
        return Estimate(chance - wanted, chance.stderr)

    mean_sum = mean(solver, function_node(worlds, Linear(weights), None), Conditions())
    centre, reach = math.log(wanted / (1 - wanted)) - mean_sum, 1.0
    while gap(centre - reach) > 0 or gap(centre + reach) < 0:
        reach *= 4
    tolerance = 1e-6 if gap(centre + reach).stderr else 1e-13
    root = scipy.optimize.brentq(gap, centre - reach, centre + reach, xtol=tolerance)
    slope = (gap(root + 0.05 * reach) - gap(root - 0.05 * reach)) / (0.1 * reach)
    return Estimate(root, gap(root).stderr and gap(root).stderr / slope)


def causation(
    solver: Solver, worlds: Worlds, treatment: str, outcome: str | Event, arms: tuple[Any, Any]
) -> pd.DataFrame:
    """Pearl's probabilities of necessity, of sufficiency, and of both."""
    event = {outcome: 1} if isinstance(outcome, str) else outcome
    treated, control = ({treatment: arm} for arm in arms)

    def happens(do: Mapping[str, Any] | None, truth: bool) -> Conditions:
        allowed = event_of(worlds, event, do).allowed
        if len(allowed) != 1:
            raise ScmsimError(f"The outcome must be an event on one variable, not {event!r}.")
        return Conditions({node: mask == truth for node, mask in allowed.items()})

    def both(first: Conditions, second: Conditions) -> Conditions:
        for node, mask in second.allowed.items():
            first.allow(node, mask)
        return first

    def had_it_been(do: Mapping[str, Any], seen: Mapping[str, Any], truth: bool) -> Estimate:
        evidence = both(evidence_of(worlds, None, None, seen), happens(None, truth))
        try:
            return solver.probability(happens(do, not truth), evidence)
        except ImpossibleEvidenceError:  # No unit is of that kind, but the other two may exist.
            return Estimate(float("nan"), float("nan"))

    responds = both(happens(treated, True), happens(control, False))
    table = _frame(
        "probability",
        PN=had_it_been(control, treated, True),
        PS=had_it_been(treated, control, False),
        PNS=solver.probability(responds, Conditions()),
    )
    tried = [solver.probability(happens(do, True), Conditions()) for do in (treated, control)]
    # A rule or a distribution is no value that a survey could record.
    seen = [
        solver.probability(both(event_of(worlds, do, None), happens(None, truth)), Conditions())
        if isinstance(do[treatment], Real | str)
        else 0.0
        for do in (treated, control)
        for truth in (True, False)
    ]
    table[["low", "high"]] = _tian_pearl(*tried, *seen)
    return table


def _tian_pearl(
    if_treated: float,
    if_control: float,
    treated_with: float,
    treated_without: float,
    control_with: float,
    control_without: float,
) -> Array:
    """[PN, PS and PNS, (low, high)] from the event's chance in each arm of a trial, and a survey.

    `others` had neither arm, as in Li and Pearl 2022.
    """
    others = 1 - treated_with - treated_without - control_with - control_without
    others = others if others > 1e-15 else 0.0  # Rounding would swamp a rare event's bounds.
    anyway, helped = if_control - control_with, if_treated - treated_with
    gain, seen = if_treated - if_control, treated_with + control_with
    with np.errstate(all="ignore"):
        pn = 1 - np.array([anyway, anyway - treated_without - others]) / (treated_with or np.nan)
        ps = np.array([helped - control_with - others, helped]) / (control_without or np.nan)
    least = max(gain, seen - if_control, if_treated - seen - others)
    most = min(
        if_treated,
        1 - if_control,
        treated_with + control_without + others,
        gain + treated_without + control_with + others,
    )
    return np.array([pn, ps, [least, most]]).clip(0, 1)


def mediation(
    solver: Solver,
    worlds: Worlds,
    treatment: str,
    outcome: Quantity | Event,
    mediators: Sequence[str],
    arms: tuple[Any, Any],
) -> pd.DataFrame:
    """The total effect, and Pearl's natural direct and indirect effects."""
    if treatment in mediators or not mediators:
        raise ScmsimError(f"via= must name at least one mediator, and not {treatment!r} itself.")
    treated, control = ({treatment: arm} for arm in arms)

    def effect(direct: dict[str, Any], through: dict[str, Any]) -> Estimate:
        do = direct | {name: Under(name, through) for name in mediators}
        return mean(solver, contrast(worlds, outcome, do, control), Conditions())

    return _frame(
        "effect",
        total=mean(solver, contrast(worlds, outcome, treated, control), Conditions()),
        direct=effect(treated, control),
        indirect=effect(control, treated),
    )


def _frame(column: str, **rows: Estimate) -> pd.DataFrame:
    data = [(float(value), value.stderr) for value in rows.values()]
    return pd.DataFrame(data, index=list(rows), columns=[column, "stderr"])
