"""An effect estimator whose features predict the arm."""

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, long_if
from pytest import approx
from scipy.special import expit

from scmsim import ScmsimError
from scmsim.effects.network import outputs
from scmsim.effects.propensity import thinned
from scmsim.effects.sparse_model import fit_sparse
from scmsim.nets import EffectEstimator

N = 2000
#: The chance of treatment, and the outcome without it.
WORLDS = {
    "label": (lambda x: 0.25 + 0.5 * x[2], lambda x: 40 * x[2]),
    "line": (lambda x: expit(2 * x[0]), lambda x: 10 * x[0]),
    "cutoff": (lambda x: 0.25 + 0.5 * (x[0] > 0.3), lambda x: 10 * (x[0] > 0.3)),
    "product": (lambda x: expit(x[0] * x[1]), lambda x: 10 * x[0] * x[1]),
}


def drawn(chance_of):
    generator = np.random.default_rng(0)
    x = np.column_stack([generator.normal(size=(N, 2)), generator.integers(2, size=N)])
    chance = chance_of(x.T)
    return generator, x, chance, 1 * (generator.random(N) < chance)


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.parametrize("binary", [long_if(False, False), long_if(True, True)])
def test_the_effect_is_right(name, binary):
    generator, x, chance, treated = drawn(WORLDS[name][0])
    base = WORLDS[name][1](x.T)
    if binary:
        effect, noise = 0.15, 0.5
        y = 1 * (generator.random(N) < 0.1 + 0.6 * expit(base / 3) + effect * treated)
    else:
        effect, noise = 5, 3
        y = generator.normal(base + effect * treated, noise)
    stderr = noise / np.sqrt(np.sum(chance * (1 - chance)))
    found = EffectEstimator().fit(x, y, treated).effect(x)
    assert found.mean() == approx(effect, abs=SIGMAS * stderr)


def test_the_score_is_the_variance_that_true_effects_explain():
    generator, x, _, treated = drawn(lambda x: 0.1 + 0.6 * x[2])
    effect = 6 * x[:, 2]
    y = generator.normal(20 * x[:, 2] + effect * treated)
    model = EffectEstimator().fit(x, y, treated)
    assert model.predict_outcomes(x)[:, 0] == approx(20 * x[:, 2], abs=0.5)
    # A row adds twice its centred effect, of 3, times a score whose noise is about 2.8.
    assert model.score(x, y, treated) == approx(effect.var(), abs=SIGMAS * 17 / N**0.5)


def test_a_randomised_trial_gets_the_plain_fit():
    generator, x, _, treated = drawn(lambda x: 0.3)
    y = generator.normal(x[:, 0] + treated * x[:, 1])
    plain = outputs(fit_sparse(x, 1.0 * treated, y, False), x)
    assert (EffectEstimator().fit(x, y, treated).predict_outcomes(x) == plain).all()


def test_thinning_evens_the_chances():
    _, x, chance, treated = drawn(WORLDS["label"][0])
    kept = thinned(treated, chance, 0)
    for rows in (kept & (x[:, 2] == label) for label in (0, 1)):
        assert treated[rows].mean() == approx(0.5, abs=SIGMAS * 0.5 / rows.sum() ** 0.5)


@pytest.mark.parametrize(
    ("chance_of", "cause"),
    [
        (lambda x: x[0] > 0, "age"),
        (lambda x: np.where(x[0] > 1.3, 1, 0.5), "age"),
        (lambda x: 0.5 * x[2], "site"),
    ],
)
def test_arms_without_overlap_are_refused(chance_of, cause):
    generator, x, _, treated = drawn(chance_of)
    table = pd.DataFrame(x, columns=["age", "weight", "site"])
    with pytest.raises(ScmsimError, match=f"most of all on '{cause}'"):
        EffectEstimator().fit(table, generator.normal(size=N), treated)
