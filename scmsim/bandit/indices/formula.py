"""Turn a traced index into three functions, so that each part is worked out only when it changes.

`of_group` has what all arms share, such as a logarithm of t. `of_sums` has what depends on an arm's
own outcomes alone, which a loop may keep until that arm is next played. `of_arm` has the rest.
All read `levels[row * width + lane]`, whose rows are `SHARED`, then the rule's settings, and then
what `of_group` leaves for the others.
"""

import linecache
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from scmsim.engine.formula import FUNCTIONS, LEAVES, Formula, defined
from scmsim.engine.terms import TRUTHS, Term

#: The first four are `state.overall`.
SHARED = ("_pooled_n", "_pooled_sum", "_pooled_squares", "_origin", "t", "shared_uniform")
SHARED_BY_ALL = ("arms", "horizon", "outcome_range", "is_binary")
SUMS, NOISE = ("n", "_sum", "_squares"), ("uniform", "normal")
# The origin is set by the first outcome, and an arm without outcomes does not depend on it.
_CHANGING = {*SHARED, *NOISE} - {"_origin"}
T, SHARED_UNIFORM = 4, 5
_HEADS = {"of_group": "levels, lane, width"}
_HEADS["of_sums"] = f"levels, lane, width, kept, at, {', '.join(SUMS)}"
_HEADS["of_arm"] = f"levels, lane, width, kept, at, {', '.join(NOISE)}"


class Functions(NamedTuple):
    #: (levels, lane, width)
    of_group: Callable[..., None]
    #: (levels, lane, width, kept, at, *SUMS) fills in `kept[at + row * width]`.
    of_sums: Callable[..., None]
    #: (levels, lane, width, kept, at, *NOISE)
    of_arm: Callable[..., Any]


@dataclass(frozen=True)
class Code:
    """All that two indices have in common if they differ only in their settings."""

    source: str
    ufuncs: tuple[np.ufunc, ...]
    inputs: frozenset[str]
    #: How many numbers `of_sums` leaves for `of_arm`.
    kept: int
    tries_each_first: bool

    @property
    def is_random(self) -> bool:
        return bool(self.inputs & {"uniform", "normal", "shared_uniform"})

    @property
    def is_exact_in_numpy(self) -> bool:
        """NumPy has its own sine, say. SciPy's functions run the same machine code either way."""
        return not any(getattr(np, ufunc.__name__, None) is ufunc for ufunc in self.ufuncs)

    def functions(self, *, on_arrays: bool = False) -> Functions:
        return _functions(self, on_arrays)


class IndexFormula(Formula):
    def __init__(self, index: Term, tries_each_first: bool) -> None:
        super().__init__(index)
        self.code, self.rows = self._written(tries_each_first)

    def blamed_for_nan(self, inputs: dict[str, float]) -> str:
        """The line that first made the NaN which the index returned for these inputs."""
        values: list[Any] = []
        sources: list[int] = []
        for place, (operation, *arguments) in enumerate(self.steps):
            parts = [] if operation in LEAVES else arguments
            values.append(self._value(operation, arguments, values, inputs))
            if operation == "where":
                parts = [parts[1 if values[parts[0]] else 2]]
            earlier = [sources[part] for part in parts if np.isnan(values[part])]
            is_guard = earlier and self.steps[earlier[0]][0] == "literal"
            sources.append(earlier[0] if earlier and not is_guard else place)
        return quoted(self.places[sources[self.last] if np.isnan(values[-1]) else self.last])

    @np.errstate(all="ignore")
    def _value(self, operation: Any, given: Any, values: list[Any], inputs: Any) -> Any:
        if operation == "input":
            return np.float64(inputs.get(given[0], 0.5))
        if operation in LEAVES:
            return np.float64(self.settings[given[0]] if operation == "setting" else given[0])
        function: Any = FUNCTIONS.get(operation) or _IN_NUMPY.get(operation, operation)
        return function(*(values[place] for place in given))

    def _stage_of(self, place: int) -> str:
        if not self.reads[place] & {*SUMS, *NOISE}:
            return "of_group"
        return "of_arm" if self.reads[place] & _CHANGING else "of_sums"

    def _written(self, tries_each_first: bool) -> tuple[Code, int]:
        ufuncs, fixed, steps = tuple(self.ufuncs), [*SHARED, *SHARED_BY_ALL], self.steps
        rows, kept = len(fixed) + len(self.settings), 0
        readers = defaultdict[int, set[str]](set, {self.last: {"of_arm"}})
        for place, (operation, *given) in enumerate(steps):
            for part in [] if operation in LEAVES else given:
                readers[part].add(self._stage_of(place))
        lines = {stage: [f"def {stage}({head}):", "pass"] for stage, head in _HEADS.items()}
        for place, (operation, *given) in enumerate(steps):
            stage, name = self._stage_of(place), f"v{place}"
            if operation == "setting":
                value = _level(len(fixed) + given[0])
            elif operation in LEAVES:
                value = _level(fixed.index(given[0])) if given[0] in fixed else given[0]
            else:
                value = self.spelt(place)
            lines[stage].append(f"{name} = {value}")
            later = readers[place] - {stage}
            if later and stage == "of_sums":
                value, kept = f"kept[at + unsigned({kept}) * width]", kept + 1
                lines[stage].append(f"{value} = {name}")
            elif later and operation not in LEAVES:
                value, rows = _level(rows), rows + 1
                lines[stage].append(f"{value} = {name}")
            for reader in later:
                lines[reader].append(f"{name} = {value}" + (" != 0" if operation in TRUTHS else ""))
        lines["of_arm"].append(f"return v{self.last}")
        source = "\n".join("\n    ".join(own) for own in lines.values())
        inputs = frozenset(self.reads[self.last])
        return Code(source, ufuncs, inputs, kept, tries_each_first), rows


def quoted(place: tuple[str, int]) -> str:
    return f"({place[0]}, line {place[1]}):\n    {linecache.getline(*place).strip()}"


def _level(row: int) -> str:
    return f"levels[unsigned({row}) * width + lane]"


@cache
def _functions(code: Code, on_arrays: bool) -> Functions:
    scope = defined(code.source, code.ufuncs, on_arrays=on_arrays)
    return Functions._make(scope[name] for name in Functions._fields)


_IN_NUMPY = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "where": np.where}
_IN_NUMPY |= {"<": np.less, "<=": np.less_equal, "==": np.equal, "!=": np.not_equal}
_IN_NUMPY |= {"&": np.logical_and, "|": np.logical_or, "^": np.logical_xor}
