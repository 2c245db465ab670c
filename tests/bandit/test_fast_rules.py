"""The shortcuts in Thompson sampling and kl-UCB change no chance, and Gittins does as it says."""

from collections import namedtuple

import numpy as np
import pytest
from checks import SIGMAS, assert_same_mean
from policies import FOUR_WORLDS, gittins_against_thompson
from scipy import integrate, optimize, special, stats
from scmsim.agents._shared import beliefs

from scmsim import SCM, Bandit, Bernoulli, Categorical, Study, draw
from scmsim.agents import HIRDC, KLUCB, Gittins, Thompson
from scmsim.compiler.kernel import compiled
from scmsim.engine.addressed_variates import normals_in_numpy
from scmsim.engine.noise import STEP
from scmsim.scenarios import confounded_physicians

POSTERIORS = {
    "no data": [(1, 1)] * 5,
    "small counts": [(9, 3), (1, 3), (2, 6), (1, 1), (3, 5), (1, 9), (2, 2)],
    "a clear leader": [(700, 300), (12, 12), (3, 9), (40, 28), (1, 7), (25, 21)],
    "close leaders": [(5100, 4900), (5060, 4940), (2000, 2080), (10, 25), (4, 14), (30, 50)],
    "large counts": [(7e7, 3e7), (6.99e5, 3.01e5), (6900, 3100), (60, 40), (5, 9)],
    "rare successes": [(50, 99_950), (1, 4000), (2, 9000), (1, 20_000), (5, 25_000)],
    "rare failures": [(100_000, 2), (20_000, 3), (9000, 2), (300, 1), (50, 4)],
    "many arms": [(600, 400), *((3 + arm % 7, 12 + arm % 5) for arm in range(60))],
}


def chances_of_the_largest(posteriors):
    a, b = np.array(posteriors, float).T
    levels = special.expit(np.linspace(-25, 25, 4001))

    def chance(arm):
        below = stats.beta.cdf(stats.beta.ppf(levels, a[arm], b[arm])[:, None], a, b)
        return integrate.trapezoid(np.delete(below, arm, axis=1).prod(axis=1), levels)

    return np.array([chance(arm) for arm in range(len(a))])


Posteriors = namedtuple(
    "Posteriors", "beliefs gammas allowed_arms two_betas real_means", defaults=[None, None]
)


def pick_often(state, rng, picked):
    for _ in range(picked[-1]):
        picked[beliefs.pick(state, 0, None, rng)[0]] += 1


@pytest.mark.parametrize("draws", [10**6, pytest.param(3 * 10**7, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", POSTERIORS)
def test_each_arm_is_picked_with_its_chance_of_being_the_best(name, draws):
    counts, arms = np.array(POSTERIORS[name], float).ravel(), len(POSTERIORS[name])
    state = Posteriors(counts[None], np.empty(2 * arms), np.ones(arms, bool))
    picked = np.append(np.zeros(arms, np.int64), draws)
    compiled(pick_often)(state, np.ones(1, np.uint64), picked)
    expected = draws * chances_of_the_largest(counts.reshape(-1, 2))
    assert (
        abs(picked[:-1] - expected) <= SIGMAS * np.sqrt(expected * (1 - expected / draws) + 1)
    ).all()


@pytest.mark.parametrize("shape", [0.3, 1, 2.5, 40, 1e9])
def test_gammas_drawn_together_have_the_gamma_law_in_the_tails_too(shape):
    out = np.empty(4 * 10**6)
    compiled(draw.gammas)(np.ones(1, np.uint64), np.full(len(out), float(shape)), out)
    assert_uniform_in_the_tails_too(stats.gamma.cdf(out, shape))


def test_so_have_normals_at_addresses():
    with np.errstate(over="ignore"):
        found = normals_in_numpy(np.arange(8 * 10**6, dtype=np.uint64) * STEP)
    assert_uniform_in_the_tails_too(stats.norm.cdf(found))


def assert_uniform_in_the_tails_too(levels):
    edges = np.array([0, *special.expit(np.linspace(-11, 11, 45)), 1])
    expected = np.diff(edges) * len(levels)
    assert (abs(np.histogram(levels, edges)[0] - expected) < SIGMAS * np.sqrt(expected)).all()


def with_means(means):
    arms = Categorical([1 / len(means)] * len(means))
    return Bandit(SCM({"X": arms, "Y": Bernoulli(lambda X: means[X])}), treatment="X", outcome="Y")


def test_thompson_among_ten_arms_has_the_regret_of_drawing_them_all():
    means, generator, runs = np.linspace(0.1, 0.7, 10), np.random.default_rng(0), np.arange(1500)
    counts, regret = np.ones((2, len(runs), 10)), np.zeros(len(runs))
    for _ in range(400):
        arms = generator.beta(*counts).argmax(axis=1)
        counts[1 * (generator.random(len(runs)) > means[arms]), runs, arms] += 1
        regret += 0.7 - means[arms]
    ours = Study(with_means(means), {"a": Thompson()}, 400, 10_000).run().regret["a"]
    assert_same_mean(ours, regret)


def indices_before_each_trial(agent, means, horizon, index):
    trials = Study(with_means(means), {"a": agent}, horizon, 1).trace(0).trials
    pulls, wins = np.zeros((2, len(means)))
    for trial, (arm, outcome) in enumerate(zip(trials["X"], trials["Y"], strict=True)):
        yield arm, [index(*counts, trial) for counts in zip(wins, pulls, strict=True)]
        pulls[arm], wins[arm] = pulls[arm] + 1, wins[arm] + outcome


def kl_index(wins, pulls, trial):
    def excess(q):
        mean = wins / pulls
        return pulls * (special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q)) - level

    level = np.log(max(trial, 1))
    if not pulls:
        return 2.0
    if wins == pulls or excess(1 - 1e-15) < 0:
        return 1.0
    return optimize.brentq(excess, wins / pulls, 1 - 1e-15, xtol=1e-14)


@pytest.mark.parametrize("means", [[0.5, 0.52], [0.02, 0.05, 0.03], [0.9, 0.97, 0.95, 0.3]])
def test_kl_ucb_plays_a_largest_index_at_every_trial(means):
    for arm, indices in indices_before_each_trial(KLUCB(), means, 1000, kl_index):
        assert indices[arm] >= max(indices) - 1e-8


def test_gittins_plays_a_largest_index_at_every_trial():
    def index(wins, pulls, trial):
        def log(x):
            return np.log(max(x, np.e))

        left, n, posterior = 600 - trial, pulls + 2, stats.beta(wins + 1, pulls - wins + 1)
        beta = min(left / log(left) ** 1.5, left / n / log(left / n) ** 0.5) / 4
        sds, mean = max(1.15 * np.sqrt(2 * np.log(max(beta, 1))), 0.8), posterior.mean()
        return mean + sds * posterior.std() + 0.2 * sds**2 * (1 - mean) / (n + 1)

    for arm, indices in indices_before_each_trial(Gittins(), [0.45, 0.5], 600, index):
        assert indices[arm] >= max(indices) - 1e-12


@pytest.mark.parametrize("world", FOUR_WORLDS)
def test_gittins_has_less_regret_than_thompson(world):
    regret = gittins_against_thompson(FOUR_WORLDS[world], 1000)
    excess = regret["Gittins"] - 0.85 * regret["Thompson"]
    assert excess.mean() < 2 * excess.sem()


@pytest.mark.long
def test_gittins_lowers_the_regret_of_hirdc():
    agents = {"a": HIRDC(explore=Gittins())}
    regret = (
        Study(confounded_physicians.bandit([0.04] * 5, [0.04] * 5), agents, 10_000, 4000)
        .run()
        .regret["a"]
    )
    assert regret.mean() + 2 * regret.sem() < 35
