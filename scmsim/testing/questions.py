"""Strategies for what to do in a given world, and what to see in it."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from scmsim.engine.nodes import Lookup, Node, Quantile, ancestors
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, name_list
from scmsim.inference.finite.exact import joint
from scmsim.model.graph import observed
from scmsim.scm import SCM, world_of
from scmsim.testing.choices import Choices, st

_NUMBERS = (0.0, 1.0, -1.0, 2.0, 0.5, -3.0, 10.0)


def interventions(
    world: SCM, variables: str | Iterable[str] | None = None, *, exclude: str | Iterable[str] = ()
) -> st.SearchStrategy[dict[str, Any]]:
    """Values for `variables`, or for some of the observed ones that are not in `exclude`.

    >>> from scmsim.testing import falsify, finite_models
    >>> def it_holds(world, do):
    ...     return world.probability(do, do=do) > 0.999
    >>> def on_x(world):
    ...     return interventions(world, "X")
    >>> models = finite_models("X -> Y")
    >>> bool(falsify(it_holds, world=models, do=on_x, examples=20))
    True
    """
    return _interventions(world, _candidates(world, variables, exclude), variables is None)


def evidence(
    world: SCM,
    variables: str | Iterable[str] | None = None,
    *,
    do: Mapping[str, Any] | None = None,
    exclude: str | Iterable[str] = (),
) -> st.SearchStrategy[dict[str, Any]]:
    """The same, but values that have a positive probability or density together under `do`.

    That takes variables whose ancestors are all finite, or Normal ones with a constant SD above 0.

    >>> from scmsim.testing import falsify, finite_models
    >>> def it_can_occur(world, seen):
    ...     return not seen or world.probability(seen) > 0
    >>> models = finite_models("X -> Y")
    >>> bool(falsify(it_can_occur, world=models, seen=evidence, examples=20))
    True
    """
    names = _candidates(world, variables, exclude)
    nodes = dict(zip(names, Worlds(world_of(world)).nodes(names, do), strict=True))
    known = {name: node for name, node in nodes.items() if _is_finite(node) or _is_normal(node)}
    if variables is not None and (unknown := nodes.keys() - known.keys()):
        name = min(unknown)
        raise ScmsimError(
            f"The possible values of {name!r} are unknown: it is neither finite with finite "
            "ancestors, nor Normal with a constant SD above 0. Leave it out, or use positive=True."
        )
    return _evidence(known, variables is None)


def _candidates(world: SCM, variables: Any, exclude: Any) -> list[str]:
    if not isinstance(world, SCM):
        raise ScmsimError(f"This takes a drawn SCM, such as a bandit's .world, not {world!r}.")
    if variables is None:
        variables = sorted(observed(world.graph))
    left_out = name_list(exclude, "exclude")
    names = world_of(world).known_names(variables, "variables")
    return [name for name in names if name not in left_out]


def _is_finite(node: Node) -> bool:
    parts = (part for part in ancestors([node]) if part.parents or part.tabulated)
    return all(part.tabulated and part.domain.finite for part in parts)


def _is_normal(node: Node) -> bool:
    if not isinstance(node.operation, Quantile) or node.operation.family.name != "Normal":
        return False
    spread = node.parents[2].operation
    return isinstance(spread, Lookup) and bool((spread.table > 0).all())


@st.composite
def _interventions(draw: st.DrawFn, world: SCM, names: list[str], optional: bool) -> dict[str, Any]:
    choices, found = Choices(draw), {}
    for name in names:
        domain = world_of(world).declared[name]
        wanted = not optional or choices.pick((False, True))
        value = choices.pick(domain.values or (range(11) if domain.kind == "integer" else _NUMBERS))
        if wanted:
            found[name] = value
    return found


@st.composite
def _evidence(draw: st.DrawFn, nodes: dict[str, Node], optional: bool) -> dict[str, Any]:
    choices = Choices(draw)
    found: dict[str, Any] = {}
    allowed: dict[Node, Any] = {}
    for name, node in nodes.items():
        if optional and not choices.pick((False, True)):
            choices.byte()
        elif node.domain.finite:
            code = choices.pick(np.flatnonzero(joint([node], allowed)[0]).tolist())
            found[name] = node.domain.values[code]
            allowed[node] = np.arange(node.domain.size) == code
        else:
            found[name] = choices.pick(_NUMBERS)
    return found
