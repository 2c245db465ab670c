"""kl-UCB (Garivier and Cappé 2011)."""

import math
from typing import Any

from scmsim import draw
from scmsim.bandit import Problem, StoredAs

from ._shared.moments import COUNT, SUM, WIDTH, units_in
from ._shared.rule import Rule, outcome_range, steps_on_sums, sums_state
from ._shared.settings import number

_NEARLY_ONE = 1 - 1e-15
# Kept beside an arm's sums: the entropy of its mean, and the count at which that was worked out.
_ENTROPY, _AS_OF = WIDTH, WIDTH + 1


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    """An arm's bound is worked out only if it reaches the best so far, which needs no logarithm."""
    row = state.beliefs[group]
    log_t = math.log(max(units_in(row), 1))
    level, top, log_top, log_rest = log_t + state.c * math.log(max(log_t, 1)), 0.0, 0.0, 0.0
    for arm in range(state.arms):
        sums, state.scores[arm] = row[arm], 0.0
        if not sums[COUNT]:
            top = state.scores[arm] = math.inf
        elif top <= 1:
            mean, allowed = min(sums[SUM] / (sums[COUNT] * state.reach), 1.0), level / sums[COUNT]
            if sums[_AS_OF] != sums[COUNT]:
                sums[_ENTROPY], sums[_AS_OF] = _entropy(mean), sums[COUNT]
            to_top = -sums[_ENTROPY] - mean * log_top - (1 - mean) * log_rest
            if mean >= top or to_top <= allowed + 1e-9:
                state.scores[arm] = upper_bound(mean, sums[_ENTROPY], allowed)
                top = max(top, state.scores[arm])
                log_top, log_rest = math.log(max(top, 1e-300)), math.log1p(-min(top, _NEARLY_ONE))
    return draw.argmax(rng, state.scores), None


def _entropy(p: float) -> float:
    return -p * math.log(p) - (1 - p) * math.log1p(-p) if 0 < p < 1 else 0.0


def upper_bound(mean: float, entropy: float, divergence: float) -> float:
    """The largest q whose Bernoulli divergence from `mean` is at most that.

    Newton's method on a convex function, from above the root, never overshoots it.
    """
    if mean >= _NEARLY_ONE or divergence <= 0:
        return mean
    near_one = 1 - math.exp(-(divergence + entropy) / (1 - mean))
    q = min(mean + math.sqrt(divergence / 2), near_one, _NEARLY_ONE)
    for _ in range(50):
        excess = -entropy - mean * math.log(q) - (1 - mean) * math.log(1 - q) - divergence
        step = excess * q * (1 - q) / (q - mean)
        q -= max(step, 0.0)
        if step < 1e-9 * (1 - q):
            break
    return q


class KLUCB(Rule):
    """Plays the largest q with n kl(mean, q) ≤ ln t + c ln ln t, for outcomes scaled to [0, 1].

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": KLUCB()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 50)
    True
    """

    _stored_as = StoredAs("KLUCB", version=1, settings=("c",))
    _steps = steps_on_sums(_pick)

    def __init__(self, c: float = 0.0, **settings: Any) -> None:
        super().__init__(**settings)
        self.c = number(c, "c")

    def _state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        settings = {"reach": outcome_range(self, problem), "c": self.c}
        return sums_state(problem, count, _AS_OF + 1, WIDTH) | settings
