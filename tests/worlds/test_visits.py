"""Repeated equations against the same ones written out, and natural values."""

import numpy as np
import pytest
from checks import assert_mean
from pytest import approx

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Binomial,
    Categorical,
    Equation,
    Linear,
    Missing,
    Normal,
    ScmsimError,
    Study,
    Table,
    Under,
    agents,
    visits,
)
from scmsim.io.plate import rolled
from scmsim.scm import world_of


def chance(before, treated, frail, visit):
    return 0.2 + 0.3 * before - 0.15 * treated + 0.2 * frail + 0.1 / visit


EACH = {
    "L": Bernoulli(lambda L_last, A_last, U, visit: chance(L_last, A_last, U, visit)),
    "A": Bernoulli(lambda L: 0.2 + 0.6 * L),
}
WORLD = SCM({"U": Bernoulli(0.5), **visits(3, start={"L": 1, "A": 0}, each=EACH)})


def test_visits_are_the_equations_written_out():
    written = {"U": Bernoulli(0.5), "L0": 1, "A0": 0}
    for t in (1, 2, 3):
        written[f"L{t}"] = Bernoulli(
            Equation([f"L{t - 1}", f"A{t - 1}", "U"], lambda a, b, c, t=t: chance(a, b, c, t))
        )
        written[f"A{t}"] = Bernoulli(Equation([f"L{t}"], lambda ill: 0.2 + 0.6 * ill))
    assert WORLD.sample(999, 0).equals(SCM(written, latent=["L0", "A0"]).sample(999, 0))


def test_a_hundred_visits_are_a_markov_chain():
    step = np.array([[0.9, 0.1, 0], [0.2, 0.79, 0.01], [0, 0, 1]])
    states = ["well", "ill", "dead"]
    world = SCM(visits(100, start={"S": "ill"}, each={"S": Table(["S_last"], step, states)}))
    found = world.distribution("S100", method="exact")["probability"]
    assert found.tolist() == approx(np.linalg.matrix_power(step, 100)[1])


def test_the_exact_mean_of_a_long_sum():
    weights = {f"L{t}": t - 9.5 for t in range(1, 41)}
    world = SCM(
        {
            "U": Bernoulli(0.5),
            **visits(40, start={"L": 1, "A": 0}, each=EACH),
            "Y": Linear(weights, 3),
        }
    )
    parts = [weight * world.table(name, given=["A7"])["mean"] for name, weight in weights.items()]
    assert world.table("Y", given=["A7"], method="exact")["mean"].tolist() == approx(
        (3 + sum(parts)).tolist(), rel=1e-12
    )


def test_real_values_share_one_kernel(tmp_path):
    each = {
        "W": Normal(lambda W_last, visit: W_last / 2 + visit, 1),
        "B": Linear({"W": 1, "W_last": -1, "visit": 1}),
    }
    world = SCM({"W": Normal(5, 1), **visits(30, start={"W": lambda W: W}, each=each)})
    rows, nodes = world.sample(9, 0), world_of(world).nodes
    assert (rows["B30"].tolist(), rows["W0"].tolist()) == (
        approx((rows["W30"] - rows["W29"] + 30).tolist()),
        rows["W"].tolist(),
    )
    early, late = (nodes[f"W{t}"].parents[1].operation.function.__self__ for t in (2, 30))
    assert early._arithmetic is late._arithmetic


def test_labels_that_an_early_visit_cannot_reach():
    def worse(S_last):
        return "dead" if S_last == "ill" or S_last == "dead" else "ill"

    rows = SCM(visits(3, start={"S": "well"}, each={"S": worse})).sample(1, 0, long=True)
    assert rows["S"].tolist() == ["ill", "dead", "dead"]


@pytest.mark.parametrize(
    "start", [Categorical([0.2, 0.8], ["ill", "well"]), lambda B: "well" if B else "ill"]
)
def test_a_drawn_start_has_the_states_of_the_visits(start):
    each = {
        "S": Table(["S_last"], [[0.9, 0.1, 0], [0.3, 0.6, 0.1], [0, 0, 1]], ["well", "ill", "dead"])
    }
    for equations in (
        visits(1, start={"S": start}, each=each),
        {"S0": start, **visits(1, each=each)},
    ):
        assert SCM({"B": Bernoulli(0.8), **equations}).probability({"S1": "ill"}) == approx(0.2)
    assert list(SCM({"B": 1, **visits(1, start={"S": start}, each=each)}, ["S"]).sample(1)) == ["B"]


def test_a_long_sample_is_the_wide_one():
    later = visits(2, each={"gone": Bernoulli(0.5), "seen": Missing("L", when="gone")})
    world = WORLD.extend(later, latent=["gone"])
    wide, long = world.sample(50, 0, start=7), world.sample(50, 0, start=7, long=True)
    assert list(long) == ["unit", "visit", "U", "L", "A", "seen"]
    for visit, rows in long.set_index("unit").groupby("visit"):
        assert rows["U"].to_dict() == wide["U"].to_dict()
        assert rows["A"].to_dict() == wide[f"A{visit}"].to_dict()
        assert rows["seen"].dropna().to_dict() == (
            wide[f"seen{visit}"].dropna().to_dict() if visit < 3 else {}
        )


def test_a_bare_name_is_set_at_every_visit():
    by_hand = {"A1": lambda L1: L1, "A2": lambda L2, A1: L2 | A1, "A3": lambda L3, A2: L3 | A2}
    for world in (
        WORLD.do(A=lambda L, A_last: L | A_last),
        WORLD.do(visits(3, each={"A": lambda L, A_last: L | A_last})),
    ):
        assert world.sample(99, 0).equals(WORLD.do(by_hand).sample(99, 0))
    assert WORLD.expectation("L3", do={"A": 1, "A2": 0}) == WORLD.expectation(
        "L3", do={"A1": 1, "A2": 0}
    )


def test_the_drawing_is_of_one_visit(tmp_path):
    world = SCM(
        {
            "U": Bernoulli(0.5),
            **visits(200, start={"L": 1, "A": 0}, each=EACH),
            "Y": lambda L200: L200,
        }
    )
    graph = rolled(world.graph, world_of(world).visits).graph
    assert {(a, b): note for a, b, note in graph.edges(data="note")} == {
        ("U", "L(t)"): "",
        ("L(t−1)", "L(t)"): "",
        ("A(t−1)", "L(t)"): "",
        ("L(t)", "A(t)"): "",
        ("L(t)", "Y"): "t = 200",
    }
    assert "t = 1 to 200" in [
        text.get_text() for text in world.draw(tmp_path / "a.png").axes[0].texts
    ]


def test_a_stored_study_knows_the_start(tmp_path):
    def run(start):
        world = SCM({"U": Bernoulli(0.5), **visits(2, start={"L": start, "A": 0}, each=EACH)})
        Study(Bandit(world, treatment="A1", outcome="L2"), {"a": agents.Random()}, 5, 2).run(
            out=tmp_path / "a"
        )

    run(0), run(0)
    with pytest.raises(ScmsimError, match="'L1' differs"):
        run(1)


def test_an_intervention_reads_the_natural_value():
    rows, flipped = WORLD.sample(999, 0), WORLD.do(A1=lambda A1: 1 - A1)
    assert flipped.sample(999, 0)["A1"].equals(1 - rows["A1"])
    assert flipped.do(A1=lambda A1: 1 - A1).sample(999, 0).equals(rows)
    assert list(flipped.graph.pred["A1"]) == ["L1"]
    expected = sum(WORLD.probability({"A1": a, Under("L2", A1=1 - a): 1}) for a in (0, 1))
    assert flipped.expectation("L2") == approx(expected)
    assert WORLD.expectation("L2", do={"A1": lambda A1: 1 - A1}) == approx(expected)
    # The natural value is the one under the earlier interventions.
    assert flipped.do(L1=1).expectation("A1") == approx(0.2)


def test_natural_values_that_are_real_or_labelled():
    world = SCM(
        {"Z": Bernoulli(0.5), "X": Normal(lambda Z: Z, 1), "D": Categorical([0.3, 0.7], ["a", "b"])}
    )
    shifted = world.do(X=Normal(Linear({"X": 1}, 2), 1), D=lambda D: "a" if D == "b" else "b")
    assert (shifted.expectation("X"), shifted.probability({"D": "a"})) == approx((2.5, 0.7))
    assert shifted.do(Z=5).expectation("X") == approx(7)
    assert world.expectation("X", do={"X": lambda X: X + 1}, factual={"X": 0.25}, n=99) == approx(
        1.25
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SCM({"L2": 5, **visits(3, each={"L": 1})}), "'L2' is declared twice"),
        (lambda: SCM(visits(3, each={"L": 1}) | {"L2": 5}), "'L2' is declared twice"),
        (
            lambda: SCM(visits(3, each={"L": 1}) | visits(2, each={"L": 0})),
            "'L1' is declared twice",
        ),
        (lambda: WORLD.extend(visits(2, each={"L": 1})), "'L1' is already"),
        (lambda: visits(11, each={"L": 1, "L1": 0}), "two variables 'L11'"),
        (
            lambda: SCM({"L0": 1, **visits(2, start={"L": 0}, each={"L": lambda L_last: L_last})}),
            "would overwrite it",
        ),
        (
            lambda: SCM({"visit": 1, **visits(2, each={"L": lambda visit: visit})}),
            "Rename your 'visit'",
        ),
        (
            lambda: SCM({"U": 0, **visits(2, start={"L": 0}, each=EACH)}),
            r"'A_last'.*start=\{'A': 0\}",
        ),
        (lambda: visits(2, start={"l": 0}, each=EACH), "'l', which is not in each="),
        (lambda: SCM(visits(2, each={"L": lambda M_last: 1})), "'M_last', which is not a variable"),
        (lambda: SCM(visits(2, each={"L": lambda visit=1: visit})), "has a default"),
        (
            lambda: SCM(
                visits(2, start={"S": "x"}, each={"S": Table(["S_last"], np.eye(2), ["a", "b"])})
            ),
            "starts at 'x'",
        ),
        (
            lambda: SCM(
                visits(
                    1, each={"S": lambda visit: "a" if visit else "b", "Y": Table(["S"], np.eye(2))}
                )
            ),
            "needs the order",
        ),
        (lambda: visits(10**9, each=EACH), "at most 25,000"),
        (lambda: WORLD.do(A1=lambda L2: L2), "'A1' reads the future: 'L2'"),
        (lambda: WORLD.do(L1=lambda A1: A1), "'L1' reads the future: 'A1' depends"),
        (lambda: SCM({"X": 1}).sample(1, long=True), "visits"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ScmsimError, match=message):
        call()


def test_integers_are_wide_in_every_kind_of_sample():
    score = Binomial(100, 0.7)
    longer = visits(3, each={"L": score}) | visits(2, each={"M": score})
    world = SCM({"G": Bernoulli(0.5), **longer, "S": Missing("L1", when="G")})
    rows = world.sample(2000, 0)
    assert_mean(rows["L1"] + rows["L2"], 140)
    given = world.sample(5, 0, given={"G": 1})
    for table in (rows, given, world.counterfactual(rows[:5], do={"G": 1})):
        assert list(map(str, table.dtypes)) == ["int64"] * 6 + ["Int64"]
    kinds = world.do(L2=3).sample(5, 0, long=True).dtypes.astype(str).to_dict()
    assert kinds == dict.fromkeys(["unit", "visit", "G", "L"], "int64") | {
        "S": "Int64",
        "M": "Int64",
    }
