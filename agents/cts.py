"""Causal Thompson sampling on the outcome's parents (Lu, Meisami, Tewari and Yan 2020)."""

from typing import Any

from scmsim import draw
from scmsim.bandit import Seen
from scmsim.bandit.toolkit import moments
from scmsim.bandit.toolkit.moments import COUNT, SUM

from ._shared.parents import OnParents, best_on_average


class CTS(OnParents):
    """Draws a mean for each value z of the observed variables, and weighs them by P(z | arm).

    >>> from scmsim import SCM, Bandit, Bernoulli, Study
    >>> world = SCM({"X": Bernoulli(0.5), "Z": Bernoulli(lambda X: 0.1 + 0.8 * X),
    ...              "Y": Bernoulli(lambda Z: 0.3 + 0.4 * Z)})
    >>> bandit = Bandit(world, treatment="X", outcome="Y", observes=["Z"])
    >>> bool(Study(bandit, {"a": CTS()}, 1000, 50).run().regret["a"].mean() < 6)
    True
    """

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        spread, overall = moments.variance(state.overall), state.overall
        for z in range(len(state.worth)):
            sums = state.sums[seen.context, z]
            n, total = sums[COUNT], sums[SUM]
            if state.binary:
                state.worth[z] = draw.beta(rng, 1 + total, 1 + n - total)
            elif n:
                state.worth[z] = moments.draw_mean(rng, n, total, moments.scatter(sums) + spread)
            else:  # A value not yet seen is drawn about the mean of all outcomes.
                centre = overall[SUM] / max(overall[COUNT], 1)
                state.worth[z] = centre + moments.student_draw(rng, spread or 1.0, 1.0)
        return best_on_average(state, seen.context, rng), None
