"""A group for each context and set of class intents, regrouped whenever the classes change."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from scmsim.bandit import Problem, Rule, Seen, seldom
from scmsim.trial import toolkit

from .history import most_rows, new_history, row_of
from .settings import named_classes

_UNITS, _DUE = range(2)


def new_grouping(problem: Problem, classes: Any, rule: Rule) -> dict[str, Any]:
    """`classes` gives each actor's first class. Their number never grows."""
    actors, count = len(classes), int(classes.max(initial=-1)) + 1
    groups = most_rows(problem, count)
    beliefs = rule.state_for(problem, groups)
    own = {
        "classes": classes,
        "weights": np.ones(actors),
        "tally": np.zeros((actors, problem.arms)),
        "class_intents": np.zeros(count, np.int64),
        "group_index": toolkit.new_index(groups),
        "row_group": np.zeros(most_rows(problem, actors), np.int32),
    }
    return beliefs | new_history(problem, beliefs["width"]) | own


def new_schedule(actors: int) -> dict[str, Any]:
    return {"errors": np.zeros(actors), "schedule": np.zeros(2, np.int64)}


def refit_if_due(state: Any, intents: Any) -> bool:
    """Refit whenever the history has grown by a third, so all fits cost a few times the last."""
    state.schedule[_UNITS] += 1
    if state.schedule[_UNITS] < state.schedule[_DUE]:
        return False
    refit(state, state.schedule[_UNITS])
    return True


def refit(state: Any, units: int) -> None:
    state.schedule[_UNITS], state.schedule[_DUE] = units, units + 1 + units // 3
    rows = state.rows[0]
    toolkit.learn_classes(
        state.row_intents[:rows], state.row_units[:rows], state.arms, state.classes, state.errors
    )
    toolkit.vote_weights(state.errors, state.arms, state.weights)


@cache
def row_placement(open_group: Callable[..., None], absorb: Callable[..., None]) -> tuple[Any, Any]:
    """Two functions: one finds a unit's row of the history, and one regroups all the rows.

    `open_group(state, group, context, class intents)` gives a new group its prior.
    """

    @seldom
    def place_rows(state: Any, first: Any) -> None:
        if first == 0:
            state.group_index[:-1], state.group_index[-1, 0] = 0, 0
        intents, count = state.class_intents, 0
        for label in state.classes:
            count = max(count, label + 1)
        intents[count:], votes = -1, intents[:count]
        for row in range(first, state.rows[0]):
            context = state.row_context[row]
            said = state.row_intents[row]
            toolkit.class_intents(said, state.classes, state.weights, state.tally, votes)
            group, new = toolkit.find_row(state.group_index, toolkit.row_key(context, votes))
            state.row_group[row] = group
            if new:
                open_group(state, group, context, intents)
            for arm in range(state.arms):
                if state.row_sums[row, arm, 0]:
                    absorb(state, group, arm, state.row_sums[row, arm])

    def placed_row(state: Any, seen: Seen) -> int:
        row, new = row_of(state, seen)
        if new:
            place_rows(state, row)
        return row

    def regroup(state: Any) -> None:
        place_rows(state, np.int64(0))

    return placed_row, regroup


def votes_of(state: Any, intents: Any) -> Any:
    """In plain Python, each class's intent."""
    votes, tally = np.empty_like(state.class_intents), np.zeros_like(state.tally)
    toolkit.class_intents(intents, state.classes, state.weights, tally, votes)
    return votes


def beliefs_at(state: Any, context: int, votes: Any) -> Any:
    """In plain Python, that group's row of beliefs, or a blank one if no unit has been in it."""
    with np.errstate(over="ignore"):
        group = toolkit.known_row(state.group_index, toolkit.row_key(context, votes))
    return state.beliefs[group] if group >= 0 else state.blank


def grouped_beliefs(state: Any, problem: Problem, rule: Rule) -> dict[str, Any]:
    """A class goes by its first actor."""
    classes = named_classes(state.classes, problem)
    groups, rows = np.unique(state.row_group[: state.rows[0]], return_index=True)
    votes = np.zeros((len(rows), len(state.class_intents)), np.int64)
    for row, out in zip(rows, votes, strict=True):
        out[:] = votes_of(state, state.row_intents[row])
    order = np.lexsort([*votes.T[list(classes)[::-1]], state.row_context[rows]])
    intents = {members[0]: votes[order, label] for label, members in classes.items()}
    found = rule.posteriors(state, problem, groups[order], state.row_context[rows[order]], intents)
    return {"classes": list(classes.values()), "posteriors": found}
