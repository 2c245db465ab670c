import numpy as np
import pytest
import reference
from checks import SIGMAS, assert_mean
from scipy import special, stats

import scmsim as s
from scmsim.engine.normal import normal_quantiles

CASES = [
    (s.Binomial, (12, 0.3), stats.binom(12, 0.3)),
    (s.Binomial, (5000, 0.3), stats.binom(5000, 0.3)),
    (s.Poisson, (3.5,), stats.poisson(3.5)),
    (s.Poisson, (499,), stats.poisson(499)),
    (s.Poisson, (2000,), stats.poisson(2000)),
    (s.Uniform, (-1, 3), stats.uniform(-1, 4)),
    (s.Normal, (2, 3), stats.norm(2, 3)),
    (s.LogNormal, (0.5, 0.7), stats.lognorm(0.7, scale=np.exp(0.5))),
    (s.Exponential, (4,), stats.expon(scale=0.25)),
    (s.Gamma, (2.5, 4), stats.gamma(2.5, scale=0.25)),
    (s.Beta, (2, 5), stats.beta(2, 5)),
]
NOISE = np.array([reference.noise(7, "X", unit) for unit in range(2000)])


@pytest.mark.parametrize(("family", "parameters", "law"), CASES)
def test_each_is_the_inverse_cdf_of_its_noise(family, parameters, law):
    # The zero weight makes the parameters columns, which takes the other path through the engine.
    columns = [s.Linear({"U": 0}, parameter) for parameter in parameters]
    for given in (parameters, columns):
        world = s.SCM({"U": s.Normal(0, 1), "X": family(*given)})
        np.testing.assert_allclose(world.sample(2000, 7)["X"], law.ppf(NOISE), rtol=1e-9)
    assert s.SCM({"X": family(*parameters)}).expectation("X") == pytest.approx(law.mean())


@pytest.mark.parametrize("states", [1, 2, 3, 4, 9, 10, 11, 300])
def test_categorical_accumulates_in_declared_order(states):
    masses = np.random.default_rng(states).dirichlet(np.ones(states))
    drawn = s.SCM({"X": s.Categorical(masses)}).sample(2000, 7)["X"]
    assert (drawn == np.searchsorted(masses.cumsum(), NOISE)).all()


def test_categorical_of_a_continuous_parent():
    world = s.SCM(
        {"U": s.Uniform(0, 1), "X": s.Categorical(lambda U: (U / 2, 0, 1 - U / 2), ["a", "b", "c"])}
    )
    rows = world.sample(2000, 7)
    assert (rows["X"] == np.where(rows["U"] / 2 > NOISE, "a", "c")).all()


def test_normal_quantile_far_into_both_tails():
    noise = np.concatenate([np.logspace(-16, -0.4, 300), 1 - np.logspace(-15, -0.4, 300)])
    out, tails = np.empty((2, len(noise)))
    normal_quantiles(noise, out, np.empty(len(noise), np.uint32), tails)
    np.testing.assert_allclose(out, special.ndtri(noise), 1e-14)


def test_noise_is_uncorrelated_across_names_seeds_and_units():
    world, n = s.SCM(s.many("X", 6, s.Uniform(0, 1))), 200_000
    first, second = (world.sample(n, seed).to_numpy() for seed in (0, 1))
    columns = np.hstack([first, second, np.roll(first, 1, axis=0)])
    assert abs(np.corrcoef(columns.T) - np.eye(18)).max() < SIGMAS / np.sqrt(n)


@pytest.mark.parametrize("error", [0.3, s.Linear({"U": 0}, 0.3)])
def test_a_noisy_actor_names_the_other_arms_alike(error):
    actor = s.Noisy(lambda: "b", error, arms=["a", "b", "c"])
    intents = s.SCM({"U": s.Normal(0, 1), "A": actor}).sample(20_000, 0)["A"]
    for arm, share in {"a": 0.15, "b": 0.7, "c": 0.15}.items():
        assert_mean(intents == arm, share)


def test_output_types_are_compact():
    world = s.SCM(
        {
            "B": s.Bernoulli(0.5),
            "L": s.Categorical([0.5, 0.5], labels=["None", "warfarin"]),
            "big": lambda B: 1000 * B - 1,
            "count": s.Poisson(2),
            "real": lambda B: B / 2,
        }
    )
    for n in (0, 50):
        assert list(map(str, world.sample(n, 0).dtypes)) == [
            "int64", "category", "int64", "int64", "float64",
        ]  # fmt: skip
    assert set(world.sample(50, 0)["big"]) == {-1, 999}
