"""Causal Thompson sampling (Bareinboim, Forney and Pearl 2015)."""

from typing import Any

from scmsim import ScmsimError, draw
from scmsim.bandit import Problem, Seen, best_allowed

from ._shared.observed import WeighedByRecords, rate
from .rdc import group_of


class CausalThompson(WeighedByRecords):
    """`RDCPlus` for two arms, which also shrinks the draw of the arm that looks worse.

    >>> from scmsim import Study
    >>> from scmsim.trial import Records
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> agent = CausalThompson(Records(bandit, observational=200))
    >>> regret = Study(bandit, {"a": agent}, 1000, 50).run().regret["a"].mean()
    >>> bool(regret < 5)
    True
    """

    def state(self, problem: Problem) -> dict[str, Any]:
        if problem.arms != 2:
            raise ScmsimError("CausalThompson needs two arms. Use RDCPlus or RDCStar.")
        return super().state(problem)

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        row = state.beliefs[group_of(state, seen.context, seen.intents)]
        z = seen.intents[state.actor]
        for arm in range(2):
            state.scores[arm] = draw.beta(rng, row[2 * arm], row[2 * arm + 1])
        if z >= 0:
            q1, q2 = rate(row[2 * (1 - z) :]), rate(state.observed[seen.context, z])
            state.scores[z if q1 > q2 else 1 - z] *= 1 - abs(q1 - q2)
        return best_allowed(state, rng), None
