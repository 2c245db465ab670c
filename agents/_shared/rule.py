"""How to explore, apart from what to condition on.

A rule keeps beliefs in numbered cells. Alone it has a cell for each context. `RDC` and `HIRDC` give
it a cell for each intent, or each set of class intents, as well.
"""

import copy
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Agent, Prior, Problem, Seen

from . import sums as _sums


class Steps(NamedTuple):
    """A rule's compiled parts. `pick` leaves a note for the unit's outcome.

    `tally` and `absorb` let a history be summed now and regrouped into other cells later.
    """

    pick: Callable[..., tuple[int, Any]]  # (state, cell, features, rng) -> arm, note
    observe: Callable[..., None]  # (state, cell, features, arm, outcome, note)
    tally: Callable[..., None]  # (state, sums, features, arm, outcome, note)
    absorb: Callable[..., None]  # (state, cell, arm, sums)
    reset: Callable[..., None]  # (state, cell, context, class intents)
    no_note: Any = None


def on_sums(
    pick: Callable[..., tuple[int, Any]],
    tally: Callable[..., None] = _sums.tally,
    merge: Callable[..., None] = _sums.merge,
    no_note: Any = None,
) -> Steps:
    """The steps of a rule whose `state.beliefs[cell, arm]` are the sums themselves."""

    def observe(state: Any, cell: int, features: Any, arm: int, outcome: float, note: Any) -> None:
        _sums.note_overall(state, outcome)
        tally(state, state.beliefs[cell, arm], features, arm, outcome, note)

    def absorb(state: Any, cell: int, arm: int, sums: Any) -> None:
        merge(state, state.beliefs[cell, arm], sums)

    return Steps(pick, observe, tally, absorb, _empty, no_note)


def _empty(state: Any, cell: int, context: int, intents: Any) -> None:
    state.beliefs[cell] = 0


def sums_state(problem: Problem, cells: int, width: int = _sums.WIDTH) -> dict[str, Any]:
    """The state that `on_sums` needs. `width` is the number of sums that `tally` keeps."""
    blank = np.zeros((problem.arms, width))
    beliefs = np.broadcast_to(blank, (cells, *blank.shape))
    return {**_sums.new_overall(problem), "width": width, "blank": blank, "beliefs": beliefs}


@cache
def in_cells(steps: Steps, cell_of: Callable[..., int]) -> tuple[Any, Any, Any]:
    """An agent's start, choose and learn. `cell_of(state, context, intents)` never changes."""
    pick, observe, no_note = steps.pick, steps.observe, steps.no_note

    def start(state: Any, prior: Prior, rng: Any) -> None:
        for unit in range(len(prior.arm)):
            cell = cell_of(state, prior.context[unit], prior.intents[unit])
            observe(
                state, cell, prior.features[unit], prior.arm[unit], prior.outcome[unit], no_note
            )

    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, Any]:
        return pick(state, cell_of(state, seen.context, seen.intents), seen.features, rng)

    def learn(state: Any, seen: Seen, arm: int, note: Any, outcome: float) -> None:
        observe(
            state, cell_of(state, seen.context, seen.intents), seen.features, arm, outcome, note
        )

    return start, choose, learn


def _context(state: Any, context: int, intents: Any) -> int:
    return context


class Rule(Agent):
    check_bounds = False
    _steps: ClassVar[Steps]

    def __init_subclass__(cls) -> None:
        if "_steps" in vars(cls):
            functions = map(staticmethod, in_cells(cls._steps, _context))
            cls.start, cls.choose, cls.learn = functions  # type: ignore[method-assign]

    def state(self, problem: Problem) -> dict[str, Any]:
        return self._cells(problem, problem.contexts)

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        cells = np.arange(problem.contexts)
        return {"posteriors": self._posteriors(state, problem, cells, cells, {})}

    def estimates(self, state: Any, problem: Problem, seen: Seen) -> dict[str, Any]:
        return self._estimates(state, problem, state.beliefs[seen.context], seen.features)

    def _cells(self, problem: Problem, count: int) -> dict[str, Any]:
        """The state for so many cells."""
        raise NotImplementedError

    def _summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        """Arrays of [row, arm], from these rows of `state.beliefs`."""
        return _sums.summary(rows, state.overall[_sums.ORIGIN], problem.binary)

    def _estimates(self, state: Any, problem: Problem, row: Any, features: Any) -> dict[str, Any]:
        return {name: part[0] for name, part in self._summary(state, problem, row[None]).items()}

    def _posteriors(
        self, state: Any, problem: Problem, cells: Any, contexts: Any, intents: Mapping[str, Any]
    ) -> dict[str, Any]:
        found = self._summary(state, problem, state.beliefs[cells])
        keys = {"context": contexts} | {f"intent of {name}": arm for name, arm in intents.items()}
        columns = {name: np.repeat(values, problem.arms) for name, values in keys.items()}
        columns["arm"] = np.tile(np.arange(problem.arms), len(cells))
        return columns | {name: found[name].ravel() for name in ("n", "mean", "sd")}


def checked_rule(explore: Any, settings: dict[str, Any]) -> Rule:
    """The rule that an agent is given. Its number of bins becomes the default in `settings`."""
    if not isinstance(explore, Rule) or explore.sees_state:
        raise ScmsimError(f"explore= takes a rule such as Thompson() or KLUCB(), not {explore!r}.")
    if explore.context is not None or explore.calibration is not None:
        raise ScmsimError("Give context= and calibration= to the agent, and not to its explore=.")
    settings.setdefault("bins", explore.bins)
    return explore


def serving(rule: Rule, agent: Agent) -> Rule:
    served = copy.copy(rule)
    served.context = agent.context
    return served


def outcome_range(rule: Rule, problem: Problem) -> float:
    if not problem.binary and problem.bounds is None:
        raise ScmsimError(
            f"{type(rule).__name__} needs an outcome with a least and a greatest value. State "
            "them with bounds=(low, high) beside the outcome, or use Thompson or GaussianThompson."
        )
    low, high = problem.bounds or (0.0, 1.0)
    return high - low
