"""Real designs against known truths: python benchmarks/designs.py [CHECK ...] [TRIALS]

The checks are coverage, doubts, logs, replay and growth.
"""

import sys
import warnings
from collections import Counter

import design_worlds as worlds
import numpy as np
import pandas as pd
from measure import best_times

from scmsim import ScmsimError, ScmsimWarning, agents, evaluate_policy, replay_log
from scmsim.attacks import audit
from scmsim.data.doubts.assignment import unclear_control
from scmsim.data.doubts.outcome import copies_of_outcome
from scmsim.data.doubts.raising import raise_doubts
from scmsim.data.features import with_features
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.reading import open_trial
from scmsim.data.request import Request
from scmsim.trial import analyze


def read(table, options):
    """As an audit does, without its search for who benefits."""
    design = worlds.ROLES | options
    return open_trial(table, Request.of(design.pop("treatment"), design.pop("outcome"), design))


def covered(design, trials):
    """For each trial, whether the gain's interval holds the truth, and any hazard ratio's does."""
    found = []
    for seed in range(trials):
        table, options, truth = design(np.random.default_rng(seed))
        main = MainEffect(read(table, options))
        found.append({"gain": main.gain().low <= truth <= main.gain().high})
        # Clusters that differ in risk make the marginal ratio another, which has no closed form.
        if "time" in options and "cluster" not in options:
            ratio = main.hazard_ratios[1]
            found[-1]["hazard ratio"] = ratio.low <= worlds.HAZARD_RATIO <= ratio.high
    return pd.DataFrame(found)


def doubted(design, trials, named=True):
    """The doubts of each trial."""
    found = []
    for seed in range(trials):
        table, options, _ = design(np.random.default_rng(seed))
        trial, _ = with_features(read(table, options if named else {}), None)
        with warnings.catch_warnings(action="ignore", category=ScmsimWarning):
            found.append(raise_doubts(trial, also=(unclear_control, copies_of_outcome)))
    return found


def policies_covered(agent, trials, n=4000):
    policies, truths = (pd.DataFrame(worlds.POLICIES).loc[row] for row in (0, 1))
    found = []
    for log in worlds.logs(np.random.default_rng(0), agent, trials, n):
        with warnings.catch_warnings(action="ignore", category=ScmsimWarning):
            try:
                table = evaluate_policy(log, dict(policies), **worlds.LOGGED, propensity="p").table
            except ScmsimError:
                continue
        found.append((table["low"] <= truths) & (truths <= table["high"]))
    return pd.DataFrame(found)


def audits_covered(agent, trials, n=4000):
    truth, roles = (
        np.diff(worlds.MEANS).mean(),
        {"treatment": "X", "outcome": "Y", "propensity": "p"},
    )
    logs = worlds.logs(np.random.default_rng(0), agent, trials, n)
    gains = (MainEffect(read(log, roles)).gain() for log in logs)
    return np.array([gain.low <= truth <= gain.high for gain in gains])


def replays_covered(logs, truth, **options):
    """Of the value of choosing at random."""
    found = []
    for log in logs:
        with warnings.catch_warnings(action="ignore", category=ScmsimWarning):
            try:
                table = replay_log(log, {"a": agents.Random()}, threads=1, **options).table
            except ScmsimError:
                continue
        found.append(table.loc["a", "low"] <= truth <= table.loc["a", "high"])
    return np.array(found)


def coverage(trials):
    for design in worlds.DESIGNS:
        print(
            f"{design.__name__:22}", covered(design, trials).mean().round(3).to_dict(), flush=True
        )


def doubts(trials):
    for design in worlds.DESIGNS:
        named, silent = doubted(design, trials), doubted(design, trials // 10, named=False)
        kinds = Counter(doubt[:30] for each in named for doubt in each).most_common(3)
        shares = [np.mean(list(map(bool, found))) for found in (named, silent)]
        print(
            f"{design.__name__:22} named {shares[0]:.1%}, not named {shares[1]:.0%}",
            kinds,
            flush=True,
        )


def logs(trials):
    for agent in ("greedy", "Thompson"):
        for n in (500, 4000):
            found = policies_covered(agent, trials, n)
            print(
                agent,
                n,
                f"{trials - len(found)} refused",
                found.mean().round(3).to_dict(),
                f"an audit's effect {audits_covered(agent, trials, n).mean():.3f}",
                flush=True,
            )


def replay(trials):
    for agent in ("greedy", "Thompson"):
        made = worlds.logs(np.random.default_rng(0), agent, trials)
        found = replays_covered(made, 0.45, **worlds.LOGGED, propensity="p", repetitions=1000)
        print(agent, f"{trials - len(found)} refused, coverage {found.mean():.3f}", flush=True)
    for design, truth in ((worlds.strata, 42.5), (worlds.clusters, 41)):
        made = (design(np.random.default_rng(seed))[0] for seed in range(trials))
        options = design(np.random.default_rng(0))[1] | worlds.ROLES
        found = replays_covered(made, truth, **options, repetitions=1000)
        print(design.__name__, f"coverage {found.mean():.3f}", flush=True)


def growth(_):
    """Seconds for 5,000 rows and for 50,000."""

    def jobs(n):
        rng = np.random.default_rng(0)
        made = {
            d.__name__: d(rng, n) for d in (worlds.strata, worlds.observational, worlds.censored)
        }
        made |= {
            "clusters": worlds.clusters(rng, n // 50),
            "repeated": worlds.repeated(rng, n // 4),
        }
        for name, (table, options, _) in made.items():
            roles = worlds.ROLES | options
            yield f"audit, {name}", lambda t=table, r=roles: audit(t, **r, progress=False)
            table = table.assign(intent=np.where(table["age"] > 60, "drug", "placebo"))
            yield (
                f"analyze, {name}",
                lambda t=table, r=roles: repr(analyze(t, **r, intents=["intent"])),
            )
        log, roles = next(worlds.logs(rng, "greedy", 1, n)), worlds.LOGGED | {"propensity": "p"}
        yield "evaluate_policy", lambda: evaluate_policy(log, {"best": lambda C: 1 - C}, **roles)
        yield (
            "replay_log",
            lambda: replay_log(log, {"a": agents.Thompson()}, **roles, repetitions=400),
        )

    for (name, small), (_, large) in zip(jobs(5000), jobs(50_000), strict=True):
        short, long = best_times(1, small=small, large=large).values()
        print(f"{name:26} {short:6.2f} {long:6.2f} {long / short:5.1f}×", flush=True)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (coverage, doubts, logs, replay, growth)}
    count = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 1000)
    for name in [word for word in sys.argv[1:] if not word.isdecimal()] or checks:
        checks[name](count)
