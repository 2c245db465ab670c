"""Checks of agents: python benchmarks/policies.py [transfer] [worlds] [replay] [gittins] [long]"""

import sys

import numpy as np
import pandas as pd
from transfer_worlds import physicians, physicians_cases, random_cases

from scmsim import SCM, Bandit, Bernoulli, Beta, Categorical, Normal, Study, agents, replay_log
from scmsim.agents import HIRDC, KLUCB, RDC, Gittins, Random, Thompson, Transfer
from scmsim.bandit.bandit import nodes_of
from scmsim.scenarios import confounded_physicians
from scmsim.trial import HIRCT, Records


def rivals(offline):
    design = HIRCT(offline, 10_000)
    return {"Transfer": Transfer(design), "off": Transfer(design, insurance=0), "HIRDC": HIRDC()}


def transfer():
    runs = [(name, 10_000) for name in physicians_cases()]
    for name, horizon in [*runs, (runs[-1][0], 100_000)]:
        offline, online = physicians_cases()[name]
        summary = Study(online, rivals(offline), horizon, 1000).run(progress=False).summary()
        figures = (
            f"{agent} {row.regret:.1f} ± {row.stderr:.1f}" for agent, row in summary.iterrows()
        )
        print(f"{name}, T = {horizon:,}:", ", ".join(figures))


def worlds():
    ratios = {}
    for seed in range(100, 124):
        for name, (offline, online) in random_cases(seed).items():
            two = {"Transfer": Transfer(HIRCT(offline, 10_000)), "HIRDC": HIRDC()}
            regret = Study(online, two, 10_000, 100).run(progress=False).regret.mean()
            ratios.setdefault(name, []).append(regret["Transfer"] / regret["HIRDC"])
    print("Transfer's regret over HIRDC's, in 24 random worlds")
    print(pd.DataFrame(ratios).quantile([0, 0.5, 0.9, 1]).round(2).T)


def replay(trials=200):
    bandit = physicians(policies=["P2"])
    players = {"Random": Random(), "Thompson": Thompson(), "RDC": RDC("P2_1")}
    roles = {"treatment": "X", "outcome": "Y", "intents": ["P2_1"]}
    for patients, allocation in ((600, None), (3000, {0: 1, 1: 3})):
        design, horizon = HIRCT(bandit, patients, allocation=allocation), patients // 6
        regret = Study(bandit, players, horizon, 20_000).run(progress=False).regret.mean()
        truth = bandit.value([]) + bandit.floor([]) - regret / horizon
        found = pd.concat(
            replay_log(design.sample(seed), players, horizon=horizon, **roles).table
            for seed in range(trials)
        )
        for name, rows in found.groupby("agent"):
            mean, gain = truth[name], truth[name] - 0.7
            print(
                f"{patients} patients, {name}: direct {mean:.4f}, replayed "
                f"{rows['mean'].mean():.4f} ± {rows['mean'].sem():.4f}; covered "
                f"{((rows.low <= mean) & (mean <= rows.high)).mean():.1%}, its gain "
                f"{((rows.gain_low <= gain) & (gain <= rows.gain_high)).mean():.1%}; width "
                f"{(rows.high - rows.low).mean() / (3.92 * rows['mean'].std()):.2f} of the ideal"
            )


FOUR_WORLDS = {
    "The physicians' four cells": confounded_physicians.RECOVERY.reshape(2, 4).T,
    "0.2, 0.3, 0.5, 0.6": np.array([[0.2, 0.3, 0.5, 0.6]]),
    "0.02, 0.05": np.array([[0.02, 0.05]]),
    "Ten arms, 0.1 to 0.7": np.linspace(0.1, 0.7, 10)[None],
}


def gittins_against_thompson(means, repetitions):
    """`means` is [context, arm]. Each context has 2,500 trials on average."""
    contexts, arms = means.shape
    equations = {"C": Categorical([1 / contexts] * contexts), "X": Categorical([1 / arms] * arms)}
    world = SCM(equations | {"Y": Bernoulli(lambda X, C: means[C, X])})
    bandit = Bandit(world, treatment="X", outcome="Y", context=["C"])
    two = {"Gittins": Gittins(), "Thompson": Thompson()}
    return Study(bandit, two, 2500 * contexts, repetitions).run(progress=False).regret


def gittins():
    regrets = {name: gittins_against_thompson(means, 4000) for name, means in FOUR_WORLDS.items()}
    two = {"Gittins": HIRDC(explore=Gittins()), "Thompson": HIRDC()}
    noisy = Study(confounded_physicians.bandit([0.04] * 5, [0.04] * 5), two, 10_000, 4000)
    for name, regret in (regrets | {"HIRDC": noisy.run(progress=False).regret}).items():
        figures = (
            f"{agent} {own.mean():.1f} ± {own.sem():.1f}, 99th percentile {own.quantile(0.99):.0f}"
            for agent, own in regret.items()
        )
        print(f"{name}:", "; ".join(figures))


def every_agent(bandit):
    """Each that can handle the bandit, whose actor is P."""
    records = Records(bandit, observational=500, experimental=500)
    rules = ["Thompson", "EpsilonGreedy", "UCB1", "KLUCB", "EXP3", "GaussianThompson"]
    found = {name: getattr(agents, name)() for name in [*rules, "LinearThompson", "RDC", "HIRDC"]}
    found |= {"Oracle": agents.Oracle(), "Random": Random(), "Follow": agents.Follow()}
    found |= {"Transfer": Transfer(HIRCT(bandit, 1000)), "RDCPlus": agents.RDCPlus(records)}
    found["RDC with kl-UCB"] = RDC(explore=KLUCB())
    if nodes_of(bandit).outcome.binary:
        found |= {"CausalThompson": agents.CausalThompson(records), "Committee": agents.Committee()}
        found["RDCStar"] = agents.RDCStar(records)
    return found


def long_run():
    outcomes = {
        "ordinary": Bernoulli(lambda X, P: 0.3 + 0.4 * (X != P)),
        "certain": lambda X, P: X ^ P,
        "never": Bernoulli(lambda X: 0.0),
        "real": Beta(lambda X, P: 0.05 + (X != P), 0.05),
    }
    for name, outcome in outcomes.items():
        world = SCM({"P": Bernoulli(0.5), "C": Normal(0, 1), "X": lambda P: P, "Y": outcome})
        bandit = Bandit(world, treatment="X", outcome="Y", intents="P", context="C")
        study = Study(bandit, every_agent(bandit), 10**6, 1)
        traces = [study.trace(0, agent) for agent in study.agents]
        numbers = [[run.regret, *np.ravel(run.state.get("beliefs", 0))] for run in traces]
        finite = sum(np.isfinite(values).all() for values in numbers)
        print(f"{name} outcomes: {finite} of {len(traces)} agents are finite after 10^6 trials")


if __name__ == "__main__":
    checks = {
        "transfer": transfer,
        "worlds": worlds,
        "replay": replay,
        "gittins": gittins,
        "long": long_run,
    }
    for check in sys.argv[1:] or checks:
        checks[check]()
