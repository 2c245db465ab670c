"""A whole trial, summed by context and class intents, and how online classes match its own."""

from typing import Any

import numpy as np

from scmsim.bandit import Prior, Problem, seldom
from scmsim.bandit.toolkit import moments
from scmsim.trial import toolkit

NONE = -1


def new_trial(problem: Problem) -> dict[str, Any]:
    actors, classes = len(problem.intents), problem.trial_classes
    rows = min(problem.trial_size, problem.contexts * (problem.arms + 1) ** classes)
    return {
        "trial_intents": np.zeros((rows, classes), np.int16),
        "trial_sums": np.zeros((rows, problem.arms, moments.WIDTH)),
        # Each context's rows form a linked list.
        "trial_first": np.full(problem.contexts, NONE),
        "trial_next": np.zeros(rows, np.int64),
        # The questionnaire: what the online actors said, and what the trial's classes had.
        "asked_actors": np.zeros((problem.prior_size, actors), np.int16),
        "asked_classes": np.zeros((problem.prior_size, classes), np.int16),
        # For each online class: the trial's class that it matches, and the weight of its vote.
        "matches": np.full(actors, NONE),
        "match_weights": np.zeros(actors),
    }


@seldom
def take_in(state: Any, prior: Prior) -> None:
    index = toolkit.new_index(len(state.trial_next))
    if not state.binary:
        state.overall[moments.ORIGIN] = prior.trial_outcome[0]
    for unit in range(len(prior.trial_arm)):
        context, intents = prior.trial_context[unit], prior.trial_intents[unit]
        row, new = toolkit.find_row(index, toolkit.row_key(context, intents))
        if new:
            _copy(intents, state.trial_intents[row])
            state.trial_next[row], state.trial_first[context] = state.trial_first[context], row
        moments.add(state, state.trial_sums[row, prior.trial_arm[unit]], prior.trial_outcome[unit])
        moments.add(state, state.trial_overall, prior.trial_outcome[unit])
    for unit in range(len(prior.arm)):
        _copy(prior.intents[unit], state.asked_actors[unit])
        _copy(prior.trial_intents[prior.trial_row[unit]], state.asked_classes[unit])


@seldom
def match_classes(state: Any) -> bool:
    """Returns whether the online classes tell apart patients whom the trial's do not.

    A class matches the one that its votes on the questionnaire differ from least, unless they
    differ more often than a member's could, or fit two alike.
    """
    actors, classes = len(state.classes), state.asked_classes.shape[1]
    asked, differed = np.zeros((actors, classes)), np.zeros((actors, classes))
    votes = state.class_intents
    for unit in range(len(state.asked_actors)):
        said = state.asked_actors[unit]
        toolkit.class_intents(said, state.classes, state.weights, state.tally, votes)
        for label in range(actors):
            if votes[label] < 0:
                continue
            for other in range(classes):
                theirs = state.asked_classes[unit, other]
                asked[label, other] += theirs >= 0
                differed[label, other] += theirs >= 0 and theirs != votes[label]
    state.match_weights[:] = 0
    for actor in range(actors):
        state.match_weights[state.classes[actor]] += state.weights[actor]
    finer = False
    for label in range(actors):
        match, least = NONE, toolkit.WORST_ERROR
        for other in range(classes):
            share = differed[label, other] / asked[label, other] if asked[label, other] else 1.0
            if share <= least:
                match, least = other if share < least else NONE, share
        state.matches[label] = match
        finer |= match == NONE and state.match_weights[label] > 0
        for earlier in range(label):
            finer |= match != NONE and state.matches[earlier] == match
    return finer


@seldom
def add_alike(state: Any, context: int, votes: Any, out: Any) -> None:
    """Add to out[arm] the trial's patients whose classes intended what the matching ones do.

    Arms were randomised, so a class that is absent online can simply be averaged over.
    """
    classes = state.trial_intents.shape[1]
    wanted, weight = np.full(classes, NONE), np.zeros(classes)
    for label in range(len(votes)):
        match = state.matches[label]
        if match != NONE and votes[label] >= 0 and state.match_weights[label] > weight[match]:
            wanted[match], weight[match] = votes[label], state.match_weights[label]
    row = state.trial_first[context]
    while row != NONE:
        for other in range(classes):
            if wanted[other] != NONE and wanted[other] != state.trial_intents[row, other]:
                break
        else:
            for arm in range(state.arms):
                moments.merge(state, out[arm], state.trial_sums[row, arm])
        row = state.trial_next[row]


def _copy(values: Any, out: Any) -> None:
    for i in range(len(values)):
        out[i] = values[i]
