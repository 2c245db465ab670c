"""An approximation to the finite-horizon Gittins index (Lattimore 2016)."""

import math
from typing import Any

import numpy as np

from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit import chance_as_best
from scmsim.bandit.toolkit.moments import COUNT, SUM, scatter, units_in, variance

# Chosen on the four worlds of benchmarks/policies.py. Without the last two, the best arm is given
# up for good after an unlucky start about five times as often.
_WIDER, _LEAST_SDS, _FOR_FEW = 1.15, 0.8, 0.2


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    row = state.beliefs[group]
    share = (units_in(row) + 1) / (max(state.overall[COUNT], units_in(row)) + 1)
    remaining = max(state.trials_left[0] * share, 1.0)
    state.trials_left[0] -= 1
    level, spread = _log(remaining), variance(state.overall)
    most = remaining / (level * math.sqrt(level))
    for arm in range(state.arms):
        n, total = row[arm, COUNT], row[arm, SUM]
        if state.is_binary:
            n, mean = n + 2, (total + 1) / (n + 2)
            sd, room = math.sqrt(mean * (1 - mean) / (n + 1)), 1 - mean
        elif n:
            mean, sd, room = total / n, math.sqrt(scatter(row[arm]) + spread) / n, math.sqrt(spread)
        else:
            state.scores[arm] = math.inf
            continue
        turns = remaining / n
        # With so few turns left the bonus is the least one, which spares two logarithms.
        beta = min(most, turns / math.sqrt(_log(turns))) / 4 if turns > 4 else 0.0
        sds = max(_WIDER * math.sqrt(2 * math.log(beta)) if beta > 1 else 0.0, _LEAST_SDS)
        state.scores[arm] = mean + sds * sd + _FOR_FEW * sds * sds * room / (n + 1)
    return best_allowed(state, rng), None


def _log(value: float) -> float:
    return math.log(value) if value > math.e else 1.0


class Gittins(Rule):
    """Plays the largest posterior mean plus a bonus that shrinks as the horizon draws near.

    A group expects the same share of the remaining trials as it has had so far. Its choices are
    not random, so its log cannot be used to evaluate other policies.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": Gittins()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 30)
    True
    """

    check_bounds = False
    pick = staticmethod(_pick)
    group_propensity = staticmethod(chance_as_best)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        own = {"is_binary": problem.binary, "trials_left": np.array([problem.horizon], float)}
        return super().state_for(problem, count) | own
