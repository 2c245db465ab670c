"""Trials with known answers, drawn by NumPy alone, to check `scmsim.trial` against."""

import numpy as np
import pandas as pd

RECOVERY = np.array([[[0.7, 0.8], [0.6, 0.7]], [[0.9, 0.7], [0.7, 0.5]]])  # [arm, S, R]


def slipped(generator, policy, error, arms):
    slips = generator.random(len(policy)) < error
    return np.where(slips, (policy + generator.integers(1, arms, len(policy))) % arms, policy)


def panel(generator, policies, errors, arms=2):
    """`errors` has a list of rates for each policy. Returns the intents and the true classes."""
    classes = [[f"{chr(97 + c)}{i}" for i in range(len(rates))] for c, rates in enumerate(errors)]
    columns = {
        name: slipped(generator, policy, rate, arms)
        for policy, names, rates in zip(policies, classes, errors, strict=True)
        for name, rate in zip(names, rates, strict=True)
    }
    return pd.DataFrame(columns), classes


def related_policies(generator, n, classes, arms, agreement):
    """Each pair of policies agrees on this share of patients, or on 1 / arms if that is None."""
    if agreement is None:
        return generator.integers(arms, size=(classes, n))
    base = generator.integers(arms, size=n)
    departing = (generator.random(n) / ((1 - agreement) / 2)).astype(int)
    return [slipped(generator, base, 1.0 * (departing == c), arms) for c in range(classes)]


def physicians(generator, n, errors=([0], [0]), recovery=RECOVERY, share=0.5, spread=None):
    """The paper's world. Returns the table, the actors, and each patient's mean under each arm."""
    S, R = generator.integers(2, size=(2, n))
    intents, _ = panel(generator, [S ^ R, S][: len(errors)], errors)
    arm = (generator.random(n) < share).astype(int)
    mean = recovery[arm, S, R]
    outcome = generator.normal(mean, spread) if spread else 1 * (generator.random(n) < mean)
    return intents.assign(X=arm, Y=outcome), list(intents), recovery[:, S, R]


def by_covariates(generator, n, kind, hidden=0.0):
    """Physicians who act on what is recorded. Returns the table, the actors and the covariates."""
    age, marker, score = generator.normal(size=(3, n))
    sex, stage = generator.integers(2, size=n), generator.integers(4, size=n)
    unseen, noise = hidden * generator.normal(size=n), generator.logistic(size=n)
    total = age + 0.7 * marker - 0.5 * score
    policies, risk, errors, covariates = {
        "stage": ([stage > 1, sex], stage - 1.5 + sex, [0.05] * 3, ["stage", "sex"]),
        "threshold": ([age + unseen > 0.3], 1.5 * age, [0.05] * 3, ["age"]),
        "threshold and step": ([age > 0.3], 3.0 * (age > 0.3) - 1, [0.04], ["age"]),
        "graded": ([2 * age + noise > 0], 1.5 * age, [0], ["age"]),
        "U-shaped": ([abs(age) > 0.8], age**2 - 1, [0.1] * 3, ["age"]),
        "score": ([total > 0, marker > 0.5], total, [0.05] * 3, ["age", "marker", "score", "sex"]),
        "exact threshold": ([age > 0.3], 1.5 * age, [0], ["age"]),
        "exact score": ([total > 0], total, [0], ["age", "marker", "score"]),
    }[kind]
    intents, _ = panel(generator, [1 * policy for policy in policies], [errors] * len(policies))
    arm = generator.integers(2, size=n)
    outcome = 1 * (generator.logistic(size=n) < (risk + 2 * unseen) * (1 - 0.5 * arm))
    recorded = {"age": age, "marker": marker, "score": score, "sex": sex, "stage": stage}
    return intents.assign(X=arm, Y=outcome, **recorded), list(intents), covariates
