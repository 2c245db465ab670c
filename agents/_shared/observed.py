"""What the agents that weigh their draws by observational records have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Prior, Problem
from scmsim.trial import Records

from ..rdc import group_of
from ..rdc_plus import RDCPlus
from .beliefs import observe


class WeighedByRecords(RDCPlus):
    """`state.observed[context, intent]` is the successes + 1 and failures + 1 of following it."""

    observed_start = True

    def __init__(
        self, records: Records, *, context: Sequence[str] | None = None, bins: int = 8
    ) -> None:
        super().__init__(records, context=context, bins=bins)

    def state(self, problem: Problem) -> dict[str, Any]:
        if not problem.binary:
            raise ScmsimError(f"{type(self).__name__} needs a binary outcome. Use RDCPlus.")
        observed = np.ones((problem.contexts, problem.arms, 2))
        return super().state(problem) | {"observed": observed, "seeded": self.observed_start}

    @staticmethod
    def start(state: Any, prior: Prior, rng: Any) -> None:
        for unit in range(len(prior.arm)):
            context, arm, outcome = prior.context[unit], prior.arm[unit], prior.outcome[unit]
            followed = prior.intents[unit, state.actor] == arm
            state.observed[context, arm, int(outcome == 0)] += followed
            if state.seeded or not followed:
                observe(
                    state, group_of(state, context, prior.intents[unit]), None, arm, outcome, None
                )


def rate(counts: Any) -> float:
    return float(counts[0] / (counts[0] + counts[1]))
