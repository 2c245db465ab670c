"""Send a study to workers that have scmsim, but none of the user's files."""

import pickle
import zlib
from functools import lru_cache

from scmsim.compiler.pickling import pickled
from scmsim.errors import ScmsimError, error_text
from scmsim.study.part import Part
from scmsim.study.record import in_runs
from scmsim.study.running.game import Game
from scmsim.study.storage.identity import versions


def packed(game: Game) -> bytes:
    try:
        return zlib.compress(pickled(game), 1)
    except (pickle.PicklingError, TypeError) as problem:
        raise ScmsimError(
            f"The study cannot be sent to workers: {problem}. Take that out of what its "
            "equations and agents read, or use no executor."
        ) from None


def play(sender: dict[str, str], game: bytes, seed: int, groups: list[range]) -> list[Part] | str:
    """On a worker. The study's own failure comes back as text, unlike one of the executor."""
    for name in ("python", "scmsim"):
        digits = 2 if name == "python" else None
        if sender[name].split(".")[:digits] != versions()[name].split(".")[:digits]:
            raise ScmsimError(f"A worker has {name} {versions()[name]}. Install {sender[name]}.")
    try:
        own = _unpacked(game)
        return [part for run in in_runs(groups, own.width) for part in own.all_played(seed, run)]
    except Exception as problem:
        return error_text(problem)


@lru_cache(2)
def _unpacked(game: bytes) -> Game:
    return pickle.loads(zlib.decompress(game))  # type: ignore[no-any-return]
