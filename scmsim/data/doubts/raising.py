"""Settle a table's design: take the readings that are plain, and refuse if a question is open."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scmsim.data.doubts import (
    assignment,
    chances,
    counts,
    drift,
    follow_up,
    grouping,
    losses,
    misfit,
    outcome,
)
from scmsim.data.doubts.sign import Sign, Verdict
from scmsim.data.intervals import Z
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.main_effect.report import gain_in_words
from scmsim.data.reading import open_trial, read_trial
from scmsim.data.request import Request
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError
from scmsim.tables.sheet import Data

Search = Callable[[Trial], Iterator[Sign]]
#: Clusters matter if they widen an interval so much.
_WIDENING = 1.1
#: Clusters, times of follow-up and the patients who are left differ between the arms in a sound
#: trial too. So the searches of the allocation suppose what those of the rows found.
_OF_THE_ROWS = (
    counts.counted_rows,
    counts.events_out_of_totals,
    grouping.repeated_patients,
    grouping.clusters,
    follow_up.censored_times,
    follow_up.late_entry,
    chances.wrong_chances,
    losses.lost_by_columns,
)
_OF_THE_ALLOCATION = (assignment.predicted_arm, drift.drifting_arm, drift.drift_by_a_column)
_OF_THE_VALUES = (
    chances.poor_overlap,
    misfit.missed_confounding,
    outcome.codes_for_missing,
    outcome.beyond_limits,
    outcome.copies_of_outcome,
    follow_up.blanks_for_no_event,
    follow_up.unclear_event,
    follow_up.competing_events,
    losses.unseen_patients,
    losses.uneven_dropout,
    losses.arm_without_outcomes,
)


def settled_trial(data: Data, request: Request, also: Sequence[Search] = ()) -> Trial:
    """`also` are the searches that suit only some analyses."""
    trial = supposed = open_trial(data, request)
    trial.origin.sheet.require_distinct([request.treatment, request.outcome, *request.baseline])
    questions, minor, taken = list[Sign](), list[Sign](), list[str]()
    for search in (*_OF_THE_ROWS, *_OF_THE_ALLOCATION, *_OF_THE_VALUES, *also):
        is_supposing = search in (*_OF_THE_ALLOCATION, grouping.clusters)
        for sign in search(supposed if is_supposing else trial):
            if sign.verdict in (Verdict.TAKE, Verdict.TAKE_IF_IT_MATTERS):
                ((reading, changes),) = sign.readings.items()
                try:
                    other = _read_again(trial, changes)
                except ScmsimError as obstacle:
                    questions.append(
                        sign._replace(seen=f"{sign.seen} It cannot be read so: {obstacle}")
                    )
                    continue
                if sign.verdict is Verdict.TAKE or _matters(trial, other, sign.shift):
                    taken.append(f"{sign.seen} So the table is analysed {reading}.")
                    trial = other
            else:
                (questions if _is_open(trial, sign) else minor).append(sign)
            if search in _OF_THE_ROWS:
                supposed = _supposing(supposed, sign)
    if questions:
        # One question's noise can hide that another matters, so all are asked at once.
        hidden = [sign for sign in minor if sign.verdict is Verdict.ASK_IF_IT_MATTERS]
        raise ScmsimError(_in_words(trial, [*questions, *hidden]))
    doubts = tuple(sign.seen for sign in minor)
    return replace(trial, notes=(*taken, *trial.notes), doubts=doubts)


def _read_again(trial: Trial, changes: Mapping[str, Any]) -> Trial:
    return read_trial(trial.origin.sheet, replace(trial.origin.request, **changes))


def _supposing(trial: Trial, sign: Sign) -> Trial:
    for changes in sign.readings.values():
        with contextlib.suppress(ScmsimError):  # The table may not allow that reading.
            return _read_again(trial, changes)
    return trial


def _is_open(trial: Trial, sign: Sign) -> bool:
    if sign.verdict is not Verdict.ASK_IF_IT_MATTERS:
        return sign.verdict is Verdict.ASK
    others = []
    for changes in sign.readings.values():
        with contextlib.suppress(ScmsimError):
            others.append(_read_again(trial, changes))
    return not others or any(_matters(trial, other, sign.shift) for other in others)


def _matters(trial: Trial, other: Trial, shift: float) -> bool:
    """Whether a mean, a difference or a hazard ratio would mislead, were `other` right."""
    ours, theirs = (_figures(MainEffect(each)) for each in (trial, other))
    if ours.shape != theirs.shape:
        return True
    width, its_width = ours[2] - ours[1], theirs[2] - theirs[1]
    is_moved = abs(ours[0] - theirs[0]) > shift * np.fmin(width, its_width) / (2 * Z) + 1e-12
    is_clustered = trial.design.cluster is None and other.design.cluster is not None
    is_too_narrow = is_clustered and bool((its_width > _WIDENING * width).any())
    return bool(is_moved.any() or is_too_narrow or (width > 2 * its_width).any())


def _figures(main: MainEffect) -> np.ndarray:
    ratios = [np.log(ratio[:3]) for ratio in main.hazard_ratios.values()]
    return np.column_stack([main.figures, *ratios])


def _in_words(trial: Trial, signs: Sequence[Sign]) -> str:
    count = "a question" if len(signs) == 1 else f"{len(signs)} questions"
    lines = [f"The table leaves {count} open. Taken as it is, {gain_in_words(MainEffect(trial))}."]
    for number, sign in enumerate(signs, 1):
        figures = []
        for reading, changes in sign.readings.items():
            with contextlib.suppress(ScmsimError):
                gain = gain_in_words(MainEffect(_read_again(trial, changes)))
                figures.append(f"{reading[0].upper()}{reading[1:]}, {gain}.")
        lines.append(" ".join([f"{number}.", sign.seen, *figures, sign.remedy]))
    return "\n".join(lines)
