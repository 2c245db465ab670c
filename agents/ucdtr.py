"""UC-DTR (Zhang and Bareinboim 2019): optimism, within the causal bounds of confounded records."""

import math
from typing import Any

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Prior, Problem, Step, seldom
from scmsim.bandit.toolkit import Source

from ._shared.divergence import upper_bound
from ._shared.planning import (
    ARMS,
    CELL,
    FOLLOWED,
    LIKE,
    NEWS,
    PAIR,
    TOTAL,
    N,
    Planner,
    after,
    chance_of_plan,
    count,
    find_futures,
    induction,
    planned_arm,
    record_of,
)


class UCDTR(Planner):
    """Follows the regime whose value has the highest upper confidence bound.

    `records` are observational `Records`, which may be confounded. They only bound each transition
    and each mean, so each decision must then see all that the earlier ones saw and did.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import two_visits
    >>> from scmsim.trial import Records
    >>> bandit = two_visits.study().bandit
    >>> agents = {"with": UCDTR(Records(bandit, observational=5000)), "without": UCDTR()}
    >>> bool(Study(bandit, agents, 1000, 20).run().compare("with", "without")["high"] < 0)
    True
    """

    def __init__(self, records: Source | None = None, **settings: Any) -> None:
        if not isinstance(records, Source | None):
            raise ScmsimError(
                "records= takes Records(bandit, observational=n), or for your own patients "
                "Records.from_table(table, bandit)."
            )
        super().__init__(calibration=records, **settings)
        self.learns_classes = records is None

    def more_state(self, problem: Problem, shared: int, pairs: int, records: int) -> dict[str, Any]:
        bounds = [decision.bounds for decision in problem.decisions if decision.bounds]
        if len(bounds) < len(problem.decisions):
            raise ScmsimError("UCDTR needs a bounded outcome. Give the bandit bounds=(low, high).")
        if self.calibration and not all(
            d.outcomes and all(d.carried) for d in problem.decisions[:-1]
        ):
            raise ScmsimError(
                "the records' bounds hold only if each decision sees all that the earlier ones saw "
                "and did. Let them, or leave records= out. To be seen later, a natural value needs "
                "a variable of its own, such as an intent."
            )
        return {
            "ranges": np.ptp(bounds, axis=1).astype(float),
            # Beside each count: the least chance of an outcome, or the least shortfall of a reward.
            "least": np.zeros(records),
            "log_time": np.zeros(1),
            # All bounds hold together but for a chance of 1 / horizon.
            "level": math.log(records * problem.horizon),
        }

    @staticmethod
    def start(state: Any, prior: Prior, rng: Any) -> None:
        if len(prior.arm):
            _take_bounds(state, prior)

    @staticmethod
    def choose(state: Any, seen: Step, rng: Any) -> tuple[int, None]:  # type: ignore[override]
        if find_futures(state, seen):
            state.log_time[0] = math.log(2 + state.overall[len(state.outcomes) - 1, N])
            _plan(state)
        return planned_arm(state, seen, rng), None

    @staticmethod
    def propensity(state: Any, seen: Step, arm: int) -> float:  # type: ignore[override]
        return chance_of_plan(state, arm)


@seldom
def _take_bounds(state: Any, prior: Prior) -> None:
    """Corollary 2 of the paper, widened for the records' sampling error.

    A patient who was given another arm might have come to any history that this one leads to. So
    the least chance of an outcome is its count over the history's patients and all such others.
    """
    last, counts = len(state.outcomes) - 1, state.counts
    for patient in range(len(prior.arm)):
        contexts = prior.context[patient]
        for k in range(last + 1):
            later, reward = (contexts[k + 1], 0.0) if k < last else (-1, prior.outcome[patient])
            count(state, k, contexts[k], prior.arm[patient, k], later, reward)
    others = state.best
    for k in range(last + 1):
        row = state.layout[k]
        for context in range(state.layout[k + 1, CELL] - row[CELL]):
            possible = others[row[CELL] + context]
            for arm in range(row[ARMS]):
                possible += counts[record_of(state, k, context, arm) + N]
            for arm in range(row[ARMS]):
                at, pair = record_of(state, k, context, arm), row[PAIR] + context * row[ARMS] + arm
                for outcome in range(state.outcomes[k]):
                    own = at + FOLLOWED + outcome
                    state.least[own] = _least(counts[own], possible, state.level)
                    others[state.kept[pair] + state.news[row[NEWS] + outcome]] = (
                        possible - counts[at + N]
                    )
                if k == last:
                    lost = counts[at + N] - counts[at + TOTAL] / state.ranges[k]
                    state.least[at + TOTAL] = _least(lost, possible, state.level)
    counts[:] = 0
    state.overall[:, :-1] = 0


def _least(events: float, among: float, level: float) -> float:
    return 1 - upper_bound(1 - events / among, level / among) if events > 0 else 0.0


def _value(state: Any, decision: int, context: int, arm: int, pair: int) -> float:
    """The lower of two upper bounds: that of its own patients, and that of the records."""
    at, outcomes = record_of(state, decision, context, arm), state.outcomes[decision]
    n, span = state.counts[at + N], state.ranges[state.layout[decision, LIKE]]
    reward = span * (1 - state.least[at + TOTAL])
    if n:
        reward = min(reward, state.counts[at + TOTAL] / n + span * math.sqrt(state.log_time[0] / n))
    top, bottom, total, assured, free = -math.inf, math.inf, 0.0, 0.0, 1.0
    for outcome in range(outcomes):
        value, least = after(state, decision, pair, outcome), state.least[at + FOLLOWED + outcome]
        top, bottom = max(top, value), min(bottom, value)
        total += state.counts[at + FOLLOWED + outcome] * value
        assured, free = assured + least * value, free - least
    if not outcomes:
        return reward  # type: ignore[no-any-return]
    later = assured + free * top
    if n:  # Half the L1 radius of Weissman and others (2003).
        moved = math.sqrt((outcomes * math.log(2) + state.log_time[0]) / (2 * n))
        later = min(later, total / n + moved * (top - bottom))
    return reward + later  # type: ignore[no-any-return]


_plan = induction(_value)
