"""A real trial, and what the actors at hand intend for some of its patients, as prior data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scmsim.bandit import Agent, Prior
from scmsim.bandit.outcome import checked_bounds
from scmsim.bandit.units import Cohort
from scmsim.data.covariates import joint_codes
from scmsim.data.folds import as_if_randomised
from scmsim.data.leaks import Leaks, association
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError, require_known
from scmsim.live.setting import Setting, Variable, View
from scmsim.model.domain import Array
from scmsim.play.loop import stepper_for
from scmsim.trial.analysis.analyze import Analysis
from scmsim.trial.analysis.answers import Answers
from scmsim.trial.analysis.findings import trial_of
from scmsim.trial.analysis.joining import Layout, new_intents, refuse_unblinded

#: Among fewer patients, a choice by outcome could pass the test for it.
_FEWEST_TO_TEST = 200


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

    def fit_for(self, agent: Agent, doubted: Sequence[int]) -> "Evidence":
        """Most agents learn from the outcomes of the `asked`, whom a questionnaire picks by those.

        They get the whole trial instead, less the intents of any `doubted` actor who was asked so.
        """
        if not doubted or (stepper_for(agent).is_compiled and agent.sees_trial):
            return self
        intents = np.full((len(self.arm), self.intents.shape[1]), -1)
        intents[self.asked.astype(np.int64)] = self.intents
        for actor in doubted:
            if not self.is_typical(intents[:, actor] >= 0):
                intents[:, actor] = -1
        return replace(self, asked=np.arange(len(self.arm)), intents=intents)

    def is_typical(self, chosen: Array) -> bool:
        """Whether these patients are nearly all, or many and like the rest in arm and outcome."""
        if (~chosen).sum() <= np.sqrt(len(chosen)) / 2:
            return True
        if chosen.sum() < _FEWEST_TO_TEST:
            return False
        parts = [*(self.class_intents.T + 1), self.arm, self.reward > self.reward.mean()]
        kinds = joint_codes([part.astype(np.int64) for part in parts])
        return association(chosen.astype(np.int64), kinds) > 0.01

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
    agent: Agent,
    analysis: Analysis,
    answers: Answers | None,
    layout: Layout,
    actors: Sequence[str] | None,
    context: Sequence[str],
    bounds: Any,
) -> tuple[Setting, Evidence]:
    trial, classes = trial_of(analysis)
    if trial.origin.request.cluster is not None:
        raise ScmsimError(
            "An agent takes patients as independent, so a trial of clusters would make it too "
            "sure. Start without the trial: Recommender(agent, arms=..., actors=...)."
        )
    said = dict(zip(trial.actors, trial.intents.T, strict=True))
    new: tuple[str, ...] = ()
    if answers is not None:
        new, intents = new_intents(trial, answers, layout)
        said |= dict(zip(new, intents.T, strict=True))
    names = (new or trial.actors) if actors is None else tuple(actors)
    for name in names:
        require_known(name, said, "actor")
    setting, numbers = setting_of(trial, names, context, bounds, is_whole=False)
    # An agent compares plain means, which unequal chances of treatment would confound.
    rows = as_if_randomised(trial, 0)
    intents = np.reshape([said[name] for name in names], (len(names), len(trial))).T[rows]
    asked = np.flatnonzero((intents >= 0).any(axis=1) | (not names))
    columns = numbers[rows], classes[rows], trial.arm[rows], trial.outcomes.rewards[rows]
    evidence = Evidence(*columns, asked, intents[asked])
    doubted = [place for place, name in enumerate(names) if name in new]
    # Among patients chosen by outcome, even a blinded actor's intents go with the arm.
    if tested := tuple(names[p] for p in doubted if evidence.is_typical(intents[:, p] >= 0)):
        theirs = np.column_stack([said[name] for name in tested])
        refuse_unblinded(replace(trial, actors=tested, intents=theirs), "actors=")
    return setting, evidence.fit_for(agent, doubted)
