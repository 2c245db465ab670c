from unittest import mock

import networkx as nx
import pandas as pd
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

from scmsim import SCM, Bernoulli, Normal, Under

seeds = st.integers(0, 2**32)


def rows(world, n, seed):
    return world.sample(n, seed).to_dict("records")


@given(reference.models(), seeds)
def test_tabulated_values_equal_the_reference(model, seed):
    assert rows(reference.build(model), 40, seed) == reference.sample(model, 40, seed)


@settings(max_examples=25)
@given(reference.models(), seeds)
def test_compiled_values_equal_the_reference(model, seed):
    with mock.patch("scmsim.equations.tabulate.can_tabulate", return_value=False):
        world = reference.build(model)
    assert rows(world, 40, seed) == reference.sample(model, 40, seed)


@given(reference.models(), seeds, st.data())
def test_intervened_values_equal_the_reference(model, seed, data):
    do = {data.draw(st.sampled_from(model)).name: data.draw(st.integers(0, 2))}
    assert rows(reference.build(model).do(do), 40, seed) == reference.sample(model, 40, seed, do)


@given(reference.models(), seeds, st.data())
def test_consistency_and_unmoved_non_descendants(model, seed, data):
    world, name = reference.build(model), data.draw(st.sampled_from(model)).name
    natural = world.sample(200, seed)
    value = int(natural[name][0])
    forced = world.do({name: value}).sample(200, seed)
    had_it = natural[name] == value
    assert (natural[had_it] == forced[had_it]).all(axis=None)
    unmoved = list(set(natural) - nx.descendants(world.graph, name) - {name})
    pd.testing.assert_frame_equal(natural[unmoved], forced[unmoved])


@given(reference.models(), seeds, st.randoms())
def test_rows_ignore_size_order_and_unrelated_variables(model, seed, shuffler):
    first = reference.build(model).sample(30, seed)
    shuffled = reference.build(shuffler.sample(model, len(model))).extend({"new": Bernoulli(0.5)})
    pd.testing.assert_frame_equal(shuffled.sample(1500, seed)[list(first)][:30], first)


@settings(max_examples=5)
@given(reference.models(), seeds)
def test_rows_ignore_threads_and_chunks(model, seed):
    world, n = reference.build(model).extend({"N": Normal(0, 1)}), 2_500_000
    whole = world.sample(n, seed, threads=1)
    pd.testing.assert_frame_equal(world.sample(n, seed, threads=3), whole)
    pd.testing.assert_frame_equal(world.sample(777, seed, start=n - 777), whole[-777:])


def test_several_worlds_share_their_units(physicians):
    both = physicians.sample(500, 3, counterfactuals={f"Y{x}": Under("Y", X=x) for x in (0, 1)})
    for x in (0, 1):
        assert (both[f"Y{x}"] == physicians.do(X=x).sample(500, 3)["Y"]).all()


def test_an_interventions_coin_is_independent_of_the_one_it_replaces():
    world = SCM({"X": Bernoulli(0.5)})
    once = world.do(X=Bernoulli(0.5))
    for model in (world, once):
        assert model.probability({"X": 1}, do={"X": Bernoulli(0.5)}, factual={"X": 1}) == 0.5
