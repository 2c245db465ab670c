"""Strategies for finite and for linear Gaussian models."""

import itertools
from collections.abc import Iterable
from typing import Any, TypeAlias

import networkx as nx

from scmsim.errors import ScmsimError
from scmsim.model.arrows import checked_graph, unused_name
from scmsim.model.distributions import Normal, Table
from scmsim.model.equations import Linear
from scmsim.scm import SCM
from scmsim.testing.choices import MOST_STATES, Choices, Size, Tables, size_range, st
from scmsim.testing.shapes import causal_graph, graphs
from scmsim.testing.source import DeferredCall

Shape: TypeAlias = str | nx.DiGraph | st.SearchStrategy[nx.DiGraph] | None

MOST_DRAWN = 100

_WEIGHTS = (1, -1, 0, 2, -2, 0.5, -0.5, 0.3, -0.7, 0.01, 10)
_INTERCEPTS = (0, 1, -1, 0, 5)
_NOISE_SHARES = (0, 0.5, 0.25, 0, 0, 0, 0, 0)
_SPREADS = (1, 2, 0.5, 0.1, 10)


def finite_models(
    graph: Shape = None, *, states: Size = 3, positive: bool = False, monotone: bool = False
) -> st.SearchStrategy[SCM]:
    """Tables on a graph, or on any of `graphs()`. With `positive`, no probability is 0.

    A table is monotone in its noise, which restricts counterfactuals: no binary treatment could
    both help and harm. So a variable V may get a latent parent N_V of its own, unless `monotone`.

    >>> from scmsim.testing import falsify
    >>> models = finite_models("X -> M -> Y")
    >>> bool(falsify(lambda world: world.d_separated("X", "Y", "M"), world=models, examples=20))
    True
    """
    sizes = size_range(states, "states", 2, MOST_STATES)
    return _finite_models(_shapes(graph), sizes, positive, monotone)


def linear_models(graph: Shape = None, *, positive: bool = False) -> st.SearchStrategy[SCM]:
    """Linear equations on a graph, or on any of `graphs()`. With `positive`, no SD is 0.

    >>> from scmsim.testing import falsify
    >>> models = linear_models("X <-> Y")
    >>> def no_effect(world):
    ...     return abs(world.effect("X", "Y", arms=(1, 0))) < 1e-9
    >>> bool(falsify(no_effect, world=models, examples=20))
    True
    """
    return _linear_models(_shapes(graph), positive)


def _shapes(graph: Shape) -> st.SearchStrategy[nx.DiGraph]:
    if graph is None or isinstance(graph, st.SearchStrategy):
        return graphs() if graph is None else graph
    return st.just(causal_graph(graph) if isinstance(graph, str) else checked_graph(graph))


def _slots(graph: nx.DiGraph) -> list[str | None]:
    """A drawn graph keeps a place for each absent variable, so that models shrink in step."""
    if len(graph) > MOST_DRAWN:
        raise ScmsimError(f"A drawn model has at most {MOST_DRAWN} variables, not {len(graph)}.")
    slots = [name if name in graph else None for name in graph.graph.get("slots", ())]
    return [*slots, *(name for name in graph if name not in slots)]


def _model(
    graph: nx.DiGraph, equations: dict[str, DeferredCall], noises: Iterable[str] = ()
) -> Any:
    """Causes print before their effects."""
    ordered = [*noises, *nx.topological_sort(graph)]
    latent = [name for name in ordered if name not in graph or graph.nodes[name].get("latent")]
    settings = {"latent": latent} if latent else {}
    return DeferredCall(SCM, {name: equations[name] for name in ordered}, **settings).made()


@st.composite
def _finite_models(
    draw: st.DrawFn,
    shapes: st.SearchStrategy[nx.DiGraph],
    states: range,
    positive: bool,
    monotone: bool,
) -> Any:
    graph = draw(shapes)
    slots = _slots(graph)
    choices = Tables(draw)
    sizes = [choices.pick(states) for _ in slots]
    shares = [choices.pick([0] if monotone else _NOISE_SHARES) for _ in slots]
    equations: dict[str, DeferredCall] = {}
    noises: dict[str, DeferredCall] = {}
    for name, size, share in zip(slots, sizes, shares, strict=True):
        parents = list(graph.pred[name]) if name else []
        axes = [(slot + 1, sizes[slot]) for slot in map(slots.index, parents)]
        if share and parents:
            parents.insert(0, unused_name(f"N_{name}", [*graph, *noises]))
            axes.insert(0, (0, 2))
            noises[parents[0]] = DeferredCall(Table, [], [1 - share, share])
        masses = choices.table(axes, size, positive)
        if name:
            equations[name] = DeferredCall(Table, parents, masses)
    return _model(graph, equations | noises, noises)


@st.composite
def _linear_models(draw: st.DrawFn, shapes: st.SearchStrategy[nx.DiGraph], positive: bool) -> Any:
    graph, equations = draw(shapes), {}
    slots = _slots(graph)
    pairs = list(itertools.combinations(slots, 2))
    choices = Choices(draw)
    slopes = {frozenset(pair): choices.pick(_WEIGHTS) for pair in pairs}
    for name in slots:
        intercept = choices.pick(_INTERCEPTS)
        spread = choices.pick(_SPREADS if positive else (*_SPREADS, 0))
        if name:
            weights = {parent: slopes[frozenset((parent, name))] for parent in graph.pred[name]}
            arguments = (weights, intercept) if intercept else (weights,)
            mean = DeferredCall(Linear, *arguments) if weights else intercept
            equations[name] = DeferredCall(Normal, mean, spread)
    return _model(graph, equations)
