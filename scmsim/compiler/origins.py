"""Tell by its file whether a module came with Python, from an installed package, or from a user."""

import os
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import ModuleType


def is_standard(module: ModuleType) -> bool:
    """One without a file is built in."""
    file = vars(module).get("__file__")
    return not file or _is_within(file, _standard_folders())


def is_from_a_package(module: ModuleType | None) -> bool:
    """In site-packages, or wherever else on the path an installer has recorded it."""
    if module is None or module.__name__ == "__main__":
        return False
    file = vars(module).get("__file__")
    return _is_installed(module.__name__, file) if file else False


@cache
def _is_installed(name: str, file: str) -> bool:
    if _is_within(file, (*site.getsitepackages(), site.getusersitepackages())):
        return True
    path = Path(file)
    own = path.parts[-1 - name.count(".") - (path.stem == "__init__") :]
    return "/".join(own) in _recorded_in(Path(*path.parts[: -len(own)]))


@cache
def _recorded_in(folder: Path) -> frozenset[str]:
    """An editable install records none of its source, which so stays the user's own."""
    records = (record.read_text("utf-8") for record in folder.glob("*.dist-info/RECORD"))
    return frozenset(line.partition(",")[0] for text in records for line in text.splitlines())


@cache
def _standard_folders() -> tuple[str, ...]:
    """Not the whole prefix, which may be /usr and hold the user's project too."""
    library = sysconfig.get_path("stdlib")
    extensions = Path(sys.base_exec_prefix, sys.platlibdir, Path(library).name, "lib-dynload")
    windows = Path(sys.base_exec_prefix, "DLLs")
    return library, os.path.dirname(os.__file__), str(extensions), str(windows)


@cache
def _is_within(file: str, folders: tuple[str, ...]) -> bool:
    """A link may stand for the whole prefix, as with Homebrew, or for each file, as with Spack."""
    return any(
        spelt(file).is_relative_to(spelt(folder))
        for spelt in (Path, lambda path: Path(path).resolve())
        for folder in folders
    )
