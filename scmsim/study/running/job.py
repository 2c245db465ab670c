"""One study in the course of a run: what is done, and what remains."""

from collections.abc import Iterator
from pathlib import Path

from scmsim.bandit.nodes import BanditNodes
from scmsim.errors import warn
from scmsim.study.part import Estimating, Game, Part, is_present, read_part, write_part
from scmsim.study.record import Record, pieces


class Job:
    """`game` is None for a cell that could not be built."""

    def __init__(
        self,
        record: Record,
        game: Game | Estimating | None,
        bandit: BanditNodes | None = None,
        tied_to_release: set[str] | None = None,
    ) -> None:
        self.record, self.game, self.bandit = record, game, bandit
        self.arena, self.tied_to_release = game.arena if game else None, tied_to_release or set()
        self.folder: Path | None = None
        self._parts: dict[int, Part] = {}
        self._stored: dict[int, int] = {}
        self._groups: list[Part] = []

    def missing(self) -> list[range]:
        """The parts still to be played, after taking what the folder has."""
        found = []
        for index, wanted in enumerate(self.record.parts if not self.record.error else ()):
            if index not in self._stored:
                self._read(index)
            if len(self._parts.get(index, ())) != len(wanted):
                found.append(wanted)
        return found

    def groups(self, parts: list[range]) -> Iterator[range]:
        return (group for part in parts for group in pieces(part, self.record.group_size))

    def take(self, group: range, played: Part) -> None:
        """Groups arrive in order."""
        self._groups.append(played)
        record = self.record
        if group.stop % record.part_size and group.stop < record.repetitions:
            return
        index = group.start // record.part_size
        part = self._parts[index] = Part.joined(self._groups)
        self._groups = []
        if self.folder and len(part) > self._stored[index]:
            write_part(self.folder, record, index, part)
            self._stored[index] = len(part)

    def whole(self) -> Part:
        return Part.joined([self._parts[index] for index in range(len(self.record.parts))])

    def _read(self, index: int) -> None:
        self._stored[index] = 0
        if self.folder and is_present(self.folder, self.record, index):
            if part := read_part(self.folder, self.record, index):
                self._parts[index], self._stored[index] = part, len(part)
            else:
                warn(f"A part of {self.folder} is damaged or unfinished, and is played again.")
