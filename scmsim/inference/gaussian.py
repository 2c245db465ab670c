"""Exact means in linear Gaussian models, given exact values of their variables."""

from collections.abc import Mapping, Sequence

import numpy as np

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
from scmsim.inference.exact import NotFiniteError
from scmsim.inference.ordering import MOST_CELLS
from scmsim.model.domain import Array

_ROUNDING = 1e-11


def conditional_means(values: Sequence[Node], points: Mapping[Node, float]) -> Array | None:
    """None if the points contradict each other."""
    forms = _affine_forms([*values, *points])
    seen, asked = np.array([forms[node] for node in points]), [forms[node] for node in values]
    spread = np.linalg.norm(seen[:, 1:], axis=1)
    scale = np.where(spread > 0, spread, 1)
    wanted = np.array(list(points.values()))
    slopes, gaps = seen[:, 1:] / scale[:, None], (wanted - seen[:, 0]) / scale
    # The posterior mean of standard normal noise is the shortest noise that explains the points.
    noise = np.linalg.lstsq(slopes, gaps, rcond=_ROUNDING)[0]
    sizes = (np.abs(wanted) + np.abs(seen[:, 0])) / scale + np.linalg.norm(noise)
    if (np.abs(slopes @ noise - gaps) > 100 * _ROUNDING * sizes).any():
        return None
    return np.array([form[0] + form[1:] @ noise for form in asked])


def _affine_forms(outputs: Sequence[Node]) -> dict[Node, Array]:
    """Each node's constant, and then its weight on each standard normal noise."""
    nodes = [node for node in ancestors(outputs) if not isinstance(node.operation, Noise)]
    noises = [node for node in nodes if isinstance(node.operation, Gaussian)]
    if len(nodes) * len(noises) > MOST_CELLS:
        raise NotFiniteError(outputs[-1])
    one, *units = np.eye(len(noises) + 1)
    forms = dict(zip(noises, units, strict=True))
    for node in nodes:
        operation, parents = node.operation, node.parents
        if isinstance(operation, Gaussian):
            continue
        if isinstance(operation, Lookup) and len(operation.table) == 1 and not node.width:
            forms[node] = operation.table[0] * one  # A finite node's code is read only by tables.
        elif isinstance(operation, WeightedSum):
            terms = [w * forms[p] for w, p in zip(operation.weights, parents, strict=True)]
            total = sum(terms, operation.intercept * one)
            # Paths that cancel must leave no rounding behind, to be taken for information.
            forms[node] = total * (np.abs(total) > 1e-14 * sum(map(np.abs, terms)))
        elif isinstance(operation, Apply) and operation.function is np.copyto:
            forms[node] = forms[parents[0]]
        elif (
            isinstance(operation, Quantile)
            and operation.family.name == "Normal"
            and not forms[parents[2]][1:].any()
            and forms[parents[2]][0] >= 0
        ):
            forms[node] = forms[parents[1]] + forms[parents[2]][0] * forms[parents[0]]
        else:
            raise NotFiniteError(node)
    return forms
