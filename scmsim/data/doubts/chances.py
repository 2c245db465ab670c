"""Signs that the chances of the arms, as given or as fitted, cannot carry a comparison."""

from collections.abc import Iterator

import numpy as np

from scmsim.data.doubts.sign import Sign, Verdict, option
from scmsim.data.main_effect.balance import RARE
from scmsim.data.reading import assigned_arms
from scmsim.data.regression import LEAST_CHANCE
from scmsim.data.stabilising import comes_near_zero, rests_on_few_rows
from scmsim.data.trial import Trial
from scmsim.model.domain import Array

#: In standard errors: chances that fit the arms, and chances that cannot be right.
_FITS, _WRONG = 3, 4.5
_TRIM = 0.05
UNSTABLE = (
    "Some chances come so near 0 that one row could decide the estimate, and outcomes change along "
    "the rows, so earlier rows cannot stand for later ones."
)
ON_UNSTABLE = (
    "Keep the rows in which every arm had a fair chance. If the rows are only sorted, shuffle them."
)


def wrong_chances(trial: Trial) -> Iterator[Sign]:
    name = trial.origin.request.propensity
    if name is None:
        return
    if trial.chance.min() == 1:
        yield Sign(
            f"{name!r} is 1 in every row, so no row could have had another arm.",
            {},
            "Use a log in which arms were chosen at random at least some of the time.",
            Verdict.ASK,
        )
        return
    # Rows without an outcome were assigned too.
    assigned = assigned_arms(trial)
    weight = (np.bincount(assigned[assigned >= 0]) / np.bincount(trial.arm))[trial.arm]
    misfit = _excess(trial, weight)
    if trial.design.chances is not None:
        own = _miscalibration(trial, trial.design.chances[:, 1], weight)
        others = [_miscalibration(trial, c, weight) for c in (1 - trial.chance, trial.chance)]
        place, misfit = int(np.argmin(others)), max(misfit, own)
        if (
            others[place] < _FITS
            and own**2 - others[place] ** 2 > _FITS**2
            and trial.chance.max() < 1
        ):
            arm = trial.arms[place]
            seen = f"{name!r} fits the arms only as the chance of {arm!r} in every row."
            yield Sign(seen, {"with those chances": {"chance_of": place}}, "", Verdict.TAKE)
            return
    if misfit > _WRONG:
        yield Sign(
            f"The chances in {name!r} do not fit the arms that the rows got.",
            {"without them": {"propensity": None}},
            "The column must hold the chance of the arm that each row got. Correct it, or leave "
            "propensity= out and name what the chances depended on with strata= or confounders=.",
            Verdict.ASK,
        )


def _miscalibration(trial: Trial, second: Array, weight: Array) -> float:
    """In standard errors, how far the two arms are from these chances of the second."""
    errors, worst = weight * (trial.arm - second), 0.0
    for term in (np.ones(len(trial)), 2 * second - 1):
        sums = np.bincount(trial.unit, errors * term)
        variance = max(sums @ sums, (weight * term) ** 2 @ (second * (1 - second))) + 1
        # Chances that were rounded or estimated miss by a little, however many rows there are.
        worst = max(worst, (abs(sums.sum()) - 0.002 * len(trial)) / np.sqrt(variance))
    return worst


def _excess(trial: Trial, weight: Array) -> float:
    """In standard errors, how far an arm's inverse chances are from adding up to all the rows."""
    whole, worst = (len(trial.origin.sheet) - _unassigned(trial)) / len(trial), 0.0
    # An arm that was nearly never possible falls short of that sum in most samples.
    could_fall_short = (
        min((1 - trial.chance.max()) / (len(trial.arms) - 1), trial.chance.min()) < RARE
    )
    for place in range(len(trial.arms)):
        sums = np.bincount(trial.unit, weight * (trial.arm == place) / trial.chance - whole)
        excess = sums.sum() if could_fall_short else abs(sums.sum())
        if excess > 0.1 * len(trial):
            worst = max(worst, excess / np.sqrt(sums @ sums))
    return worst


def _unassigned(trial: Trial) -> int:
    return int(trial.origin.sheet.column(trial.origin.treatment).missing.sum())


def unstable_weights(trial: Trial) -> Iterator[Sign]:
    design = trial.design
    is_plain = design.is_known and design.stabilising is None and comes_near_zero(trial)
    if is_plain and any(rests_on_few_rows(trial, always) for always in np.eye(len(trial.arms))):
        yield Sign(UNSTABLE, {}, ON_UNSTABLE, Verdict.ASK)


def poor_overlap(trial: Trial) -> Iterator[Sign]:
    chances = trial.design.chances
    if trial.design.is_observational and chances is not None and not trial.design.has_cells:
        least = chances.min(axis=1)
        rare, impossible = (least < RARE).mean(), (least < 2 * LEAST_CHANCE).sum()
        # With many arms each is rare, and that is no fault.
        is_rare = rare > 0.1 and (least < RARE * 2 / len(trial.arms)).mean() > 0.1
        if is_rare or impossible >= max(10, 0.02 * len(trial)):
            trim = max(_TRIM * 2 / len(trial.arms), 2 * (trial.origin.request.trim or 0))
            yield Sign(
                f"The arms overlap poorly: {rare:.0%} of the rows had a chance of some arm below "
                f"{RARE:.0%}. For them the effect is only the outcome model's guess.",
                {"among the patients who could have had any arm": {"trim": round(trim, 3)}},
                f"For the effect among those, pass {option('trim', round(trim, 3))}. Check too "
                "that no confounder was recorded after treatment.",
                Verdict.ASK,
            )
