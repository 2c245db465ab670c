import numpy as np
import pytest
from checks import SIGMAS, assert_same_mean
from scmsim.scenarios.confounded_physicians import RECOVERY
from transfer_worlds import physicians, physicians_cases, random_cases

from scmsim import SCM, Bandit, Bernoulli, Normal, ScmsimError, Study, roster
from scmsim.agents import HIRDC, Transfer
from scmsim.trial import HIRCT, Records


def regret(offline, online, horizon=10_000, repetitions=100):
    design = HIRCT(offline, 10_000)
    agents = {"on": Transfer(design), "off": Transfer(design, insurance=0), "alone": HIRDC()}
    return Study(online, agents, horizon, repetitions).run().regret


def assert_at_most(values, limit):
    assert values.mean() <= limit + SIGMAS * values.sem()


def test_when_the_trial_applies():
    found = regret(*physicians_cases()["the trial applies"], repetitions=300)
    assert_at_most(found["on"], 12)
    assert_at_most(found["off"], 3)


@pytest.mark.parametrize(
    ("case", "factor"),
    [("arms swapped", 1.5), ("the lenient class is new", 2), ("the lenient class is missing", 1)],
)
def test_when_it_does_not(case, factor):
    found = regret(*physicians_cases()[case])
    for agent in ("on", "off"):
        assert_at_most(found[agent] - factor * found["alone"], 0)


def test_only_the_insurance_notices_changed_inferior_arms():
    worlds = physicians_cases()["only inferior arms changed"]
    short, long = regret(*worlds), regret(*worlds, 100_000, 30)
    assert_at_most(short["on"], 300)
    assert_at_most(long["on"], 2 * short["on"].mean())
    assert long["off"].mean() > 5 * short["off"].mean() > 4000


@pytest.mark.parametrize("seed", [1, 7])
def test_other_worlds(seed):
    for case, factor in (("the trial applies", 0.6), ("arms swapped", 1.5), ("a class is new", 2)):
        found = regret(*random_cases(seed)[case], repetitions=30)
        assert_at_most(found["on"] - factor * found["alone"], 0)


def test_real_outcomes_in_any_units_and_after_any_shift():
    def bandit(scale, shift, flip=0):
        outcome = Normal(lambda X, U: shift + scale * (X ^ U ^ flip), 2 * scale)
        world = SCM({"U": Bernoulli(0.5), "X": Bernoulli(0.5), "Y": outcome}, latent=["U"])
        actors = roster("A", "U", [0, 0])
        return Bandit(world.extend(actors), treatment="X", outcome="Y", intents=list(actors))

    plain, tiny = (regret(bandit(*units), bandit(*units), 2000) for units in ((1, 0), (1e-3, 1e4)))
    assert_same_mean(plain["on"], 1e3 * tiny["on"])
    shifted = regret(bandit(1, 0), bandit(1, 50, flip=1), 2000)
    assert_at_most(shifted["off"] - 1.5 * shifted["alone"], 0)


def test_its_beliefs_are_the_trials_rates_under_the_right_matching():
    """The online roster and arms are in the other order, so no number can match by luck."""
    usual, others = physicians(), physicians(policies=["P2", "P1"])
    online = Bandit(others.world, treatment="X", outcome="Y", intents=others.intents, arms=[1, 0])
    agent = Transfer(HIRCT(usual, 200_000), insurance=0)
    trace = Study(online, {"a": agent}, 3000).trace(0)
    assert trace.matches == {actor: int(actor[1]) for actor in online.intents}
    assert trace.trust > 0.999
    rows = trace.posteriors
    truth = RECOVERY[rows["arm"], rows["P2_1"], rows["P1_1"] ^ rows["P2_1"]]
    assert (abs(rows["mean"] - truth) < SIGMAS * np.sqrt(0.25 / 25_000)).all()
    assert Study(physicians(RECOVERY[::-1]), {"a": agent}, 3000).trace(0).trust < 0.001


def test_without_actors_on_either_side():
    nobody, usual = (
        physicians(RECOVERY * [[[1]], [[0.8]]], ()),
        physicians(RECOVERY * [[[1]], [[0.8]]]),
    )
    trusting = {"a": Transfer(HIRCT(nobody, 10_000), insurance=0)}
    assert Study(nobody, trusting, 1000, 50).run().regret["a"].mean() < 1000 * nobody.floor() + 2
    assert set(Study(usual, trusting, 100).trace(0).matches.values()) == {None}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Transfer(), "needs a trial"),
        (lambda: Transfer(Records(physicians(), experimental=10)), "needs a trial"),
        (lambda: Transfer(10_000), "HIRCT"),
        (lambda: Transfer(insurance=True), "is a chance"),
        (lambda: Transfer(insurance=-1), "insurance"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(ScmsimError, match=message):
        Study(physicians(), {"a": make()}, 10, 1).run()
