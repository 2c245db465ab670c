"""A real trial, and what the actors at hand intend for some of its patients, as prior data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.bandit import Prior
from scmsim.bandit.outcome import checked_bounds
from scmsim.bandit.units import Cohort
from scmsim.data.leaks import Leaks
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError, require_known
from scmsim.live.setting import Setting, Variable, View
from scmsim.model.domain import Array
from scmsim.trial.analysis.analyze import Analysis
from scmsim.trial.analysis.answers import Answers
from scmsim.trial.analysis.findings import trial_of
from scmsim.trial.analysis.joining import Layout, new_intents


@dataclass(frozen=True)
class Evidence:
    """The first four have a row a patient. `intents` has one for each of the `asked`."""

    context: Array
    class_intents: Array
    arm: Array
    reward: Array
    asked: Array
    intents: Array

    @classmethod
    def none(cls, setting: Setting) -> "Evidence":
        nobody, actors = np.empty(0, np.int64), len(setting.actors)
        context = np.empty((0, len(setting.context)))
        return cls(context, np.empty((0, 0)), nobody, np.empty(0), nobody, np.empty((0, actors)))

    def sizes(self) -> dict[str, int]:
        patients, classes = self.class_intents.shape
        return {"prior_size": len(self.asked), "trial_size": patients, "trial_classes": classes}

    def participants(self, view: View) -> Cohort:
        return view.cohort(self.context[self.asked.astype(np.int64)], self.intents)

    def prior(self, view: View) -> Prior:
        """With a first axis of one lane."""
        contexts, features = view.seen(self.context)
        arm, asked = self.arm.astype(np.int64), self.asked.astype(np.int64)
        intents, classes = (
            np.ascontiguousarray(codes, np.int32) for codes in (self.intents, self.class_intents)
        )
        own = contexts[asked], intents, features[asked], arm[asked], self.reward[asked]
        return Prior(*(part[None] for part in (*own, asked, contexts, classes, arm, self.reward)))


def setting_of(
    trial: Trial, actors: Sequence[str], context: Sequence[str], bounds: Any, *, is_whole: bool
) -> tuple[Setting, Array]:
    """Also the trial's [patient, context variable].

    If the trial `is_whole`, no other site can come, and so sites' numbers can be labels.
    """
    origin = trial.origin
    Leaks(trial).refuse(context, "context")
    variables = [Variable.of(origin.column(name), is_whole) for name in context]
    outcomes, limits = trial.outcomes, None if trial.outcomes.binary else checked_bounds(bounds)
    if limits and not limits[0] <= outcomes.values.min() <= outcomes.values.max() <= limits[1]:
        raise ScmsimError(f"{origin.outcome!r} has values outside bounds={limits}. Widen them.")
    labels = list(outcomes.labels) if outcomes.binary else None
    described = [variable for variable, _ in variables]
    setting = Setting(
        trial.arms, list(actors), described, labels, outcomes.sign < 0, limits, outcomes.good_count
    )
    numbers = np.reshape([column for _, column in variables], (len(context), len(trial))).T
    return setting, numbers


def evidence_of(
    analysis: Analysis,
    answers: Answers | None,
    layout: Layout,
    actors: Sequence[str] | None,
    context: Sequence[str],
    bounds: Any,
) -> tuple[Setting, Evidence]:
    trial, classes = trial_of(analysis)
    said = dict(zip(trial.actors, trial.intents.T, strict=True))
    names = trial.actors
    if answers is not None:
        names, intents = new_intents(trial, answers, layout)
        said |= dict(zip(names, intents.T, strict=True))
    names = names if actors is None else tuple(actors)
    for name in names:
        require_known(name, said, "actor")
    intents = np.reshape([said[name] for name in names], (len(names), len(trial))).T
    asked = np.flatnonzero((intents >= 0).any(axis=1) | (not names))
    setting, numbers = setting_of(trial, names, context, bounds, is_whole=False)
    rewards = trial.outcomes.rewards
    return setting, Evidence(numbers, classes, trial.arm, rewards, asked, intents[asked])
