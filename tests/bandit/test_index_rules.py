"""Index rules: every loop makes the same choices, and those are the index's."""

import math

import numpy as np
import pytest
import scipy
from open_loop_bandits import RICH

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Categorical,
    Normal,
    PythonAgent,
    ScmsimError,
    Study,
    agents,
)
from scmsim.bandit import IndexRule, nodes_of
from scmsim.bandit.indices.formula import SHARED
from scmsim.bandit.indices.rule import formula_of
from scmsim.bandit.toolkit import sliding
from scmsim.compiler.allowance import WITHOUT_COMPILING
from scmsim.compiler.kernel import Kernel
from scmsim.play.player import Player

WORLD = {"C": Bernoulli(0.4), "P": Categorical([0.5, 0.3, 0.2]), "X": lambda P: P}
ROLES = {"treatment": "X", "outcome": "Y", "context": ["C"], "intents": ["P"]}
BINARY = Bandit(SCM(WORLD | {"Y": Bernoulli(lambda X, C: 0.3 + 0.2 * ((X + C) % 3))}), **ROLES)
REAL = Bandit(SCM(WORLD | {"Y": Normal(lambda X, C: 1000 + (X + C) % 3, 2)}), **ROLES)


class Index(IndexRule):
    def __init__(self, function):
        self.function = function

    def index(self, arm):
        return self.function(arm)


class WithWindow(Index):
    observe, reset, forgets = staticmethod(sliding.observe), staticmethod(sliding.reset), True

    def state_for(self, problem, count):
        return super().state_for(problem, count) | sliding.new_window(problem, count, 20)


def everything(arm):
    bonus = arm.sd * np.exp(-arm.n / arm.horizon) + np.log1p(arm.t) ** 1.3 / arm.n
    noise = arm.pooled_sd * arm.normal / arm.n + arm.uniform * (arm.shared_uniform < 0.1)
    return arm.total / arm.n + bonus + noise


def results(bandit, agent, horizon=150, repetitions=70, threads=1, **options):
    found = Study(bandit, {"a": agent}, horizon, repetitions, **options).run(threads)
    return np.concatenate([found.regret["a"], found.realized_regret["a"], found.curves["regret"]])


@pytest.fixture
def uncompiled(monkeypatch):
    """Calls a function as a new process would, and fails if it compiles an agent."""

    def call(function):
        with monkeypatch.context() as patch:
            patch.setattr(WITHOUT_COMPILING, "seconds", 1e9)
            patch.setattr("scmsim.engine.assembly.IN_NUMPY.seconds", 1e9)
            patch.setattr(Kernel, "is_loaded", False)
            patch.setattr(Kernel, "load", lambda *_: pytest.fail("It compiled."))
            return function()

    return call


@pytest.mark.parametrize(
    ("bandit", "agent", "lag"),
    [
        (BINARY, agents.UCB1(), {}),
        (BINARY, agents.RDC(explore=agents.EpsilonGreedy()), {}),
        (REAL, Index(everything), {}),
        (REAL, agents.GaussianThompson(context=()), {}),
        (REAL, Index(everything), {"delay": 9, "batch": 4}),
        (REAL, WithWindow(everything), {"delay": 2}),
        (BINARY, agents.UCB1(window=1), {}),
        (BINARY, agents.UCB1(window=12, context=()), {"delay": 3}),
        (BINARY, agents.UCB1(window=12), {"batch": 30}),
        (BINARY, agents.UCB1(window=500), {"delay": 500}),
    ],
)
def test_every_loop_gives_the_same_bits(bandit, agent, lag, uncompiled, monkeypatch):
    def run():
        return results(bandit, agent, **lag)

    expected = uncompiled(run)
    assert (run() == expected).all()
    monkeypatch.setattr(Player, "side_by_side", property(lambda _: None, lambda *_: None))
    assert (uncompiled(run) == expected).all()
    assert (run() == expected).all()


@pytest.mark.parametrize(
    ("outcome", "good"),
    [
        (Bernoulli(lambda X, C: 0.3 + 0.2 * ((X + C) % 3)), "lower"),
        (Categorical(lambda X, P: [0.1 * (X + P), 1 - 0.1 * (X + P)], ["ill", "well"]), "ill"),
        (Normal(lambda X, C: 1e6 + X * C, lambda X, P: 1 + X + P), "lower"),
    ],
)
def test_rewards_from_a_table_are_those_of_the_columns(outcome, good, monkeypatch):
    def run():
        bandit = Bandit(SCM(WORLD | {"Y": outcome}), **ROLES, good=good)
        return nodes_of(bandit).reward_table, results(bandit, agents.EpsilonGreedy())

    table, expected = run()
    monkeypatch.setattr("scmsim.bandit.truth.reward_table._FEWEST_ARMS", 4)
    no_table, found = run()
    assert (table is not None, no_table) == (True, None)
    assert (found == expected).all()


@pytest.mark.parametrize("lag", [{}, {"delay": 40, "batch": 7}])
def test_results_do_not_depend_on_the_width_or_the_threads(lag, monkeypatch):
    sizes = lag | {
        "horizon": 9000,
        "repetitions": 75,
        "looks": [3000],
        "stop": lambda run: run.n[0] > 700,
    }
    expected = results(BINARY, agents.UCB1(), **sizes)
    assert (results(BINARY, agents.UCB1(), threads=2, **sizes) == expected).all()
    monkeypatch.setattr("scmsim.play.arena.LANES", 5)
    assert (results(BINARY, agents.UCB1(), **sizes) == expected).all()
    monkeypatch.setattr(Player, "side_by_side", property(lambda _: None, lambda *_: None))
    assert (results(BINARY, agents.UCB1(), **sizes) == expected).all()


@pytest.mark.parametrize(
    "name", ["Thompson", "KLUCB", "EXP3", "Gittins", "HIRDC", "Committee", "Random", "Follow"]
)
def test_a_small_study_of_a_built_in_agent_runs_in_python_with_the_same_bits(name, uncompiled):
    def run():
        return results(BINARY, getattr(agents, name)(), 300, 3)

    assert (uncompiled(run) == run()).all()


def test_so_does_one_with_delays_and_ruled_out_arms(uncompiled):
    ruled = Bandit(BINARY.world, **ROLES, allowed={1: lambda C: C == 1})

    def run():
        return results(ruled, agents.GaussianThompson(), 100, 3, delay=3, batch=2)

    assert (uncompiled(run) == run()).all()


class Plainly(PythonAgent):
    """The largest `index(n, mean, t)`, with a list for each context."""

    def __init__(self, index):
        self.index = index

    def start(self, problem, rng):
        self.outcomes = [[[] for _ in range(3)] for _ in range(2)]
        self.rng = rng

    def choose(self, seen):
        own = self.outcomes[seen.context]
        t = sum(map(len, own))
        scores = np.array([self.index(len(y), sum(y) / len(y), t) if y else math.inf for y in own])
        return self.rng.choice(np.flatnonzero(scores == scores.max()))

    def learn(self, seen, arm, outcome):
        self.outcomes[seen.context][arm].append(outcome)


def posterior_quantile(n, mean, t):
    return scipy.special.betaincinv(n * mean + 1, n - n * mean + 1, t / (t + 1))


@pytest.mark.parametrize(
    ("agent", "index"),
    [
        (agents.UCB1(), lambda n, mean, t: mean + math.sqrt(2 * math.log(t) / n)),
        (agents.MOSS(), lambda n, mean, t: mean + math.sqrt(max(0, math.log(100 / 3 / n)) / n)),
        (agents.BayesUCB(), posterior_quantile),
    ],
)
def test_a_built_in_index_has_the_regret_of_a_plain_one(agent, index):
    regret = Study(BINARY, {"ours": agent, "plain": Plainly(index)}, 100, 400).run().regret
    gaps = regret["ours"] - regret["plain"]
    assert abs(gaps.mean()) < 4 * gaps.sem()


@pytest.mark.parametrize(
    "function",
    [
        *(np.log, np.log2, np.log10, np.log1p, np.exp, np.sqrt, np.floor, np.ceil, np.abs),
        *(np.negative, np.reciprocal, np.isfinite, np.isnan, np.tanh, scipy.special.expit),
        *(lambda x, p=p: x**p for p in (0, 2, -1, 1.5, -0.5, 0.3, 11)),
        lambda x: 2**x,
        lambda x: np.maximum(x, 1) - np.minimum(2, x),
        lambda x: np.clip(x, None, 3) + np.clip(x, -1, 1),
        lambda x: np.where((x > 0) & ~(x >= 7), x % 2, 1.0 * (x != 0)),
    ],
)
def test_each_function_is_numpys(function):
    x = np.array([-np.inf, -800, -2.5, -1, 0, 1e-320, 1e-9, 0.3, 1, 7, 700, 1e200, np.inf, np.nan])
    rule = Index(lambda arm: function(arm.uniform))
    formula = formula_of(rule)
    of_group, _, of_arm = formula.code.functions(on_arrays=True)
    levels = np.zeros(formula.rows)
    levels[len(SHARED) + 4 :][: len(formula.settings)] = formula.settings
    with np.errstate(all="ignore"):
        of_group(levels, np.uint64(0), np.uint64(1))
        found = of_arm(levels, np.uint64(0), np.uint64(1), {}, np.uint64(0), x, 0)
        np.testing.assert_allclose(
            (found + np.zeros(len(x)))[1:], 1.0 * function(x)[1:], 1e-12, 1e-300
        )


def test_other_numbers_share_one_kernel():
    assert formula_of(agents.MOSS(1)).code == formula_of(agents.MOSS(4)).code
    assert (results(BINARY, agents.MOSS(1)) != results(BINARY, agents.MOSS(4))).any()


def not_a_number(arm):
    width = np.sqrt(2 - arm.n)
    return arm.mean + width


@pytest.mark.parametrize("options", [{}, {"delay": 1}])
def test_nan_names_the_line_that_made_it(options, uncompiled):
    for call in (uncompiled, lambda function: function()):
        with pytest.raises(ScmsimError, match=r"(?s)NaN.*width = np.sqrt\(2 - arm.n\).*n = 3"):
            call(lambda: results(BINARY, Index(not_a_number), **options))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda arm: arm.mean if arm.n > 3 else 1, "np.where"),
        (lambda arm: math.sqrt(arm.n), "np.sqrt in place"),
        (lambda arm: arm.mean - np.max(arm.mean), "np.max is not elementwise"),
        (lambda arm: arm.mean * np.ones(3), "single numbers"),
        (lambda arm: np.left_shift(arm.n, 1), "no left_shift"),
        (lambda arm: arm.n & 1, "anything but comparisons"),
        (lambda arm: arm.average, "no attribute 'average'"),
    ],
)
def test_what_cannot_be_compiled_names_its_line(function, words):
    with pytest.raises(ScmsimError, match=rf"(?s)test_index_rules.py, line .*lambda arm.*{words}"):
        results(BINARY, Index(function))


def test_an_index_that_draws_for_itself_is_refused():
    generator = np.random.default_rng(0)
    with pytest.raises(ScmsimError, match=r"arm\.normal"):
        results(BINARY, Index(lambda arm: arm.mean + generator.normal() / arm.n))


def test_an_index_of_minus_infinity_keeps_to_the_allowed_arms():
    log = Study(RICH, {"a": Index(lambda arm: -np.inf)}, 60).log("a")
    assert log["exact_propensity"].all()
    assert set(np.round(1 / log["propensity"], 9)) <= set(range(1, len(RICH.arms) + 1))


def test_an_edited_index_cannot_resume_a_folder(tmp_path):
    def run(function):
        return Study(BINARY, {"a": Index(function)}, 20, 3).run(out=tmp_path).regret

    assert run(lambda arm: arm.mean + 1 / arm.n).equals(run(lambda arm: arm.mean + 1 / arm.n))
    for edited in (lambda arm: arm.mean + 2 / arm.n, lambda arm: arm.mean + 1 * arm.n):
        with pytest.raises(ScmsimError, match="the agent 'a' differs"):
            run(edited)
