import itertools
import math
import pickle

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from scmsim import SCM, Bernoulli, Between, Categorical, Equation, ScmsimError, Table, Under


@st.composite
def questions(draw):
    """A model, and an event over three worlds (one nested) with evidence in two."""
    model = draw(reference.models(most=4))
    names = st.sampled_from([variable.name for variable in model])
    world = reference.build(model)

    def setting(name):
        return draw(st.sampled_from(world.distribution(name).index.tolist()))

    def settings(most):
        return {name: setting(name) for name in draw(st.lists(names, max_size=most, unique=True))}

    target, mediator = draw(names), draw(names)
    parts = (settings(2), settings(2), settings(1), settings(1), settings(2))
    return model, world, target, setting(target), mediator, *parts


@given(questions())
def test_exact_equals_brute_force_and_sampling_agrees(question):
    model, world, target, value, mediator, do, other, event, seen, factual = question
    both = evidence = 0.0
    for chance, noises in reference.all_units(model):
        natural, forced = (reference.solve(model, noises, change) for change in (None, do))
        inner = reference.solve(model, noises, other)[mediator]
        nested = reference.solve(model, noises, do | {mediator: inner})
        if factual.items() <= natural.items() and seen.items() <= forced.items():
            evidence += chance
            both += chance * (event.items() <= forced.items() and nested[target] == value)
    whole = event | {Under(target, do | {mediator: Under(mediator, other)}): value}
    query = {"do": do, "given": seen, "factual": factual}
    if evidence == 0:
        for method in ("exact", "sample"):
            with pytest.raises(ScmsimError, match="probability zero"):
                world.probability(whole, **query, method=method, n=2000)
        return
    exact = world.probability(whole, **query)
    assert (exact, exact.stderr) == (approx(both / evidence, abs=1e-10), 0)
    sampled = world.probability(whole, **query, method="sample", n=int(max(50_000, 400 / evidence)))
    assert abs(sampled - exact) <= 5 * sampled.stderr


@given(reference.models(most=4), st.data())
def test_tables_equal_single_queries(model, data):
    world = reference.build(model)
    x, z, y = (data.draw(st.sampled_from(model)).name for _ in range(3))
    means = world.table(y, do=x, factual=z)["mean"]
    for (arm, seen), mean in means.items():
        assert mean == approx(world.expectation(y, do={x: arm}, factual={z: seen}))
    chances = world.distribution(y, do={x: ...}, factual={z: ...})
    sampled = world.distribution(y, do=x, factual=z, method="sample", n=50_000)
    for (arm, seen, state), chance in chances["probability"].items():
        assert chance == approx(world.probability({y: state}, do={x: arm}, factual={z: seen}))
    assert (
        abs(sampled["probability"] - chances["probability"]).dropna() <= 5 * sampled["stderr"]
    ).all()


def test_long_evidence_does_not_underflow():
    """The first thousand signs all but rule out a cause that the next thousand restore."""
    signs = {f"S{i}": Table(["C"], [[0.9, 0.1], [0.1, 0.9]]) for i in range(2001)}
    world = SCM({"C": Bernoulli(0.5), **signs})
    seen = {name: int(i >= 1000) for i, name in enumerate(signs)}
    assert world.probability({"C": 1}, given=seen) == approx(0.9)
    assert world.probability({"C": 1, "S0": 0}, given=seen) == approx(0.9)


def test_a_hidden_markov_chain_equals_the_forward_algorithm():
    step, emit = np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([[0.99, 0.01], [0.9, 0.1]])
    equations, belief = {"H0": Bernoulli(0.5)}, np.array([0.5, 0.5])
    for i in range(1, 800):
        equations |= {f"H{i}": Table([f"H{i - 1}"], step), f"E{i}": Table([f"H{i}"], emit)}
        belief = belief @ step * emit[:, 1]
        belief /= belief.sum()
    seen = {f"E{i}": 1 for i in range(1, 800)}
    assert SCM(equations).probability({"H799": 1}, given=seen) == approx(belief[1])


def test_models_on_one_graph_share_an_order_and_no_numbers():
    for stay in (0.9, 0.7):
        step = [[stay, 1 - stay], [1 - stay, stay]]
        chain = {f"V{i + 1}": Table([f"V{i}"], step) for i in range(40)}
        found = SCM({"V0": Bernoulli(0.5)} | chain).expectation("V40", do={"V0": 1})
        assert found == approx(0.5 + (2 * stay - 1) ** 40 / 2, rel=1e-12)


def test_rounding_does_not_make_impossible_evidence_possible():
    world = SCM({"X": Bernoulli(0.5), "Y": Table(["X"], [[0.1, 0.2, 0.7], [0.3, 0.0, 0.7]])})
    with pytest.raises(ScmsimError, match="probability zero"):
        world.probability({"X": 1}, given={Under("Y", X=0): 1, Under("Y", X=1): 2})


def test_a_costly_query_is_refused_and_names_the_way_out():
    roots = {f"R{i}": Bernoulli(0.5) for i in range(40)}
    same = {
        a + b: Bernoulli(Equation([a, b], lambda a, b: 0.51 if a == b else 0.49))
        for a, b in itertools.combinations(roots, 2)
    }
    world, seen = SCM(roots | same), dict.fromkeys(same, 1)
    with pytest.raises(ScmsimError, match="method='sample'"):
        world.probability({"R0": 1}, given=seen)


def test_wide_tables_equal_the_enumerated_joint():
    generator = np.random.default_rng(0)
    prior, first, second = (generator.dirichlet(np.ones(12), (12,) * k) for k in (0, 3, 3))
    world = SCM(
        dict.fromkeys("ABC", Categorical(prior))
        | {"D": Table(["A", "B", "C"], first), "E": Table(["D", "C", "A"], second)}
    )
    joint = np.einsum("a,b,c,abcd,dcae->e", prior, prior, prior, first, second)
    np.testing.assert_allclose(world.distribution("E")["probability"], joint)


WORLD = SCM(
    {
        "smoke": Categorical([0.25, 0.75], ["yes", "no"]),
        "grade": Categorical([0.3, 0.7], [1, 2]),
        "text": Categorical([0.3, 0.7], ["1", "2"]),
        "dose": lambda grade: 0.1 * (grade + 1),
        "ill": Bernoulli(lambda smoke: 0.5 if smoke == "yes" else 0),
    }
)


def test_labels_are_never_indices():
    for name in ("grade", "text"):
        assert WORLD.probability({name: 1}) == approx(0.3)
        with pytest.raises(ScmsimError, match="no state 0"):
            WORLD.probability({name: 0})


def test_kinds_of_event():
    assert WORLD.probability({"dose": 0.3}) == approx(0.7)
    assert WORLD.probability({"grade": Between(high=1.5)}) == approx(0.3)
    assert WORLD.probability({"smoke": {"yes", "no"}}) == approx(1)
    assert WORLD.probability({"grade": lambda grade: grade > 1}) == approx(0.7)
    assert WORLD.probability(lambda ill, grade: ill or grade == 1) == approx(1 - 0.875 * 0.7)
    assert WORLD.expectation(lambda ill, grade: ill * grade) == approx(0.125 * 1.7)
    assert WORLD.effect("smoke", {"ill": 0}, arms=("yes", "no")) == approx(-0.5)


def test_intervening_on_a_descendant_of_the_target():
    assert WORLD.probability({"smoke": "yes"}, do={"ill": 1}) == approx(0.25)


def test_an_answer_is_an_ordinary_float():
    answer = pickle.loads(pickle.dumps(WORLD.probability({"ill": 1}, method="sample", n=1000)))
    assert isinstance(answer, float)
    assert answer.stderr == approx(math.sqrt(answer * (1 - answer) / 1000))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WORLD.probability({"smoke": "Yes"}), "no state 'Yes'.*'yes', 'no'"),
        (lambda: WORLD.probability({"Smoke": "yes"}), "Did you mean 'smoke'"),
        (lambda: WORLD.probability({"ill": 1}, do={"smoke": "Yes"}), "no state 'Yes'"),
        (lambda: WORLD.probability({"grade": 1}, do={"nothing": 1}), "Unknown variable"),
        (lambda: WORLD.probability({"grade": 1}, given={"smoke": "no", "ill": 1}), "zero"),
        (lambda: WORLD.probability({"ill": 1}, do={"grade": 1}, given={"grade": 2}), "factual="),
        (lambda: WORLD.probability({"grade": (1, 2)}), "Between"),
        (lambda: WORLD.probability({"ill": 1}, method="mc"), "'sample'"),
        (lambda: WORLD.expectation("smoke"), "no mean"),
        (lambda: WORLD.effect("smoke", "ill"), "arms="),
        (lambda: WORLD.effect("grade", "ill", arms=(2, 1), given={"dose": 0.2}), "factual="),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ScmsimError, match=message):
        call()
