"""Each class's intent for one unit, from its actors' votes."""

from scmsim.model.domain import Array


def class_intents(intents: Array, classes: Array, weights: Array, tally: Array, out: Array) -> None:
    """Fill `out[class]` with the arm of greatest weight, or -1 if none of the class answered.

    A tie goes to the earliest actor's arm, which favours no arm and gives a unit the same cell
    whenever the history is regrouped. `tally` is [class, arm] scratch that starts and ends as 0.
    """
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
