"""Play the missing groups of some jobs, on threads or on an executor. Both yield them in order."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import closing

from scmsim.compiler.intrinsics import IN_PYTHON
from scmsim.engine.threads import in_order
from scmsim.errors import ScmsimError, error_text
from scmsim.study.part import Part
from scmsim.study.record import in_runs
from scmsim.study.running import shipping
from scmsim.study.running.job import Job
from scmsim.study.storage.identity import versions

#: A job, a group of its repetitions, and their results or what went wrong.
Played = tuple[Job, range, Part | str]
Work = Mapping[Job, list[range]]

# A task should outlast its own delivery, yet a large cluster needs many.
_STEPS_A_TASK, _ENOUGH_TASKS, _IN_FLIGHT = 2**25, 96, 512
# Someone who is debugging wants the agent's own exception, with its frames.
_RECORDED = ScmsimError if IN_PYTHON else Exception


def on_threads(
    work: Work, threads: int, advance: Callable[[int], None]
) -> Generator[Played, None, None]:
    def tasks() -> Iterator[tuple[Job, list[range]]]:
        for job, parts in work.items():
            assert job.game
            count = sum(map(len, parts))
            try:
                job.game.compile(count, threads)
            except _RECORDED as problem:
                job.record.error = error_text(problem)
            width = min(job.game.width, max(count // threads, 1) if len(work) == 1 else count)
            for groups in in_runs(job.groups(parts), width):
                if not job.record.error:
                    yield job, groups

    def play(task: tuple[Job, list[range]], stop: threading.Event) -> list[Played]:
        job, groups = task
        try:
            assert job.game
            parts = job.game.all_played(job.record.seed, groups, stop, advance)
        except _RECORDED as problem:
            parts = [error_text(problem)] * len(groups)
        return [(job, group, part) for group, part in zip(groups, parts, strict=True)]

    with closing(in_order(play, tasks(), threads)) as done:
        for played in done:
            yield from played


def on_executor(
    work: Work, executor: Executor, advance: Callable[[int], None]
) -> Generator[Played, None, None]:
    waiting: deque[tuple[Job, list[range], Future[list[Part] | str]]] = deque()

    def oldest() -> Iterator[Played]:
        job, groups, future = waiting[0]
        answer = future.result()
        waiting.popleft()
        advance(job.record.horizon * sum(map(len, groups)))
        for i, group in enumerate(groups):
            yield job, group, answer if isinstance(answer, str) else answer[i]

    try:
        for job, game, groups in _tasks(work):
            future = executor.submit(shipping.play, versions(), game, job.record.seed, groups)
            waiting.append((job, groups, future))
            while waiting and (len(waiting) >= _IN_FLIGHT or waiting[0][2].done()):
                yield from oldest()
        while waiting:
            yield from oldest()
    except ScmsimError:
        raise
    except Exception as problem:
        raise ScmsimError(
            f"The executor failed ({error_text(problem)}). Check that its workers are "
            "alive and have scmsim. With out=, the same run goes on from where this one stopped."
        ) from problem
    finally:
        for _, _, future in waiting:
            future.cancel()


def _tasks(work: Work) -> Iterator[tuple[Job, bytes, list[range]]]:
    steps = {job: job.record.horizon * len(job.record.agents) for job in work}
    total = sum(steps[job] * sum(map(len, parts)) for job, parts in work.items())
    for job, parts in work.items():
        try:
            assert job.game
            game = shipping.packed(job.game)
        except ScmsimError as problem:
            job.record.error = str(problem)
            continue
        size = min(_STEPS_A_TASK, total // _ENOUGH_TASKS) // (steps[job] * job.record.group_size)
        groups = job.groups(parts)
        while not job.record.error and (some := list(itertools.islice(groups, max(1, size)))):
            yield job, game, some
