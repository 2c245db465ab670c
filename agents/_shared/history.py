"""The history H of Algorithm 1, summed by distinct (context, intents), so that it can be regrouped.

It grows with the number of distinct rows: at most one a trial, and at most contexts × arms^actors.
"""

from typing import Any

import numpy as np

from scmsim.bandit import Prior, Problem, Seen
from scmsim.trial.toolkit import find_row, new_index, row_key


def most_rows(problem: Problem, intents: int) -> int:
    values = problem.arms + problem.missing_intents
    return int(min(problem.horizon + problem.prior_size, problem.contexts * values**intents))


def new_history(problem: Problem, width: int) -> dict[str, Any]:
    rows = most_rows(problem, len(problem.intents))
    return {
        "row_index": new_index(rows),
        "row_intents": np.zeros((rows, len(problem.intents)), np.int16),
        "row_context": np.zeros(rows, np.int32),
        "row_units": np.zeros(rows),
        "row_sums": np.zeros((rows, problem.arms, width)),
        "rows": np.zeros(1, np.int64),
    }


def prior_unit(prior: Prior, unit: int) -> Seen:
    context, intents = prior.context[unit], prior.intents[unit]
    return Seen(context, intents, prior.features[unit], row_key(context, intents))


def row_of(state: Any, seen: Seen) -> tuple[int, bool]:
    row, new = find_row(state.row_index, seen.key)
    if new:
        state.rows[0] = row + 1
        state.row_context[row] = seen.context
        for actor in range(len(seen.intents)):
            state.row_intents[row, actor] = seen.intents[actor]
    return row, new
