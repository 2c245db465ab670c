"""Each class's intent for one unit, from its actors' votes."""

import numpy as np

from scmsim.model.domain import Array


def class_intents(intents: Array, classes: Array, weights: Array, tally: Array, out: Array) -> None:
    """Fill `out[class]` with the arm of greatest weight, or -1 if none of the class answered.

    A tie goes to the earliest actor's arm, which favours no arm and gives a unit the same group
    whenever the history is regrouped. `tally` is [class, arm] scratch that starts and ends as 0.
    """
    if tally.shape[1] == 2:
        _between_two(intents, classes, weights, tally, out)
        return
    for label in range(len(out)):
        out[label] = -1
    for actor in range(len(intents)):
        if intents[actor] >= 0:
            tally[classes[actor], intents[actor]] += weights[actor]
    for actor in range(len(intents)):
        label, arm = classes[actor], intents[actor]
        if arm >= 0 and (out[label] < 0 or tally[label, arm] > tally[label, out[label]] + 1e-9):
            out[label] = arm
    for actor in range(len(intents)):
        if intents[actor] >= 0:
            tally[classes[actor], intents[actor]] = 0


def _between_two(intents: Array, classes: Array, weights: Array, tally: Array, out: Array) -> None:
    """A class's tally is the second arm's lead and its earliest answer + 1, to spare branches."""
    for actor in range(len(intents) - 1, -1, -1):
        own, arm = tally[np.uint64(classes[actor])], intents[actor]
        if arm >= 0:
            own[0], own[1] = own[0] + weights[actor] * (2 * arm - 1), arm + 1
    for label in range(len(out)):
        lead, earliest = tally[label, 0], np.int32(tally[label, 1]) - 1
        out[label] = np.int32(lead > 0) if abs(lead) > 1e-9 else earliest
        tally[label, 0] = tally[label, 1] = 0
