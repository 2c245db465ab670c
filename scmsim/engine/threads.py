"""Run pure tasks on a thread pool, in order, with little in flight and a prompt stop."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from scmsim.errors import whole_number

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number(threads, "threads", most=1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
