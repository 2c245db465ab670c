"""The rule of the simulation that Forney and Bareinboim released, which gave their figures."""

from typing import Any

import numpy as np

from scmsim import ScmsimError, draw
from scmsim.bandit import Agent, Prior, Problem, Seen, seldom
from scmsim.bandit.toolkit import moments
from scmsim.trial import toolkit

from ._shared.beliefs import absorb, new_beliefs, observe, pick, reset
from ._shared.history import new_history, prior_unit, row_of
from ._shared.settings import named_classes

VOTING_TEAMS = 7
MOST_GROUPS = 2**16
_CLASSES, _TEAMS, _GROUPS = range(3)


class Committee(Agent):
    """HI-RDC by committee. It is here to replicate the paper: `HIRDC` has less regret.

    Each team takes one actor from every class, and keeps its counts by its own members' intents.
    Each proposes an arm for the classes' intents, and the seven most reliable teams vote.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> regret = Study(bandit, {"a": Committee()}, 1000, 50).run().regret["a"].mean()
    >>> bool(regret < 30)
    True
    """

    check_bounds = False

    def __init__(self, *, tolerance: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.tolerance = tolerance

    def state(self, problem: Problem) -> dict[str, Any]:
        actors = len(problem.intents)
        # Teams × their groups is largest when every actor is a class.
        groups = problem.contexts * problem.arms**actors
        if not actors or groups > MOST_GROUPS or not problem.binary or problem.missing_intents:
            raise ScmsimError(
                "Committee needs binary outcomes, actors who always answer, and at most "
                f"{MOST_GROUPS:,} for contexts × arms^actors. Use HIRDC."
            )
        own = {
            "contexts": problem.contexts,
            "weights": np.ones(actors),
            "class_intents": np.zeros(actors, np.int64),
            "class_order": np.zeros(actors, np.int64),
            "tally": np.zeros((actors, problem.arms)),
            "sizes": np.zeros(3, np.int64),
            # A team is the set of its actors, as bits. Classes of three make the most teams.
            "teams": np.zeros(int(3 ** (actors / 3)) + 1, np.int64),
            "reliability": np.zeros(2**actors),
            "ballots": np.zeros(problem.arms),
        }
        tracker = toolkit.new_tracker(actors, problem.arms, self.tolerance)
        return new_beliefs(problem, groups) | new_history(problem, moments.WIDTH) | tracker | own

    @staticmethod
    @seldom
    def start(state: Any, prior: Prior, rng: Any) -> None:
        for unit in range(len(prior.arm)):
            _remember(state, prior_unit(prior, unit), prior.arm[unit], prior.outcome[unit])
        _form_teams(state)

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, Any]:
        votes, teams = state.class_intents, state.teams[: state.sizes[_TEAMS]].copy()
        toolkit.class_intents(seen.intents, state.classes, state.weights, state.tally, votes)
        place = seen.context
        for label in state.class_order[: state.sizes[_CLASSES]]:
            place = place * state.arms + votes[label]
        proposals, rank = np.empty_like(teams), np.empty(len(teams))
        for team in range(len(teams)):
            proposals[team] = pick(state, team * state.sizes[_GROUPS] + place, None, rng)[0]
            # As released, equally reliable teams rank by the number of the arm that they propose.
            standing = state.reliability[teams[team]] * state.arms + proposals[team]
            rank[team] = standing * len(teams) + team
        state.ballots[:] = 0
        for team in range(len(teams)):
            ahead = 0
            for other in range(len(teams)):
                ahead += rank[other] > rank[team]
            state.ballots[proposals[team]] += ahead < VOTING_TEAMS
        return draw.argmax(rng, state.ballots), (teams, proposals)

    @staticmethod
    def learn(state: Any, seen: Seen, arm: int, memo: Any, outcome: float) -> None:
        teams, proposals = memo
        for team in range(len(teams)):
            state.reliability[teams[team]] += (proposals[team] == arm) == (outcome == 1)
        for team in range(state.sizes[_TEAMS]):
            group = _own_group(state, team, seen.context, seen.intents)
            observe(state, group, None, arm, outcome, None)
        if _remember(state, seen, arm, outcome):
            _form_teams(state)

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        return {"classes": list(named_classes(state.classes, problem).values())}


def _remember(state: Any, seen: Seen, arm: int, outcome: float) -> bool:
    row = row_of(state, seen)[0]
    moments.add(state, state.row_sums[row, arm], outcome)
    return toolkit.classes_changed(state, seen.intents)


def _own_group(state: Any, team: int, context: int, intents: Any) -> int:
    place = context
    for actor in range(len(intents)):
        if state.teams[team] >> actor & 1:
            place = place * state.arms + intents[actor]
    return int(team * state.sizes[_GROUPS] + place)


@seldom
def _form_teams(state: Any) -> None:
    """Teams count the whole history. One that was formed before keeps its reliability."""
    members = np.zeros(len(state.classes), np.int64)
    for label in state.classes:
        members[label] += 1
    # The released code looks a group up with lone actors' classes last, yet counts by actor order.
    # So it reads the wrong group while an actor is still alone. The published figures include that.
    count = 0
    for alone in (False, True):
        for label in range(len(members)):
            if members[label] and (members[label] == 1) == alone:
                state.class_order[count] = label
                count += 1
    state.teams[0], teams = 0, 1
    for label in range(count):
        earlier, teams = state.teams[:teams].copy(), 0
        for actor in range(len(state.classes)):
            for team in earlier[: len(earlier) * (state.classes[actor] == label)]:
                state.teams[teams] = team | 1 << actor
                teams += 1
    state.sizes[_CLASSES], state.sizes[_TEAMS] = count, teams
    state.sizes[_GROUPS] = state.contexts * state.arms**count
    for group in range(teams * state.sizes[_GROUPS]):
        reset(state, group, 0, None)
    for team in range(teams):
        for row in range(state.rows[0]):
            group = _own_group(state, team, state.row_context[row], state.row_intents[row])
            for arm in range(state.arms):
                absorb(state, group, arm, state.row_sums[row, arm])
