"""The rule of the simulation that Forney and Bareinboim released, which gave their figures."""

from typing import Any

import numpy as np

from scmsim import ScmsimError, draw
from scmsim.bandit import Agent, Prior, Problem, Seen, seldom
from scmsim.trial import toolkit

from ._beliefs import absorb, forget, new_beliefs, observe, pick
from ._history import new_history, record, row_of
from ._tolerance import classes_changed, new_tracker

VOTING_TEAMS = 7
MOST_CELLS = 2**16
_CLASSES, _TEAMS, _CELLS, _ERA = range(4)


class Committee(Agent):
    """HI-RDC by committee. It is here to replicate the paper: `HIRDC` has less regret.

    Each team takes one actor from every class, and keeps its counts by its own members' intents.
    Each proposes an arm for the classes' intents, and the seven most reliable teams vote.
    """

    check_bounds = False

    def __init__(self, *, tolerance: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.tolerance = toolkit.checked_tolerance(tolerance)

    def state(self, problem: Problem) -> dict[str, Any]:
        actors = len(problem.intents)
        # Teams × their cells is largest when every actor is a class.
        cells = problem.contexts * problem.arms**actors
        if not actors or cells > MOST_CELLS or not problem.binary or problem.missing_intents:
            raise ScmsimError(
                "Committee needs binary outcomes, actors who always answer, and at most "
                f"{MOST_CELLS:,} for contexts × arms^actors. Use HIRDC."
            )
        teams = int(3 ** (actors / 3)) + 1
        return {
            "contexts": problem.contexts,
            "classes": np.arange(actors),
            "weights": np.ones(actors),
            "class_intents": np.zeros(actors, np.int64),
            "tally": np.zeros((actors, problem.arms)),
            "sizes": np.zeros(4, np.int64),
            "members": np.zeros((teams, actors), np.int64),
            "reliability": np.zeros(teams),
            "ballots": np.zeros(problem.arms),
            **new_history(problem),
            **new_tracker(problem, self.tolerance),
            **new_beliefs(problem, cells),
        }

    @staticmethod
    @seldom
    def start(state: Any, prior: Prior, rng: Any) -> None:
        for unit in range(len(prior.arm)):
            _remember(state, prior.context[unit], prior.intents[unit], prior.arm[unit], prior.outcome[unit])
        _form_teams(state)

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, Any]:
        teams = state.sizes[_TEAMS]
        toolkit.class_intents(seen.intents, state.classes, state.weights, state.tally, state.class_intents)
        place = seen.context
        for label in range(state.sizes[_CLASSES]):
            place = place * state.arms + state.class_intents[label]
        proposals, rank = np.empty(teams, np.int64), np.empty(teams)
        for team in range(teams):
            proposals[team] = pick(state, team * state.sizes[_CELLS] + place, rng)
            rank[team] = state.reliability[team] + draw.uniform(rng) / 2  # The fraction breaks ties.
        state.ballots[:] = 0
        for team in range(teams):
            ahead = 0
            for other in range(teams):
                ahead += rank[other] > rank[team]
            state.ballots[proposals[team]] += ahead < VOTING_TEAMS
        return draw.argmax(rng, state.ballots), (state.sizes[_ERA], proposals)

    @staticmethod
    def learn(state: Any, seen: Seen, arm: int, memo: Any, outcome: float) -> None:
        era, proposals = memo
        for team in range(state.sizes[_TEAMS]):
            observe(state, _own_cell(state, team, seen.context, seen.intents), arm, outcome)
            if era == state.sizes[_ERA]:
                state.reliability[team] += (proposals[team] == arm) == (outcome == 1)
        if _remember(state, seen.context, seen.intents, arm, outcome):
            _form_teams(state)


def _remember(state: Any, context: int, intents: Any, arm: int, outcome: float) -> bool:
    record(state, row_of(state, context, intents)[0], arm, outcome)
    return classes_changed(state, intents)


def _own_cell(state: Any, team: int, context: int, intents: Any) -> int:
    place = context
    for label in range(state.sizes[_CLASSES]):
        place = place * state.arms + intents[state.members[team, label]]
    return int(team * state.sizes[_CELLS] + place)


@seldom
def _form_teams(state: Any) -> None:
    """New teams count the whole history, and start equally reliable."""
    count, teams = int(state.classes.max()) + 1, 1
    for label in range(count):
        earlier, teams = teams, 0
        for actor in range(len(state.classes)):
            if state.classes[actor] == label:
                for team in range(earlier):
                    for other in range(label):
                        state.members[teams, other] = state.members[team, other]
                    state.members[teams, label] = actor
                    teams += 1
    state.sizes[_CLASSES], state.sizes[_TEAMS] = count, teams
    state.sizes[_CELLS] = state.contexts * state.arms**count
    state.sizes[_ERA] += 1
    state.reliability[:] = 0
    for cell in range(teams * state.sizes[_CELLS]):
        forget(state, cell)
    for team in range(teams):
        for row in range(state.rows[0]):
            cell = _own_cell(state, team, state.row_context[row], state.row_intents[row])
            for arm in range(state.arms):
                sums = state.row_sums[row, arm]
                absorb(state, cell, arm, sums[0], sums[1], sums[2])
