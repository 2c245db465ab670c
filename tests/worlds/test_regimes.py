"""The best regime against brute force, joint effects, and sets to adjust for."""

import itertools

import networkx as nx
import numpy as np
import pytest
from checks import assert_estimates
from pytest import approx
from scipy import stats

from scmsim import (
    SCM,
    Bernoulli,
    Categorical,
    Linear,
    Normal,
    ScmsimError,
    Table,
    Uniform,
    many,
    visits,
)
from scmsim.scenarios import confounded_physicians, treatment_feedback

ORDER = ["U", "L1", "A1", "L2", "A2", "L3", "A3", "Y"]


def random_problem(rng, count):
    """Each variable's parents and table, and what each treatment sees: rarely all of the past."""
    tables, sees = {}, {}
    for place, name in enumerate(ORDER):
        parents = [other for other in ORDER[:place] if rng.random() < (0.8 if name == "Y" else 0.5)]
        tables[name] = parents, rng.dirichlet([0.6, 0.6], [2] * len(parents))
        if name[0] == "A" and len(sees) < count:
            seen = rng.permutation(ORDER[1 : place + 1])[: rng.integers(6 - count)]
            sees[name] = [str(each) for each in seen]
    return tables, sees


def brute_force(tables, sees):
    """Each regime's value, as a sum over all units and the arms that they are given."""
    names = [*ORDER, *(f"{name} given" for name in sees)]
    units = dict(zip(names, np.indices([2] * len(names)).reshape(len(names), -1), strict=True))
    read, chance, follows = units | {name: units[f"{name} given"] for name in sees}, units["Y"], []
    for name, (parents, table) in tables.items():
        chance = chance * table[(*(read[parent] for parent in parents), units[name])]
    for name, seen in sees.items():
        cell = sum(
            (2**i * (units if v == name else read)[v] for i, v in enumerate(seen)), 0 * units["Y"]
        )
        follows.append(
            np.array(list(itertools.product((0, 1), repeat=2 ** len(seen))))[:, cell] == read[name]
        )
    letters = "abc"[: len(sees)]
    return np.einsum(
        f"u,{'u,'.join(letters)}u->{letters}", chance, *(1.0 * f for f in follows), optimize=True
    )


@pytest.mark.parametrize(
    "seeds",
    [range(150), pytest.param(range(150, 3000), marks=pytest.mark.long)],
    ids=["few", "many"],
)
def test_the_best_regime_is_the_best_of_all(seeds):
    for seed in seeds:
        tables, sees = random_problem(np.random.default_rng(seed), 2 + seed % 2)
        world, values = (
            SCM({name: Table(*table) for name, table in tables.items()}, ["U"]),
            brute_force(tables, sees),
        )
        good = "higher" if seed % 3 else "lower"
        best = world.best_regime("Y", sees, good=good)
        assert (best.value, best.value.stderr, best.optimal) == (
            approx(values.max() if seed % 3 else values.min()),
            0,
            True,
        )
        assert world.do(best.rules).expectation("Y") == approx(best.value)


def clinic(n, frail):
    each = {
        "L": Bernoulli(lambda L_last, A_last, U: 0.2 + 0.5 * L_last - 0.2 * A_last + frail * U),
        "A": Bernoulli(0.5),
    }
    each |= (
        {}
        if frail
        else {"L": Bernoulli(lambda L_last, A_last: 0.2 + 0.5 * L_last - 0.2 * A_last * L_last)}
    )
    cost = Linear(
        {f"{name}{t}": weight for t in range(1, n + 1) for name, weight in (("L", 1), ("A", 0.1))}
    )
    return SCM(
        {"U": Bernoulli(0.5), **visits(n, start={"L": 0, "A": 0}, each=each), "cost": cost}, ["U"]
    )


def test_a_markov_state_needs_no_history():
    to_go = np.zeros(2)
    for _ in range(29):
        ill = np.array([[0.2, 0.2], [0.7, 0.5]])
        to_go = (np.array([0, 0.1]) + ill * (1 + to_go[1]) + (1 - ill) * to_go[0]).min(axis=1)
    best = clinic(30, 0).best_regime(
        "cost", {f"A{t}": [f"L{t}"] for t in range(1, 31)}, good="lower"
    )
    assert (best.value, best.optimal) == (approx(0.2 * (1 + to_go[1]) + 0.8 * to_go[0]), True)
    assert best.rules["A5"].table.to_dict("list") == {"L5": [0, 1], "A5": [0, 1]}
    assert "A30 = 0, whatever L30" in repr(best)


@pytest.mark.parametrize("sees_natural", [False, True])
def test_many_visits_take_no_more_eliminations(monkeypatch, sees_natural):
    """A hidden U changes what treatment costs, by 0.1 on average, and no policy tells of it."""
    each = {
        "L": Bernoulli(lambda L_last, A_last: 0.2 + 0.5 * L_last - 0.2 * A_last * L_last),
        "A": Bernoulli(0.5),
        "C": lambda L, A, U: L + A * (0.6 * U - 0.2),
    }
    cost = Linear({f"C{t}": 1 for t in range(1, 61)})
    start = {"L": 0, "A": 0}
    world = SCM({"U": Bernoulli(0.5), **visits(60, start=start, each=each), "cost": cost}, ["U"])
    monkeypatch.delattr("scmsim.inference.regimes.search.RegimeSearch._improve")
    sees = {f"A{t}": [f"L{t}"] for t in range(1, 61)}
    plain = clinic(60, 0).best_regime("cost", sees, good="lower")
    if sees_natural:
        sees = {name: [*seen, name] for name, seen in sees.items()}
    assert world.best_regime("cost", sees, good="lower").value == approx(plain.value)


def test_a_running_total_is_a_sum_too():
    each = {
        "L": Bernoulli(lambda L_last, A_last: 0.2 + 0.5 * L_last - 0.2 * A_last * L_last),
        "A": Bernoulli(0.5),
        "C": lambda C_last, L, A: C_last + 10 * L + A,
    }
    sees = {f"A{t}": [f"L{t}"] for t in range(1, 15)}
    total = SCM(visits(14, start=dict.fromkeys("LAC", 0), each=each)).best_regime(
        "C14", sees, good="lower"
    )
    assert total.value == approx(10 * clinic(14, 0).best_regime("cost", sees, good="lower").value)


def test_an_approximate_search_runs_only_if_asked_for():
    """If A passes Z on, B can always equal it. No change to one rule gets there."""
    even = Categorical([1 / 8] * 8)
    world = SCM({"Z": even, "A": even, "B": even, "Y": lambda Z, B: Z == B})
    with pytest.raises(ScmsimError, match=r"too many rules.*approximate=True"):
        world.best_regime("Y", {"A": ["Z"], "B": ["A"]})
    best = world.best_regime("Y", {"A": ["Z"], "B": ["A"]}, approximate=True)
    assert (best.value, best.optimal) == (approx(world.do(best.rules).expectation("Y")), False)
    assert world.best_regime("Y", {"A": ["Z"], "B": ["Z", "A"]}).value == approx(1)


def test_an_arm_that_is_best_whatever_is_hidden_needs_no_search():
    """Treatment saves 0.2 × (1 + 0.5 + ...) of illness for 0.1, at every visit but the last."""
    world = clinic(14, 0.2)
    best = world.best_regime("cost", {f"A{t}": [f"L{t}"] for t in range(1, 15)}, good="lower")
    assert (best.value, best.optimal) == (approx(world.do(A=1, A14=0).expectation("cost")), True)


def test_labels_listed_arms_and_intents():
    world = SCM(
        {
            "G": Categorical([0.5, 0.5], ["f", "m"]),
            "dose": Uniform(0, 9),
            "D": Categorical([1, 0, 0], ["none", "a", "b"]),
            "Y": Categorical(
                lambda G, D: [0.1, 0.9] if (G, D) in (("f", "a"), ("m", "b")) else [0.5, 0.5],
                ["dead", "alive"],
            ),
            "Z": lambda dose, G: -((dose - (5 if G == "f" else 9)) ** 2),
        }
    )
    best = world.best_regime({"Y": "alive"}, {"D": ["G"]})
    assert (best.rules["D"]("m"), world.do(best.rules).probability({"Y": "alive"})) == (
        "b",
        approx(0.9),
    )
    assert world.best_regime({"Y": "alive"}, {"D": ["G"]}, arms=["none", "a"]).value == approx(0.7)
    assert world.best_regime("Z", {"dose": "G"}, arms={"dose": [0, 5, 10]}).value == approx(-0.5)
    assert confounded_physicians.world().best_regime("Y", {"X": ["X", "P2"]}).value == approx(0.775)


def test_a_model_that_is_not_finite_is_sampled():
    world = SCM(
        {"U": Normal(0, 1), "L": lambda U: U > 0, "A": Bernoulli(0.5), "Y": lambda A, U: A * U}
    )
    for method in ("auto", "exact", "sample"):
        with pytest.raises(ScmsimError, match="approximate=True"):
            world.best_regime("Y", {"A": ["L"]}, method=method)
    best = world.best_regime("Y", {"A": ["L"]}, n=50_000, approximate=True)
    assert_estimates(best.value, stats.norm.pdf(0))
    assert not best.optimal


def test_joint_effects_and_feedback():
    (effects,) = treatment_feedback.replicate().values()
    truth, *adjusted, g_formula = effects["effect"]
    assert [truth, g_formula] == approx([2.6, 2.6])
    assert min(abs(each - truth) for each in adjusted) > 0.5
    world = treatment_feedback.world()
    assert world.effect(["A1", "A2"], "Y", arms=((1, lambda L2: L2), (0, 0))) == approx(1.6 + 0.35)
    assert world.adjustment_sets(["A1", "A2"], "Y") == []


def linear_problem(rng):
    weights = np.tril(
        rng.uniform(0.3, 1, (7, 7)) * rng.choice([-1, 1], (7, 7)) * (rng.random((7, 7)) < 0.4), -1
    )
    names = [f"V{i}" for i in range(7)]
    equations = {
        n: Normal(Linear({p: w for p, w in zip(names, row, strict=True) if w}), 1)
        for n, row in zip(names, weights, strict=True)
    }
    *treatments, outcome = sorted(rng.choice(range(1, 7), rng.integers(2, 4), replace=False))
    latent = [i for i in range(7) if i not in (*treatments, outcome) and rng.random() < 0.15]
    return SCM(equations, [names[i] for i in latent]), weights, treatments, outcome, latent


def test_sets_to_adjust_for_against_regressions():
    for seed in range(250):
        world, weights, treatments, outcome, latent = linear_problem(np.random.default_rng(seed))
        total, cut = (
            np.linalg.inv(np.eye(7) - weights),
            weights * ~np.isin(range(7), treatments)[:, None],
        )
        covariance, truth, variances = (
            total @ total.T,
            np.linalg.inv(np.eye(7) - cut)[outcome, treatments],
            {},
        )
        others = [i for i in range(7) if i not in (*treatments, outcome, *latent)]
        for chosen in itertools.chain(*(itertools.combinations(others, size) for size in range(6))):
            terms = [*treatments, *chosen]
            inverse = np.linalg.inv(covariance[np.ix_(terms, terms)])
            slopes = inverse @ covariance[terms, outcome]
            if np.allclose(slopes[: len(truth)], truth, atol=1e-9):
                variances[frozenset(f"V{i}" for i in chosen)] = (
                    covariance[outcome, outcome] - slopes @ covariance[terms, outcome]
                ) * inverse.diagonal()[: len(truth)]
        roles = [f"V{i}" for i in treatments], f"V{outcome}"
        assert set(map(frozenset, world.adjustment_sets(*roles))) == {
            s for s in variances if not any(o < s for o in variances)
        }
        if not variances:
            with pytest.raises(ScmsimError, match="No set"):
                world.adjustment_set(*roles)
            continue
        found = variances[frozenset(world.adjustment_set(*roles))]
        if not latent and all(nx.has_path(world.graph, name, roles[1]) for name in roles[0]):
            assert found == approx(np.min([*variances.values()], axis=0))


def test_one_set_in_a_graph_with_too_many_to_list():
    pairs = {f"B{i}": Linear({f"A{i}": 1}) for i in range(1, 501)}
    roots = many("A", 500, Normal(0, 1))
    world = SCM(
        roots
        | pairs
        | {"X": Linear(dict.fromkeys(roots, 1)), "Y": Linear(dict.fromkeys([*pairs, "X"], 1))}
    )
    assert world.adjustment_set("X", "Y") == pairs.keys()


@pytest.mark.parametrize(
    ("sees", "message"),
    [
        ({"A1": ["L2"]}, "'A1' reads the future: 'L2' is of a later"),
        ({"A1": ["Y"]}, "'A1' reads the future: 'Y' depends on it"),
        ({"A1": ["U"]}, "'U' is latent"),
        ({"A3": []}, "Unknown variable 'A3'"),
        ({"Y": []}, "is continuous. List"),
        (["A1"], "Say what each"),
    ],
)
def test_mistakes(sees, message):
    with pytest.raises(ScmsimError, match=message):
        treatment_feedback.world().best_regime("Y", sees)
