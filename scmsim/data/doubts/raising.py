"""Put each sign into words, with the main effect under each reading, and warn of it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from scmsim.data.doubts import assignment, follow_up, misfit, outcome
from scmsim.data.doubts.grouping import grouping_signs
from scmsim.data.doubts.sign import Sign
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.main_effect.report import gain_in_words
from scmsim.data.reading import read_trial
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError, warn

Search = Callable[[Trial], Iterator[Sign]]
_OF_ANY_TABLE = (
    assignment.wrong_chances,
    assignment.poor_overlap,
    misfit.missed_confounding,
    outcome.codes_for_missing,
    outcome.uneven_dropout,
    outcome.arm_without_outcomes,
    outcome.named_for_a_harm,
    follow_up.unclear_event,
    follow_up.competing_events,
)


def raise_doubts(trial: Trial, also: Sequence[Search] = ()) -> list[str]:
    """`also` are the searches that suit only some analyses."""
    signs = [*grouping_signs(trial), *follow_up.censored_times(trial)]
    # Clusters, and times of follow-up, differ between the arms in a sound trial too.
    explained, accounted = trial, []
    for changes in (changes for sign in signs for changes in sign.readings.values()):
        accounted += [changes[role] for role in ("time", "outcome") if role in changes]
        with contextlib.suppress(ScmsimError):
            explained = replace(_read_again(explained, **changes), actors=trial.actors)
    signs += assignment.predicted_arm(explained, accounted)
    signs += [sign for search in (*_OF_ANY_TABLE, *also) for sign in search(trial)]
    doubts = [_in_words(trial, sign) for sign in signs]
    for doubt in doubts:
        warn(doubt)
    return doubts


def _read_again(trial: Trial, **changes: object) -> Trial:
    return read_trial(trial.origin.sheet, replace(trial.origin.request, **changes))  # type: ignore[arg-type]


def _in_words(trial: Trial, sign: Sign) -> str:
    figures = [f"As analysed here, {gain_in_words(MainEffect(trial))}."]
    for reading, changes in sign.readings.items():
        with contextlib.suppress(ScmsimError):  # The table may not allow that reading.
            gain = gain_in_words(MainEffect(_read_again(trial, **changes)))
            figures.append(f"{reading[0].upper()}{reading[1:]}, {gain}.")
    return " ".join([sign.seen, *figures, sign.remedy])
