"""The statistical checks of `scmsim.trial`: python benchmarks/trials.py [CHECK ...]"""

import itertools
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import made_up_trials as made_up
import numpy as np
from measure import PEAK, in_new_process
from threadpoolctl import threadpool_limits

from scmsim import Study
from scmsim.agents import HIRDC
from scmsim.scenarios import confounded_physicians
from scmsim.trial import analyze, find_classes

TRIALS = 2000
NOISY = ([0.04] * 3, [0.04] * 3)
TIED = np.array([made_up.RECOVERY[0]] * 2)
FLAT = np.array([np.full((2, 2), 0.7), np.full((2, 2), 0.6)])


def share(trial, count=TRIALS, **settings):
    """The mean of what a function returns, over trials that each have their own generator."""
    generators = np.random.default_rng(list(repr(settings).encode())).spawn(count)
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        return np.mean(list(pool.map(partial(trial, **settings), generators, chunksize=25)), axis=0)


def recovered(generator, classes, arms, agreement, error, missing=0.0):
    sizes = generator.integers(3, 6, classes)
    errors = [
        generator.uniform(0, 0.15, size) if error == "mixed" else [error] * size for size in sizes
    ]
    policies = made_up.related_policies(generator, 2000, classes, arms, agreement)
    table, truth = made_up.panel(generator, policies, errors, arms)
    found = find_classes(table.mask(generator.random(table.shape) < missing))
    rates = np.concatenate(errors)
    actors = found.actors.loc[list(table)]
    return found.classes == truth, np.mean((actors["low"] <= rates) & (rates <= actors["high"]))


def classes():
    print("Classes exactly right, and error rates covered, in 200 trials of 2,000 patients")
    shapes = [(1, None), *itertools.product((2, 3), (None, 0.75, 0.9))]
    for (count, agreement), arms in itertools.product(shapes, (2, 4)):
        cells = []
        for error in (0, 0.04, 0.1, 0.15, "mixed"):
            right, covered = share(
                recovered, 200, classes=count, arms=arms, agreement=agreement, error=error
            )
            cells.append(f"{error}: {right:6.1%} ({covered:4.0%})")
        print(f"{count} classes, {arms} arms, agreement {agreement}:", *cells, sep="  ")
    right, _ = share(recovered, 200, classes=3, arms=2, agreement=0.75, error="mixed", missing=0.3)
    print(f"3 classes, 2 arms, agreement 0.75, mixed, 30% of intents missing: {right:.1%}")


def rejects(generator, n, kind=None, hidden=0.0, **world):
    if kind:
        table, actors, covariates = made_up.by_covariates(generator, n, kind, hidden)
    else:
        (table, actors, _), covariates = made_up.physicians(generator, n, **world), ()
    found = analyze(table, treatment="X", outcome="Y", intents=actors, covariates=covariates)
    return found.confounding.p_value <= 0.05


def test():
    print("The share of 2,000 trials in which the test rejects at 5%")
    cases = {
        "no confounding, two actors": {"recovery": FLAT},
        "no confounding, six noisy actors": {"recovery": FLAT, "errors": NOISY},
        "no confounding, rare outcome, 4:1": {"recovery": FLAT / 10, "errors": NOISY, "share": 0.2},
        "no confounding, continuous outcome": {"recovery": FLAT, "errors": NOISY, "spread": 1},
    }
    kinds = ("stage", "threshold", "threshold and step", "graded", "U-shaped", "score")
    cases |= {f"adjusted: {k}": {"kind": k} for k in (*kinds, "exact threshold", "exact score")}
    cases["adjusted, with a hidden cause"] = {"kind": "threshold", "hidden": 0.5}
    for name, case in cases.items():
        print(f"{name:40}", *(f"n={n}: {share(rejects, n=n, **case):6.1%}" for n in (100, 2000)))
    print(f"physicians, both intents, n=350: {share(rejects, n=350):.1%}")
    print(f"physicians, P1 alone, n=350: {share(rejects, n=350, errors=([0],)):.1%}")


def covers(generator, n, **world):
    table, actors, _ = made_up.physicians(generator, n, **world)
    found = analyze(table, treatment="X", outcome="Y", intents=actors)
    recovery, policy = world.get("recovery", made_up.RECOVERY), found.policy
    # With error-free actors, the intents (S xor R, S) give the state.
    means = {(s ^ r, s): recovery[:, s, r] for s in (0, 1) for r in (0, 1)}
    hits = {}
    for row in found.effects.itertuples():
        if row.kind == "class":
            truth = means[row.intent][row.arm]
        else:
            alike = [
                m
                for cell, m in means.items()
                if not row.actor or cell[actors.index(row.actor)] == row.intent
            ]
            truth = np.mean(alike, axis=0)[row.arm]
        hits.setdefault(row.kind, []).append(row.low <= truth <= row.high)
    chosen = zip(policy.table["intent"], policy.table["arm"], strict=True)
    value = np.mean([means[cell][arm] for cell, arm in chosen])
    gain = value - recovery.mean(axis=(1, 2)).max()
    over_first = value - np.mean([m[cell[0]] for cell, m in means.items()])
    return (
        *map(np.mean, hits.values()),
        policy.value.low <= value <= policy.value.high,
        policy.gain.low <= gain <= policy.gain.high,
        policy.gains["low"].iloc[0] <= over_first <= policy.gains["high"].iloc[0],
    )


def coverage():
    print("Coverage over 2,000 trials. The truth for the policy is that of the one reported.")
    print("experimental, observational, counterfactual, class; value, gain, gain over an actor")
    cases = {
        "physicians": {},
        "arms tie everywhere": {"recovery": TIED},
        "one arm always better": {"recovery": FLAT},
        "allocation 3:1": {"share": 0.25},
        "continuous": {"spread": 0.5},
    }
    for (name, case), n in itertools.product(cases.items(), (350, 2000)):
        print(f"{name:24} n={n:<5}", *(f"{rate:.1%}" for rate in share(covers, n=n, **case)))


def regret():
    for noise in (0.04, 0.12):
        bandit = confounded_physicians.bandit([noise] * 5, [noise] * 5)
        agents = {
            "HIRDC()": HIRDC(),
            "known": HIRDC(classes=bandit.classes),
            "τ = 0.1": HIRDC(tolerance=0.1),
        }
        summary = Study(bandit, agents).run(progress=False).summary()
        print(f"All ten actors {noise:.0%} noisy\n{summary[['regret', 'stderr']].round(2)}")


LARGE = """
import time
start = time.perf_counter()
from scmsim.trial import analyze
analyze({path!r}, treatment="X", outcome="Y", intents={actors}, covariates={covariates})
print(time.perf_counter() - start, peak())
"""


def size():
    generator = np.random.default_rng(0)
    table, actors, _ = made_up.physicians(generator, 10**6, errors=[[0.1] * 10] * 2)
    table["age"] = generator.normal(60, 10, len(table)).round(2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.csv")
        table.replace({name: {0: "aspirin", 1: "heparin"} for name in [*actors, "X"]}).to_csv(path)
        for covariates in ([], ["age"]):
            script = PEAK + LARGE.format(path=str(path), actors=actors, covariates=covariates)
            seconds, megabytes = in_new_process(script, {**os.environ, "SCMSIM_CACHE": folder})
            print(
                f"10^6 patients, 20 actors, given {covariates}: {seconds:.1f} s, {megabytes:.0f} MB"
            )


if __name__ == "__main__":
    checks = {check.__name__: check for check in (classes, test, coverage, regret, size)}
    for name in sys.argv[1:] or checks:
        checks[name]()
