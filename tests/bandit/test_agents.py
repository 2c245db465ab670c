import math
import operator
from types import SimpleNamespace

import numpy as np
import pytest
from checks import assert_mean, assert_same_mean
from pytest import approx
from scipy import integrate, stats
from scmsim.agents._shared import two_betas

from scmsim import (
    SCM,
    Agent,
    Bandit,
    Bernoulli,
    Categorical,
    Normal,
    ScmsimError,
    Study,
    draw,
    roster,
)
from scmsim.agents import HIRDC, RDC, Committee, Oracle, Random, Thompson
from scmsim.bandit import Problem, Seen
from scmsim.compiler.kernel import compiled
from scmsim.scenarios import confounded_physicians as physicians


def many_draws(rng, a, b, out):
    values = np.array([1.0, 3.0, 2.0, 3.0, 3.0])
    for i in range(out.shape[1]):
        out[0, i], out[1, i] = draw.beta(rng, a, b), draw.gamma(rng, a)
        out[2, i], out[3, i] = draw.normal(rng), draw.argmax(rng, values)


@pytest.mark.parametrize(("a", "b"), [(1.0, 1.0), (0.3, 2.0), (700.0, 300.0)])
def test_draws_follow_their_distributions(a, b):
    out = np.empty((4, 100_000))
    compiled(many_draws)(np.zeros(1, np.uint64), a, b, out)
    for values, law in zip(out, (stats.beta(a, b), stats.gamma(a), stats.norm()), strict=False):
        assert stats.kstest(values, law.cdf).pvalue > 1e-5
    for tied in (1, 3, 4):
        assert_mean(out[3] == tied, 1 / 3)


def many_winners(rng, shapes, normals, winners):
    for i in range(len(normals)):
        normals[i], winners[i] = draw.normal(rng), draw.largest_beta(rng, shapes)


def test_the_ziggurats_edges_and_the_largest_beta():
    shapes, (normals, winners) = np.array([1.0, 1, 3, 2, 60, 45]), np.empty((2, 8_000_000))
    compiled(many_winners)(np.ones(1, np.uint64), shapes, normals, winners)
    edges = np.array([-np.inf, *np.linspace(-4.4, 4.4, 400), np.inf])
    expected = len(normals) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(normals, edges)[0], expected).pvalue > 1e-5
    grid, (a, b) = np.linspace(0, 1, 100_001)[:, None], shapes.reshape(3, 2).T
    below = stats.beta.cdf(grid, a, b)
    for arm in range(3):
        others = np.delete(below, arm, axis=1).prod(axis=1)
        assert_mean(winners == arm, np.trapezoid(others, below[:, arm]))


def first_is_larger(a, b, c, d):
    low, high = stats.beta(a, b).ppf([1e-14, 1 - 1e-14])
    return integrate.quad(lambda x: stats.beta.pdf(x, a, b) * stats.beta.cdf(x, c, d), low, high)[0]


def test_the_duel_tracks_the_beta_inequality():
    generator, row = np.random.default_rng(0), np.array(two_betas.BLANK)
    for step in range(3000):
        two_betas.count_outcome(row, generator.integers(2), float(generator.random() < 0.7))
        if step in (0, 1, 5, 50, 2999):
            assert row[two_betas.G] == approx(first_is_larger(*row[:4]), abs=1e-9)


@pytest.mark.parametrize("counts", [(1, 1, 1, 1), (9, 4, 2, 3), (1, 5, 30, 8), (4, 1, 1, 4)])
def test_the_duel_starts_from_any_counts(counts):
    row = np.array([*counts, *two_betas.BLANK[4:]])
    two_betas.forget(row)
    two_betas.count_outcome(row, 0, 1.0)
    assert two_betas.first_wins(row) == approx(first_is_larger(*row[:4]), abs=1e-9)
    two_betas.count_outcome(row, 1, 0.0)
    assert two_betas.first_wins(row) == approx(first_is_larger(*row[:4]), abs=1e-9)


def test_the_duel_recovers_from_a_lopsided_start():
    row = np.array([5001, 1, 1, 5001, *two_betas.BLANK[4:]])
    two_betas.forget(row)
    assert two_betas.first_wins(row) == approx(1)
    for arm, outcome, times in ((0, 0.0, 4950), (1, 1.0, 5000)):
        for _ in range(times):
            two_betas.count_outcome(row, arm, outcome)
    assert two_betas.first_wins(row) == approx(first_is_larger(5001, 4951, 5001, 5001), abs=1e-9)


def numpy_thompson(means, horizon, repetitions):
    generator, everyone = np.random.default_rng(0), np.arange(repetitions)
    counts, regret = np.ones((2, repetitions, len(means))), np.zeros(repetitions)
    for _ in range(horizon):
        arms = generator.beta(*counts).argmax(axis=1)
        counts[1 * (generator.random(repetitions) >= means[arms]), everyone, arms] += 1
        regret += means.max() - means[arms]
    return regret


@pytest.mark.parametrize("means", [[0.6, 0.7], [0.5, 0.7, 0.6, 0.2]])
def test_thompson_equals_a_plain_implementation(means):
    arms = Categorical(np.ones(len(means)) / len(means))
    bandit = Bandit(
        SCM({"X": arms, "Y": Bernoulli(lambda X: means[X])}), treatment="X", outcome="Y"
    )
    ours = Study(bandit, {"ts": Thompson()}, 400, 4000).run().regret["ts"]
    assert_same_mean(ours, numpy_thompson(np.array(means), 400, 4000))


def test_real_outcomes_are_learned_in_any_units():
    def regret(scale, shift, **direction):
        outcome = Normal(lambda X: shift + scale * (0, 0.5, 0.2)[X], abs(scale))
        world = SCM({"X": Categorical([1, 0, 0]), "Y": outcome})
        bandit = Bandit(world, treatment="X", outcome="Y", **direction)
        return Study(bandit, {"ts": Thompson()}, 5000, 200).run().regret["ts"] / abs(scale)

    plain = regret(1, 0)
    assert plain.quantile(0.98) < 5000 * 0.3 / 4  # Hardly any is stuck on the second best.
    np.testing.assert_allclose(regret(1e-3, 1e5), plain, rtol=1e-4)
    assert_same_mean(regret(-50, 3, good="lower"), plain)


def test_the_papers_ordering(physicians):
    bandit = Bandit(physicians, treatment="X", outcome="Y", intents=["P1", "P2"])
    agents = {"ts": Thompson(), "rdc": RDC("P2"), "hi": HIRDC(), "oracle": Oracle()}
    regret = Study(bandit, agents, 10_000, 300).run().regret
    assert_mean(regret["ts"], 750)
    assert 500 < regret["rdc"].mean() < 600
    assert_same_mean(regret["hi"], regret["oracle"])


def plain_classes(history, tolerance):
    """Theorem 4.2 by the book: Pearson's correlation, then connected components."""
    actors = history.shape[1]
    classes = list(range(actors))
    for i in range(actors):
        for j in range(i):
            one, other = history[:, i], history[:, j]
            varies = one.min() < one.max() and other.min() < other.max()
            if (one == other).all() or (
                varies and np.corrcoef(one, other)[0, 1] >= 1 - tolerance - 1e-12
            ):
                classes = [classes[j] if label == classes[i] else label for label in classes]
    return [[a for a in range(actors) if classes[a] == label] for label in dict.fromkeys(classes)]


def test_algorithm_1_equals_a_plain_implementation_step_by_step():
    """Both get the same units and arms, and must hold the same counts for each unit's cell."""
    generator = np.random.default_rng(1)
    truth = generator.integers(2, size=(250, 2)).repeat(3, axis=1)
    intents = truth ^ (generator.random(truth.shape) < 0.04)
    arms, outcomes = generator.integers(2, size=(2, 250))
    problem = Problem(2, 1, tuple("abcdef"), (), True, 250)
    agent = HIRDC(tolerance=0.15)
    fields = agent.state(problem)
    state = SimpleNamespace(**{k: np.array(v) if np.ndim(v) else v for k, v in fields.items()})
    seen_classes = set()
    for t in range(250):
        seen = Seen(0, intents[t], np.empty(0), np.uint64(intents[t] @ 2 ** np.arange(32, 38)))
        with np.errstate(over="ignore"):
            _, memo = agent.choose(state, seen, np.zeros(1, np.uint64))
            agent.learn(state, seen, arms[t], memo, float(outcomes[t]))
        classes = plain_classes(intents[: t + 1], 0.15)
        seen_classes.add(str(classes))
        # The first actor's extra fraction of a vote settles ties.
        votes = [
            [sum(u[a] for a in c) + u[c[0]] / 9 > len(c) / 2 for c in classes]
            for u in intents[: t + 1].tolist()
        ]
        alike = np.array([vote == votes[t] for vote in votes])
        cells = (2 * arms + 1 - outcomes)[: t + 1][alike]
        assert (
            state.beliefs[state.row_group[memo[0]], :4] == 1 + np.bincount(cells, minlength=4)
        ).all()
    assert len(seen_classes) > 5


def test_hirdc_with_given_classes_is_the_oracle_when_votes_are_right():
    bandit = physicians.bandit([0, 0, 0.3], [0, 0, 0.3])
    agents = {"given": HIRDC(classes=bandit.classes), "oracle": Oracle()}
    assert_same_mean(*Study(bandit, agents, 3000, 500).run().regret.to_numpy().T)


def test_fifty_actors():
    bandit = physicians.bandit([0.04] * 25, [0.04] * 25)
    agents = {"learned": HIRDC(), "apart": HIRDC(classes="separate"), "oracle": Oracle()}
    regret = Study(bandit, agents, 3000, 60).run().regret
    assert_same_mean(regret["learned"], regret["oracle"])
    assert regret["apart"].mean() > 3 * regret["learned"].mean()


def test_hirdc_with_three_arms_real_outcomes_and_context():
    third = Categorical([1 / 3] * 3)
    pays = Normal(lambda X, U, C: 1.0 * (X == (U + C) % 3), 1)
    actors = roster("A", "U", [0.02] * 5)
    world = SCM({"U": third, "C": Bernoulli(0.5), "X": third, "Y": pays, **actors}, latent=["U"])
    bandit = Bandit(world, treatment="X", outcome="Y", intents=list(actors), context=["C"])
    agents = {"learned": HIRDC(), "paper": HIRDC(tolerance=0.3), "oracle": Oracle()}
    regret = Study(bandit, agents, 2000, 200).run().regret
    for name in ("learned", "paper"):
        assert_same_mean(regret[name], regret["oracle"])


def test_the_published_figures_with_fewer_repetitions():
    tables = list(physicians.replicate(repetitions=250).values())
    assert (tables[0]["z"].abs() < 3).all()
    # An independent implementation of Algorithm 1 gave these, with standard errors under 0.8.
    ours = tables[2]
    for agent, expected in zip(physicians.PUBLISHED, (151.5, 42.6, 40.8, 28.7), strict=True):
        assert abs(ours["intents"][agent] - expected) < 4 * math.hypot(ours["stderr"][agent], 0.8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: HIRDC(tolerance=1.5), "tolerance"),
        (lambda: HIRDC(tolerance=0.1, classes="separate"), "not both"),
        (lambda: HIRDC(classes=[["lenient1"]]), "holds 'stringent1' 0 times"),
        (lambda: HIRDC(classes=["lenient1", "stringent1"]), "lists of names"),
        (lambda: HIRDC(calibration=20), "HIRCT"),
        (lambda: Committee(), "Use HIRDC"),
        (lambda: Agent(), "choose"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(ScmsimError, match=message):
        Study(physicians.bandit([0] * 10, [0] * 10), {"a": make()}, 10, 1).run()


@pytest.mark.parametrize(
    "merge",
    [operator.or_, operator.ior, lambda state, mine: mine | state],
    ids=["|", "|=", "swapped"],
)
@pytest.mark.parametrize("base", [Thompson, HIRDC, Random])
def test_two_parts_of_a_state_with_one_name_are_refused(base, merge):
    class Mine(base):
        def state(self, problem):
            return merge(super().state(problem), {"mine": 0, "arms": 7})

    with pytest.raises(ScmsimError, match=r"Agent 'mine': two parts .* both called 'arms'"):
        Study(physicians.bandit([0], [0]), {"mine": Mine()}, 10, 1).run()
