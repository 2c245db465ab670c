"""Turn a traced index into two functions: what all arms of a group share, and each arm's score.

Both read `levels[row * width + lane]`, whose rows are `SHARED`, then the rule's settings, and then
what the first function leaves for the second. So a logarithm of t is taken once a trial.
"""

import linecache
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.indices.terms import Term
from scmsim.engine.elementary import exp_within_reach, log_of_positive

#: The first four are `state.overall`.
SHARED = ("_pooled_n", "_pooled_sum", "_pooled_squares", "_origin", "t", "shared_uniform")
SHARED_BY_ALL = ("arms", "horizon", "outcome_range", "is_binary")
OWN = ("n", "_sum", "_squares", "uniform", "normal")
T, SHARED_UNIFORM = 4, 5
_LEAVES = ("input", "literal", "setting")
_FUNCTIONS = {"sqrt": np.sqrt, "floor": np.floor, "abs": np.abs}
_FUNCTIONS |= {"log": log_of_positive, "exp": exp_within_reach}  # type: ignore[dict-item]


class Functions(NamedTuple):
    #: (levels, lane, width)
    of_group: Callable[..., None]
    #: (levels, lane, width, *OWN)
    of_arm: Callable[..., Any]


@dataclass(frozen=True)
class Code:
    """All that two indices have in common if they differ only in their settings."""

    source: str
    ufuncs: tuple[np.ufunc, ...]
    inputs: frozenset[str]

    @property
    def is_random(self) -> bool:
        return bool(self.inputs & {"uniform", "normal", "shared_uniform"})

    @property
    def is_exact_in_numpy(self) -> bool:
        """NumPy has its own sine, say. SciPy's functions run the same machine code either way."""
        return not any(getattr(np, ufunc.__name__, None) is ufunc for ufunc in self.ufuncs)

    def functions(self, *, on_arrays: bool = False) -> Functions:
        return _functions(self, on_arrays)


class Formula:
    def __init__(self, index: Term) -> None:
        self.settings: list[float] = []
        self._steps: dict[tuple[Any, ...], int] = {}
        #: The file and the line that wrote each step.
        self.places: list[tuple[str, int]] = []
        self._own: set[int] = set()
        self._known: dict[int, int] = {}
        self._last = self._place_of(index)
        self.code, self.rows = self._written()

    def blamed_for_nan(self, inputs: dict[str, float]) -> str:
        """The line that first made the NaN which the index returned for these inputs."""
        values: list[Any] = []
        sources: list[int] = []
        for place, (operation, *arguments) in enumerate(self._steps):
            parts = [] if operation in _LEAVES else arguments
            values.append(self._value(operation, arguments, values, inputs))
            if operation == "where":
                parts = [parts[1 if values[parts[0]] else 2]]
            earlier = [sources[part] for part in parts if np.isnan(values[part])]
            is_guard = earlier and list(self._steps)[earlier[0]][0] == "literal"
            sources.append(earlier[0] if earlier and not is_guard else place)
        return quoted(self.places[sources[self._last] if np.isnan(values[-1]) else self._last])

    def ufuncs(self) -> dict[np.ufunc, tuple[str, int]]:
        pairs = zip(self._steps, self.places, strict=True)
        return {step[0]: place for step, place in pairs if isinstance(step[0], np.ufunc)}

    @np.errstate(all="ignore")
    def _value(self, operation: Any, given: Any, values: list[Any], inputs: Any) -> Any:
        if operation == "input":
            return np.float64(inputs.get(given[0], 0.5))
        if operation in _LEAVES:
            return np.float64(self.settings[given[0]] if operation == "setting" else given[0])
        function: Any = _FUNCTIONS.get(operation) or _IN_NUMPY.get(operation, operation)
        return function(*(values[place] for place in given))

    def _place_of(self, term: Term) -> int:
        """Steps that are alike are made one."""
        if id(term) in self._known:
            return self._known[id(term)]
        operation, arguments = term.operation, term.arguments
        if operation == "setting":
            self.settings.append(arguments[0])
            arguments = (len(self.settings) - 1,)
        elif operation == "literal":
            arguments = (repr(arguments[0]),)
        elif operation != "input":
            arguments = tuple(map(self._place_of, arguments))
        place = self._steps.setdefault((operation, *arguments), len(self._steps))
        if place == len(self.places):
            self.places.append(term.place)
        if arguments[0] in OWN or (operation not in _LEAVES and self._own & set(arguments)):
            self._own.add(place)
        self._known[id(term)] = place
        return place

    def _written(self) -> tuple[Code, int]:
        ufuncs, fixed = tuple(self.ufuncs()), [*SHARED, *SHARED_BY_ALL]
        steps, rows = list(self._steps), len(fixed) + len(self.settings)
        names: list[str] = []
        of_group, of_arm = ["pass"], list[str]()
        read = {part for place in self._own for part in steps[place][1:]} | {self._last}
        for place, (operation, *given) in enumerate(steps):
            if operation == "literal" or (place in self._own and operation == "input"):
                names.append(given[0])
                continue
            names.append(f"v{place}")
            if operation in _LEAVES:
                row = fixed.index(given[0]) if operation == "input" else len(fixed) + given[0]
                of_group.append(f"v{place} = {_level(row)}")
            else:
                line = f"v{place} = {_spelt(operation, [names[part] for part in given], ufuncs)}"
                (of_arm if place in self._own else of_group).append(line)
                row = rows
            if place in read and place not in self._own:
                if row == rows:
                    of_group.append(f"{_level(row)} = v{place}")
                    rows += 1
                is_truth = operation in ("<", "<=", "==", "!=", "&", "|", "^")
                of_arm.append(f"v{place} = {_level(row)}{' != 0' * is_truth}")
        source = "\n    ".join(["def of_group(levels, lane, width):", *of_group])
        head = f"\ndef of_arm(levels, lane, width, {', '.join(OWN)}):"
        source += "\n    ".join([head, *of_arm, f"return {names[self._last]}"])
        inputs = frozenset(step[1] for step in steps if step[0] == "input")
        return Code(source, ufuncs, inputs), rows


def quoted(place: tuple[str, int]) -> str:
    return f"({place[0]}, line {place[1]}):\n    {linecache.getline(*place).strip()}"


def _level(row: int) -> str:
    return f"levels[unsigned({row}) * width + lane]"


def _spelt(operation: Any, parts: list[str], ufuncs: tuple[np.ufunc, ...]) -> str:
    if isinstance(operation, np.ufunc):
        return f"1.0 * ufunc{ufuncs.index(operation)}({', '.join(parts)})"
    if operation.isalpha():
        return f"{operation}({', '.join(parts)})"
    return f" {operation} ".join(parts)


def _where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


@cache
def _functions(code: Code, on_arrays: bool) -> Functions:
    """The source holds no text of the user's: only these names, numbered values and numbers."""
    scope: dict[str, Any] = {"__name__": "index_rule", "inf": math.inf, "nan": math.nan}
    scope |= {"where": np.where if on_arrays else _where, "unsigned": np.uint64, **_FUNCTIONS}
    scope |= {f"ufunc{place}": ufunc for place, ufunc in enumerate(code.ufuncs)}
    exec(compile(code.source, "<index>", "exec"), scope)
    return Functions(scope["of_group"], scope["of_arm"])


_IN_NUMPY = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "where": np.where}
_IN_NUMPY |= {"<": np.less, "<=": np.less_equal, "==": np.equal, "!=": np.not_equal}
_IN_NUMPY |= {"&": np.logical_and, "|": np.logical_or, "^": np.logical_xor}
