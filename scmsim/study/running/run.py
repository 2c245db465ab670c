"""Run jobs to their ends: resume from a folder, play what is missing, store it as it comes."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from scmsim.engine.threads import thread_count
from scmsim.errors import ScmsimError, require_known, warn, whole_number
from scmsim.progress import progress_bar
from scmsim.study.results import spread_of
from scmsim.study.running.job import Job
from scmsim.study.running.runners import on_executor, on_threads
from scmsim.study.storage.resuming import admit
from scmsim.study.storage.store import Store, opened

MOST_REPETITIONS = 10**7
MOST_RESULTS = 5 * 10**7
# Fewer give no trustworthy standard error.
_FEWEST_TO_JUDGE = 30


@dataclass
class Run:
    threads: int | None
    executor: Executor | None
    out: str | os.PathLike[str] | None
    stderr: float | Mapping[str, float] | None
    max_repetitions: int
    progress: bool

    def __post_init__(self) -> None:
        if self.executor is not None and not hasattr(self.executor, "shutdown"):
            raise ScmsimError("executor= takes a concurrent.futures.Executor.")
        if hasattr(self.executor, "get_executor"):  # A Dask client.
            self.executor = self.executor.get_executor(pure=False)  # type: ignore[union-attr]
        if self.executor is not None and self.threads is not None:
            raise ScmsimError("Give threads= or executor=, not both.")
        given = {} if self.stderr is None else self.stderr
        self._targets = dict(given) if isinstance(given, Mapping) else {"regret": given}
        for target in self._targets.values():
            if not (isinstance(target, numbers.Real) and 0 < float(target) < math.inf):
                raise ScmsimError(f"stderr is a target above 0, not {target!r}.")
        self.max_repetitions = whole_number(
            self.max_repetitions, "max_repetitions", _FEWEST_TO_JUDGE, MOST_REPETITIONS
        )
        self._threads = thread_count(self.threads)

    def finish(self, jobs: Sequence[Job]) -> None:
        """A job's own failure is left in its record."""
        # Threads that run Python only take turns, and slow one another down.
        if self.threads is None and any(job.game.holds_gil for job in jobs if job.game):
            self._threads = 1
        for record in (job.record for job in jobs if job.game):
            for name in self._targets:
                known = ["regret", "trials", *record.measures, *record.reasons]
                require_known(name, known, "target of stderr")
                record.repetitions = max(record.repetitions, _FEWEST_TO_JUDGE)
        self._check_memory(jobs)
        with ExitStack() as stack:
            store = None if self.out is None else stack.enter_context(opened(Path(self.out)))
            if store:
                admit(store, jobs, self._threads, self.progress)
            running = jobs
            while running:
                self._play(running, store)
                running = [job for job in running if self._wants_more(job)]
                self._check_memory(jobs)

    def _play(self, jobs: Sequence[Job], store: Store | None) -> None:
        if store:
            store.note([job.record for job in jobs])
        work = {job: parts for job in jobs if (parts := job.missing())}
        total = sum(job.record.horizon * sum(map(len, parts)) for job, parts in work.items())
        with progress_bar(total, self.progress) as advance:
            played = (
                on_threads(work, self._threads, advance)
                if self.executor is None
                else on_executor(work, self.executor, advance)
            )
            with closing(played):
                for job, group, part in played:
                    if isinstance(part, str):
                        job.record.error = job.record.error or part
                    elif not job.record.error:
                        job.take(group, part)
                    if job.game and (job.record.error or group.stop == work[job][-1].stop):
                        job.game.release()
        if store and any(job.record.error for job in work):
            store.note([job.record for job in jobs])

    def _wants_more(self, job: Job) -> bool:
        """The next size depends on the results alone, so a resumed run takes the same steps."""
        record = job.record
        if not self._targets or record.error:
            return False
        whole = job.whole()
        needs = {
            name: (spread_of(whole, name) / target) ** 2 for name, target in self._targets.items()
        }
        name = max(needs, key=needs.__getitem__)
        needed, what = needs[name], "" if name == "regret" else f" of {name!r}"
        if needed <= record.repetitions:
            return False
        if record.repetitions >= self.max_repetitions:
            record.notes = [
                *record.notes,
                f"The standard error{what}{record.where} is above {self._targets[name]:g} after "
                f"{record.repetitions:,} repetitions. It needs about {needed:,.0f}: raise "
                "max_repetitions.",
            ]
            warn(record.notes[-1])
            return False
        record.repetitions = math.ceil(
            min(1.1 * needed, 8 * record.repetitions, self.max_repetitions)
        )
        return True

    def _check_memory(self, jobs: Sequence[Job]) -> None:
        results = sum(job.record.repetitions * len(job.record.agents) for job in jobs)
        if results > MOST_RESULTS:
            raise ScmsimError(
                f"Cells × agents × repetitions is {results:,}, and at most {MOST_RESULTS:,} fit "
                "in memory. Use fewer, or run them in several folders."
            )
        if self.executor is None and hasattr(os, "sysconf"):
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            states = max((job.game.state_bytes for job in jobs if job.game), default=0)
            if states * (self._threads + 1) > memory:
                raise ScmsimError(
                    f"The agents' states take {states / 2**30:.1f} GB on each thread, and the "
                    f"machine has {memory / 2**30:.0f} GB of memory. Use fewer threads or agents."
                )
