"""Quantities that have names, each built on a few means or probabilities."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Real
from typing import Any

import pandas as pd
import scipy

from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.inference.conditions import Conditions, Event, function_node
from scmsim.inference.queries import Quantity, contrast, mean, means
from scmsim.inference.solver import Estimate, Solver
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


def mediation(
    solver: Solver,
    worlds: Worlds,
    treatment: str,
    outcome: Quantity | Event,
    mediators: Sequence[str],
    arms: tuple[Any, Any],
) -> pd.DataFrame:
    """The total effect, and Pearl's natural direct and indirect effects."""
    if set(worlds.base.meant_by(treatment)) & set(mediators) or not mediators:
        raise ScmsimError(f"via= must name at least one mediator, and not {treatment!r} itself.")
    treated, control = ({treatment: arm} for arm in arms)
    direct = treated | {name: Under(name, control) for name in mediators}
    indirect = control | {name: Under(name, treated) for name in mediators}
    nodes = [contrast(worlds, outcome, do, control) for do in (treated, direct, indirect)]
    rows = [(each.mean[0, 0], each.stderr[0, 0]) for each in means(solver, nodes, [], Conditions())]
    return pd.DataFrame(rows, ["total", "direct", "indirect"], ["effect", "stderr"])
