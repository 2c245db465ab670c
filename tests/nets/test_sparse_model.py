from itertools import product

import numpy as np
import pytest
from effect_worlds import OTHERS
from pytest import approx
from scipy import special, stats

from scmsim import ScmsimError
from scmsim.effects import ridge
from scmsim.effects.atoms import Atoms
from scmsim.effects.fit_layers import as_layers
from scmsim.effects.network import outputs
from scmsim.effects.terms import SparseFit, regress
from scmsim.nets import EffectEstimator

SHAPES = {
    "a box of three": lambda x: 2.0 * (x[0] > 0) * (x[1] < 0.3) * (x[2] > -0.3),
    "a ridge across three": lambda x: np.tanh(2 * (x[0] + x[1] - x[2])),
    "a bump": lambda x: 2 * np.exp(-(x[0] ** 2 + x[1] ** 2 + x[2] ** 2) / 2),
}


def noisy(shape, features=5):
    generator = np.random.default_rng(0)
    # Few values, so that every edge lies on a cut between atoms.
    x = (2 * generator.normal(size=(2000, features))).round().clip(-5, 5) / 2
    return x, shape(x.T), shape(x.T) + generator.normal(0, 0.5, len(x))


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_in_three_features_are_found_and_kept_as_layers(name):
    x, truth, y = noisy(SHAPES[name])
    atoms, even = Atoms(x), np.ones(len(x))
    pairs = regress(atoms, y, even, SparseFit(even), False)
    final = regress(atoms, y, even, pairs, False, final=True)
    assert (final.fitted - truth).var() < 0.6 * (pairs.fitted - truth).var()
    lost = outputs(as_layers(atoms, x, [final]), x)[:, 0] - final.fitted
    assert np.mean(lost**2) < 1e-3 * final.fitted.var()


def test_the_parity_of_three_labels_is_as_good_as_the_cells_means():
    generator = np.random.default_rng(0)
    x, treated = generator.integers(2, size=(2000, 3)), generator.integers(2, size=2000)
    y = treated * (x.sum(axis=1) % 2) + generator.normal(size=2000)
    cells = np.array(list(product((0, 1), repeat=3)))
    found = EffectEstimator().fit(x, y, treated).effect(cells)
    assert found == approx(cells.sum(axis=1) % 2, abs=4 * np.sqrt(4 / 250))


def test_a_second_fit_keeps_a_product_among_many_features():
    x, truth, y = noisy(lambda x: 2.0 * (x[20] > 0) * (x[40] < 0.5), 60)
    atoms, even = Atoms(x), np.ones(len(x))
    fit = SparseFit(even)
    for _ in range(2):
        fit = regress(atoms, y, even, fit, False)
    assert (fit.fitted - truth).var() < 0.12 * truth.var()


def test_a_wild_value_gets_no_wild_effect():
    x, treated, outcome, effect = OTHERS["correlated"](0, 1000)
    found = EffectEstimator().fit(x[:, :7], outcome, treated).effect(1e9 * x[:, :7])
    assert abs(found).max() < 3 * effect.max()


def test_the_bayes_factor_of_many_coefficients_is_a_ratio_of_normal_densities():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(40, 3))
    values -= values.mean(axis=0)
    y = values @ [1, 0, -0.5] + generator.normal(size=40)
    kernels = ridge._STRENGTHS[:, None, None] * (values @ values.T) / (values**2).sum()
    logs = [stats.multivariate_normal(cov=np.eye(40) + k).logpdf(y) for k in kernels]
    logs = ridge._LOG_PRIOR + logs - stats.norm.logpdf(y).sum()
    means = [k @ np.linalg.solve(np.eye(40) + k, y) for k in kernels]
    score, coefficients = ridge.Ridge(values, np.ones(40), np.ones(40), np.eye(3)).posterior(
        y @ values, 1.0
    )
    assert score == approx(special.logsumexp(logs), rel=1e-4)
    assert values @ coefficients == approx(special.softmax(logs) @ means, abs=1e-4)


@pytest.mark.parametrize("size", [1, 2.5])
def test_an_outcome_that_is_the_arm(size):
    x, treated = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100) % 2
    assert EffectEstimator().fit(x, size * treated, treated).effect(x) == approx(size, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_neither_a_long_tail_nor_uneven_noise_passes_for_variation(seed):
    generator = np.random.default_rng(seed)
    x, noise = 5 * generator.lognormal(size=(500, 4)), generator.normal(size=500)
    treated = generator.integers(2, size=500)
    for y in (x[:, 0] + treated + noise, treated + x[:, 0] / 5 * noise):
        # That is the standard error of the average effect under the uneven noise.
        assert EffectEstimator().fit(x, y, treated).effect(x).std() < 2 * np.sqrt(np.e**2 / 500)


def test_confounding_that_no_term_fits_is_refused_until_it_is_a_column():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(4000, 3))
    rule = np.sign(abs(x[:, 0] - x[:, 1]) - 1)
    treated, y = 1 * (generator.random(4000) < 0.5 + 0.3 * rule), generator.normal(2 * rule)
    with pytest.raises(ScmsimError, match="both follow a pattern in 'X1', 'X2' that"):
        EffectEstimator().fit(x, y, treated)
    x = np.column_stack([x, rule])
    assert abs(EffectEstimator().fit(x, y, treated).effect(x).mean()) < 4 / np.sqrt(4000 * 0.16)


def test_the_average_effect_counts_noisy_patients_in_full():
    generator = np.random.default_rng(0)
    x, treated = generator.normal(size=(1000, 3)), np.arange(1000) % 2
    noise = np.repeat(generator.normal(size=500), 2)
    x[1::2] = x[::2]
    # Each treated patient has a twin with the same noise, so the arms differ by just the effect.
    effect = 0.5 * (x[:, 0] > 0)
    y = (0.1 + 10 * effect) * noise + treated * effect
    assert EffectEstimator().fit(x, y, treated).effect(x).mean() == approx(effect.mean(), abs=0.01)
