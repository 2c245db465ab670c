"""Each way in which numba's own cache returns an old answer, tried across real processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import scmsim
from scmsim.compiler.fingerprint import fingerprint
from scmsim.compiler.snapshot import Snapshot

MODEL = """
import numba, numpy as np
import helpers
from helpers import TABLE, plain
from scmsim import SCM, Normal
from scmsim.equations import columnwise

columnwise.arithmetic_of = lambda *_: None  # Each is then compiled as written.

def closed_over(k):
    return lambda U: k * U

world = SCM({{
    "U": Normal(1, 0),
    "literal": lambda U: {n} * U,
    "default": lambda U, k={n}: k * U,
    "closure": closed_over({n}),
    "array": lambda U: TABLE[1] * U,
    "helper": lambda U: plain(U),
    "attribute": lambda U: helpers.CONSTANT * U,
    "jitted": lambda U: helpers.jitted(U),
}})
print(*world.sample(1, 0).iloc[0, 1:])
"""
HELPERS = """
import numba, numpy as np
CONSTANT = {n}
TABLE = np.array([0.0, {n}])

def inner(x):
    return {n} * x

def plain(x):
    return inner(x)

@numba.njit
def jitted(x):
    return CONSTANT * x

jitted(1.0)
"""


def run(script, folder, cache=None):
    environment = {**os.environ, "SCMSIM_CACHE": str(cache or os.environ["SCMSIM_CACHE"])}
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
    (folder / "script.py").write_text(script)
    command = [sys.executable, "-W", "error", "script.py"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.split()]


def cached(cache):
    return {path: path.stat().st_mtime_ns for path in Path(cache).glob("*/__pycache__/*.nbc")}


def test_no_edit_gives_the_old_answer_and_no_edit_compiles_nothing(tmp_path):
    cache = tmp_path / "cache"
    for n in (2, 3):
        (tmp_path / "helpers.py").write_text(HELPERS.format(n=n))
        assert run(MODEL.format(n=n), tmp_path, cache) == [n] * 7
    files = cached(cache)
    assert len(files) >= 14
    assert run(MODEL.format(n=3), tmp_path, cache) == [3] * 7
    assert cached(cache) == files


KERNEL = """
from scmsim.compiler.kernel import compiled

def make(k):
    def scale(x):
        return k * x
    return scale

print(*(compiled(make(k))(1.0) for k in {factors}))
"""


def test_same_named_functions_from_different_processes_stay_apart(tmp_path):
    for factors in ([2], [3], [2, 3], [3, 2]):
        assert run(KERNEL.format(factors=factors), tmp_path, tmp_path / "cache") == factors


def test_a_damaged_or_unusable_cache_is_only_slower(tmp_path):
    script, cache = KERNEL.format(factors=[2]), tmp_path / "cache"
    run(script, tmp_path, cache)
    for path in cached(cache):
        path.write_bytes(path.read_bytes()[:100])
    assert run(script, tmp_path, cache) == [2]
    assert run(script, tmp_path, tmp_path / "script.py" / "under a file") == [2]


@pytest.mark.parametrize("place", [0.1, 0.3, 0.6])
def test_damage_within_machine_code_is_found_and_the_entry_rebuilt(tmp_path, place):
    script, cache = KERNEL.format(factors=[2]), tmp_path / "cache"
    run(script, tmp_path, cache)
    (path,) = cached(cache)
    content = bytearray(path.read_bytes())
    start = int(place * len(content))
    content[start : start + 64] = b"\1" * 64
    path.write_bytes(content)
    assert run(script, tmp_path, cache) == [2]
    assert path.read_bytes() != content
    rebuilt = cached(cache)
    assert (run(script, tmp_path, cache), cached(cache)) == ([2], rebuilt)


def test_an_edit_to_the_projects_own_kernels(tmp_path):
    shutil.copytree(Path(scmsim.__file__).parent, tmp_path / "scmsim")
    script = (
        "import numpy as np\nfrom scmsim import draw\nfrom scmsim.compiler.kernel import compiled\n"
        "print(compiled(draw.uniform)(np.zeros(1, np.uint64)))"
    )
    (before,) = run(script, tmp_path, tmp_path / "cache")
    noise = tmp_path / "scmsim" / "engine" / "noise.py"
    noise.write_text(noise.read_text().replace("- (1 - 2.0**-53)", "- (2 - 2.0**-53)"))
    assert run(script, tmp_path, tmp_path / "cache") == [pytest.approx(before - 1)]


def test_a_helper_that_its_author_already_compiled_is_not_reused():
    scope = {}
    exec("import numba\nK = 2\n@numba.njit\ndef scale(x):\n    return K * x\nscale(1.0)", scope)
    scope["K"] = 5
    scale = scope["scale"]
    world = scmsim.SCM({"U": scmsim.Normal(1, 0), "Y": lambda U: scale(U)})
    assert world.sample(1, 0)["Y"][0] == 5


def test_an_array_too_large_to_cache_is_still_right():
    for value in (1.0, 2.0):
        table = np.full(200_000, value)
        world = scmsim.SCM({"U": scmsim.Normal(1, 0), "Y": lambda U, t=table: t[-1] * U})
        assert world.sample(1, 0)["Y"][0] == value


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, 1.0),
        (1, True),
        (0.0, -0.0),
        ((1, (2,)), ((1,), 2)),
        (np.zeros(2), np.zeros(2, np.int64)),
        (np.zeros((2, 3)), np.zeros((3, 2))),
        (np.sin, np.cos),
        (lambda x: x + 1, lambda x: x - 1),
    ],
)
def test_near_values_have_different_fingerprints(one, other):
    digests = [fingerprint(Snapshot().of(lambda k=k: k)) for k in (one, one, other)]
    assert None not in digests
    assert digests[0] == digests[1] != digests[2]
