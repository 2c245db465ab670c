"""A progress bar on standard error, which appears only once a run proves to be long."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

PATIENCE_SECONDS = 1.5


@contextmanager
def progress_bar(total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread may call with the amount of work just done."""
    if not shown:
        yield lambda _: None
        return
    bar = Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task("Compiling", total=total)
    timer = threading.Timer(PATIENCE_SECONDS, bar.start)
    timer.start()

    def advance(amount: int) -> None:
        bar.update(task, advance=amount, description="Running")

    try:
        yield advance
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
