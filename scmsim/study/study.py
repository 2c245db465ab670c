"""A regret study: agents, a bandit, and many repetitions."""

import threading
from collections.abc import Mapping
from contextlib import closing

import numpy as np

from scmsim.bandit import Agent, Bandit
from scmsim.bandit.arena import Arena
from scmsim.engine.noise import checked_seed
from scmsim.engine.threads import in_order, thread_count
from scmsim.errors import ScmsimError, whole_number
from scmsim.io.progress import progress_bar
from scmsim.model.domain import Array
from scmsim.study.moments import Moments
from scmsim.study.results import Results

MOST_TRIALS = 10**10
MOST_REPETITIONS = 10**7
CHECKPOINTS = 200
# Groups depend on the horizon alone, so sums add up in one order whatever the agents or threads.
_TRIALS_A_GROUP = 2**18
_LARGEST_GROUP = 256


class Study:
    """`repetitions` runs of `horizon` trials for each agent. All agents meet the same units."""

    def __init__(
        self,
        bandit: Bandit,
        agents: Mapping[str, Agent],
        horizon: int = 10_000,
        repetitions: int = 1000,
        seed: int | None = 0,
    ) -> None:
        if not isinstance(bandit, Bandit):
            raise ScmsimError(f"A study needs a Bandit, not a {type(bandit).__name__}.")
        if (
            not isinstance(agents, Mapping)
            or not agents
            or not all(isinstance(n, str) for n in agents)
        ):
            raise ScmsimError("A study needs named agents, such as {'ts': Thompson()}.")
        self.bandit, self.agents = bandit, dict(agents)
        self.horizon = whole_number(horizon, "horizon", most=MOST_TRIALS)
        self.repetitions = whole_number(repetitions, "repetitions", most=MOST_REPETITIONS)
        self.seed = checked_seed(seed)

    def run(self, threads: int | None = None, *, progress: bool = True) -> Results:
        """Run on `threads` threads, by default one a core. Their number changes no result."""
        threads = thread_count(threads)
        marks = min(CHECKPOINTS, self.horizon)
        checkpoints = np.arange(1, marks + 1) * self.horizon // marks
        size = max(1, min(_LARGEST_GROUP, _TRIALS_A_GROUP // self.horizon))
        arena = Arena(self.bandit, self.agents, checkpoints, min(size, self.repetitions))
        everything = range(self.repetitions)
        groups = (everything[start : start + size] for start in everything[::size])
        finals, curves = [], Moments()
        with progress_bar(self.horizon * self.repetitions, progress) as advance:

            def run_group(group: range, stop: threading.Event) -> tuple[Array, Moments]:
                totals, series = arena.run(self.seed, group, stop, advance)
                series[:, :, 1] = np.diff(series[:, :, 1], prepend=0) / np.diff(
                    checkpoints, prepend=0
                )
                return totals, Moments.of(series, axis=1)

            arena.compile()
            with closing(in_order(run_group, groups, threads)) as done:
                for totals, moments in done:
                    finals.append(totals)
                    curves = curves.merged(moments)
        return Results(
            list(self.agents),
            np.concatenate(finals, axis=1),
            checkpoints,
            curves,
            self.bandit._notes,
        )
