"""Read Bayesian networks in the Bayesian Interchange Format."""

import gzip
import io
import os
import re
import zlib
from pathlib import Path
from typing import NoReturn

from scmsim.errors import ScmsimError
from scmsim.io.network import Network
from scmsim.io.xmlbif import read_xmlbif
from scmsim.model.distributions import Table

MOST_BYTES = 2**28

_TOKEN = re.compile(
    r"""(?P<skip>//[^\n]*|/\*.*?\*/|(?:(?<=[{;\s])|^)property\s(?:"[^"]*"|[^;"{}]|\{[^}]*\})*;)
      |"(?P<quoted>[^"]*)"
      |(?P<mark>[{}()\[\];|])
      |(?P<word>(?:[^\s{}()\[\];|,"/]|/(?![/*]))+)""",
    re.VERBOSE | re.DOTALL,
)
_BRACKETED_LIST = re.compile(r'((?=[^{}";]*[][()])(?:[^{}";/]|/(?![/*]))*+)\}')
_BRACKETED_STATE = re.compile(r"(?:[(\[][^][()]*[)\]]|[^,])+")


def read_bif(path: str | os.PathLike[str]) -> dict[str, Table]:
    """XMLBIF is known by its content, since its files are called .bif too."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as problem:
        raise ScmsimError(f"{path} cannot be read: {problem}") from None
    if len(content) > MOST_BYTES:
        raise ScmsimError(f"{path} is larger than the limit of {MOST_BYTES // 2**20} MB.")
    if re.match(rb"[\xef\xbb\xbf\xfe\xff\0\s]*<", content):
        return read_xmlbif(str(path), content).tables()
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise ScmsimError(
            f"{path} is not UTF-8 text. Save it as UTF-8 or, if it is gzipped, end its name in .gz."
        ) from None
    return _Parser(str(path), text).declared().tables()


def _reading_with(count: str, readings: tuple[list[str], list[str]]) -> list[str]:
    """Old files part names with spaces, and others have spaces in names. The count tells which."""
    phrases, words = readings
    return words if str(len(words)) == count or (len(phrases) == 1 and count != "1") else phrases


class _Parser:
    def __init__(self, path: str, text: str) -> None:
        self._network, self._text = Network(path), text
        self._tokens = (match for match in _TOKEN.finditer(text) if match.lastgroup != "skip")
        self._position, self._end, self._line = 0, 0, 1
        self._is_mark, self._continues = True, False

    def declared(self) -> Network:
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
        return self._network

    def _variable(self) -> None:
        name = " ".join(self._words_until("{"))
        line = self._line
        for expected in ("type", "discrete", "["):
            self._expect(expected)
        count = "".join(self._words_until("]"))
        self._expect("{")
        readings = self._bracketed_states() or self._names_until("}")
        self._network.declare(name, _reading_with(count, readings), count, line)
        while self._expect("}", ";") == ";":
            pass

    def _probability(self) -> None:
        self._expect("(")
        phrases, words = self._names_until(")", ignoring="|")
        known = set(phrases) & self._network.states.keys()
        name, *parents = (phrases if any(" " in each for each in known) else words) or [""]
        block = self._network.new_block(name, parents, self._line)
        self._expect("{")
        while (keyword := self._expect("(", "table", "default", "}")) != "}":
            line = self._line
            is_row, count = keyword == "(", str(len(parents))
            head: str | list[str] = keyword
            if is_row:
                head = self._bracketed_row(parents) or _reading_with(count, self._names_until(")"))
            self._network.add_entry(block, head, self._words_until(";"), line)

    def _bracketed_states(self) -> tuple[list[str], list[str]] | None:
        """Labels such as (20, 50], in which a comma within brackets parts nothing."""
        listed = _BRACKETED_LIST.match(self._text, self._end)
        if not listed:
            return None
        self._skip_to(listed.end())
        states = [state.strip() for state in _BRACKETED_STATE.findall(listed[1]) if state.strip()]
        return states, states

    def _bracketed_row(self, parents: list[str]) -> list[str] | None:
        """Brackets in labels need not pair, so the parents' declared states are looked for."""
        states = [self._network.states.get(parent, []) for parent in parents]
        if not any(re.search(r"[][()]", state) for own in states for state in own):
            return None
        choices = [f'"?({"|".join(map(re.escape, own))})"?' for own in states]
        row = re.compile(r"\s*" + r"[\s,]+".join(choices) + r"\s*\)").match(self._text, self._end)
        if not row:
            return None
        self._skip_to(row.end())
        return list(row.groups())

    def _skip_to(self, end: int) -> None:
        self._end, self._is_mark = end, True
        self._tokens = (m for m in _TOKEN.finditer(self._text, end) if m.lastgroup != "skip")

    def _next(self, required: bool = True) -> str:
        match = next(self._tokens, None)
        if match is None:
            if required:
                self._fail("the file ends in the middle of a block")
            return ""
        self._continues = not self._is_mark and "," not in self._text[self._end : match.start()]
        self._line += self._text.count("\n", self._position, match.start())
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

    def _fail(self, problem: str) -> NoReturn:
        self._network.fail(problem, self._line)
