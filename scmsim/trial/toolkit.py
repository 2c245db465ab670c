"""Functions on intents that agents' compiled code can call. `HIRDC` is built from these.

`rows` is a [row, actor] matrix of intended arms, with -1 where one is missing, and `counts` says
how many units have each row. Classes are numbered from 0, in the order of their first actors.
"""

from scmsim.trial.clustering import learn_classes, vote_weights
from scmsim.trial.correlation import (
    add_to_pairs,
    checked_tolerance,
    classes_within,
    new_pairs,
    safe_wait,
)
from scmsim.trial.rows import find_row, new_index, row_key
from scmsim.trial.votes import class_intents

__all__ = [
    "add_to_pairs",
    "checked_tolerance",
    "class_intents",
    "classes_within",
    "find_row",
    "learn_classes",
    "new_index",
    "new_pairs",
    "row_key",
    "safe_wait",
    "vote_weights",
]
