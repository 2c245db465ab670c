"""Set each unit's noise so that it gives the observed values, and weight it by their likelihood.

An exact value means the limit of a narrow range around it. So a unit for which it is an atom
outweighs all for which it has a density, which its lower `rank` records.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scmsim.engine.nodes import Draw, Lookup, Node, Quantile, Tick, ancestors, shape_of
from scmsim.engine.noise import address
from scmsim.errors import ScmsimError
from scmsim.inference.abduction_state import Settled, is_lost
from scmsim.inference.solving.candidates import DENSITY
from scmsim.inference.solving.evidence import EvidenceWeights, refusal, solved
from scmsim.model.domain import REAL, Array

_VALUES_A_BLOCK = 2**24
TWO_EXPLANATIONS = (
    "The evidence is explained by an atom of one variable, or else of another. Which is likelier "
    "depends on how finely each is measured, so in given= or factual=, give each a Between."
)


@dataclass(frozen=True)
class AbductionPlan:
    """The order in which to observe nodes, since a noise is set only once. `promoted` go first.

    A `thorough` plan solves for computed whole numbers too, where others wait for a match.
    """

    promoted: tuple[Node, ...] = ()
    thorough: bool = False

    def promoting(self, node: Node) -> "AbductionPlan":
        if self.promoted[:1] == (node,) or len(self.promoted) > 12:
            reason = (
                "varies with noise that other evidence, or a part that is not traced, needs too"
            )
            raise ScmsimError(refusal(node.name, reason))
        return AbductionPlan((node, *self.promoted), self.thorough)


def block_size(nodes: Sequence[Node], most: int) -> int:
    """An abduction keeps a column for each ancestor of its evidence."""
    return min(most, max(2048, _VALUES_A_BLOCK // max(len(ancestors(nodes)), 1)))


def constant_columns(values: Mapping[Node, float], count: int) -> dict[Node, Array]:
    """The same evidence for every unit of a block."""
    return {node: np.full(count, value, node.dtype) for node, value in values.items()}


class Abduction:
    """A block of units, made to agree with observed columns (codes, where a node is finite)."""

    def __init__(
        self,
        observed: Mapping[Node, Array],
        keys: Array,
        units: range,
        plan: AbductionPlan,
        noise: Mapping[Node, Array] | None = None,
    ) -> None:
        count = len(units)
        self._settled = Settled(observed, noise or {}, keys, units.start, count)
        self._generator = np.random.default_rng(address(int(keys[0]), units.start))
        self.flaws, self.doubts = self._settled.flaws, self._settled.doubts
        self.log_weight, self.rank = np.zeros(count), np.zeros(count)
        #: A hash of which observed nodes have a density.
        self.pattern = np.zeros(count, np.int64)
        #: For each unit, the place in `order` of the first node that it could not match.
        self.mismatch = np.full(count, -1)
        #: The same for a node that it is stuck at, and the best rank that it might then have had.
        self.stuck_at, self.stuck_rank = np.full(count, -1), np.full(count, np.inf)
        self._chosen: Any = False
        in_order = [node for node in ancestors(observed) if node in observed]
        # Equations go first, while most noise is still free.
        solving = [*plan.promoted, *filter(_may_have_atoms, in_order)]
        if plan.thorough:
            solving += [node for node in in_order if not node.noise and not node.domain.finite]
        equations = len(set(solving))
        self.order = list(dict.fromkeys([*solving, *in_order]))
        with np.errstate(all="ignore"):
            for place, node in enumerate(self.order):
                self._observe(place, node, place < equations)

    @property
    def weights_vary(self) -> Any:
        """For each unit, whether another draw for the same evidence could have another weight."""
        return np.broadcast_to(self._settled.drew_noise | self._chosen, len(self.rank))

    @property
    def obstacle(self) -> Node:
        """The node that the most promising of the stuck units is stuck at."""
        return self.order[int(self.stuck_at[self.stuck_rank.argmin()])]

    def columns(self, nodes: Sequence[Node]) -> list[Array]:
        return self._settled.peek(nodes)

    def _observe(self, place: int, node: Node, by_solving: bool) -> None:
        settled = self._settled
        if isinstance(node.operation, Tick):  # A time is given, and is no outcome of chance.
            return
        wanted, found = settled.columns.pop(node), None
        settled.inputs.remove(node)
        if not by_solving and node.noise:
            settled.settle(node.parents[1:])
            found = self._inverted(node, wanted) if settled.is_free(node.noise) else None
        if found is None and (by_solving or node.domain == REAL):
            found = solved(node, wanted, settled, self._generator)
        settled.settle(node.parents)
        if found is None:
            found = EvidenceWeights(np.where(settled.peek([node])[0] == wanted, 0.0, -np.inf), 0.0)
        alive, matches = self.log_weight > -np.inf, found.log_weight > -np.inf
        # A unit that cannot match keeps its own value, so that it reaches no impossible cell.
        own = wanted if matches.all() else np.where(matches, wanted, settled.peek([node])[0])
        settled.fix(node, own.astype(node.dtype))
        if np.ndim(found.rank) == 0:  # One rank holds for every unit.
            self.stuck_rank += found.rank
        stuck = alive & found.stuck & (self.rank + DENSITY < self.stuck_rank)
        self.stuck_at[stuck], self.stuck_rank[stuck] = place, self.rank[stuck] + DENSITY
        self.mismatch[alive & ~matches] = place
        self.log_weight += found.log_weight
        self.rank = np.where(self.log_weight > -np.inf, self.rank + found.rank, np.inf)
        self.pattern += (found.rank == DENSITY) * (address(place) >> 16)
        self._chosen = self._chosen | found.chosen

    def _inverted(self, node: Node, wanted: Array) -> EvidenceWeights | None:
        """For a random variable whose own noise is free. None if it may have no spread."""
        settled, operation = self._settled, node.operation
        noise, *inputs = settled.peek(node.parents)
        if isinstance(operation, Draw):
            if operation.faults:
                settled.peek([node])  # It raises the error of any cell that a unit has reached.
            cells = np.ravel_multi_index(inputs, shape_of(node.axes)) if inputs else 0
            low, high = (ends[cells, wanted] for ends in operation.intervals)
            log_weight, lost = np.log(operation.masses[cells, wanted]), low > 1 - 1e-11
            setting = _within(low, high, noise)
        else:
            assert isinstance(operation, Quantile)
            family = operation.family
            assert family.log_density
            family.check(node.name, *inputs)
            if _has_no_spread(family.name, inputs):
                return None
            log_weight = family.log_density(wanted, *inputs)
            if family.interval:
                low, high = family.interval(wanted, *inputs)
                setting = _within(low, high, noise)
            else:
                assert family.noise_of
                setting = family.noise_of(wanted, *inputs)
            lost = is_lost(family, low if family.interval else setting)
            if not (log_weight < np.inf).all():
                raise ScmsimError(refusal(node.name, "has an infinite density there"))
        matches = log_weight > -np.inf
        varies = node.domain != REAL or settled.any_varies(node.parents[1:])
        setting = np.where(matches, setting, noise)
        settled.fix_noise(node.parents[0], setting, varies, lost & matches)
        return EvidenceWeights(log_weight, DENSITY if node.domain == REAL else 0.0)


def _may_have_atoms(node: Node) -> bool:
    """Whether it is a real value that is computed, or is drawn with a spread that can be zero."""
    if node.domain != REAL or not isinstance(node.operation, Quantile):
        return node.domain == REAL
    last = node.parents[-1].operation
    return node.operation.family.gaussian and isinstance(last, Lookup) and not last.table.all()


def _has_no_spread(family: str, parameters: Sequence[Array]) -> bool:
    if family == "Uniform":
        return bool((parameters[0] == parameters[1]).any())
    return family in ("Normal", "LogNormal") and not parameters[1].all()


def _within(low: Array, high: Array, noise: Array) -> Array:
    inside: Array = np.minimum(low + (high - low) * noise, np.nextafter(high, 0))
    return inside
