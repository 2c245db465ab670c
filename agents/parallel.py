"""Algorithm 1 of Lattimore, Lattimore and Reid 2016, for independent binary causes."""

from typing import Any

import numpy as np

from scmsim import ScmsimError, draw
from scmsim.bandit import Agent, Prior, Problem, Seen, seldom
from scmsim.bandit.toolkit import any_allowed

_TRIALS, _RARE_ARMS = range(2)
_WATCHED, _TRIED = range(2)


class Parallel(Agent):
    """Watches for half of the trials, and then tries the arms that it seldom saw happen.

    The arms are do() and settings of one observed coin each. It seeks a small simple regret, and
    its cumulative regret is large.

    >>> from scmsim.scenarios import parallel_bandit
    >>> study = parallel_bandit.study(rare=2, coins=10)
    >>> isinstance(study.agents["Parallel"], Parallel)
    True
    >>> bool(study.run().simple_regret["Parallel"].mean() < 0.01)
    True
    """

    check_bounds = False

    def __init__(self) -> None:
        super().__init__(context=())

    def state(self, problem: Problem) -> dict[str, Any]:
        settings = [next(iter(arm.items()), (None, 0)) for arm in problem.interventions]
        values = dict(zip(problem.observes, problem.observed_values, strict=True))
        is_plain = (
            all(len(arm) <= 1 for arm in problem.interventions) and {} in problem.interventions
        )
        if not is_plain or not all(
            name is None or {value, *(values.get(name) or [2])} <= {0, 1}
            for name, value in settings
        ):
            raise ScmsimError(
                "Parallel needs a list of 0/1 treatments that are all in observes=, the arm {}, "
                "and other arms that each set one of them."
            )
        return {
            "half": problem.horizon // 2,
            "watching": problem.interventions.index({}),
            "coin": np.array([-1 if n is None else problem.observes.index(n) for n, _ in settings]),
            "side": np.array([value for _, value in settings], float),
            "counts": np.zeros((2, problem.arms)),
            "sums": np.zeros((2, problem.arms)),
            "rare": np.zeros(problem.arms, np.int64),
            "progress": np.zeros(2, np.int64),
            "tie_break": np.zeros(problem.arms),
        }

    @staticmethod
    def start(state: Any, prior: Prior, rng: Any) -> None:
        for arm in range(len(state.tie_break)):
            state.tie_break[arm] = draw.uniform(rng)

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        trial, arm = state.progress[_TRIALS], state.watching
        state.progress[_TRIALS] += 1
        if trial == state.half:
            _list_rare_arms(state)
        if state.progress[_RARE_ARMS]:
            arm = state.rare[(trial - state.half) % state.progress[_RARE_ARMS]]
        return arm if state.allowed_arms[arm] else any_allowed(state, rng), None

    @staticmethod
    def learn_after(state: Any, seen: Seen, arm: int, outcome: float, after: Any) -> None:
        if arm != state.watching:
            state.counts[_TRIED, arm] += 1
            state.sums[_TRIED, arm] += outcome
            return
        for other in range(len(state.coin)):
            happened = other == arm or after[state.coin[other]] == state.side[other]
            state.counts[_WATCHED, other] += happened
            state.sums[_WATCHED, other] += happened * outcome

    def recommend(self, state: Any, problem: Problem) -> int:
        """An arm that was tried is estimated from those trials alone."""
        own = 1 * (state.counts[_TRIED] > 0), np.arange(problem.arms)
        counts = state.counts[own]
        means = np.where(counts > 0, state.sums[own] / counts.clip(1), -np.inf)
        return int(np.lexsort((state.tie_break, means))[-1])


@seldom
def _list_rare_arms(state: Any) -> None:
    """Those seen with a chance of at most 1 / m, where at most m arms have one below that."""
    watched, m = state.counts[_WATCHED], 1
    total, below = max(watched[state.watching], 1), len(watched)
    while below > m or m < 2:
        m, below = m + 1, 0
        for count in watched:
            below += count * m < total
    for arm in range(len(watched)):
        if watched[arm] * m <= total and arm != state.watching:
            state.rare[state.progress[_RARE_ARMS]] = arm
            state.progress[_RARE_ARMS] += 1
