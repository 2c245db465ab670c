"""Causal UCB on the outcome's parents (Lu, Meisami, Tewari and Yan 2020)."""

import math
from typing import Any

from scmsim.bandit import Problem, Seen
from scmsim.bandit.toolkit.moments import COUNT, SUM, units_in

from ._shared.exploring import outcome_range
from ._shared.parents import OnParents, best_on_average


class CUCB(OnParents):
    """As `CTS`, with UCB1's bound for each value z in place of a draw.

    >>> from scmsim import SCM, Bandit, Bernoulli, Study
    >>> world = SCM({"X": Bernoulli(0.5), "Z": Bernoulli(lambda X: 0.1 + 0.8 * X),
    ...              "Y": Bernoulli(lambda Z: 0.3 + 0.4 * Z)})
    >>> bandit = Bandit(world, treatment="X", outcome="Y", observes=["Z"])
    >>> bool(Study(bandit, {"a": CUCB()}, 1000, 50).run().regret["a"].mean() < 30)
    True
    """

    def state(self, problem: Problem) -> dict[str, Any]:
        return super().state(problem) | {"reach": outcome_range(self, problem)}

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        row = state.sums[seen.context]
        level = 2 * math.log(max(units_in(row), 1))
        for z in range(len(row)):
            # A value not yet seen counts as one best outcome, so that its bound is finite.
            n, total = (row[z, COUNT], row[z, SUM]) if row[z, COUNT] else (1.0, state.reach)
            state.worth[z] = total / n + state.reach * math.sqrt(level / n)
        return best_on_average(state, seen.context, rng), None
