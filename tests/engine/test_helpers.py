"""Helpers that drop reference counts must neither leak an array nor free one early."""

import subprocess
import sys

SCRIPT = """
import numba
from numba.core.runtime import _nrt_python, rtsys
from scmsim import Study
from scmsim.agents import HIRDC, Committee
from scmsim.scenarios import confounded_physicians

bandit = confounded_physicians.bandit([0, 0.04], [0, 0.04])
numba.njit(lambda: 0)()  # It starts numba's runtime.
_nrt_python.memsys_enable_stats()
Study(bandit, {"learned": HIRDC(), "memos": Committee()}, 500, 5).run(1, progress=False)
counts = rtsys.get_allocation_stats()
print(counts.mi_alloc, counts.mi_free)
"""


def test_every_array_is_freed_once():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    made, freed = map(int, done.stdout.split())
    assert made == freed > 1000
