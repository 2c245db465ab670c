"""Functions on intents that agents' compiled code can call. `HIRDC` is built from these.

`rows` is a [row, actor] matrix of intended arms, with -1 where one is missing, and `counts` says
how many units have each row. Classes are numbered from 0, in the order of their first actors.
"""

from scmsim.bandit.keys import row_key
from scmsim.trial.clustering import WORST_ERROR, learn_classes, vote_weights
from scmsim.trial.rows import find_row, known_row, new_index
from scmsim.trial.tracking import classes_changed, new_tracker
from scmsim.trial.votes import class_intents

__all__ = [
    "WORST_ERROR",
    "class_intents",
    "classes_changed",
    "find_row",
    "known_row",
    "learn_classes",
    "new_index",
    "new_tracker",
    "row_key",
    "vote_weights",
]
