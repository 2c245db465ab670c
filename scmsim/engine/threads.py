"""Run pure tasks on a thread pool, in order, with little in flight and a prompt stop."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from scmsim.compiler.intrinsics import IN_PYTHON
from scmsim.errors import whole_number

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number(threads, "threads", most=1024)
    return 1 if IN_PYTHON else _cores()


@cache
def _cores() -> int:
    """Those that this process may use, within a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def in_order(
    work: Callable[[Task, threading.Event], Result], tasks: Iterable[Task], threads: int
) -> Generator[Result, None, None]:
    """Yield each task's result. Long tasks should return early once the event is set."""
    stop = threading.Event()
    if threads == 1:
        yield from (work(task, stop) for task in tasks)
        return
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for task in tasks:
            waiting.append(pool.submit(work, task, stop))
            if len(waiting) >= 3 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
