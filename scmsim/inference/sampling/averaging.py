"""Replace a quantity's last random step by its mean, which sampling then need not wait for.

That keeps the quantity's own mean. It lets a million draws measure a chance of one in a billion.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from scmsim.engine import nodes
from scmsim.engine.nodes import Apply, Lookup, Node, Quantile, ancestors, uniform_of
from scmsim.inference.conditions import Within
from scmsim.model.domain import REAL, Array

_MOST_STATES = 8


def linear_parts(
    node: Node, passes_on_mean: Callable[[Node], bool], stop: Collection[Node] = ()
) -> tuple[dict[Node, float], float]:
    """Nodes and their weights, and an intercept, whose sum has the real node's mean.

    `passes_on_mean` says of a random variable that its first parameter may stand in for it.
    """
    weights, parts, intercept = defaultdict(float, {node: 1.0}), {}, 0.0
    for part in reversed(ancestors([node], stop)):
        if part not in weights:
            continue
        operation = None if part in stop else part.operation
        if isinstance(operation, nodes.WeightedSum):
            intercept += weights[part] * operation.intercept
            for parent, factor in zip(part.parents, operation.weights, strict=True):
                weights[parent] += weights[part] * factor
        elif isinstance(operation, Apply) and operation.function is np.copyto:
            weights[part.parents[0]] += weights[part]
        elif isinstance(operation, Quantile) and passes_on_mean(part):
            weights[part.parents[1]] += weights[part]
        elif isinstance(operation, Lookup) and _is_line_through_count(part, stop):
            intercept += weights[part] * operation.table[0]
            weights[part.parents[0]] += weights[part] * (operation.table[1] - operation.table[0])
        else:
            parts[part] = weights[part]
    return parts, intercept


def _is_line_through_count(node: Node, stop: Collection[Node]) -> bool:
    """Bernoulli and Binomial codes are their values, so a straight table passes their mean on."""
    assert isinstance(node.operation, Lookup)
    if len(node.parents) != 1 or node.parents[0] in stop or node.operation.faults:
        return False
    below = node.parents[0].operation
    is_count = isinstance(below, Quantile) and bool(below.family.mean)
    return is_count and len(set(np.diff(node.operation.table))) == 1


def has_plain_normal_noise(node: Node) -> bool:
    """Whether it is Normal, with a table of standard deviations that are all valid."""
    assert isinstance(node.operation, Quantile)
    is_normal, spread = node.operation.family.name == "Normal", node.parents[-1].operation
    return is_normal and isinstance(spread, Lookup) and not spread.faults


def mean_given_parameters(node: Node) -> Node:
    assert isinstance(node.operation, Quantile)
    family = node.operation.family

    def fill(out: Array, *parameters: Array) -> None:
        assert family.mean
        family.check(node.name, *parameters)
        with np.errstate(over="ignore"):
            out[:] = family.mean(*parameters)
        family.require_finite(node.name, out, *parameters)

    return Node(node.name, REAL, Apply(fill), node.parents[1:])


def chance_of(source: Node, code: int) -> Node:
    """The chance of one state of a finite random variable, given its parents."""
    operation = source.operation
    if isinstance(operation, nodes.Draw):
        table = Lookup(operation.masses[:, code].copy(), operation.faults)
        return Node(source.name, REAL, table, source.axes)
    if not isinstance(operation, Quantile):
        return _chance_within(source, code)

    def fill(out: Array, *parameters: Array) -> None:
        assert operation.family.log_density
        operation.family.check(source.name, *parameters)
        with np.errstate(divide="ignore"):
            out[:] = np.exp(operation.family.log_density(np.full(len(out), code), *parameters))

    return Node(source.name, REAL, Apply(fill), source.parents[1:])


def mixture(
    source: Node, node: Node, fixed: Collection[Node], mean: Callable[[Node], Node] = nodes.as_reals
) -> Node:
    """Σ P(source = value) × the `mean` of the node with the source held at that value."""

    def total(out: Array, *columns: Array) -> None:
        out[:] = sum(p * mean for p, mean in zip(columns[::2], columns[1::2], strict=True))

    parts, kept = [], {each: each for each in fixed}
    for code, value in enumerate(source.domain.values):
        held = {source: nodes.constant(source.name, source.domain, value)}
        parts += [chance_of(source, code), mean(nodes.substituted([node], kept | held)[0])]
    return Node(source.name, REAL, Apply(total), tuple(parts))


def with_last_step_averaged(node: Node, conditions: Sequence[Node]) -> Node:
    """No noise that the `conditions` depend on is averaged over."""
    tied = set(ancestors(conditions))

    def is_free(variable: Node) -> bool:
        return uniform_of(variable.parents[0]) not in tied

    def is_own(variable: Node, others: Sequence[Node]) -> bool:
        read = ancestors([*variable.parents[1:], *others])
        return is_free(variable) and uniform_of(variable.parents[0]) not in read

    def averaged(part: Node) -> Node:
        if isinstance(part.operation, Quantile) and part.operation.family.mean:
            return mean_given_parameters(part) if is_own(part, []) else part
        below = _below_tables(part)
        for source in below:
            variable, others = _variable_behind(source), [n for n in below if n is not source]
            if variable and is_own(variable, others):
                return mixture(source, part, others)
        return part

    parts, intercept = linear_parts(node, lambda n: has_plain_normal_noise(n) and is_free(n), tied)
    terms = [(part if part in tied else averaged(part), weight) for part, weight in parts.items()]
    return nodes.weighted_sum(node.name, terms, intercept)


def _below_tables(node: Node) -> list[Node]:
    """The nodes that it is a function of through tables alone, the latest first."""
    found, stack = dict[Node, bool](), [node]
    while stack:
        part = stack.pop()
        if part not in found:
            found[part] = isinstance(part.operation, Lookup) and not part.operation.faults
            if found[part]:
                stack += part.parents
    return [part for part, is_table in found.items() if not is_table]


def _variable_behind(source: Node) -> Node | None:
    """The random variable whose distribution gives the chances of this finite node's states."""
    operation = source.operation
    if isinstance(operation, Apply) and isinstance(operation.function, Within):
        drawn = source.parents[0].operation
        return source.parents[0] if isinstance(drawn, Quantile) and drawn.family.law else None
    return source if source.noise and 0 < source.domain.size <= _MOST_STATES else None


def _chance_within(source: Node, code: int) -> Node:
    test: Any = source.operation.function  # type: ignore[union-attr]
    (variable,) = source.parents
    family: Any = variable.operation.family  # type: ignore[union-attr]

    def fill(out: Array, drawn: Array, *parameters: Array) -> None:
        law, out[:] = family.law(*parameters), 0
        for low, high in test.ranges:
            before = np.ceil(low) - 1 if family.interval else low
            with np.errstate(all="ignore"):  # Each tail is measured from its own end.
                below = law.cdf(before)
                upper = law.sf(before) - law.sf(high) if (below > 0.5).any() else 0
                out += np.where(below > 0.5, upper, law.cdf(high) - below)
        out[:] = np.where(np.isnan(out), drawn, out)  # SciPy has no law without a spread.
        out[:] = out if code else 1 - out

    return Node(source.name, REAL, Apply(fill), (source, *variable.parents[1:]))
