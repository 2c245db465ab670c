"""Algorithm 1 of Forney and Bareinboim 2019: Thompson sampling given the classes' intents."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Agent, Prior, Problem, Seen, seldom
from scmsim.trial import toolkit

from ._actors import named_classes, position
from ._beliefs import absorb, forget, new_beliefs, observe, pick, posteriors
from ._history import most_rows, new_history, record, row_of


class HIRDC(Agent):
    """Groups actors into intent classes, and learns the best arm for each set of class intents.

    By default it learns the classes and each actor's error rate, with nothing to tune.
    `tolerance=0.1` is the paper's rule. `classes` gives them as lists of names, or is "separate"
    for a class an actor. Takes `Agent`'s settings too, such as `calibration`.
    """

    check_bounds = False

    def __init__(
        self,
        *,
        tolerance: float | None = None,
        classes: Sequence[Sequence[str]] | Literal["separate"] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if tolerance is not None and classes is not None:
            raise ScmsimError(
                "Give tolerance= to find the classes, or classes= to fix them, not both."
            )
        self.tolerance, self.classes = tolerance, classes
        # Learning classes takes long to compile, so the other two rules have a kernel without it.
        learns = tolerance is None and classes is None
        rule = _learned if learns else _fixed_or_within_tolerance
        self.start, self.learn = _learner(rule)  # type: ignore[method-assign]

    def state(self, problem: Problem) -> dict[str, Any]:
        actors = len(problem.intents)
        if not actors:
            raise ScmsimError("HIRDC needs actors. Give the bandit intents=, or use Thompson.")
        classes = _given_classes(self.classes, problem)
        cells = most_rows(problem, int(classes.max()) + 1)
        state = {
            "classes": classes,
            "weights": np.ones(actors),
            "class_intents": np.zeros(int(classes.max()) + 1, np.int64),
            "tally": np.zeros((actors, problem.arms)),
            "cell_index": toolkit.new_index(cells),
            "row_cell": np.zeros(most_rows(problem, actors), np.int32),
            **new_history(problem),
            **new_beliefs(problem, cells),
        }
        if self.tolerance is None and self.classes is None:
            return state | {"errors": np.zeros(actors), "schedule": np.zeros(2, np.int64)}
        tracks = self.tolerance is not None
        tracker = toolkit.new_tracker(actors * tracks, problem.arms, self.tolerance or 0.0)
        return tracker | state | {"tracks": tracks}

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, int]:
        row = _row(state, seen.context, seen.intents)
        return pick(state, state.row_cell[np.uint64(row)], rng), row

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        """A class goes by its first actor."""
        classes = named_classes(state.classes, problem)
        cells, rows = np.unique(state.row_cell[: state.rows[0]], return_index=True)
        votes = np.zeros((len(rows), state.classes.max() + 1), np.int64)
        for row, out in zip(rows, votes, strict=True):
            toolkit.class_intents(
                state.row_intents[row], state.classes, state.weights, state.tally, out
            )
        order = np.lexsort([*votes.T[list(classes)[::-1]], state.row_context[rows]])
        intents = {members[0]: votes[order, label] for label, members in classes.items()}
        return {
            "classes": list(classes.values()),
            "posteriors": posteriors(state, cells[order], state.row_context[rows[order]], intents),
        }


@cache
def _learner(reclassify: Callable[[Any, Any], bool]) -> tuple[Any, Any]:
    def update(state: Any, intents: Any, row: int, arm: int, outcome: float) -> bool:
        record(state, row, arm, observe(state, state.row_cell[np.uint64(row)], arm, outcome))
        return reclassify(state, intents)

    @seldom
    def start(state: Any, prior: Prior, rng: Any) -> None:
        changed = False
        for unit in range(len(prior.arm)):
            row = _row(state, prior.context[unit], prior.intents[unit])
            changed |= update(state, prior.intents[unit], row, prior.arm[unit], prior.outcome[unit])
        if changed:
            _place_rows(state, np.int64(0))

    def learn(state: Any, seen: Seen, arm: int, row: int, outcome: float) -> None:
        if update(state, seen.intents, row, arm, outcome):
            _place_rows(state, np.int64(0))

    return start, learn


def _fixed_or_within_tolerance(state: Any, intents: Any) -> bool:
    return bool(state.tracks) and toolkit.classes_changed(state, intents)


def _learned(state: Any, intents: Any) -> bool:
    """Refit whenever the history has grown by a third, so all fits cost a few times the last."""
    units = state.schedule[0] = state.schedule[0] + 1
    if units < state.schedule[1]:
        return False
    state.schedule[1] = units + 1 + units // 3
    rows = state.rows[0]
    toolkit.learn_classes(
        state.row_intents[:rows], state.row_units[:rows], state.arms, state.classes, state.errors
    )
    toolkit.vote_weights(state.errors, state.arms, state.weights)
    return True


def _row(state: Any, context: int, intents: Any) -> int:
    row, new = row_of(state, context, intents)
    if new:
        _place_rows(state, row)
    return row


@seldom
def _place_rows(state: Any, first: Any) -> None:
    """Put the rows from `first` on into the cells of their context and class intents.

    From 0, that regroups the whole history under new classes, and forgets nothing.
    """
    if first == 0:
        state.cell_index[:] = 0
    intents = state.class_intents[: state.classes.max() + 1]
    for row in range(first, state.rows[0]):
        toolkit.class_intents(
            state.row_intents[row], state.classes, state.weights, state.tally, intents
        )
        cell, new = toolkit.find_row(
            state.cell_index, toolkit.row_key(state.row_context[row], intents)
        )
        state.row_cell[row] = cell
        if new:
            forget(state, cell)
        for arm in range(state.arms):
            sums = state.row_sums[row, arm]
            absorb(state, cell, arm, sums[0], sums[1], sums[2])


def _given_classes(given: Any, problem: Problem) -> Any:
    """Each actor's class. Until they are learned, each actor is a class."""
    actors = len(problem.intents)
    if given is None or given == "separate":
        return np.arange(actors)
    if isinstance(given, str) or any(isinstance(members, str) or not members for members in given):
        raise ScmsimError(f"classes= takes 'separate' or lists of names, not {given!r}.")
    places = [
        (position(name, problem), label) for label, members in enumerate(given) for name in members
    ]
    for actor, name in enumerate(problem.intents):
        if (times := sum(place == actor for place, _ in places)) != 1:
            raise ScmsimError(
                f"classes= must hold each actor once, but holds {name!r} {times} times."
            )
    return np.array([label for _, label in sorted(places)])
