"""A theorem survives the search, and a claim without its premise does not."""

import random
from functools import partial

import networkx as nx
from hypothesis import reject, settings
from hypothesis import strategies as st
from pytest import approx

from scmsim.testing import falsify

same = partial(approx, rel=1e-7, abs=1e-9)


def theorem(**given):
    def test_of(claim):
        def test():
            profile = settings()
            budget = {"examples": 100} if profile.derandomize else {"examples": 5000, "seed": None}
            verdict = falsify(claim, **budget, **given)
            assert verdict, f"\n{verdict}"
            assert verdict.held >= 50

        return test

    return test_of


def refuted(**given):
    """Within the default budget. The printed counterexample must refute it too."""

    def test_of(claim):
        def test():
            verdict, pasted = falsify(claim, **given), {}
            assert not verdict, verdict
            exec(str(verdict), pasted)
            assert not falsify(claim, **{name: st.just(pasted[name]) for name in given})

        return test

    return test_of


def observed(world):
    return [name for name, latent in world.graph.nodes(data="latent") if not latent]


def cells(world, names, **setting):
    """Each possible joint value of these variables, with its probability."""
    if not names:
        return [({}, 1.0)]
    table = world.distribution(list(names), **setting)["probability"]
    rows = table.index.to_frame().to_dict("records")
    return [(row, chance) for row, chance in zip(rows, table, strict=True) if chance > 0]


def separated(graph, first, second, given, *, no_arrows_into=(), no_arrows_from=()):
    cut = [*graph.in_edges(list(no_arrows_into)), *graph.out_edges(list(no_arrows_from))]
    return nx.is_d_separator(nx.restricted_view(graph, (), cut), {*first}, {*second}, {*given})


@st.composite
def roles(draw, world, premise):
    """Observed variables y and z, and sets x and w of the others, for which the premise holds."""
    generator, names = random.Random(draw(st.integers(0, 255))), observed(world)
    for _ in range(10):
        y, z, *rest = generator.sample(names, len(names))
        parts = {name: generator.choice("-wx") for name in rest}
        x, w = ([name for name in rest if parts[name] == part] for part in "xw")
        if premise(world.graph, x, y, z, w):
            return x, y, z, w
    return reject()
