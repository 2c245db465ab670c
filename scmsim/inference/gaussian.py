"""Exact means and draws in linear Gaussian models, given exact values of their variables.

The posterior mean of standard normal noise is the shortest noise that explains the evidence.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from scmsim.engine.nodes import (
    Apply,
    Gaussian,
    Lookup,
    Node,
    Noise,
    Quantile,
    WeightedSum,
    ancestors,
)
from scmsim.inference.finite.exact import NotFiniteError
from scmsim.inference.finite.ordering import MOST_CELLS
from scmsim.inference.rounding import slack_of
from scmsim.inference.solving.affine import affine_form
from scmsim.model.domain import Array

_ROUNDING = 1e-11
#: Up to this many noises, dense algebra is faster.
_MOST_DENSE = 100


def conditional_means(values: Sequence[Node], points: Mapping[Node, float]) -> Array | None:
    """None if the points contradict each other."""
    system = _System([*values, *points])
    start = np.zeros((len(system.noises), 1))
    noise = system.explaining(list(points), np.array([*points.values()], float)[:, None], start)
    return None if noise is None else system.columns(values, noise)[:, 0]


def is_linear_if_traced(nodes: Sequence[Node]) -> bool:
    try:
        return bool(_System(nodes, traces=True).noises)
    except NotFiniteError:
        return False


def draw_noise(
    observed: Mapping[Node, Array], generator: np.random.Generator, *, traces: bool = False
) -> dict[Node, Array]:
    """Each row's noise from its posterior. It is empty if a row contradicts itself.

    If it `traces`, a function that is a weighted sum counts as one.
    """
    system, rows = _System(list(observed), traces), np.array([*observed.values()], float)
    prior = generator.standard_normal((len(system.noises), rows.shape[1]))
    if (noise := system.explaining(list(observed), rows, prior)) is None:
        return {}
    uniforms = scipy.special.ndtr(noise).clip(1e-300, 1 - 2.0**-53)
    nodes = [*system.noises, *(node.parents[0] for node in system.noises)]
    return dict(zip(nodes, [*noise, *uniforms], strict=True))


class _Equation(NamedTuple):
    intercept: float
    terms: list[tuple[Node, float]]


class _System:
    """Each node as a weighted sum of earlier ones. Constants are folded into the intercepts."""

    def __init__(self, outputs: Sequence[Node], traces: bool = False) -> None:
        self._traces = traces
        nodes = [node for node in ancestors(outputs) if not isinstance(node.operation, Noise)]
        self.noises = [node for node in nodes if isinstance(node.operation, Gaussian)]
        self._equations: dict[Node, _Equation] = {}
        for node in nodes:
            if not isinstance(node.operation, Gaussian):
                self._equations[node] = self._equation(node)

    def _equation(self, node: Node) -> _Equation:
        operation, parents, intercept = node.operation, node.parents, 0.0
        if isinstance(operation, Lookup) and len(operation.table) == 1 and not node.width:
            return _Equation(operation.table[0], [])  # A finite node's code is read only by tables.
        if isinstance(operation, WeightedSum):
            intercept, terms = operation.intercept, [*zip(parents, operation.weights, strict=True)]
        elif isinstance(operation, Apply) and operation.function is np.copyto:
            terms = [(parents[0], 1.0)]
        elif isinstance(operation, Quantile) and operation.family.name == "Normal":
            spread = self._equations[parents[2]]
            if spread.terms or not spread.intercept >= 0:
                raise NotFiniteError(node)
            terms = [(parents[1], 1.0), (parents[0], spread.intercept)]
        elif self._traces and (form := affine_form(node, self._constants(parents))) is not None:
            intercept, terms = form[0], [*zip(parents, form[1:], strict=True)]
        else:
            raise NotFiniteError(node)
        fixed = self._constants(parents)
        intercept += sum(weight * fixed[parent] for parent, weight in terms if parent in fixed)
        return _Equation(intercept, [term for term in terms if term[0] not in fixed and term[1]])

    def _constants(self, nodes: Sequence[Node]) -> dict[Node, float]:
        return {n: e.intercept for n in nodes if (e := self._equations.get(n)) and not e.terms}

    def columns(self, nodes: Sequence[Node], noise: Array, intercepts: bool = True) -> Array:
        """[node, unit], from [noise, unit]."""
        found = dict(zip(self.noises, noise, strict=True))
        zeros = np.zeros(noise.shape[1])
        for node, equation in self._equations.items():
            terms = [weight * found[parent] for parent, weight in equation.terms]
            found[node] = sum(terms, zeros + (equation.intercept if intercepts else 0.0))
            # Paths that cancel must leave no rounding behind, to be taken for information.
            if not intercepts:
                found[node] *= np.abs(found[node]) > 1e-14 * sum(map(np.abs, terms))
        return np.array([found[node] for node in nodes])

    def explaining(self, seen: Sequence[Node], wanted: Array, start: Array) -> Array | None:
        """For each unit, the noise nearest to `start` that gives the `wanted` values."""
        expected = self.columns(seen, start)
        if len(self.noises) > _MOST_DENSE and self._each_has_own_noise(seen):
            noise = start + self._sparse_solution(seen, wanted - expected)
            missed = abs(self.columns(seen, noise) - wanted)
            if (missed <= 1e-9 * (abs(wanted) + abs(expected)) + 1e-12 * abs(wanted).mean()).all():
                return noise
        if len(self._equations) * len(self.noises) > MOST_CELLS:
            raise NotFiniteError(seen[-1])
        slopes = self.columns(seen, np.eye(len(self.noises)), intercepts=False)
        spread = np.hypot.reduce(slopes, axis=1, keepdims=True, initial=0)
        scale = np.where(spread > 0, spread, 1)
        slopes, gaps = slopes / scale, (wanted - expected) / scale
        shift = np.linalg.lstsq(slopes, gaps, rcond=_ROUNDING)[0]
        sizes = (abs(wanted) + abs(expected)) / scale + np.linalg.norm(shift, axis=0)
        # Values that determine each other may have been rounded one by one.
        rounding = slack_of(wanted.ravel()).reshape(wanted.shape) / scale
        allowed = 100 * _ROUNDING * sizes + np.linalg.norm(rounding, axis=0).clip(max=0.01)
        return None if (abs(slopes @ shift - gaps) > allowed).any() else start + shift

    def _each_has_own_noise(self, seen: Sequence[Node]) -> bool:
        """Whether each moves with a noise that no earlier one reads, so that none is redundant."""
        earlier, observed = set[Node](), set(seen)
        for node in filter(observed.__contains__, self._equations):
            new = [each for each in ancestors([node], earlier) if each not in earlier]
            weights, sizes = defaultdict(float, {node: 1.0}), defaultdict(float, {node: 1.0})
            for each in filter(self._equations.__contains__, reversed(new)):
                for parent, weight in self._equations[each].terms:
                    weights[parent] += weights[each] * weight
                    sizes[parent] += sizes[each] * abs(weight)
            own = (each for each in new if isinstance(each.operation, Gaussian))
            if not any(abs(weights[noise]) > 1e-6 * sizes[noise] for noise in own):
                return False
            earlier.update(new)
        return True

    def _sparse_solution(self, seen: Sequence[Node], gaps: Array) -> Array:
        """Least squares in the noise, with the equations and the evidence as constraints."""
        place = {node: i for i, node in enumerate([*self.noises, *self._equations])}
        rows = [[(node, -1.0), *equation.terms] for node, equation in self._equations.items()]
        rows += [[(node, 1.0)] for node in seen]
        entries = [(w, row, place[node]) for row, terms in enumerate(rows) for node, w in terms]
        weights, *cells = zip(*entries, strict=True)
        sparse = scipy.sparse
        constraints = sparse.coo_array((weights, cells), shape=(len(rows), len(place)))
        cost = sparse.diags_array(1.0 * (np.arange(len(place)) < len(self.noises)))
        matrix = sparse.block_array([[cost, constraints.T], [constraints, None]], format="csc")
        right = np.vstack([np.zeros((matrix.shape[0] - len(gaps), gaps.shape[1])), gaps])
        solve = sparse.linalg.splu(matrix).solve
        solution: Array = solve(right)
        solution += solve(right - matrix @ solution)  # It wins back digits lost to unlike scales.
        return solution[: len(self.noises)]
