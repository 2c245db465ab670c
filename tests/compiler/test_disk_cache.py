"""The cache keeps within its limit, deletes nothing but its own entries, and is private."""

import os
import shutil
import stat
import sys
import time
import uuid

import pytest

from scmsim.compiler import disk_cache, kernel
from scmsim.compiler.kernel import Kernel

SIZE = 10**6


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCMSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(kernel, "_loaded", {})
    return tmp_path / "cache"


def run_kernel(factor):
    """As a new process would."""
    kernel._loaded.clear()
    assert Kernel(f"def kernel(x):\n    return {factor} * x\n", {})(1) == factor


def aged(folder, days):
    os.utime(folder, (time.time() - days * 86_400,) * 2)
    return folder


def entry(days):
    folder = disk_cache.source_file(uuid.uuid4().hex, "").parent
    (folder / "__pycache__" / "code.nbc").write_bytes(bytes(SIZE))
    return aged(folder, days)


def test_a_new_kernel_evicts_only_as_many_of_the_oldest_as_it_must(cache, monkeypatch):
    entries = [entry(days) for days in (2, 4, 1, 3)]
    run_kernel(2)
    assert all(folder.exists() for folder in entries)
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 2.5 * SIZE)
    run_kernel(2)  # Loading writes nothing, and so deletes nothing.
    assert all(folder.exists() for folder in entries)
    run_kernel(3)
    assert [folder.exists() for folder in entries] == [True, False, True, False]


def test_use_marks_an_entry(cache, monkeypatch):
    run_kernel(2)
    (used,) = cache.iterdir()
    aged(used, days=9)
    unused = entry(days=1)
    run_kernel(2)
    monkeypatch.setattr(disk_cache, "MOST_BYTES", SIZE)
    monkeypatch.setattr(disk_cache, "_SECONDS_IN_USE", 0)
    run_kernel(3)
    assert (used.exists(), unused.exists()) == (True, False)


def test_only_plain_entries_that_are_not_in_use_are_deleted(cache, tmp_path, monkeypatch):
    old, in_use, annotated, no_source, linked = (entry(days) for days in (1, 0, 1, 1, 1))
    (annotated / "notes.txt").write_text("mine")
    next(no_source.glob("*.py")).unlink()
    linked.symlink_to(linked.rename(tmp_path / "elsewhere"))
    renamed = entry(days=1).rename(cache / "results")
    (cache / ("0" * 32)).write_text("a file")
    for folder in (annotated, no_source, renamed):
        aged(folder, days=1)
    kept = {path for path in tmp_path.rglob("*") if not path.is_relative_to(old)}
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 0)
    run_kernel(2)
    assert in_use in kept
    assert all(path.exists() for path in kept)
    assert not old.exists()


@pytest.mark.parametrize(("module", "step"), [(disk_cache, "_size"), (kernel, "compiling")])
def test_another_process_may_delete_entries_meanwhile(cache, monkeypatch, module, step):
    entry(days=1)
    plain = getattr(module, step)

    def after_deletion(*arguments):
        for folder in cache.iterdir():
            shutil.rmtree(folder)
        return plain(*arguments)

    monkeypatch.setattr(module, step, after_deletion)
    run_kernel(2)
    assert not list(cache.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("exists", [False, True])
def test_the_folders_that_it_makes_are_for_their_owner_alone(cache, exists):
    mask = os.umask(0)
    try:
        if exists:
            cache.mkdir(0o755)
        run_kernel(2)
    finally:
        os.umask(mask)
    folders = [cache, *(path for path in cache.rglob("*") if path.is_dir())]
    modes = [stat.S_IMODE(folder.stat().st_mode) for folder in folders]
    assert modes == [0o755 if exists else 0o700, 0o700, 0o700]
