"""The columns of a block of units that evidence has fixed, and which must no longer change."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import scipy

from scmsim.engine.families import Family
from scmsim.engine.nodes import Lookup, Node, Noise, ancestors, uniform_of
from scmsim.engine.program import evaluate
from scmsim.inference.rounding import slack_of
from scmsim.model.domain import REAL, Array


class Settled:
    """`natural` holds noise to use in place of the usual, unless evidence sets it."""

    def __init__(
        self,
        observed: Mapping[Node, Array],
        natural: Mapping[Node, Array],
        keys: Array,
        first: int,
        count: int,
    ) -> None:
        self.count, self.columns = count, dict(observed)
        #: The settled nodes that a formula reads as they are, without looking at their equations.
        self.inputs = set(observed)
        #: For real columns: in which units the evidence leaves a continuum of values.
        self.varies: dict[Node, Any] = {}
        #: Whether any noise has been left as it was drawn.
        self.drew_noise = False
        #: Why some units are wrong, and why some are doubtful. They matter if those carry weight.
        self.flaws: dict[str, Any] = defaultdict(bool)
        self.doubts: dict[str, Any] = defaultdict(bool)
        self._observed, self._natural = observed, natural
        self._uncertainty: dict[Node, tuple[Any, Any]] = {}
        self._lost: dict[Node, Array] = {}
        self._evaluate = partial(evaluate, keys=keys, count=count, first=first)

    def is_free(self, noise: Node) -> bool:
        return uniform_of(noise) not in self.columns

    def peek(self, nodes: Sequence[Node], given: Mapping[Node, Array] | None = None) -> list[Array]:
        """Their columns, which stay free to change."""
        known: Any = ChainMap(given or {}, self.columns, self._natural)  # type: ignore[arg-type]
        needed = ancestors(nodes, stop=known)
        for node in needed:
            if node not in known and node.noise in self._lost:
                self.flaws[_too_far(node.name)] |= self._lost[node.noise]
        missing = [node for node in dict.fromkeys(nodes) if node not in known]
        supplied = {node: known[node] for node in needed if node in known}
        columns = self._evaluate(missing, supplied=supplied) if missing else []
        found = dict(zip(missing, columns, strict=True))
        return [found[node] if node in found else known[node] for node in nodes]

    def settle(self, nodes: Iterable[Node]) -> None:
        """Fix these nodes and their ancestors at their present values."""
        new = [node for node in ancestors(nodes, stop=self.columns) if node not in self.columns]
        self.columns.update(zip(new, self.peek(new), strict=True))
        for node in new:
            is_noise = isinstance(node.operation, Noise)
            self.drew_noise |= is_noise
            if node.domain != REAL or isinstance(node.operation, Lookup):
                self.inputs.add(node)
                continue
            self.varies[node] = is_noise or self.any_varies(node.parents)
            if node.noise:
                self.inputs.add(node)

    def fix(self, node: Node, column: Array, varies: Any = False, uncertainty: Any = None) -> None:
        self.columns[node], self.varies[node] = column, varies
        self.inputs.add(node)
        if uncertainty:
            self._uncertainty[node] = uncertainty

    def fix_noise(self, noise: Node, column: Array, varies: Any, lost: Array) -> None:
        """In `lost` units it lies too near 1 to give back the value that it was found from."""
        if noise.parents:
            self.fix(noise.parents[0], _inside(scipy.special.ndtr(column)), varies)
        self.fix(noise, column if noise.parents else _inside(column), varies)
        if lost.any():
            self._lost[noise] = lost

    def any_varies(self, nodes: Iterable[Node]) -> Any:
        return reduce(np.logical_or, (self.varies.get(node, False) for node in nodes), False)

    def uncertainty(self, node: Node) -> tuple[Any, Any]:
        """How far a column may be off through arithmetic, and through the rounding of evidence."""
        if node not in self._uncertainty and node in self._observed and node.domain == REAL:
            self._uncertainty[node] = 0.0, slack_of(self._observed[node])
        return self._uncertainty.get(node, (0.0, 0.0))


def is_lost(family: Family, noise: Array) -> Array:
    """A uniform this near 1 has too few digits left to stand for a value in an unbounded tail."""
    return (noise > 1 - 1e-11) & (not family.gaussian and family.name != "Uniform")


def _inside(uniform: Array) -> Array:
    return uniform.clip(1e-300, 1 - 2.0**-53)


def _too_far(name: str) -> str:
    return (
        f"The evidence puts {name!r} too far in the tail of its distribution for its noise to be "
        "carried into another world. Check its units and the model's parameters."
    )
