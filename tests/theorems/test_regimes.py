"""Theorem 4.1 of Forney and Bareinboim 2019, carried over to several visits."""

from claims import refuted, theorem

from scmsim.testing import visit_bandits


def best(bandit, keeps):
    sees = {name: list(filter(keeps, seen)) for name, seen in bandit.decisions.items()}
    return bandit.world.best_regime("Y", sees).value


def without_intents(bandit):
    return best(bandit, lambda name: name not in bandit.intents)


@theorem(bandit=visit_bandits(arms=3))
def test_seeing_intents_never_lowers_the_best_regimes_value(bandit):
    assert best(bandit, lambda name: True) >= without_intents(bandit) - 1e-9


@refuted(bandit=visit_bandits())
def test_intents_may_take_the_place_of_the_signs(bandit):
    assert best(bandit, lambda name: name[0] != "S") >= without_intents(bandit) - 1e-9
