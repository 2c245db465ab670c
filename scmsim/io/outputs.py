"""Write an analysis's files, and never replace one that this table's analysis did not make.

Each folder keeps a hidden list of the files that were made in it: the digest of each, and of the
table that it came from. So a user's own file, an edited one and another table's are all kept.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scmsim.errors import ScmsimError
from scmsim.io.files import writing

_LIST = ".scmsim-outputs.json"


def require_replaceable(path: str | os.PathLike[str], table: str) -> None:
    """`table` is the digest of the analysed table."""
    target = Path(os.path.realpath(path))
    if target.is_file() and _listed(target).get(target.name) != [table, _digest(target)]:
        raise ScmsimError(
            f"{path} exists, and was edited or was not made from this table. Move it, or choose "
            "another name or folder (--out)."
        )


@contextmanager
def replacing_own(path: str | os.PathLike[str], table: str) -> Iterator[None]:
    """Around the writing of `path`."""
    require_replaceable(path, table)
    yield
    target = Path(os.path.realpath(path))
    made = _listed(target) | {target.name: [table, _digest(target)]}
    with writing(target.with_name(_LIST), private=True) as draft:
        draft.write_text(json.dumps(made), "utf-8")


def _listed(target: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads(target.with_name(_LIST).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
