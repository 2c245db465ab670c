"""What a terminal or a notebook is shown of work that proves to be long. Files get none of it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn

PATIENCE_SECONDS = 1.5
COMPILING = "Compiling (later runs reuse this)"
# One display at a time. A run that is told to show nothing holds it too.
_display = threading.Lock()


@contextmanager
def progress_bar(total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread may call with the amount of work just done."""
    bar = Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(COMPILING, total=total)
    with _once_it_is_long(bar, shown):
        yield lambda amount: bar.update(task, advance=amount, description="Running")


@contextmanager
def compiling_notice() -> Iterator[None]:
    notice = Progress(
        SpinnerColumn("line"),
        COMPILING,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    notice.add_task("")
    with _once_it_is_long(notice, True):
        yield


@contextmanager
def _once_it_is_long(display: Progress, shown: bool) -> Iterator[None]:
    is_first = _display.acquire(blocking=False)
    timer = threading.Timer(PATIENCE_SECONDS, display.start)
    if is_first and shown and (display.console.is_terminal or display.console.is_jupyter):
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if timer.ident:
            timer.join()
        if display.live.is_started:
            display.stop()
        if is_first:
            _display.release()
