"""Compile several kernels at once. numba's threads take turns, so this uses processes.

Another process only fills the disk cache, under the digest of what it received. If it fails, the
kernel is compiled here when it is first called, and its errors are reported from here.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from typing import Any

from scmsim.compiler.kernel import COMPILE_ERRORS, Call, Kernel
from scmsim.compiler.pickling import pickled

MOST_PROCESSES = 4
# The size of a pickled kernel stands for the time to compile it. Less is not worth a process.
_FEWEST_BYTES = 10_000
_COMMAND = "from scmsim.compiler.side_by_side import serve; serve()"


def compile_together(calls: Iterable[Call], processes: int) -> None:
    """`processes` counts this one, which takes the largest kernel."""
    if min(processes, MOST_PROCESSES) < 2:
        return
    wanted = {digest: call for call in calls if (digest := call.kernel.uncached(*call.arguments))}
    if len(wanted) < 2:
        return
    packed = []
    for call in wanted.values():
        with contextlib.suppress(pickle.PicklingError, TypeError):
            packed.append((pickled((call.kernel, Kernel.types_of(call.arguments))), call))
    shares: list[list[tuple[bytes, Call]]] = [[] for _ in range(min(processes, MOST_PROCESSES))]
    for job in sorted(packed, key=lambda job: -len(job[0])):
        min(shares, key=_size).append(job)
    with contextlib.ExitStack() as stack, contextlib.suppress(OSError, *COMPILE_ERRORS):
        others = [_started(share, stack) for share in shares[1:] if _size(share) > _FEWEST_BYTES]
        if not others:
            return
        for _, call in shares[0]:
            call.kernel.specialised(*call.arguments)
        for process in others:
            process.wait()


def _size(share: list[tuple[bytes, Call]]) -> int:
    return sum(len(data) for data, _ in share)


def _started(share: list[tuple[bytes, Call]], stack: contextlib.ExitStack) -> Any:
    jobs = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    pickle.dump([data for data, _ in share], jobs)
    jobs.seek(0)
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _COMMAND],  # -P keeps the working folder off the path.
        stdin=jobs,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def serve() -> None:
    for data in pickle.load(sys.stdin.buffer):
        kernel, types = pickle.loads(data)
        kernel.load(types)
    os._exit(0)  # Tearing numba down takes a second.
