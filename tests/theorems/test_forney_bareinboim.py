"""Forney and Bareinboim 2019. A1 and B1 are actors of different classes, and A1 prescribes."""

import itertools

from claims import cells, refuted, same, theorem
from hypothesis import assume
from hypothesis import strategies as st

from scmsim import Categorical, Table
from scmsim.testing import evidence, finite_models, intent_bandits

TWO_CLASSES = intent_bandits(classes=(2, 2), actors=1, noise=0.5)
ANY = intent_bandits(classes=2, noise=0.5)


def rate(world, arm, seen):
    return world.probability({"Y": 1}, do={"X": arm}, factual=seen)


def best(bandit, seen):
    return max(rate(bandit.world, arm, seen) for arm in bandit.arms)


def intents(*names):
    return lambda bandit: evidence(bandit.world, names or bandit.intents)


@theorem(bandit=TWO_CLASSES, first=intents("A1"))
def test_theorem_4_1_in_expectation(bandit, first):
    second = cells(bandit.world, ["B1"], given=first)
    assert best(bandit, first) <= sum(p * best(bandit, first | i) for i, p in second) + 1e-9


@refuted(bandit=TWO_CLASSES, both=intents("A1", "B1"))
def test_theorem_4_1_as_printed(bandit, both):
    assert best(bandit, {"A1": both["A1"]}) <= best(bandit, both) + 1e-9


def correlation(world, a, b):
    joint = cells(world, [a, b])
    mean = {name: sum(p * cell[name] for cell, p in joint) for name in (a, b)}
    ab, aa, bb = (
        sum(p * (cell[i] - mean[i]) * (cell[j] - mean[j]) for cell, p in joint)
        for i, j in ((a, b), (a, a), (b, b))
    )
    assume(min(aa, bb) > 1e-12)
    return ab / (aa * bb) ** 0.5


def a_second_intent_adds_nothing(least):
    def claim(bandit, pair, both):
        assume(correlation(bandit.world, *pair) >= least - 1e-12)
        for arm in bandit.arms:
            one = {pair[0]: both[pair[0]]}
            assert rate(bandit.world, arm, both) == same(rate(bandit.world, arm, one))

    return claim


PAIRS = {
    "bandit": intent_bandits(classes=2, actors=(2, 2)),
    "pair": lambda bandit: st.sampled_from(list(itertools.permutations(bandit.intents, 2))),
    "both": lambda bandit, pair: evidence(bandit.world, pair),
}
test_theorem_4_2 = theorem(**PAIRS)(a_second_intent_adds_nothing(1))
test_theorem_4_2_needs_a_perfect_correlation = refuted(
    **PAIRS | {"bandit": intent_bandits(classes=1, actors=(2, 2), noise=0.01)}
)(a_second_intent_adds_nothing(0.9))


def shows_confounding(world, arms, actors):
    possible = [seen for seen, _ in cells(world, actors)]
    rates = ([rate(world, arm, seen) for seen in ({}, *possible)] for arm in arms)
    return any(max(row) - min(row) > 1e-9 for row in rates)


@theorem(world=finite_models("A1 <-> B1, A1 -> X -> Y <- Z", states=2))
def test_theorem_4_3_no_confounder_no_signal(world):
    assert not shows_confounding(world, [0, 1], ["A1", "B1"])


@refuted(world=finite_models("A1 <-> B1, A1 -> X -> Y <- Z -> B1"))
def test_theorem_4_3_needs_observed_causes_to_be_controlled(world):
    assert not shows_confounding(world, [0, 1], ["A1", "B1"])


@refuted(bandit=intent_bandits(arms=2, classes=1, actors=1, states=(4, 4)))
def test_the_converse_of_theorem_4_3(bandit):
    world = bandit.world
    assume(len(cells(world, ["A1"])) > 1)  # U moves the treatment,
    assume(shows_confounding(world, bandit.arms, ["U"]))  # and the outcome.
    assert shows_confounding(world, bandit.arms, bandit.intents)


@theorem(bandit=ANY)
def test_experimental_rdc_hi_rdc_oracle(bandit):
    oracle = sum(p * best(bandit, u) for u, p in cells(bandit.world, ["U"]))
    values = [best(bandit, {}), bandit.value(["A1"]), bandit.value(), oracle]
    assert values == same(sorted(values))


@refuted(bandit=TWO_CLASSES)
def test_that_order_needs_the_intents_to_be_nested(bandit):
    assert bandit.value(["A1"]) <= bandit.value(["B1"]) + 1e-9


def identified(bandit, seen, assignment):
    trial = bandit.world.do(X=assignment)
    for arm in bandit.arms:
        found = trial.probability({"Y": 1}, given=seen | {"X": arm})
        assert found == same(rate(bandit.world, arm, seen))


@theorem(bandit=ANY, seen=intents())
def test_an_hi_rct_identifies_the_rates_by_intent(bandit, seen):
    identified(bandit, seen, Categorical([1 / len(bandit.arms)] * len(bandit.arms)))


@refuted(bandit=intent_bandits(arms=2, states=2), seen=intents())
def test_an_hi_rct_needs_randomisation(bandit, seen):
    identified(bandit, seen, Table(["U"], [[0.9, 0.1], [0.1, 0.9]]))


def the_treated_had_they_not_been(world):
    untreated = world.probability({"X": 0, "Y": 1})
    found = world.probability({"Y": 1}, do={"X": 0}) - untreated
    assert found == same(rate(world, 0, {"X": 1}) * world.probability({"X": 1}))


test_the_binary_ett_follows_from_both_kinds_of_data = theorem(world=finite_models(states=2))(
    the_treated_had_they_not_been
)
test_the_ett_needs_two_arms = refuted(world=finite_models("X -> Y"))(the_treated_had_they_not_been)
