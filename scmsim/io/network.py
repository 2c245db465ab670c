"""A Bayesian network as a file declares it, checked and turned into tables."""

from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from scmsim.engine.families import sums_to_one, warn_if_rescaled
from scmsim.errors import ScmsimError, listing, suggestion
from scmsim.model.distributions import Table
from scmsim.model.domain import Array

MOST_ENTRIES, MOST_PARENTS = 2**26, 30
# Files round their probabilities, so a row may miss 1 by this much. It is then rescaled quietly.
ROW_TOLERANCE = 1.5e-3


@dataclass
class ProbabilityBlock:
    """A variable's probabilities. Each entry is (line, keyword or parents' states, numbers).

    The keyword is "default", "table", or "rows" for a table in which its own states vary fastest.
    """

    line: int
    parents: list[str]
    entries: list[tuple[int, str | list[str], list[float]]] = field(default_factory=list)


class Network:
    def __init__(self, path: str) -> None:
        self._path = path
        self.states: dict[str, list[str]] = {}
        self.lines: dict[str, int] = {}
        self.blocks: dict[str, ProbabilityBlock] = {}

    def declare(self, name: str, states: list[str], count: str, line: int) -> None:
        if name in self.states:
            self.fail(f"{name!r} is declared twice", line)
        if count != str(len(states)) or len(set(states)) != len(states):
            self.fail(
                f"{name!r} should have {count} different states, but has {listing(states)}", line
            )
        self.states[name], self.lines[name] = states, line

    def new_block(self, name: str, parents: list[str], line: int) -> ProbabilityBlock:
        if name in self.blocks or len({name, *parents}) <= len(parents):
            self.fail(f"{name!r} has two probability blocks, or names a variable twice", line)
        return self.blocks.setdefault(name, ProbabilityBlock(line, parents))

    def add_entry(
        self, block: ProbabilityBlock, head: str | list[str], words: list[str], line: int
    ) -> None:
        try:
            block.entries.append((line, head, [float(word) for word in words]))
        except ValueError:
            self.fail(f"expected probabilities, but found {' '.join(words)[:200]!r}", line)

    def fail(self, problem: str, line: int) -> NoReturn:
        raise ScmsimError(f"{self._path}, line {line}: {problem}.")

    def tables(self) -> dict[str, Table]:
        for name, block in self.blocks.items():
            for variable in (name, *block.parents):
                if variable not in self.states:
                    hint = suggestion(variable, self.states).rstrip(".")
                    self.fail(f"{variable!r} is not declared. {hint}", block.line)
        if lacking := self.states.keys() - self.blocks.keys():
            name = min(lacking)
            self.fail(f"{name!r} has no probability block. Add one", self.lines[name])
        if not self.states:
            self.fail("it declares no variable", 1)
        return {
            name: Table(self.blocks[name].parents, self._table(name), states)
            for name, states in self.states.items()
        }

    def _table(self, name: str) -> Array:
        block, size = self.blocks[name], len(self.states[name])
        shape = [len(self.states[parent]) for parent in block.parents]
        if len(shape) > MOST_PARENTS:
            self.fail(f"{name!r} has over {MOST_PARENTS} parents. Remove some", block.line)
        if np.prod(shape, dtype=float) * size > MOST_ENTRIES:
            self.fail(f"the table of {name!r} has over {MOST_ENTRIES:,} entries", block.line)
        table = np.full((*shape, size), np.nan)
        for line, head, numbers in sorted(block.entries, key=lambda e: e[1] == "default"):
            needed = table.size if head in ("table", "rows") else size
            if len(numbers) != needed:
                self.fail(f"{name!r} needs {needed} probabilities here, not {len(numbers)}", line)
            # A flat table runs through the parents' states for each of the variable's own.
            rows = (
                np.moveaxis(np.reshape(numbers, (size, *shape)), 0, -1)
                if head == "table"
                else np.reshape(numbers, table.shape if head == "rows" else size)
            )
            totals = rows.sum(axis=-1, keepdims=True)
            close = abs(totals[..., 0] - 1) <= ROW_TOLERANCE
            if not ((rows >= 0).all() and (close | sums_to_one(rows)).all()):
                self.fail(f"the probabilities of {name!r} must lie in [0, 1] and sum to 1", line)
            cell = np.isnan(table[..., 0]) if head == "default" else self._cell(block, head, line)
            if not np.isnan(table[cell]).all():
                self.fail(f"this row of {name!r} is given twice", line)
            warn_if_rescaled(name, rows[~close])
            table[cell] = rows / totals
        if np.isnan(table).any():
            codes = np.argwhere(np.isnan(table))[0]
            states = [self.states[p][code] for p, code in zip(block.parents, codes, strict=False)]
            self.fail(f"{name!r} has no row for ({', '.join(states)}). Add it", block.line)
        return table

    def _cell(self, block: ProbabilityBlock, head: str | list[str], line: int) -> tuple[int, ...]:
        if isinstance(head, str):
            return ()
        if len(head) != len(block.parents):
            self.fail(f"a row needs a state for each of {listing(block.parents)}", line)
        for parent, state in zip(block.parents, head, strict=True):
            if state not in self.states[parent]:
                states = listing(self.states[parent])
                self.fail(f"{parent!r} has no state {state!r}. Its states are {states}", line)
        return tuple(self.states[p].index(s) for p, s in zip(block.parents, head, strict=True))
