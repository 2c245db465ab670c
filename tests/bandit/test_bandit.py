"""What a bandit knows before any run, and the means that regret is measured with."""

import math

import numpy as np
import pytest
from checks import assert_estimates
from pytest import approx
from scipy import stats

import scmsim as s
from scmsim import SCM, Bandit, Bernoulli, Linear, Normal, ScmsimError
from scmsim.bandit.bandit import nodes_of
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import evaluate
from scmsim.scenarios import confounded_physicians

COIN, GAUSS = Bernoulli(0.5), Normal(0, 1)


@pytest.fixture
def bandit(physicians):
    return Bandit(physicians, treatment="X", outcome="Y", intents=["P1", "P2"])


def test_the_papers_tables(bandit):
    assert bandit.means("observational")["mean"].tolist() == approx([0.7] * 4 + [0.75, 0.6])
    assert bandit.means("counterfactual")["mean"].tolist() == approx(
        [0.7] * 4 + [0.75, 0.8, 0.65, 0.6]
    )
    assert bandit.means("class")["mean"].tolist() == approx(
        [0.7, 0.9, 0.7, 0.5, 0.8, 0.7, 0.6, 0.7]
    )


def test_what_intents_are_worth(bandit):
    sets = ([], ["P1"], ["P2"], None)
    assert [bandit.value(intents) for intents in sets] == approx([0.7, 0.7, 0.725, 0.775])
    assert [bandit.floor(intents) for intents in sets] == approx([0.075, 0.075, 0.05, 0])
    assert bandit.state == ("S", "R")


def test_lower_can_be_better(physicians):
    bandit = Bandit(physicians, treatment="X", outcome="Y", intents=["P1", "P2"], good="lower")
    assert bandit.value() == approx((0.7 + 0.7 + 0.6 + 0.5) / 4)
    assert bandit.floor([]) == approx(0.075)
    with pytest.raises(s.ScmsimError, match="'higher', 'lower' or one of its values, not 'less'"):
        Bandit(physicians, treatment="X", outcome="Y", good="less")


def test_a_label_called_lower_is_a_label():
    pressure = s.Table(["X"], [[0.2, 0.8], [0.6, 0.4]], ["higher", "lower"])
    world = s.SCM({"X": Bernoulli(0.5), "Y": pressure})
    assert Bandit(world, treatment="X", outcome="Y", good="lower").value() == approx(0.8)


def test_true_classes_ignore_slips_and_spelling(physicians):
    actors = {
        "A": lambda S, R: S != R,
        "B": s.Noisy(lambda R, S: (R + S) % 2, 0.3),
        "C": Bernoulli(lambda S: 0.2 + 0.6 * S),
        "D": Bernoulli(lambda S: (0.2, 0.2 + 0.6)[S]),
        "E": lambda S, R: S and R,
    }
    bandit = Bandit(
        physicians.extend(actors), treatment="X", outcome="Y", intents=["P1", "P2", *actors]
    )
    assert bandit.classes == [["P1", "A", "B"], ["P2"], ["C", "D"], ["E"]]


def test_fifty_actors_can_be_described():
    worth = confounded_physicians.bandit([0.04] * 25, [0.04] * 25).describe()
    assert worth["value"].tolist() == approx([0.7, 0.725, 0.7, 0.775])


def test_a_description_is_exact_in_each_row_that_can_be():
    equations = {"U": Bernoulli(0.4), "V": COIN, "Z": GAUSS, "X": COIN}
    equations |= {"A": lambda U: U, "B": lambda V: V, "C": lambda Z, U: bool(Z > 0 and U)}
    equations["Y"] = Bernoulli(lambda X, U, V: 0.1 + 0.5 * (X == U) + 0.2 * (X == V))
    bandit = Bandit(SCM(equations), treatment="X", outcome="Y", intents=["A", "B", "C"])
    worth = bandit.describe()
    exact, sampled = worth.iloc[:3], worth.iloc[3:]
    assert exact["value"].tolist() == approx([0.5, 0.7, 0.55])
    assert not exact["stderr"].any()
    assert (abs(sampled["value"] - [0.6, 0.7]) < 4 * sampled["stderr"]).all()
    finite = Bandit(SCM(equations), treatment="X", outcome="Y", intents=["B", "A"]).describe()
    assert finite["value"].tolist() == approx([0.5, 0.55, 0.7, 0.7])


def test_worth_in_a_continuous_world():
    world = SCM({"U": GAUSS, "X": lambda U: int(U > 0), "Y": Normal(lambda X, U: X * U, 1)})
    bandit = Bandit(world, treatment="X", outcome="Y", intents=["X"])
    assert_estimates(bandit.value(), stats.norm.pdf(0))
    assert_estimates(bandit.floor([]), stats.norm.pdf(0))


def expit(x):
    return 1 / (1 + math.exp(-x))


@pytest.mark.parametrize(
    ("equations", "state", "expected", "estimated"),
    [
        # A finite mediator.
        (
            {"U": COIN, "M": Bernoulli(lambda X, U: 0.2 + 0.5 * (X ^ U)), "Y": lambda M: 3 * M},
            None,
            lambda x, u: 0.6 + 1.5 * (x ^ u),
            False,
        ),
        # state= leaves a correlated cause to average over.
        (
            {"V": COIN, "U": s.Noisy("V", 0.1), "Y": Bernoulli(lambda X, V: 0.5 * X * V)},
            ["U"],
            lambda x, u: 0.5 * x * (0.1 + 0.8 * u),
            False,
        ),
        # A finite state with a continuous cause.
        (
            {"V": GAUSS, "U": lambda V: V > 0, "Y": s.Poisson(lambda X, U: 1 + X * U)},
            None,
            lambda x, u: 1 + x * u,
            False,
        ),
        # A continuous state: directly, through a linear mediator, and through a finite one.
        (
            {"U": GAUSS, "Y": Bernoulli(lambda X, U: expit(X * U))},
            None,
            lambda x, u: expit(x * u),
            False,
        ),
        (
            {
                "U": GAUSS,
                "M": Normal(Linear({"X": 2, "U": 1}), 1),
                "Y": Normal(Linear({"M": 3}), 1),
            },
            None,
            lambda x, u: 6 * x + 3 * u,
            False,
        ),
        (
            {"U": GAUSS, "M": Bernoulli(lambda X, U: expit(X * U)), "Y": lambda M, U: M * U},
            None,
            lambda x, u: expit(x * u) * u,
            False,
        ),
        # No closed form.
        (
            {"U": GAUSS, "M": Normal(Linear({"X": 1, "U": 1}), 1), "Y": lambda M: M > 0},
            None,
            lambda x, u: stats.norm.cdf(x + u),
            True,
        ),
        (
            {"U": COIN, "M": Normal(Linear({"X": 1, "U": 1}), 1), "Y": lambda M: M > 0},
            None,
            lambda x, u: stats.norm.cdf(x + u),
            True,
        ),
    ],
)
def test_arm_means(equations, state, expected, estimated):
    bandit = Bandit(SCM({"X": COIN, **equations}), treatment="X", outcome="Y", state=state)
    means, units = evaluate(
        [nodes_of(bandit).means.node, *nodes_of(bandit).named(["U"])], stream_keys(0, ""), 50
    )
    truth = [[expected(x, u) for x in (0, 1)] for u in units.tolist()]
    # Half a step of the 256-point rule, which is also over five standard errors of the sample.
    np.testing.assert_allclose(means, truth, atol=1 / 512 if estimated else 1e-12)
    assert bool(nodes_of(bandit).notes) == estimated


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treatment": "x"}, "Did you mean 'X'"),
        ({"intents": ["Y"]}, "not known before"),
        ({"context": ["S"]}, "'S' is latent"),
        ({"intents": ["P1", "P1"]}, "twice"),
        ({"intents": ["three"]}, "'three' can intend 2"),
        ({"outcome": "label"}, "good="),
        ({"outcome": "label", "good": "Well"}, "no state 'Well'"),
        ({"treatment": "dose"}, "arms="),
        ({"arms": [0, 5]}, "'Y' at X=5.*IndexError"),
    ],
)
def test_mistakes(physicians, arguments, message):
    more = {"three": lambda S, R: S + R, "label": lambda Y: "well" if Y else "ill", "dose": GAUSS}
    with pytest.raises(ScmsimError, match=message):
        Bandit(physicians.extend(more), **{"treatment": "X", "outcome": "Y"} | arguments)


def test_a_noisy_actor_must_say_which_of_more_arms_it_slips_to():
    def bandit(error=0.3, **settings):
        actor = s.Noisy(lambda U: U, error, **settings)
        world = s.SCM({"U": COIN, "dr": actor, "X": s.Categorical([1 / 3] * 3), "Y": COIN})
        return s.Bandit(world, treatment="X", outcome="Y", intents=["dr"])

    with pytest.raises(s.ScmsimError, match=r"arms=\[0, 1, 2\].*arms=\[0, 1\]"):
        bandit()
    assert bandit(arms=[0, 1, 2]).world.probability({"dr": 2}) == pytest.approx(0.15)
    assert bandit(arms=[0, 1]).arms == bandit(error=0).arms == (0, 1, 2)
