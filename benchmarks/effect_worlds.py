"""Made-up trials whose true effects are known. Each gives (features, treated, outcome, effect)."""

import numpy as np
import pandas as pd
from scipy.special import expit

from scmsim.scenarios import adversarial_patients


def _papers(model):
    def draw(seed, n):
        patients = adversarial_patients.patients(n, seed=seed, model=model)
        return patients.x, patients.treatment, patients.outcome, patients.effect

    return draw


def world(baseline, effect, link="odds", features=15, share=0.5, draw_x=None, noise=None):
    """The effect adds to the log "odds" or to the "risk" of a binary outcome, or to an "amount"."""

    def draw(seed, n):
        generator = np.random.default_rng(seed)
        x = (draw_x or np.random.Generator.standard_normal)(generator, (n, features))
        treated, base, boost = generator.random(n) < share, baseline(x.T), effect(x.T) + np.zeros(n)
        if link == "amount":
            errors = noise(generator, x.T) if noise else generator.normal(size=n)
            return x, 1 * treated, base + treated * boost + errors, boost
        control = expit(base) if link == "odds" else 0.2 + 0.45 * expit(base)
        gap = (expit(base + boost) if link == "odds" else (control + boost).clip(0, 1)) - control
        return x, 1 * treated, 1 * (generator.random(n) < control + treated * gap), gap

    return draw


def usual(x):
    return -1 + 0.5 * (x[0] + x[1] - x[6] + x[1] * x[6])


def friedman(x):
    return np.sin(np.pi * x[0] * x[1]) * 2 + 4 * (x[2] - 0.5) ** 2 + 2 * x[3] + x[4]


def uniform(generator, shape):
    return generator.random(shape)


def correlated(generator, shape):
    return 0.7 * (generator.normal(size=shape) + generator.normal(size=(shape[0], 1)))


def clinical(generator, shape):
    """Skewed, whole-numbered and binary features."""
    x = generator.normal(size=shape)
    x[:, 0::3], x[:, 1::3] = np.exp(x[:, 0::3]), x[:, 1::3] > 0.5
    x[:, 2::3] = np.round(2 * x[:, 2::3])
    return x


SIX = {
    "SM1": _papers("SM1"),
    "SM2": _papers("SM2"),
    "no effect": world(usual, lambda x: 0),
    "constant": world(usual, lambda x: 0.15, "risk"),
    "linear": world(usual, lambda x: 0.5 + 0.6 * x[2] - 0.4 * x[3]),
    "smooth": world(usual, lambda x: 1.2 * np.sin(1.5 * x[2]) + 0.8 * np.tanh(x[3])),
}
OTHERS = {
    "constant log odds": world(usual, lambda x: 1),
    "weak linear": world(usual, lambda x: 0.05 + 0.04 * x[2], "risk"),
    "weak step": world(usual, lambda x: 0.15 * (x[4] > 0.2), "risk"),
    "box of three": world(usual, lambda x: 2.5 * (x[2] > -0.3) * (x[3] < 0.8) * (x[4] > -0.1)),
    "small subgroup": world(usual, lambda x: 0.35 * (x[3] > 1.2), "risk"),
    "rare, 1:3": world(lambda x: usual(x) - 2, lambda x: 1.2 * (x[2] > 0), share=0.75),
    "band, in a risk": world(usual, lambda x: 0.3 * (abs(x[2]) < 0.5), "risk"),
    "band": world(usual, lambda x: 1.0 * (abs(x[2] - 0.3) < 0.4), "amount"),
    "dense linear": world(usual, lambda x: 0.12 * x.sum(axis=0), "amount"),
    "interaction": world(usual, lambda x: 0.6 * x[2] * x[3], "amount"),
    "bump": world(usual, lambda x: 1.5 * np.exp(-(x[2] ** 2 + x[3] ** 2) / 2), "amount"),
    "waves": world(usual, lambda x: np.sin(2 * x[2]) * np.cos(x[3]), "amount"),
    "two sigmoids": world(
        friedman,
        lambda x: (1 + expit(20 * (x[0] - 1 / 3))) * (1 + expit(20 * (x[1] - 1 / 3))),
        "amount",
        6,
        draw_x=uniform,
    ),
    "correlated": world(usual, lambda x: np.maximum(x[0] + x[2], 0), "amount", draw_x=correlated),
    "clinical, heavy tails": world(
        lambda x: np.log(x[0]) + x[1] + 0.2 * x[2],
        lambda x: 0.8 * x[4] + 0.5 * (x[3] > 1.5),
        "amount",
        draw_x=clinical,
        noise=lambda generator, x: generator.standard_t(3, x.shape[1]) * (0.5 + x[1]),
    ),
    "sixty features": world(usual, lambda x: 1.5 * (x[20] > 0) * (x[40] < 0.5), features=60),
}
#: Worlds in which every patient has the same effect.
STEADY = {
    "no effect": SIX["no effect"],
    "constant": SIX["constant"],
    "a rare outcome, 1:3": world(lambda x: usual(x) - 2, lambda x: 0, share=0.75),
    "a constant amount, heavy tails, 3:1": world(
        lambda x: np.log(x[0]) + x[1],
        lambda x: 1,
        "amount",
        share=0.25,
        draw_x=clinical,
        noise=lambda generator, x: generator.standard_t(3, x.shape[1]) * (0.5 + x[1]),
    ),
}


def amounts(effect, features=4, draw_x=uniform):
    """The noise has the standard deviation 9."""

    def noise(generator, x):
        return generator.normal(0, 9, x.shape[1])

    return world(lambda x: 10 * x[-1], effect, "amount", features, draw_x=draw_x, noise=noise)


def risks(effect):
    return world(lambda x: 2 * x[-1], effect, "risk", 4, draw_x=uniform)


def with_a_label(share):
    def draw(generator, shape):
        x = generator.random(shape)
        x[:, 0] = x[:, 0] < share
        return x

    return draw


def gain_if(is_helped):
    return np.where(is_helped, 8, -1)


#: Each is (world, threshold). All but the constant ones have patients on both sides of it.
DECISIONS = {
    "a step at the median": (amounts(lambda x: gain_if(x[0] > 0.5), 1), 0),
    "a step, a fifth harmed": (amounts(lambda x: gain_if(x[0] < 0.8)), 0),
    "a step, a tenth harmed": (amounts(lambda x: gain_if(x[0] > 0.1)), 0),
    "a step, a fifth helped": (amounts(lambda x: -gain_if(x[0] < 0.8)), 0),
    "a step of half the size": (amounts(lambda x: gain_if(x[0] > 0.35) / 2), 0),
    "a step, 12 features": (amounts(lambda x: gain_if(x[0] > 0.4), 12), 0),
    "a step, threshold 3": (amounts(lambda x: 3 + gain_if(x[0] > 0.3)), 3),
    "a step in a risk": (risks(lambda x: np.where(x[0] > 0.4, 0.3, -0.04)), 0),
    "a harmed band": (amounts(lambda x: gain_if(abs(x[0] - 0.5) > 0.15)), 0),
    "a harmed label, 10%": (amounts(lambda x: gain_if(x[0] == 0), 4, with_a_label(0.1)), 0),
    "a harmed box": (amounts(lambda x: gain_if((x[0] < 0.5) | (x[1] < 0.5))), 0),
    "a helped box": (amounts(lambda x: gain_if((x[0] > 0.4) & (x[1] > 0.4))), 0),
    "a smooth crossing": (amounts(lambda x: 16 * (x[0] - 0.3)), 0),
    "a constant amount": (amounts(lambda x: 8, 4, with_a_label(0.3)), 0),
    "a constant, 12 features": (amounts(lambda x: 8, 12), 0),
    "a constant risk": (risks(lambda x: 0.3), 0),
}


def supported_shares(name, seed, n):
    """Of those on one side of the threshold, the share supported to the other, on the worse side.

    And of those with at least 60% of the largest margin, the share rightly supported.
    """
    from scmsim.attacks import audit

    draw, threshold = DECISIONS[name]
    x, treated, outcome, effect = draw(seed, n)
    features = pd.DataFrame(x).add_prefix("x")
    patients = audit(
        features.assign(rx=treated, y=outcome),
        treatment="rx",
        outcome="y",
        good=1 if "risk" in name else "higher",
        features=list(features),
        threshold=threshold,
        errors=0,
        progress=False,
    ).patients
    supported, treat = (
        patients["supported"].to_numpy(),
        (patients["decision"] == "treat").to_numpy(),
    )
    helped, margin = effect > threshold, abs(effect - threshold)
    wrong = max((supported & (treat != helped))[helped == side].mean() for side in set(helped))
    return wrong, (supported & (treat == helped))[margin >= 0.6 * margin.max()].mean()
