"""Real designs against known truths: python benchmarks/designs.py [CHECK ...] [TRIALS]

The checks are coverage, small, logs, replay and growth.
"""

import contextlib
import sys
import warnings

import design_worlds as worlds
import numpy as np
import pandas as pd
from measure import best_times

from scmsim import ScmsimError, ScmsimWarning, agents, evaluate_policy, replay_log
from scmsim.attacks import audit
from scmsim.data.doubts.raising import settled_trial
from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.request import Request
from scmsim.trial import analyze


def read(table, options):
    """As an audit does, without its search for who benefits."""
    design = worlds.ROLES | options
    return settled_trial(table, Request.of(design.pop("treatment"), design.pop("outcome"), design))


def judged(design, trials, named=True):
    """For each trial, why it was refused, or else whether its intervals hold the truth."""
    found = []
    for seed in range(trials):
        table, options, truth = design(np.random.default_rng(seed))
        try:
            main = MainEffect(read(table, options if named else {}))
        except ScmsimError as refusal:
            found.append({"refusal": str(refusal).rpartition("\n1. ")[2][:30]})
            continue
        found.append({"gain": main.gain().low <= truth <= main.gain().high})
        # Patients who differ in risk make the marginal ratio another, which has no closed form.
        if main.hazard_ratios and not options.keys() & {"cluster", "features"}:
            ratio = main.hazard_ratios[1]
            found[-1]["hazard ratio"] = ratio.low <= worlds.HAZARD_RATIO <= ratio.high
    return pd.DataFrame(found, columns=["refusal", "gain", "hazard ratio"])


def covered(design, trials):
    return (
        judged(design, trials).drop(columns="refusal").dropna(how="all").dropna(axis=1).astype(bool)
    )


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
    gains = []
    for log in logs:
        with contextlib.suppress(ScmsimError):
            gains.append(audit(log, **roles).average_effect)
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
        named, silent = judged(design, trials), judged(design, trials // 10, named=False)
        shares = named.drop(columns="refusal").astype(float).mean().dropna().round(3).to_dict()
        print(
            f"{design.__name__:22} {shares}, {named['refusal'].notna().mean():.1%} refused",
            f"{named['refusal'].value_counts().head(3).to_dict()}. Not named:",
            f"{silent['refusal'].notna().mean():.0%} refused, "
            f"{silent['gain'].eq(False).mean():.0%} miss",
            flush=True,
        )


def small(trials):
    """Rare events, and ten rows: an arm's mean by each analysis, and an audit's difference."""
    cases = [(n, rate) for n in (300, 1000) for rate in (0.005, 0.01, 0.02)] + [(5, None), (5, 0.4)]
    for n, rate in cases:
        rng, found = np.random.default_rng(0), []
        for _ in range(trials):
            y = rng.normal(size=2 * n) if rate is None else 1 * (rng.random(2 * n) < rate)
            table = pd.DataFrame({"rx": np.arange(2 * n) % 2, "y": y, "site": np.arange(2 * n) < n})
            with contextlib.suppress(ScmsimError), warnings.catch_warnings(action="ignore"):
                policy = evaluate_policy(table, {"a": 1}, **worlds.ROLES).table.loc["a"]
                main, strata = (MainEffect(read(table, {"strata": s})) for s in ([], ["site"]))
                ends = [policy, main.arms.loc[1], strata.arms.loc[1], main.gain(), strata.gain()]
                truths = [rate or 0] * 3 + [0, 0]
                found.append([e.low <= t <= e.high for e, t in zip(ends, truths, strict=True)])
        names = "evaluate_policy", "an arm", "in strata", "the difference", "in strata too"
        print(
            n,
            "an arm, rate",
            rate,
            dict(zip(names, np.mean(found, axis=0).round(3).tolist(), strict=True)),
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
            roles = worlds.ROLES | {"good": "higher"} | options
            yield (
                f"audit, {name}",
                lambda t=table, r=roles: audit(t, **r, exclude=[], progress=False),
            )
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
    checks = {check.__name__: check for check in (coverage, small, logs, replay, growth)}
    count = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 1000)
    for name in [word for word in sys.argv[1:] if not word.isdecimal()] or checks:
        checks[name](count)
