"""Set each unit's noise so that it gives the observed values, and weight it by their likelihood.

A variable's noise can be set only while nothing evaluated so far depends on it. Failing that, a
discrete value is matched by rejection, and a continuous one is refused.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from scmsim.engine.nodes import Draw, Gaussian, Node, Quantile, ancestors, shape_of
from scmsim.engine.program import evaluate
from scmsim.errors import ScmsimError
from scmsim.inference.inversion import NotInvertibleError, solve
from scmsim.model.domain import REAL, Array

_USE_A_RANGE = "Give a range in its place, with Between(low, high)."


class Abduction:
    """A block of units, made to agree with observed columns (codes, where a node is finite)."""

    def __init__(self, observed: Mapping[Node, Array], keys: Array, first: int, count: int) -> None:
        self.supplied = dict(observed)
        self.log_weight = np.zeros(count)
        # For each unit, the first observed node that it could not match.
        self.mismatch = np.full(count, None, object)
        # Whether the weights depend on noise that nothing observed has settled.
        self.weights_vary = False
        self._evaluate = partial(evaluate, keys=keys, count=count, first=first)
        self._used: set[Node] = set()
        # Equations that need solving go first, while most noise is still free.
        in_order = [node for node in ancestors(observed) if node in observed]
        for node in sorted(in_order, key=lambda n: n.domain != REAL or _noise_of(n) is not None):
            self._observe(node, self.supplied.pop(node))

    def columns(self, nodes: Sequence[Node]) -> list[Array]:
        return self._evaluate(nodes, supplied=self.supplied)

    def _observe(self, node: Node, wanted: Array) -> None:
        own = _noise_of(node)
        inputs = self._unsettled(node.parents[1:] if own else node.parents)
        (natural,) = self.columns([node])
        noise = own if own and own not in self._used and own not in inputs else None
        if noise:
            setting, log_weight = self._invert(node, wanted)
        elif node.domain == REAL and any(map(_is_continuous, self._unsettled([node]).values())):
            noise, setting, log_weight = self._solve(node, wanted)
        else:
            # Observed reals have often been through a file, and lost digits there.
            close = np.isclose(natural, wanted, rtol=1e-6, atol=1e-9)
            log_weight = np.where(close if node.domain == REAL else natural == wanted, 0, -np.inf)
        unsettled = self._unsettled([node]).keys() - {noise}
        self.weights_vary |= bool(unsettled)
        self._used |= {*unsettled, noise} - {None}  # type: ignore[arg-type]
        # A unit that cannot match keeps its own values, so that it reaches no impossible cell.
        matches = log_weight > -np.inf
        if noise:
            self.supplied[noise] = np.where(matches, setting, self.columns([noise])[0])
        self.supplied[node] = np.where(matches, wanted, natural).astype(node.dtype)
        self.mismatch[~matches & (self.log_weight > -np.inf)] = node
        self.log_weight += log_weight

    def _unsettled(self, nodes: Collection[Node]) -> dict[Node, Node]:
        """The noise that these nodes still depend on, each with the variable that it drives."""
        return {
            noise: node
            for node in ancestors(nodes, stop=self.supplied)
            if node not in self.supplied
            and (noise := _noise_of(node))
            and (noise not in self.supplied or not _is_continuous(node))
        }

    def _invert(self, node: Node, wanted: Array) -> tuple[Array, Array]:
        noise, *inputs = self.columns(node.parents)
        operation = node.operation
        with np.errstate(all="ignore"):
            if isinstance(operation, Draw):
                cells = np.ravel_multi_index(inputs, shape_of(node.axes)) if inputs else 0
                low, high = (ends[cells, wanted] for ends in operation.intervals)
                return _within(low, high, noise), np.log(operation.masses[cells, wanted])
            assert isinstance(operation, Quantile)
            family = operation.family
            if family.interval:
                low, high = family.interval(wanted, *inputs)
                return _within(low, high, noise), np.log(high - low)
            assert family.noise_of
            assert family.log_density
            setting = family.noise_of(wanted, *inputs)
            log_density = family.log_density(wanted, *inputs)
            if not (log_density < np.inf).all():
                raise ScmsimError(
                    f"{node.name!r} has no density at the value given, as when its spread is zero. "
                    + _USE_A_RANGE
                )
            again = family.value(setting, *inputs)
            close = np.abs(again - wanted) <= 1e-6 * np.abs(wanted) + 1e-9 * np.abs(wanted).max()
        lost = ~close & (log_density > -np.inf) & (not family.gaussian) & (wanted != 0)
        if lost.any() and log_density[lost].max() > log_density.max() - 10:
            raise ScmsimError(
                f"{node.name}={wanted[lost][0]} lies too far in the tail of its distribution for "
                "its noise to be recovered. Check its units and the model's parameters."
            )
        return setting, np.where(lost, -np.inf, log_density)

    def _solve(self, node: Node, wanted: Array) -> tuple[Node, Array, Array]:
        unsettled = self._unsettled([node])
        free = [
            n for n, source in unsettled.items() if _is_continuous(source) and n not in self._used
        ]
        readers = Counter(parent for other in ancestors([node]) for parent in other.parents)
        # The variable's own error term is the likeliest to be invertible, and is read once.
        free.sort(key=lambda n: (readers[unsettled[n]], unsettled[n] not in node.parents))
        reason = "has no noise that other evidence has left free"
        for noise in free:
            try:
                gaussian = isinstance(noise.operation, Gaussian)
                return noise, *solve(self._as_function(node, noise), wanted, gaussian)
            except NotInvertibleError as problem:
                reason = str(problem)
        raise ScmsimError(
            f"An exact value of {node.name!r} cannot be conditioned on: its equation {reason}. "
            + _USE_A_RANGE
        )

    def _as_function(self, node: Node, noise: Node) -> Callable[[Array], Array]:
        return lambda setting: self._evaluate([node], supplied={**self.supplied, noise: setting})[0]


def _noise_of(node: Node) -> Node | None:
    return node.parents[0] if isinstance(node.operation, Draw | Quantile) else None


def _is_continuous(node: Node) -> bool:
    return isinstance(node.operation, Quantile) and node.domain == REAL


def _within(low: Array, high: Array, noise: Array) -> Array:
    inside: Array = np.minimum(low + (high - low) * noise, np.nextafter(high, 0))
    return inside
