"""Definition 4.7's questionnaire for a real trial, and the class that a new actor's answers fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from scmsim.compiler.kernel import compiled
from scmsim.data.folds import as_if_randomised
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError, whole_number
from scmsim.intents.classes import Grouping
from scmsim.intents.clustering import WORST_ERROR
from scmsim.intents.vectorised import numbered_rows
from scmsim.model.domain import Array
from scmsim.trial.calibration import choose_participants

MOST_QUESTIONS = 1000
SURE = 0.9
NONE, UNDECIDED = "matches none", "undecided"
_PRIOR_OF_NONE = 0.2
_SLIPS = (np.arange(400) + 0.5) / 400


def chosen_patients(trial: Trial, grouping: Grouping, size: int, seed: int) -> Array:
    """In the heuristic's order, which hints at the outcomes. All are rows that an agent gets."""
    usable = as_if_randomised(trial, 0) & (grouping.class_intents.min(axis=1) >= 0)
    eligible = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
    if not len(eligible):
        raise ScmsimError("No patient has an intent from every class, so none can tell them apart.")
    size = whole_number(size, "The questionnaire's size", most=min(MOST_QUESTIONS, len(eligible)))
    row_of, rows = numbered_rows(trial.intents[eligible], len(trial.arms))
    rewards = trial.outcomes.rewards[eligible]
    units = (np.ascontiguousarray(rows), row_of, trial.arm[eligible].astype(np.int32), rewards)
    chosen = np.empty(size, np.int64)
    choose = compiled(choose_participants)
    choose(units, len(trial.arms), grouping.labels, grouping.weights, False, chosen)
    return eligible[chosen]


def matches(actors: Sequence[str], answers: Array, grouping: Grouping) -> pd.DataFrame:
    """`answers` is [patient of the trial, new actor]."""
    rows = []
    for said in answers.T:
        asked = np.flatnonzero((said >= 0) & (grouping.class_intents.min(axis=1) >= 0))
        agreed = (grouping.class_intents[asked] == said[asked, None]).sum(axis=0)
        chances = _posterior(said[asked], grouping.groups[0][asked], agreed, grouping.arms)
        best, nearest = int(chances.argmax()), int(agreed.argmax())
        verdict = UNDECIDED if chances[best] < SURE else NONE if best == len(agreed) else best + 1
        rows.append((verdict, chances[best], len(asked), nearest + 1, agreed[nearest]))
    columns = ["class", "probability", "n", "nearest", "agreed"]
    table = pd.DataFrame(rows, pd.Index(actors, name="actor"), columns)
    return table.astype({"class": object})


def _posterior(said: Array, groups: Array, agreed: Array, arms: int) -> Array:
    """The chance of each class, and last of none.

    A member slips seldom. Someone who is none of them either slips too often to count as one, or
    has a policy of their own, which shows as a preferred arm within each group.
    """
    log_sum, log_gamma = scipy.special.logsumexp, scipy.special.gammaln
    wrong = len(said) - agreed
    fits = np.outer(agreed, np.log1p(-_SLIPS)) + np.outer(wrong, np.log(_SLIPS / (arms - 1)))
    member = (1 - _SLIPS) ** 11 * (_SLIPS <= WORST_ERROR)
    stranger = 1.0 * (_SLIPS > WORST_ERROR)
    as_members = log_sum(fits, axis=1, b=member / member.sum())
    as_erratic = log_sum(fits, b=stranger / stranger.sum() / len(agreed))
    counts = np.zeros((len(said), arms))
    np.add.at(counts, (pd.factorize(groups)[0], said), 1)
    habit = 0.5 / arms
    with_habits = (log_gamma(counts + habit) - log_gamma(habit)).sum()
    with_habits -= (log_gamma(counts.sum(axis=1) + 0.5) - log_gamma(0.5)).sum()
    as_none = np.logaddexp(as_erratic, with_habits) + np.log(_PRIOR_OF_NONE / 2)
    scores = np.append(as_members + np.log((1 - _PRIOR_OF_NONE) / len(agreed)), as_none)
    return np.exp(scores - log_sum(scores))  # type: ignore[no-any-return]
