"""The folders that hold compiled kernels: one entry for each digest, within a limit on their size.

An entry holds numbers from a user's model, so only its owner may open it.
"""

import contextlib
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs

MOST_BYTES = 10**9
#: Another process may still be compiling into an entry that it marked less than this long ago.
_SECONDS_IN_USE = 600
_OWNER_ONLY = 0o700
_DIGEST = re.compile("[0-9a-f]{32}")


def cache_folder() -> Path:
    return Path(os.environ.get("SCMSIM_CACHE") or platformdirs.user_cache_path("scmsim"))


def is_on_disk(digest: str) -> bool:
    return any((cache_folder() / digest).glob("*/checksum"))


def source_file(digest: str, source: str) -> Path:
    """The entry's source, written if it is new. The entry's folder gets the time of this use."""
    entry = cache_folder() / digest
    file = entry / f"kernel_{digest}.py"
    with contextlib.suppress(OSError):  # It is new, or read-only.
        os.utime(entry)
    if not file.exists():
        for folder in (entry.parent, entry, entry / "__pycache__"):
            folder.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
        draft = entry / uuid.uuid4().hex
        draft.write_text(source, "utf-8")
        draft.replace(file)
    return file


def discard(digest: str) -> None:
    shutil.rmtree(cache_folder() / digest, ignore_errors=True)


@contextlib.contextmanager
def verified(folder: Path) -> Iterator[None]:
    """numba would run whatever machine code it finds, so code that has changed is deleted."""

    def checksum() -> bytes:
        content = b"".join(path.read_bytes() for path in sorted(folder.glob("*.nb[ic]")))
        return hashlib.sha256(content).hexdigest().encode()

    stored = folder / "checksum"
    if stored.exists() and stored.read_bytes() == checksum():
        yield
        return
    for path in list(folder.glob("*.nb[ic]")):
        path.unlink(missing_ok=True)
    yield
    stored.write_bytes(checksum())
    with contextlib.suppress(OSError):  # A cache that cannot be listed still serves.
        _trim()


def _trim() -> None:
    """Delete the least recently used entries, until the rest fit the limit.

    There is no lock: a process that finds its entry gone compiles the kernel again.
    """
    entries = []
    for folder in list(os.scandir(cache_folder())):
        with contextlib.suppress(OSError):  # Another process deleted it, or another user owns it.
            if _is_entry(folder):
                entries.append((folder.stat().st_mtime, _size(folder), folder))
    total = sum(size for _, size, _ in entries)
    for _, size, folder in sorted(entries, key=lambda entry: entry[0]):
        if total <= MOST_BYTES:
            return
        with contextlib.suppress(FileNotFoundError):
            if time.time() - os.stat(folder).st_mtime < _SECONDS_IN_USE:
                continue
            discard(folder.name)
        total -= size


def _is_entry(folder: os.DirEntry[str]) -> bool:
    """SCMSIM_CACHE may hold other things. An entry has its source, numba's files and any drafts."""
    if not _DIGEST.fullmatch(folder.name) or not folder.is_dir(follow_symlinks=False):
        return False
    names = {name for name in os.listdir(folder) if not _DIGEST.fullmatch(name)}
    return names - {"__pycache__"} == {f"kernel_{folder.name}.py"}


def _size(item: os.DirEntry[str]) -> int:
    if item.is_dir(follow_symlinks=False):
        return sum(map(_size, list(os.scandir(item))))
    return item.stat(follow_symlinks=False).st_size
