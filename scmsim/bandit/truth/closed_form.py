"""An outcome's exact mean given a state that is not a small table, computed unit by unit."""

from collections.abc import Collection, Sequence
from functools import partial

from scmsim.engine.nodes import Node, Noise, Quantile, ancestors, as_reals, weighted_sum
from scmsim.inference.sampling.averaging import linear_parts, mean_given_parameters, mixture

_MOST_BRANCHES = 64


class NoClosedFormError(Exception):
    pass


def remaining_noise(nodes: Sequence[Node], state: Collection[Node]) -> list[Node]:
    return [node for node in ancestors(nodes, stop=state) if isinstance(node.operation, Noise)]


def exact_mean(node: Node, state: Collection[Node], branches: int = _MOST_BRANCHES) -> Node:
    """The mean of a real node over all noise that does not pass through the state."""
    settled = set(state)
    for part in ancestors([node], stop=state):
        if not isinstance(part.operation, Noise) and settled.issuperset(part.parents):
            settled.add(part)

    def mean_of(part: Node) -> Node:
        if part in settled:
            return as_reals(part)
        has_formula = isinstance(part.operation, Quantile) and part.operation.family.mean
        if has_formula and settled.issuperset(part.parents[1:]):
            return mean_given_parameters(part)
        for source in ancestors([part], stop=settled):
            random = source not in settled and source.noise
            size = source.domain.size
            if random and 0 < size <= branches and settled.issuperset(source.parents[1:]):
                rest = partial(exact_mean, state=state, branches=branches // size)
                return mixture(source, part, state, rest)
        raise NoClosedFormError

    parts, intercept = linear_parts(node, _passes_on_mean, settled)
    return weighted_sum(node.name, [(mean_of(p), weight) for p, weight in parts.items()], intercept)


def _passes_on_mean(variable: Node) -> bool:
    assert isinstance(variable.operation, Quantile)
    return variable.operation.family.name in ("Bernoulli", "Normal", "Poisson")
