"""Regrouping for a rule that forgets. Sums would lose the order, so it observes all again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.bandit import Problem, seldom

_ROW, _ARM, _OUTCOME, _FEATURES = range(4)


def new_log(problem: Problem) -> dict[str, Any]:
    shape = problem.horizon + problem.prior_size, _FEATURES + len(problem.features)
    return {"log": np.broadcast_to(0.0, shape), "logged": np.zeros(1, np.int64)}


def functions(
    observe: Callable[..., None], empty_groups: Callable[[Any], None], no_memo: Any
) -> tuple[Any, Any]:
    """One takes in an outcome, and one regroups. No row has sums, so its new group starts empty."""

    def update(state: Any, row: Any, features: Any, arm: int, outcome: float, memo: Any) -> None:
        observe(state, state.row_group[row], features, arm, outcome, memo)
        entry = state.log[state.logged[0]]
        entry[_ROW], entry[_ARM], entry[_OUTCOME] = row, arm, outcome
        for place in range(len(features)):
            entry[_FEATURES + place] = features[place]
        state.logged[0] += 1
        state.row_units[row] += 1

    @seldom
    def regroup(state: Any) -> None:
        empty_groups(state)
        for entry in state.log[: state.logged[0]]:
            group, arm = state.row_group[int(entry[_ROW])], int(entry[_ARM])
            observe(state, group, entry[_FEATURES:], arm, entry[_OUTCOME], no_memo)

    return update, regroup
