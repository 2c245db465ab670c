"""Read Bayesian networks in the Bayesian Interchange Format."""

import gzip
import os
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import numpy as np

from scmsim.engine.families import sums_to_one, warn_if_rescaled
from scmsim.errors import ScmsimError, listing, suggestion
from scmsim.model.distributions import Table
from scmsim.model.domain import Array

MOST_CHARACTERS = 2**28
MOST_ENTRIES = 2**26
# Files round their probabilities, so a row may miss 1 by this much. It is then rescaled quietly.
ROW_TOLERANCE = 1.5e-3

_TOKEN = re.compile(
    r"""(?P<skip>//[^\n]*|/\*.*?\*/|(?:(?<=[{;\s])|^)property\s(?:"[^"]*"|[^;"{}]|\{[^}]*\})*;)
      |"(?P<quoted>[^"]*)"
      |(?P<mark>[{}()\[\];|])
      |(?P<word>(?:[^\s{}()\[\];|,"/]|/(?![/*]))+)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass
class _Block:
    """A probability block: each entry is (position, keyword or parents' states, numbers)."""

    position: int
    parents: list[str]
    entries: list[tuple[int, str | list[str], list[float]]] = field(default_factory=list)


def read_bif(path: str | os.PathLike[str]) -> dict[str, Table]:
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ScmsimError(
            f"{path} is not UTF-8 text. Save it as UTF-8 or, if it is gzipped, end its name in .gz."
        ) from None
    except (OSError, EOFError, zlib.error) as problem:
        raise ScmsimError(f"{path} cannot be read: {problem}") from None
    if len(text) > MOST_CHARACTERS:
        raise ScmsimError(f"{path} is larger than the limit of {MOST_CHARACTERS // 2**20} MB.")
    return _Parser(str(path), text).tables()


def _reading_with(count: str, readings: tuple[list[str], list[str]]) -> list[str]:
    """Old files part names with spaces, and others have spaces in names. The count tells which."""
    phrases, words = readings
    return words if str(len(words)) == count or (len(phrases) == 1 and count != "1") else phrases


class _Parser:
    def __init__(self, path: str, text: str) -> None:
        self._path, self._text = path, text
        self._tokens = (match for match in _TOKEN.finditer(text) if match.lastgroup != "skip")
        self._position = self._end = 0
        self._is_mark, self._continues = True, False
        self._states: dict[str, list[str]] = {}
        self._declared_at: dict[str, int] = {}
        self._blocks: dict[str, _Block] = {}

    def tables(self) -> dict[str, Table]:
        while keyword := self._next(required=False).lower():
            if keyword == "network":
                self._words_until("{")
                self._expect("}")
            elif keyword == "variable":
                self._variable()
            elif keyword == "probability":
                self._probability()
            elif keyword != ";":
                self._fail(f"expected 'variable' or 'probability', but found {keyword!r}")
        for name, block in self._blocks.items():
            for variable in (name, *block.parents):
                if variable not in self._states:
                    hint = suggestion(variable, self._states).rstrip(".")
                    self._fail(f"{variable!r} is not declared. {hint}", block.position)
        for name in self._states.keys() - self._blocks.keys():
            self._fail(f"{name!r} has no probability block. Add one", self._declared_at[name])
        if not self._states:
            self._fail("it declares no variable")
        return {
            name: Table(self._blocks[name].parents, self._table(name), states)
            for name, states in self._states.items()
        }

    def _variable(self) -> None:
        name = " ".join(self._words_until("{"))
        if name in self._states:
            self._fail(f"{name!r} is declared twice")
        self._declared_at[name] = self._position
        for expected in ("type", "discrete", "["):
            self._expect(expected)
        count = "".join(self._words_until("]"))
        self._expect("{")
        readings = self._names_until("}")
        states = self._states[name] = _reading_with(count, readings)
        if count != str(len(states)) or len(set(states)) != len(states):
            self._fail(f"{name!r} should have {count} different states, but has {listing(states)}")
        while self._expect("}", ";") == ";":
            pass

    def _probability(self) -> None:
        self._expect("(")
        phrases, words = self._names_until(")", ignoring="|")
        known = set(phrases) & self._states.keys()
        name, *parents = (phrases if any(" " in each for each in known) else words) or [""]
        if name in self._blocks or len({name, *parents}) <= len(parents):
            self._fail(f"{name!r} has two probability blocks, or names a variable twice")
        block = self._blocks[name] = _Block(self._position, parents)
        self._expect("{")
        while (keyword := self._expect("(", "table", "default", "}")) != "}":
            position = self._position
            is_row, count = keyword == "(", str(len(parents))
            head = _reading_with(count, self._names_until(")")) if is_row else keyword
            words = self._words_until(";")
            try:
                block.entries.append((position, head, [float(word) for word in words]))
            except ValueError:
                self._fail(f"expected probabilities, but found {' '.join(words)!r}", position)

    def _table(self, name: str) -> Array:
        block, size = self._blocks[name], len(self._states[name])
        shape = [len(self._states[parent]) for parent in block.parents]
        if np.prod(shape, dtype=float) * size > MOST_ENTRIES:
            self._fail(f"the table of {name!r} has over {MOST_ENTRIES:,} entries", block.position)
        table = np.full((*shape, size), np.nan)
        for position, head, numbers in sorted(block.entries, key=lambda e: e[1] == "default"):
            needed = table.size if head == "table" else size
            if len(numbers) != needed:
                self._fail(
                    f"{name!r} needs {needed} probabilities here, not {len(numbers)}", position
                )
            # A flat table runs through the parents' states for each of the variable's own.
            rows = (
                np.moveaxis(np.reshape(numbers, (size, *shape)), 0, -1)
                if head == "table"
                else np.array(numbers)
            )
            totals = rows.sum(axis=-1, keepdims=True)
            close = abs(totals[..., 0] - 1) <= ROW_TOLERANCE
            if not ((rows >= 0).all() and (close | sums_to_one(rows)).all()):
                self._fail(
                    f"the probabilities of {name!r} must lie in [0, 1] and sum to 1", position
                )
            cell = (
                np.isnan(table[..., 0]) if head == "default" else self._cell(block, head, position)
            )
            if not np.isnan(table[cell]).all():
                self._fail(f"this row of {name!r} is given twice", position)
            warn_if_rescaled(name, rows[~close])
            table[cell] = rows / totals
        for codes in np.argwhere(np.isnan(table))[:1]:
            states = [self._states[p][code] for p, code in zip(block.parents, codes, strict=False)]
            self._fail(f"{name!r} has no row for ({', '.join(states)}). Add it", block.position)
        return table

    def _cell(self, block: _Block, head: str | list[str], position: int) -> tuple[int, ...]:
        if isinstance(head, str):
            return ()
        if len(head) != len(block.parents):
            self._fail(f"a row needs a state for each of {listing(block.parents)}", position)
        for parent, state in zip(block.parents, head, strict=True):
            if state not in self._states[parent]:
                states = listing(self._states[parent])
                self._fail(f"{parent!r} has no state {state!r}. Its states are {states}", position)
        return tuple(self._states[p].index(s) for p, s in zip(block.parents, head, strict=True))

    def _next(self, required: bool = True) -> str:
        match = next(self._tokens, None)
        if match is None:
            if required:
                self._fail("the file ends in the middle of a block")
            return ""
        self._continues = not self._is_mark and "," not in self._text[self._end : match.start()]
        self._position, self._end = match.span()
        self._is_mark = match.lastgroup == "mark"
        return match[match.lastgroup or 0]

    def _expect(self, *choices: str) -> str:
        found = self._next()
        if found.lower() not in choices:
            self._fail(f"expected {' or '.join(map(repr, choices))}, but found {found!r}")
        return found.lower()

    def _words_until(self, end: str) -> list[str]:
        return self._names_until(end)[1]

    def _names_until(self, end: str, ignoring: str = "") -> tuple[list[str], list[str]]:
        """Two readings of a list: one in which only commas part the names, and its bare words."""
        phrases, words = list[str](), []
        while True:
            word = self._next()
            if not self._is_mark:
                words.append(word)
                phrases.append(f"{phrases.pop()} {word}" if phrases and self._continues else word)
            elif word == end:
                return phrases, words
            elif word != ignoring:
                self._fail(f"expected {end!r}, but found {word!r}")

    def _fail(self, problem: str, position: int | None = None) -> NoReturn:
        line = self._text.count("\n", 0, self._position if position is None else position) + 1
        raise ScmsimError(f"{self._path}, line {line}: {problem}.")
