"""The agents that learn regimes, against plain implementations and published figures."""

import numpy as np
import pytest
from checks import SIGMAS, assert_same_mean
from decision_worlds import WHOLE, illness, random_world
from pytest import approx

from scmsim import SCM, Bandit, Bernoulli, Equation, Normal, PythonAgent, ScmsimError, Study, roster
from scmsim.agents import UCDTR, Follow, PosteriorSampling, QLearning, Random
from scmsim.scenarios import two_visits
from scmsim.testing import check_agent
from scmsim.trial import Records

BANDIT = two_visits.study().bandit


def test_the_figures_of_two_visits():
    world = BANDIT.world
    values = [world.best_regime("Y", sees).value for sees in (BANDIT.decisions, WHOLE)]
    assert values == approx([0.645, 0.53])
    table = two_visits.replicate(200)["Regret"]
    assert (abs(table["ours"] - table["published"]) < SIGMAS * np.hypot(table["stderr"], 0.7)).all()


class PlainQLearning(PythonAgent):
    def start(self, problem, rng):
        self.rng, self.later = rng, {}

    def value(self, history, arm):
        if not (later := self.later.get((history, arm))):
            return np.inf
        return np.mean([self.best(each) if isinstance(each, tuple) else each for each in later])

    def best(self, history):
        return max(v for v in (self.value(history, 0), self.value(history, 1)) if v < np.inf)

    def choose(self, seen):
        values = np.array([self.value(tuple(seen.values.values()), arm) for arm in (0, 1)])
        assert values[seen.allowed].max() >= 0
        return self.rng.choice(np.flatnonzero(values >= values.max() - 1e-9))

    def learn(self, seen, arm, outcome):
        later = tuple(seen.after.values()) if seen.after else outcome
        self.later.setdefault((tuple(seen.values.values()), arm), []).append(later)


def test_q_learning_plays_the_arm_that_backward_regression_favours():
    log, plain = Study(BANDIT, {"a": QLearning(0)}, 150).log(), PlainQLearning()
    plain.later = {}
    for row in log.itertuples():
        first, second = (row.S1, row.I1), (row.S1, row.I1, row.X1, row.S2, row.I2)
        for history, arm in ((first, row.X1), (second, row.X2)):
            assert plain.value(history, arm) >= plain.value(history, 1 - arm) - 1e-9
        plain.later.setdefault((first, row.X1), []).append(second)
        plain.later.setdefault((second, row.X2), []).append(row.Y)


def test_a_python_agent_learns_as_its_compiled_twin_does():
    agents = {"plain": PlainQLearning(), "ours": QLearning(0)}
    regret = Study(BANDIT, agents, 40, 150, delay=3, batch=2).run().regret
    assert_same_mean(regret["plain"], regret["ours"])


@pytest.mark.parametrize("kind", [PosteriorSampling, QLearning, UCDTR])
def test_markov_visits_share_what_they_learn(kind):
    bandit = Bandit(world := illness(12), decisions={"A": ["L"]}, outcome="cost", good="lower")
    results = Study(bandit, {"shared": kind(markov=True), "apart": kind()}, 400, 30).run()
    assert results.compare("shared", "apart")["high"] < 0
    best = world.best_regime("cost", {"A": ["L"]}, good="lower").value
    assert world.do(results.regime("shared")).expectation("cost") == approx(best)


def test_records_help_and_confounding_does_no_lasting_harm():
    agents = {"with": UCDTR(Records(BANDIT, observational=5000)), "without": UCDTR()}
    assert Study(BANDIT, agents, 2000, 40).run().compare("with", "without")["high"] < 0
    for seed in range(3):
        bandit = Bandit(random_world(seed)[0], decisions=WHOLE, outcome="Y")
        agents = {"with": UCDTR(Records(bandit, observational=20_000)), "without": UCDTR()}
        assert Study(bandit, agents, 5000, 20).run().compare("with", "without")["low"] < 0


def test_the_bounds_of_records_hold_and_are_those_of_the_paper():
    world, sizes = random_world(1)
    bandit, rows = Bandit(world, decisions=WHOLE, outcome="Y"), world.sample(400_000, 0)
    study = Study(bandit, {"a": UCDTR(Records.from_table(rows, bandit))}, 1)
    state = study.trace(0).state
    split = sizes["S1"] * sizes["X1"] * (2 + sizes["S2"])
    first = state["least"][:split].reshape(sizes["S1"], sizes["X1"], -1)[..., 2:]
    last = state["least"][split:].reshape(*first.shape, sizes["X2"], 2)[..., 1]
    for s1, x1, s2, x2 in np.ndindex(last.shape):
        p, own = world.probability, {"S1": s1, "X1": x1, "S2": s2}
        assert first[s1, x1, s2] <= p({"S2": s2}, given={"S1": s1}, do={"X1": x1})
        assert first[s1, x1, s2] == approx(p(own) / p({"S1": s1}), abs=0.03)
        possible = p(own) - p({"S1": s1, "X1": x1}) + p({"S1": s1})
        assert last[s1, x1, s2, x2] == approx(p(own | {"X2": x2, "Y": 0}) / possible, abs=0.03)
        truth = world.do(X1=x1, X2=x2).probability({"Y": 0}, given={"S1": s1, "S2": s2})
        assert last[s1, x1, s2, x2] <= truth


def test_records_that_cannot_serve_are_refused():
    world, rows = BANDIT.world, BANDIT.world.sample(20, 0)
    forgetful = Bandit(world, decisions={"X1": ["S1"], "X2": ["S2"]}, outcome="Y")
    with pytest.raises(ScmsimError, match="sees all that the earlier ones"):
        Study(forgetful, {"a": UCDTR(Records(forgetful, observational=9))}).run()
    with pytest.raises(ScmsimError, match="another Bandit"):
        Study(BANDIT, {"a": UCDTR(Records(forgetful, observational=9))}).run()
    with pytest.raises(ScmsimError, match="from_table"):
        UCDTR(rows)
    with pytest.raises(ScmsimError, match=r"'S2'.*missing"):
        Records.from_table(rows.assign(S2=rows["S2"].mask(rows.index == 3)), BANDIT)


def test_noisy_actors_are_grouped_into_classes():
    classes = two_visits.study(actors=4, noise=0.05).bandit
    separate = Bandit(classes.world, decisions=classes.decisions, outcome="Y")
    first, second = (
        Study(b, {"a": PosteriorSampling()}, 2500, 12).run() for b in (classes, separate)
    )
    assert first.regret["a"].mean() < 0.7 * second.regret["a"].mean()
    values = [classes.world.do(first.regime("a", each)).expectation("Y") for each in range(3)]
    assert min(values) > 0.6


def test_two_classes_at_one_visit_are_kept_apart():
    actors = roster("P", "U", [0.03] * 3) | roster("Q", "V", [0.03] * 3)
    coins = dict.fromkeys(["U", "V", "A", "B"], Bernoulli(0.5))
    outcome = Bernoulli(lambda U, V, B: 0.1 + 0.8 * (B == U ^ V))
    world = SCM(coins | actors | {"Y": outcome}, latent=["U", "V"])
    bandit = Bandit(world, decisions={"A": [], "B": list(actors)}, outcome="Y", intents=actors)
    curves = Study(bandit, {"a": PosteriorSampling()}, 600, 8).run().curves
    assert curves["optimal_rate"][-50:].mean() > 0.95


def test_a_smart_ends_with_the_best_regime():
    results = Study(BANDIT, {"smart": Random(), "usual": Follow()}, 60_000, 2).run()
    assert BANDIT.world.do(results.regime("smart", 1)).expectation("Y") == approx(0.645, abs=0.005)
    assert BANDIT.world.do(results.regime("usual")).expectation("Y") == approx(0.4625)
    blind = Bandit(BANDIT.world, decisions=WHOLE, outcome="Y")
    with pytest.raises(ScmsimError, match="sees no more than they do"):
        Study(blind, {"a": Follow()}, 10, 2).run().regime("a")


def test_check_agent_takes_a_bandit_of_decisions():
    check_agent(PosteriorSampling(), BANDIT)
    with pytest.raises(AssertionError, match="does not learn"):
        check_agent(Random(), BANDIT)


def forgetful_bandits():
    coins = {"U": Bernoulli(0.5), "A": lambda U: U, "B": Bernoulli(0.5)}
    world = SCM(coins | {"Y": Bernoulli(lambda A, U: 0.3 + 0.4 * (A != U))}, latent=["U"])
    yield Bandit(world, decisions={"A": ["A"], "B": ["A", "B"]}, outcome="Y")
    world = illness(4).extend({"Y": Normal(Equation(["cost"], lambda cost: -cost), 0.01)})
    yield Bandit(world, decisions={"A": ["L"]}, outcome="Y")


@pytest.mark.parametrize("bandit", list(forgetful_bandits()))
def test_a_decision_that_the_next_forgets_learns_from_the_outcome(bandit):
    agents = {"ps": PosteriorSampling(), "markov": PosteriorSampling(markov=True), "q": QLearning()}
    results = Study(bandit, agents | {"smart": Random()}, 8000, 5).run()
    regret, best = results.regret.mean(), bandit.world.best_regime("Y", bandit.decisions).value
    assert (regret[list(agents)] < regret["smart"] / 4).all()
    assert bandit.world.do(results.regime("smart")).expectation("Y") == approx(best)
    assert not results.notes


def test_following_what_is_not_seen_has_the_same_optimal_rate_and_no_propensity():
    world = SCM({"A": Bernoulli(0.5), "B": Bernoulli(0.5), "Y": Bernoulli(lambda A: 0.3 + 0.4 * A)})
    bandit = Bandit(world, decisions={"A": [], "B": ["A"]}, outcome="Y")
    study = Study(bandit, {"a": Follow({"A": 1})}, 20, 3)
    assert study.run().summary()["optimal_rate"]["a"] == 1
    assert study.log()["propensity"].isna().all()
