"""HI-RDC that starts from a whole trial, as Forney and Bareinboim describe but never evaluate."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Agent, Prior, Problem, Seen, seldom
from scmsim.bandit.toolkit import moments
from scmsim.trial import HIRCT

from ._shared import grouping, trial, trust
from ._shared.grouping import row_placement
from ._shared.history import prior_unit, row_of
from ._shared.settings import named_classes, number

QUESTIONS = 20
PRIOR_TRUST = 0.9
# A new class splits the trial's groups, and each part probably differs from the whole.
DOUBT_WITH_A_NEW_CLASS = 0.8
# The insurance at which a small drift is as likely as an outright change. With none, no drift is.
_HALF_INSURED = 0.005


def _fill(state: Any, row: Any, context: int, votes: Any) -> None:
    trust.empty(state, row)
    trial.add_alike(state, context, votes, row[:, trust.TRIAL :])


def _open_group(state: Any, group: int, context: int, votes: Any) -> None:
    _fill(state, state.beliefs[group], context, votes)


_placed_row, _regroup = row_placement(_open_group, trust.absorb)


@seldom
def _weigh_anew(state: Any) -> None:
    finer = trial.match_classes(state)
    state.credence[trust.DOUBT] = max(state.insurance, finer * DOUBT_WITH_A_NEW_CLASS)
    state.credence[trust.LOG_ODDS] = math.log(PRIOR_TRUST / (1 - PRIOR_TRUST))
    _regroup(state)


class Transfer(Agent):
    """Matches its actors to a trial's classes by a questionnaire, and starts from the whole trial.

    `design` is an `HIRCT` or a calibration set of one; a `Recommender` brings a real trial.
    It lets go of the trial where outcomes contradict it. `insurance` is the prior chance that any
    one arm of any one group has changed, which makes it look at arms that the trial ruled out.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> regret = Study(bandit, {"a": Transfer(HIRCT(bandit, 5000))}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 10)
    True
    """

    check_bounds = False
    sees_trial = True

    def __init__(
        self,
        design: Any = None,
        *,
        insurance: float = 0.03,
        context: Sequence[str] | None = None,
        bins: int = 8,
    ) -> None:
        if isinstance(design, HIRCT):
            actors, size = design.bandit.intents, min(QUESTIONS, design.n)
            design = design.calibration(size, selection="heuristic" if actors else "random")
        super().__init__(context=context, bins=bins, calibration=design)
        if insurance is True:
            raise ScmsimError("insurance is a chance, such as the default 0.03. 0 turns it off.")
        self.insurance = number(insurance, "insurance", 1)

    def state(self, problem: Problem) -> dict[str, Any]:
        if not problem.trial_size:
            raise ScmsimError(
                "Transfer needs a trial. In a study that is Transfer(HIRCT(bandit, n)), and on "
                "real data Recommender.from_trial(Transfer(), analysis)."
            )
        actors = len(problem.intents)
        drifting = self.insurance / (self.insurance + _HALF_INSURED)
        state = grouping.new_grouping(problem, np.arange(actors), trust.Trust())
        state |= grouping.new_schedule(actors)
        return (
            state | trial.new_trial(problem) | {"insurance": self.insurance, "drifting": drifting}
        )

    @staticmethod
    @seldom
    def start(state: Any, prior: Prior, rng: Any) -> None:
        """The questionnaire's outcomes are in the trial already, so only its intents count here."""
        trial.take_in(state, prior)
        for unit in range(len(prior.arm)):
            state.row_units[row_of(state, prior_unit(prior, unit))[0]] += 1
        grouping.refit(state, min(len(prior.arm), QUESTIONS))
        _weigh_anew(state)

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, int]:
        row = _placed_row(state, seen)
        return trust.pick(state, state.row_group[row], rng), row

    @staticmethod
    def learn(state: Any, seen: Seen, arm: int, row: int, outcome: float) -> None:
        trust.observe(state, state.row_group[row], arm, outcome)
        moments.add(state, state.row_sums[row, arm], outcome)
        state.row_units[row] += 1
        if grouping.refit_if_due(state, seen.intents):
            _weigh_anew(state)

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        """Also the chance that the trial applies, and which of its classes each actor matches."""
        matches = {
            actor: None if state.matches[label] == trial.NONE else int(state.matches[label]) + 1
            for label, members in named_classes(state.classes, problem).items()
            for actor in members
        }
        found = grouping.grouped_beliefs(state, problem, trust.Trust())
        return found | {"trust": trust.trust(state), "matches": matches}

    def estimates(self, state: Any, problem: Problem, seen: Seen) -> dict[str, Any]:
        votes = grouping.votes_of(state, seen.intents)
        row = grouping.beliefs_at(state, seen.context, votes)
        if row is state.blank:
            row = row.copy()
            _fill(state, row, seen.context, votes)
        return trust.Trust().group_estimates(state, problem, row, seen.features)
