"""Replace a recommender's file only where nothing that it holds would be lost."""

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import filelock

from scmsim.errors import ScmsimError
from scmsim.io.files import writing
from scmsim.live.journal import FORMAT

_SECONDS_TO_WAIT = 60
_ELSEWHERE = "Save under a new name, which keeps the patients of both."


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def save(path: str | os.PathLike[str], content: bytes, known: Collection[str]) -> None:
    """`known` has the digests of files as this recommender last loaded or saved them."""
    target = Path(os.path.realpath(path))
    try:
        with filelock.FileLock(target.parent / f".{target.name}.lock", timeout=_SECONDS_TO_WAIT):
            if target.exists():
                _refuse_to_lose(path, content, known)
            with writing(path, private=True) as draft:
                draft.write_bytes(content)
    except filelock.Timeout:
        raise ScmsimError(f"Another program is still saving {path}. {_ELSEWHERE}") from None
    except OSError as problem:
        raise ScmsimError(f"{path} cannot be written: {problem.strerror or problem}.") from None


def _refuse_to_lose(path: str | os.PathLike[str], content: bytes, known: Collection[str]) -> None:
    if not Path(path).is_file():
        raise ScmsimError(f"{path} is not a file. Save under another name.")
    if Path(path).stat().st_nlink > 1:
        raise ScmsimError(
            f"{path} has a hard link, whose other name would go without the new patients. Save "
            "under a new name, and point to that with symbolic links."
        )
    stored = Path(path).read_bytes()
    if not stored or digest(stored) in known:
        return
    try:
        theirs = json.loads(stored)
        is_recommender = theirs["format"] == FORMAT and isinstance(theirs["events"], list)
    except (KeyError, TypeError, ValueError):
        is_recommender = False
    if not is_recommender:
        raise ScmsimError(f"{path} exists, and is not a whole recommender. Save under a new name.")
    if not _holds_all(json.loads(content), theirs):
        raise ScmsimError(
            f"{path} holds patients or settings that this recommender lacks: it was saved by "
            f"another. {_ELSEWHERE} To add to a file, start from Recommender.load, in one program "
            "at a time."
        )


def _holds_all(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    if any(ours[key] != theirs.get(key) for key in ("agent", "setting", "trial")):
        return False
    own = set(map(json.dumps, ours["events"]))
    return own.issuperset(map(json.dumps, theirs["events"]))
