"""Signs that patients' chances of the arms were not what the analysis takes them to be."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import scipy

from scmsim.data.covariates import is_identifier, is_measurement, numbers_or_none
from scmsim.data.design import MOST_NUMERIC_STRATA
from scmsim.data.doubts.sign import FALSE_ALARM, Sign, option, unexplained_columns
from scmsim.data.leaks import LEAK, Leaks, association
from scmsim.data.main_effect.balance import RARE
from scmsim.data.names import words_of
from scmsim.data.regression import LEAST_CHANCE
from scmsim.data.trial import Trial
from scmsim.errors import listing
from scmsim.tables.columns import Column, key_of, truths

_CHANCES = {"propensity", "pscore", "ps", "p", "prob", "probability", "chance"}
_LIKELY_CONTROLS = {
    "tau",
    "obs",
    "observation",
    "soc",
    "standard",
    "usual",
    "waitlist",
    "pbo",
    "no",
}
#: Unlike "tight control", or "therapy + usual care".
_PLAIN_CONTROL = re.compile(
    r"(\w\W+|\d+_|matching |matched |active )?(control|none|usual care|standard care)"
    r"\W*(arm|group)?|.*(placebo|sham).*|0(?![\d.]).*"
)
_TREATMENTS = {
    "arm",
    "group",
    "treatment",
    "treated",
    "active",
    "drug",
    "intervention",
    "experimental",
    "new",
}


def predicted_arm(trial: Trial, accounted: Collection[str]) -> Iterator[Sign]:
    """An observational table is expected to have such columns, and its report says so."""
    if trial.design.is_observational:
        return
    leaks = Leaks(trial)
    columns = [column for column in unexplained_columns(trial) if column.name not in accounted]
    tested = [(leaks.unevenness(column), column) for column in columns]
    uneven = [
        column
        for p_value, column in sorted(tested, key=lambda pair: pair[0])
        if p_value < FALSE_ALARM / len(columns) and not is_identifier(column)
        if not _follows_from_arm(column, trial, leaks) and not leaks.restates_outcome(column)
        if not leaks.nearly_copies_outcome(column)
    ]
    chances = [c for c in columns if _holds_chances(c, c in uneven) and not trial.design.is_known]
    for column in chances[:1]:
        yield Sign(
            f"{column.name!r} looks like each row's chance of its arm, but is not used as that.",
            {"weighted by it": {"propensity": column.name}},
            f"If it is, pass {option('propensity', column.name)}. If not, pass "
            f"{option('exclude', [column.name])}.",
        )
    if chances or not uneven:
        return
    names, first = [column.name for column in uneven], uneven[0]
    is_stratum = len(first.distinct) <= MOST_NUMERIC_STRATA or not is_measurement(first)
    role = "strata" if is_stratum else "confounders"
    request = trial.origin.request
    readings: dict[str, Any] = {
        f"adjusted for {first.name!r}": {role: (*getattr(request, role), first.name)}
    }
    if len(names) > 1:
        readings["adjusted for them all"] = {"confounders": tuple(names)}
    yield Sign(
        f"The arms differ in {listing(names, 5)} by more than randomisation allows. If that was "
        "known before treatment, the chance of treatment depended on it, and the effect here is "
        "biased.",
        readings,
        f"If it was, pass {option(role, [first.name])}, or the known chances as propensity= "
        f"(--propensity). If it was recorded after treatment, pass {option('exclude', names[:5])}.",
    )


def drifting_arm(trial: Trial) -> Iterator[Sign]:
    """For a log, whose rows are in the order of time unless they were sorted by arm."""
    is_sorted = np.count_nonzero(np.diff(trial.arm)) < len(trial.arms)
    periods = np.arange(len(trial)) * 5 // len(trial)
    if trial.design.is_simple and not is_sorted and association(trial.arm, periods) < FALSE_ALARM:
        yield Sign(
            "The arms' shares change from the first rows to the last, as they do when an agent "
            "chooses them. Estimates that take them to be constant may be biased.",
            {},
            "Name the column of each row's chance of its arm with propensity= (--propensity). If "
            "the rows were only sorted, shuffle them.",
        )


def wrong_chances(trial: Trial) -> Iterator[Sign]:
    """Inverse chances must add up to the number of rows within each arm."""
    design, request = trial.design, trial.origin.request
    if not design.is_known:
        return
    if trial.chance.min() == 1:
        yield Sign(
            f"{request.propensity!r} is 1 in every row, so no row could have had another arm. The "
            "arms are compared as they are, which is fair only if nothing that chose them also "
            "bears on the outcome.",
            {},
            "Use a log in which arms were chosen at random at least some of the time.",
        )
        return
    whole = trial.left_out.get("in another arm", 0) / len(trial) + 1
    for place, arm in enumerate(trial.arms):
        gaps = (trial.arm == place) / trial.chance - whole
        sums = np.bincount(trial.unit, gaps)
        # An arm that was nearly never possible falls short of that sum in most samples.
        could_fall_short = (1 - trial.chance.max()) / (
            len(trial.arms) - 1
        ) < RARE or trial.chance.min() < RARE
        excess = sums.sum() if could_fall_short else abs(sums.sum())
        if excess > -scipy.special.ndtri(100 * LEAK) * np.sqrt(sums @ sums) and excess > 0.1 * len(
            trial
        ):
            yield Sign(
                f"The chances in {request.propensity!r} do not fit the arms: they imply "
                f"{gaps.mean() / whole + 1:.0%} as many rows as there are, going by {arm!r}.",
                {"without them": {"propensity": None}},
                "The column must hold the chance of the arm that each row got. If it holds the "
                "chance of treatment, put 1 minus it in the rows of controls.",
            )
            return


def poor_overlap(trial: Trial) -> Iterator[Sign]:
    chances = trial.design.chances
    if trial.design.is_observational and chances is not None:
        least = chances.min(axis=1)
        rare, impossible = (least < RARE).mean(), (least < 2 * LEAST_CHANCE).sum()
        if rare > 0.1 or impossible >= max(10, 0.02 * len(trial)):
            yield Sign(
                f"The arms overlap poorly: {rare:.0%} of the rows had a chance of some arm below "
                f"{RARE:.0%}. For them the effect is extrapolated by the outcome model.",
                {},
                "Keep only the patients who could have had any arm, and check that no confounder "
                "was recorded after treatment.",
            )


def unclear_control(trial: Trial) -> Iterator[Sign]:
    request, keys = trial.origin.request, list(map(key_of, trial.arms))
    controls = [key for key in keys if _PLAIN_CONTROL.fullmatch(key)]
    treated = [_TREATMENTS.issuperset(words_of(key) or ["?"]) for key in keys]
    is_told = controls == keys[:1] or truths(keys) == [0, 1] or treated == [False, True]
    if request.arms is None and request.reference is None and not is_told:
        first, *others = trial.arms
        second = max(others, key=lambda arm: bool(_LIKELY_CONTROLS & set(words_of(str(arm)))))
        yield Sign(
            f"The control cannot be told from the arms' names, so {first!r} was taken for it.",
            {f"with {second!r} as the control": {"reference": second}},
            f"Name it, as in {option('reference', second)}.",
        )


def _follows_from_arm(column: Column, trial: Trial, leaks: Leaks) -> bool:
    """As a dose does. A measurement that varies in every arm may be what decided the arm."""
    varies = all(
        len(np.unique(column.codes[trial.arm == arm])) > 5 for arm in range(len(trial.arms))
    )
    return leaks.gives_arm_away(column) and not (varies and is_measurement(column))


def _holds_chances(column: Column, is_uneven: bool) -> bool:
    words = set(words_of(column.name))
    numbers = numbers_or_none(column) if words & _CHANCES else None
    if numbers is None or not ((numbers > 0) & (numbers <= 1)).all() or np.ptp(numbers) < 0.01:
        return False
    return is_uneven or bool(words & {"propensity", "pscore"})
