"""Pearl's probabilities of necessity, of sufficiency and of both, with Tian and Pearl's bounds."""

import contextlib
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Masked, may_be_missing
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError
from scmsim.inference.conditions import Conditions, Event
from scmsim.inference.joint_events import Question
from scmsim.inference.queries import event_of, evidence_of
from scmsim.inference.solver import Solver, indicator
from scmsim.model.domain import BINARY, Array


def causation(
    solver: Solver, worlds: Worlds, treatment: str, outcome: str | Event, arms: tuple[Any, Any]
) -> pd.DataFrame:
    """A unit that had an arm shows that arm's potential outcome, so two worlds are enough."""
    if _is_value(arms[0]) and _is_value(arms[1]) and arms[0] == arms[1]:
        raise ScmsimError(f"arms= must be two different values of {treatment!r}, not {arms!r}.")
    event = {outcome: 1} if isinstance(outcome, str) else outcome
    if_treated, if_control = (
        _on_one_node(event_of(worlds, event, {treatment: arm})) for arm in arms
    )
    nobody = if_treated & _negated(if_treated)
    (treated, seen_treated), (control, seen_control) = (
        _units_with(worlds, treatment, arm) or (nobody, nobody) for arm in arms
    )
    events = [if_treated & _negated(if_control), _negated(treated) & _negated(control)]
    for arm, happens in ((treated, if_treated), (control, if_control)):
        kinds = product((arm, _negated(arm)), (happens, _negated(happens)))
        events += [units & result for units, result in kinds]
    pn, ps, pns, others, *chances = solver.probabilities(
        [
            Question(_negated(if_control), seen_treated & if_treated),
            Question(if_treated, seen_control & _negated(if_control)),
            *(Question(each, Conditions()) for each in events),
        ]
    )
    return pd.DataFrame(
        np.column_stack([[(p, p.stderr) for p in (pn, ps, pns)], _tian_pearl(others, *chances)]),
        ["PN", "PS", "PNS"],
        ["probability", "stderr", "low", "high"],
    )


def _is_value(arm: Any) -> bool:
    return isinstance(arm, Real | str | np.bool_)


def _units_with(worlds: Worlds, treatment: str, arm: Any) -> tuple[Conditions, Conditions] | None:
    """That a unit had the arm, as an event and as evidence. None if no survey could record it."""
    had = dict.fromkeys(worlds.base.meant_by(treatment), arm)
    for node in worlds.nodes(list(had)):
        if isinstance(node.operation, Masked):
            raise may_be_missing(node, "The treatment is")
    if _is_value(arm):
        with contextlib.suppress(ScmsimError):  # It may be no value that the treatment takes.
            return _on_one_node(event_of(worlds, had, None)), evidence_of(worlds, None, None, had)
    return None


def _on_one_node(event: Conditions) -> Conditions:
    """Its parts are joined two at a time, so that the tables stay small however many they are."""
    whole, *rest = (Conditions({node: mask}) for node, mask in event.allowed.items())
    for part in rest:
        whole = Conditions({indicator(whole & part, BINARY): np.array([False, True])})
    return whole


def _negated(event: Conditions) -> Conditions:
    ((node, mask),) = event.allowed.items()
    return Conditions({node: ~mask})


def _tian_pearl(
    others: float,
    treated_with: float,
    treated_without: float,
    would_if_treated: float,
    would_not_if_treated: float,
    control_with: float,
    control_without: float,
    would_if_control: float,
    would_not_if_control: float,
) -> Array:
    """[PN, PS and PNS, (low, high)], from shares of all units that a trial and a survey show.

    `others` had neither arm, as in Li and Pearl 2022. A `would` is of the units that did not have
    that arm: its chance of the event in the trial, less that of arm and event in the survey.
    """
    # Each least share of responders has two equal forms, and small terms lose fewer digits.
    if treated_with <= treated_without:
        necessary = treated_with - would_if_control
    else:
        necessary = would_not_if_control - treated_without - others
    if control_without <= control_with:
        sufficient = control_without - would_not_if_treated
    else:
        sufficient = would_if_treated - control_with - others
    pn = np.array([necessary, would_not_if_control]) / (treated_with or np.nan)
    ps = np.array([sufficient, would_if_treated]) / (control_without or np.nan)
    least = max(necessary, sufficient, necessary + sufficient + others)
    most = min(
        treated_with + would_if_treated,
        control_without + would_not_if_control,
        treated_with + control_without + others,
        would_if_treated + would_not_if_control,
    )
    return np.array([pn, ps, [least, most]]).clip(0, 1)
