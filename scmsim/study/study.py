"""A regret study: agents, a bandit, and many repetitions."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

from scmsim.bandit import Agent, Bandit, nodes_of
from scmsim.bandit.checks import named_agents
from scmsim.engine.noise import checked_seed
from scmsim.errors import ScmsimError, require_known, whole_number
from scmsim.play.arena import Arena
from scmsim.study.identity import identity_of, versions
from scmsim.study.job import Job
from scmsim.study.record import Record, plain
from scmsim.study.results import Results
from scmsim.study.run import MOST_REPETITIONS, Run
from scmsim.study.trace import Trace, traced

MOST_TRIALS = 10**10
MOST_PENDING = 10**7
SIZES = ("horizon", "repetitions", "seed", "delay", "batch")


class Study:
    """`repetitions` runs of `horizon` trials for each agent. All agents meet the same units.

    An outcome is known once `delay` more units have had their arms, and agents learn what is known
    after every `batch` units.

    >>> from scmsim.agents import RDC, Thompson
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> results = Study(bandit, {"ts": Thompson(), "rdc": RDC()}, 1000, repetitions=50).run()
    >>> results.summary()["regret"].idxmin()
    'rdc'
    """

    def __init__(
        self,
        bandit: Bandit,
        agents: Mapping[str, Agent],
        horizon: int = 10_000,
        repetitions: int = 1000,
        seed: int | None = 0,
        *,
        delay: int = 0,
        batch: int = 1,
    ) -> None:
        if not isinstance(bandit, Bandit):
            raise ScmsimError(f"A study needs a Bandit, not a {type(bandit).__name__}.")
        self.bandit, self.agents = bandit, named_agents(agents)
        self.horizon = whole_number(horizon, "horizon", most=MOST_TRIALS)
        self.repetitions = whole_number(repetitions, "repetitions", most=MOST_REPETITIONS)
        self.seed = checked_seed(seed)
        self.delay = whole_number(delay, "delay", 0, MOST_PENDING)
        self.batch = whole_number(batch, "batch", 1, MOST_PENDING)
        self._unseeded = seed is None
        self._settings: Mapping[str, Any] = {}

    def run(
        self,
        threads: int | None = None,
        executor: Executor | None = None,
        out: str | os.PathLike[str] | None = None,
        *,
        stderr: float | None = None,
        max_repetitions: int = 10**6,
        progress: bool = True,
    ) -> Results:
        """Run on `threads`, by default one a core, or on an `executor`. Neither changes a result.

        `out` is a folder to store into and resume from. With `stderr`, repetitions are added until
        each agent's regret has at most that standard error.
        """
        run = Run(threads, executor, out, stderr, max_repetitions, progress)
        job = self._job({}, fingerprinted=out is not None)
        run.finish([job])
        if job.record.error:
            raise ScmsimError(job.record.error)
        return Results(job.record, job.whole())

    def trace(self, repetition: int, agent: str | None = None) -> Trace:
        """One repetition of one agent, trial by trial, exactly as `run` plays it.

        >>> from scmsim.scenarios import greedy_casino
        >>> greedy_casino.study().trace(7, "Thompson").trials.columns.tolist()
        ['D', 'B', 'intent', 'X', 'Y', 'optimal', 'regret']
        """
        name = next(iter(self.agents)) if agent is None and len(self.agents) == 1 else agent
        require_known(name, self.agents, "agent")
        number = whole_number(repetition, "repetition", 0, MOST_REPETITIONS - 1)
        return traced(self.bandit, str(name), self.agents[str(name)], self._record({}), number)

    def _record(self, parameters: Mapping[str, Any]) -> Record:
        graph, nodes = self.bandit.world.graph, nodes_of(self.bandit)
        return Record(
            plain(parameters),
            plain(self._settings),
            **{name: getattr(self, name) for name in SIZES},
            agents=list(self.agents),
            notes=nodes.notes,
            yardstick=nodes.yardstick,
            yardstick_error=nodes.means.error + nodes.scores.error,
            parents={name: list(graph.pred[name]) for name in graph},
            latent=[name for name, latent in graph.nodes(data="latent") if latent],
        )

    def _job(self, parameters: Mapping[str, Any], fingerprinted: bool) -> Job:
        record = self._record(parameters)
        arena = Arena(
            self.bandit, self.agents, record.checkpoints, record.group_size, self.delay, self.batch
        )
        if not fingerprinted:
            return Job(record, arena)
        record.fingerprint, tied_to_release = identity_of(self.bandit, self.agents, arena.players)
        record.versions = versions()
        return Job(record, arena, tied_to_release)
