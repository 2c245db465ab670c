import itertools

import networkx as nx
from hypothesis import given
from hypothesis import strategies as st

from scmsim import SCM, Bernoulli, Equation


def shaped(parents, latent=()):
    return SCM({name: Equation(list(of), lambda *_: 0) for name, of in parents.items()}, latent)


@st.composite
def worlds(draw):
    names = "ABCDEFG"
    parents = {n: [p for p in names[:i] if draw(st.booleans())] for i, n in enumerate(names)}
    treatment, outcome, *rest = draw(st.permutations(names))
    return shaped(parents, rest[: draw(st.integers(0, 2))]), treatment, outcome


@given(worlds())
def test_adjustment_sets_equal_a_search_of_all_subsets(case):
    world, treatment, outcome = case
    cut = nx.DiGraph(world.graph)
    cut.remove_edges_from(list(cut.out_edges(treatment)))
    barred = nx.descendants(world.graph, treatment) | {treatment, outcome}
    usable = [n for n, latent in world.graph.nodes(data="latent") if not latent and n not in barred]
    subsets = (set(c) for k in range(len(usable) + 1) for c in itertools.combinations(usable, k))
    valid = [z for z in subsets if nx.is_d_separator(cut, treatment, outcome, z)]
    minimal = [z for z in valid if not any(other < z for other in valid)]
    assert world.adjustment_sets(treatment, outcome) == minimal


def test_a_long_back_door_has_a_set_for_each_link():
    world = shaped({"C": "", "B": "C", "A": "B", "X": "A", "D": "C", "Y": "XD"})
    assert world.adjustment_sets("X", "Y") == [{"A"}, {"B"}, {"C"}, {"D"}]


def test_a_collider_opens():
    world = shaped({"A": "", "B": "", "C": "AB"})
    assert world.d_separated("A", "B")
    assert not world.d_separated("A", "B", given="C")


def test_latent_projection():
    parents = {"U": "", "V": "U", "A": "U", "L": "A", "B": "V", "C": "L", "D": "L"}
    directed, bidirected = shaped(parents, ["U", "V", "L"]).latent_projection()
    assert set(directed.edges) == {("A", "C"), ("A", "D")}
    assert set(map(frozenset, bidirected.edges)) == {frozenset("AB"), frozenset("CD")}


def test_exports_and_pictures_keep_names_as_text(tmp_path):
    odd = 'a "$\\x$"'
    world = SCM({odd: Bernoulli(0.5), "Y": Equation([odd], lambda a: a)}, latent=[odd])
    quoted = '"a \\"$\\\\x$\\""'
    assert (
        world.to_dot() == f'digraph {{\n  {quoted} [style=dashed]\n  "Y"\n  {quoted} -> "Y"\n}}\n'
    )
    assert world.to_dagitty().startswith(f"dag {{\n  {quoted} [latent]\n")
    boxes = world.draw(tmp_path / "graph.svg").axes[0].patches[:2]
    assert [box.get_linestyle() for box in boxes] == ["--", "-"]
    assert "<svg" in (tmp_path / "graph.svg").read_text()
    assert world._repr_png_().startswith(b"\x89PNG")
