"""Functions on intents that agents' compiled code can call. `HIRDC` is built from these.

`rows` is a [row, actor] matrix of intended arms, with -1 where one is missing, and `counts` says
how many units have each row. Classes are numbered from 0, in the order of their first actors.

>>> import numpy as np
>>> rows = np.array([[0, 0, 0, 1], [0, 0, 1, 0], [1, 1, 0, 1], [1, 1, 1, 0]])
>>> classes, errors, weights = np.zeros(4, int), np.zeros(4), np.zeros(4)
>>> with np.errstate(over="ignore"):
...     learn_classes(rows, np.full(4, 50.0), 2, classes, errors)
>>> classes.tolist(), bool(errors[0] < WORST_ERROR)
([0, 0, 1, 2], True)
>>> vote_weights(errors, 2, weights)
>>> votes = np.empty(3, int)
>>> class_intents(rows[1], classes, weights, np.zeros((3, 2)), votes)
>>> votes.tolist()
[0, 1, 0]

An index numbers the keys that occur:

>>> index = new_index(100)
>>> with np.errstate(over="ignore"):
...     key = row_key(0, votes)
>>> known_row(index, key), find_row(index, key), find_row(index, key)
(-1, (0, True), (0, False))

The paper's rule keeps its own entries in the state. Only `classes` is for reading:

>>> from types import SimpleNamespace
>>> state = SimpleNamespace(**new_tracker(4, 2, tolerance=0.1))
>>> bool(classes_changed(state, rows[0])), state.classes.tolist()
(True, [0, 0, 0, 1])
"""

from scmsim.intents.clustering import WORST_ERROR, learn_classes, vote_weights
from scmsim.intents.keys import row_key
from scmsim.intents.rows import find_row, known_row, new_index
from scmsim.intents.tracking import classes_changed, new_tracker
from scmsim.intents.votes import class_intents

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
