"""Made-up trials of each design, and logs of agents. Each returns (table, options, true gain)."""

import numpy as np
import pandas as pd
from scipy.special import expit

ROLES = {"treatment": "rx", "outcome": "y"}


def table_of(rng, treated, y, **columns):
    n = len(y)
    baseline = {
        "id": np.arange(n),
        "age": rng.integers(30, 85, n),
        "weight": rng.normal(78, 12, n).round(1),
    }
    return pd.DataFrame(baseline | {"rx": np.where(treated, "drug", "placebo"), "y": y} | columns)


def events(rng, chance):
    return 1 * (rng.random(len(chance)) < chance)


def ordinary(rng, n=400):
    """With a strong baseline measurement, sites, gaps, counts and a little even dropout."""
    treated, before = rng.random(n) < rng.choice([0.5, 2 / 3]), rng.normal(50, 10, n)
    y = (0.8 * before + 3 * treated + rng.normal(0, 5, n)).round(rng.integers(2))
    y[rng.random(n) < 0.05] = np.nan
    others = {
        "before": before.round(),
        "site": rng.integers(1, 13, n),
        "sex": rng.choice(["f", "m"], n),
        "visits": rng.poisson(3, n),
        "crp": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(2, 1, n).round()),
        "years_smoking": rng.poisson(8, n),
    }
    return table_of(rng, treated, y, **others), {}, 3


def ordinary_binary(rng, n=150):
    table, _, _ = ordinary(rng, n)
    return table.assign(y=events(rng, 0.3 + 0.1 * (table["rx"] == "drug"))), {}, 0.1


def side_effects(rng, n=400):
    """They are far more common on the drug, and have nothing to do with the outcome."""
    table, _, truth = ordinary(rng, n)
    return table.assign(nausea=events(rng, 0.1 + 0.15 * (table["rx"] == "drug"))), {}, truth


def strata(rng, n=800, binary=False):
    """The effect differs between the sites, as does the allocation."""
    north = rng.random(n) < 0.5
    chance = np.where(north, 0.75, 0.25)
    treated = rng.random(n) < chance
    mean = 20 + 40 * north + treated * (3 + 4 * north)
    y = events(rng, mean / 100) if binary else rng.normal(mean, 10)
    table = table_of(rng, treated, y, site=np.where(north, "north", "south"))
    return table, {"strata": ["site"]}, 0.05 if binary else 5


def binary_strata(rng):
    return strata(rng, binary=True)


def small_strata(rng, n=300, sites=40):
    site, treated = rng.integers(sites, size=n), rng.random(n) < 0.5
    y = rng.normal(rng.normal(0, 10, sites)[site] + 2 * treated, 10)
    return table_of(rng, treated, y, site=site), {"strata": ["site"]}, 2


def pairs(rng, count=40):
    treated = (np.arange(2 * count) + rng.integers(2, size=count).repeat(2)) % 2 == 1
    y = rng.normal(rng.normal(0, 20, count).repeat(2) + 2 * treated, 5)
    return table_of(rng, treated, y, pair=np.arange(count).repeat(2)), {"strata": ["pair"]}, 2


def clusters(rng, count=16, sizes=(50, 51), binary=False):
    clinic = np.arange(count).repeat(rng.integers(*sizes, count))
    treated = (rng.permutation(count) % 2 == 1)[clinic]
    mean = 40 + rng.normal(0, 6, count)[clinic] + 2 * treated
    y = events(rng, mean / 100) if binary else rng.normal(mean, 10)
    return table_of(rng, treated, y, clinic=clinic), {"cluster": "clinic"}, 0.02 if binary else 2


def unequal_clusters(rng):
    return clusters(rng, 20, (5, 100))


def binary_clusters(rng):
    return clusters(rng, 24, (20, 60), binary=True)


def stratified_clusters(rng, count=32):
    clinic = np.arange(count).repeat(25)
    north = clinic < count // 2
    treated = np.append(rng.permutation(count // 2) < 11, rng.permutation(count // 2) < 5)[clinic]
    y = rng.normal(30 * north + rng.normal(0, 6, count)[clinic] + 2 * treated, 10)
    table = table_of(rng, treated, y, clinic=clinic, region=north)
    return table, {"cluster": "clinic", "strata": ["region"]}, 2


def repeated(rng, n=120):
    """Patients who do well on the drug come back more often."""
    treated, level = rng.random(n) < 0.5, rng.normal(50, 10, n)
    table = table_of(rng, treated, level + 2 * treated)
    table = table.loc[table.index.repeat(rng.integers(1, 5, n) + 4 * (treated & (level > 50)))]
    return table.assign(y=rng.normal(table["y"], 2)).reset_index(drop=True), {"patient": "id"}, 2


def crossover(rng, n=30):
    patient, treated = np.arange(n).repeat(2), np.arange(2 * n) % 2 == 1
    y = rng.normal(rng.normal(0, 10, n)[patient] + 2 * treated, 3)
    return table_of(rng, treated, y, id=patient), {"patient": "id"}, 2


def observational(rng, n=1500, binary=False):
    severity = rng.normal(0, 1, n)
    treated = rng.random(n) < expit((1 if binary else 1.5) * severity)
    mean = 50 - 6 * severity + 2.5 * treated
    y = events(rng, mean / 100) if binary else rng.normal(mean, 4)
    table = table_of(rng, treated, y, severity=severity)
    return table, {"confounders": ["severity", "age"]}, 0.025 if binary else 2.5


def binary_observational(rng):
    return observational(rng, binary=True)


def known_chances(rng, n=600):
    risk = rng.random(n)
    chance = 0.15 + 0.7 * risk
    treated = rng.random(n) < chance
    y = rng.normal(30 * risk**3 + 4 * treated * risk, 5)
    table = table_of(rng, treated, y, risk=risk, p=np.where(treated, chance, 1 - chance))
    return table, {"propensity": "p"}, 2


HAZARD_RATIO = 0.7
TIMED = {"time": "days", "at": 700, "good": 0}


def followed(rng, treated, rate, **columns):
    """The treated are lost sooner."""
    death = rng.exponential(1 / (rate * HAZARD_RATIO**treated))
    lost = np.minimum(rng.exponential(np.where(treated, 700, 3000)), 1825)
    return table_of(
        rng, treated, 1 * (death <= lost), days=np.ceil(np.minimum(death, lost)), **columns
    )


def gain_by_700(rate):
    return np.mean(np.exp(-700 * rate * HAZARD_RATIO) - np.exp(-700 * rate))


def censored(rng, n=600):
    return followed(rng, rng.random(n) < 0.5, 1e-3), TIMED, gain_by_700(1e-3)


def censored_strata(rng, n=800):
    north, rates = rng.integers(2, size=n), np.array([5e-4, 1.5e-3])
    table = followed(rng, rng.random(n) < 0.3 + 0.4 * north, rates[north], site=north)
    return table, TIMED | {"strata": ["site"]}, gain_by_700(rates)


def censored_clusters(rng, count=30):
    clinic, rates = np.arange(count).repeat(30), np.array([7e-4, 1.3e-3])
    treated = (rng.permutation(count) % 2 == 1)[clinic]
    table = followed(rng, treated, rng.choice(rates, count)[clinic], clinic=clinic)
    return table, TIMED | {"cluster": "clinic"}, gain_by_700(rates)


def late_entry(rng, n=1200):
    """The treated enter later, and whoever died before entry is never seen."""
    treated = rng.random(n) < 0.5
    death = rng.exponential(1000 / HAZARD_RATIO**treated)
    entry = np.where(rng.random(n) < 0.25, 0, rng.uniform(0, np.where(treated, 600, 200)).round())
    lost = entry + rng.uniform(100, 2000, n)
    table = table_of(rng, treated, 1 * (death <= lost), days=np.minimum(death, lost), entry=entry)
    return table[death > entry], TIMED | {"entry": "entry"}, gain_by_700(1e-3)


def competing(rng, n=600):
    """The event is 1. Death from another cause, 2, is more common on the drug."""
    treated, rates = rng.random(n) < 0.5, np.array([[1e-3, 3e-4], [1e-3 * HAZARD_RATIO, 1e-3]])
    times = np.array([rng.uniform(200, 2500, n), *rng.exponential(1 / rates[1 * treated].T)])
    risks = rates[:, 0] / rates.sum(axis=1) * (1 - np.exp(-700 * rates.sum(axis=1)))
    options = {"time": "days", "at": 700, "event": 1, "censored": 0, "good": None}
    return (
        table_of(rng, treated, times.argmin(axis=0), days=times.min(axis=0)),
        options,
        risks[0] - risks[1],
    )


def censored_by_risk(rng, n=1500):
    """In the drug's arm, patients with a high recorded score are lost sooner."""
    treated, score = rng.random(n) < 0.5, rng.uniform(-1, 1, n)
    death = rng.exponential(1000 / np.exp(score) / HAZARD_RATIO**treated)
    lost = rng.exponential(1200 / np.exp(1.2 * score * treated))
    table = table_of(rng, treated, 1 * (death <= lost), days=np.minimum(death, lost), score=score)
    return (
        table,
        TIMED | {"features": ["score"]},
        gain_by_700(1e-3 * np.exp(np.linspace(-1, 1, 2001))),
    )


def missing_by_baseline(rng, n=600):
    """The ill leave the drug's arm."""
    treated, before = rng.random(n) < 0.5, rng.normal(size=n)
    y = rng.normal(8 * before + 2 * treated, 5)
    y[rng.random(n) < np.where(treated, expit(-1.5 * before - 1.2), 0.1)] = np.nan
    return table_of(rng, treated, y, before=before), {"features": ["before"]}, 2


def product(rng, n=1500):
    a, b = rng.normal(size=(2, n))
    treated = rng.random(n) < expit(0.8 * a * b)
    return (
        table_of(rng, treated, rng.normal(treated + 2 * a * b), a=a, b=b),
        {"confounders": ["a", "b"]},
        1,
    )


DESIGNS = [
    *(ordinary, ordinary_binary, strata, binary_strata, small_strata, pairs, clusters),
    *(unequal_clusters, binary_clusters, stratified_clusters, repeated, crossover),
    *(observational, binary_observational, known_chances),
    *(censored, censored_strata, censored_clusters, late_entry, competing),
    *(side_effects, censored_by_risk, missing_by_baseline, product),
]

#: By context, then arm.
MEANS = np.array([[0.3, 0.5], [0.6, 0.4]])
#: Each policy, and its value.
POLICIES = {
    "best": (lambda C: 1 - C, 0.55),
    "worst": (lambda C: C, 0.35),
    "always 0": (0, 0.45),
    "a coin": ({0: 0.5, 1: 0.5}, 0.45),
}
LOGGED = {"treatment": "X", "outcome": "Y", "context": ["C"]}


def logs(rng, agent, count, n=4000):
    """Of "greedy" with ε = 0.2 or of "Thompson" sampling, in plain NumPy, with exact chances."""
    shapes, each = np.ones((count, 2, 2, 2)), np.arange(count)  # [log, context, arm, (a, b)]
    # P(arm 1's draw is the larger), and the term that updates it (Cook 2005).
    larger, step = np.full((count, 2), 0.5), np.full((count, 2), 1 / 6)
    columns = np.empty((4, n, count))
    for trial in range(n):
        context = rng.integers(2, size=count)
        own = shapes[each, context]
        if agent == "Thompson":
            chance = larger[each, context].clip(1e-12, 1 - 1e-12)
        else:
            means = own[..., 0] / own.sum(axis=2)
            chance = 0.5 + 0.4 * np.sign(means[:, 1] - means[:, 0])
        arm = events(rng, chance)
        lost = 1 - events(rng, MEANS[context, arm])
        grown = own[each, arm, lost]
        larger[each, context] += np.where(arm == lost, -1, 1) * step[each, context] / grown
        step[each, context] *= (
            own[each, :, lost].sum(1) * own[each, arm].sum(1) / (grown * own.sum((1, 2)))
        )
        shapes[each, context, arm, lost] += 1
        columns[:, trial] = context, arm, 1 - lost, np.where(arm, chance, 1 - chance)
    for log in each:
        yield pd.DataFrame(columns[..., log].T, columns=[*"CXY", "p"]).astype(
            dict.fromkeys("CXY", int)
        )
