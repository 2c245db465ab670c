"""The fast way to compile helpers is in use, and neither leaks an array nor frees one early."""

import os
import subprocess
import sys

import numba
import numpy as np

from scmsim import draw
from scmsim.compiler.jit import jitted
from scmsim.compiler.kernel import compiled
from scmsim.compiler.snapshot import Snapshot

SCRIPT = """
import numba
from numba.core.runtime import _nrt_python, rtsys
from scmsim import Study
from scmsim.agents import HIRDC, Committee
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.scenarios import confounded_physicians

WITHOUT_COMPILING.seconds = 0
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


def test_the_installed_numba_gets_the_fast_path():
    """Without it all still works, but compiling takes twice as long."""
    helper = jitted(Snapshot().of(draw.largest_beta), "fast path", check_bounds=True)
    numba.njit(lambda rng, shapes: helper(rng, shapes))(np.zeros(1, np.uint64), np.ones(4))
    (result,) = helper.overloads.values()
    assert type(result.library).__name__ == "_Helper", (
        f"Try helpers.py and uncounted.py on numba {numba.__version__}. Then add it to "
        "FAST_RELEASES and to docs/architecture.md."
    )
    assert not result.target_context.enable_nrt


def test_any_other_numba_gives_the_same_draws_without_its_internals(tmp_path):
    script = """
import sys, numpy as np
from scmsim import draw
from scmsim.compiler import jit, kernel
jit.FAST_RELEASES = ()
print(kernel.compiled(draw.beta)(np.zeros(1, np.uint64), 2.0, 3.0))
assert "scmsim.compiler.helpers" not in sys.modules
"""
    settings = {"env": os.environ | {"SCMSIM_CACHE": str(tmp_path)}, "text": True}
    printed = subprocess.check_output([sys.executable, "-c", script], **settings)
    assert float(printed) == compiled(draw.beta)(np.zeros(1, np.uint64), 2.0, 3.0)
