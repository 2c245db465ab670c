"""One study in the course of a run: what is done, and what remains."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scmsim.bandit.nodes import BanditNodes
from scmsim.errors import ScmsimError, warn
from scmsim.study.part import kind_of_part
from scmsim.study.record import Record, pieces
from scmsim.study.running.game import Game
from scmsim.study.storage.part_files import is_present, read_part, write_part


class Job:
    """`game` is None for a cell that could not be built."""

    def __init__(
        self, record: Record, game: Game | None, bandit: BanditNodes | None = None
    ) -> None:
        self.record, self.game, self.bandit = record, game, bandit
        self.folder: Path | None = None
        self._parts: dict[int, Any] = {}
        self._stored: dict[int, int] = {}
        self._groups: list[Any] = []

    def missing(self) -> list[range]:
        """The repetitions still to be played in each part, after taking what the folder has."""
        found: list[range] = []
        if self.record.error:
            return found
        for index, wanted in enumerate(self.record.parts):
            if index not in self._stored:
                self._read(index)
            count = len(self._parts.get(index, ()))
            if count == len(wanted):
                continue
            # A part is played whole, so that its sums add up in one order. But today's sampler
            # cannot play again what an earlier one did.
            kept = count if wanted.start < self.record.earlier_repetitions else 0
            if kept > len(wanted):
                raise ScmsimError(
                    f"{self.folder} holds {wanted.start + kept:,} repetitions{self.record.where}, "
                    "some from an earlier sampler, and cannot give only the first "
                    f"{wanted.stop:,}. Ask for them all, or choose another folder."
                )
            found.append(wanted[kept:])
        return found

    def groups(self, parts: list[range]) -> Iterator[range]:
        return (group for part in parts for group in pieces(part, self.record.group_size))

    def take(self, group: range, played: Any) -> None:
        """Groups arrive in order."""
        record = self.record
        if not self._groups and group.start % record.part_size:
            self._groups.append(self._parts[group.start // record.part_size])
        self._groups.append(played)
        if group.stop % record.part_size and group.stop < record.repetitions:
            return
        index = group.start // record.part_size
        part = self._parts[index] = kind_of_part(record).joined(self._groups)
        self._groups = []
        if self.folder and len(part) > self._stored[index]:
            write_part(self.folder, record, index, part)
            self._stored[index] = len(part)

    def whole(self) -> Any:
        parts = [self._parts[index] for index in range(len(self.record.parts))]
        return kind_of_part(self.record).joined(parts)

    def _read(self, index: int) -> None:
        self._stored[index] = 0
        if self.folder and is_present(self.folder, self.record, index):
            if part := read_part(self.folder, self.record, index):
                self._parts[index], self._stored[index] = part, len(part)
            else:
                warn(f"A part of {self.folder} is damaged or unfinished, and is played again.")
