"""How soon each limit of docs/limits.md refuses: python benchmarks/limits.py

A time includes making the oversized input. The tests run the same cases, untimed.
"""

import contextlib
import gzip
import tempfile
import time

import numpy as np
import pandas as pd

import scmsim as s
from scmsim import agents, attacks, nets, testing, trial
from scmsim.cli import sampling
from scmsim.scenarios import confounded_physicians as physicians

COIN, NORMAL = s.Bernoulli(0.5), s.Normal(0, 1)
ROLES = {"treatment": "X", "outcome": "Y"}


def many(count, kind=COIN):
    return {f"V{i}": kind for i in range(count)}


def bandit(variables=None, role="context", arms=2):
    variables = variables or {}
    world = s.SCM(variables | {"X": s.Categorical(np.full(arms, 1 / arms)), "Y": COIN})
    return s.Bandit(world, **ROLES, **{role: list(variables)})


def study(agent=None, problem=None, **sizes):
    return s.Study(problem or bandit(), {"a": agent or agents.Thompson()}, **sizes)


def dense_query():
    pairs = [(f"V{i}", f"V{j}") for i in range(30) for j in range(i)]
    both = {a + b: s.Table([a, b], np.full((2, 2, 2), 0.5)) for a, b in pairs}
    s.SCM(many(30) | both).probability({"V0": 1}, given=dict.fromkeys(both, 1))


def histories(first, second):
    decisions = {"X": list(many(first)), "Z": list(many(first + second))}
    world = s.SCM(many(first + second) | {"X": COIN, "Z": COIN, "Y": COIN})
    return s.Bandit(world, decisions=decisions, outcome="Y", yardstick={} if second else None)


def large_bif():
    with open("large.bif.gz", "wb") as file:
        file.write(gzip.compress(b" " * 2**20) * 1000)
    s.SCM.from_bif("large.bif.gz")


def large_file():
    with open("large.csv", "wb") as file:
        file.truncate(2**31)
    trial.analyze("large.csv", **ROLES, intents=["P"])


def analysed(rows=400, arms=2, actors=1, **settings):
    codes = np.arange(rows, dtype=np.int32)
    intents = many(actors, (codes // 4 % 2).astype(np.int8))
    table = {"X": codes % arms, "Y": codes // 2 % 2, "age": codes // 8 % 50} | intents
    if "patient" in settings:
        table["id"] = np.random.default_rng(0).permutation(rows)
    if "covariates" in settings:
        table["site"] = [f"site {code}" for code in codes]
    frame = pd.DataFrame(table, copy=False)
    return trial.analyze(frame, **ROLES, intents=list(intents), **settings)


def audited(columns, **settings):
    rows = np.arange(1020)
    table = many(columns, rows // 4 % 9) | {"X": rows % 2, "Y": rows // 2 % 2, "site": rows // 20}
    attacks.audit(pd.DataFrame(table), **ROLES, **settings)


def fitted(rows, columns):
    arm = np.arange(rows) % 2
    nets.EffectEstimator().fit(np.zeros((rows, columns), np.float32), arm, treatment=arm)


def all_states():
    actors = physicians.bandit([0.04] * 100, [0.04] * 100)
    study(agents.HIRDC(classes="separate"), actors, horizon=5 * 10**6).run(threads=1000)


def swept(cells, **sizes):
    s.Sweep(lambda seed: study(seed=seed, **sizes), {"seed": range(cells)}).run()


#: Each limit's call, and a part of its refusal.
CASES = {
    "histories of a decision": (lambda: histories(17, 0), "65,536"),
    "counts of a regime's learner": (
        lambda: study(agents.QLearning(), histories(10, 10)).run(),
        "4,194,304",
    ),
    "variables": (lambda: s.SCM(many(50_001)), "50,000"),
    "a group of variables": (lambda: s.many("V", 10**9, COIN), "1,000,000"),
    "listed values": (
        lambda: s.SCM({"V": s.Equation([], lambda: 0, values=range(10**10))}),
        "10,000,000",
    ),
    "listed arms": (lambda: s.Bandit(bandit().world, **ROLES, arms=range(10**10)), "1000"),
    "bins": (lambda: agents.Thompson(bins=10**10), "10,000,000"),
    "a sample": (lambda: physicians.world().sample(10**11), "start="),
    "an exact query": (dense_query, "method='sample'"),
    "a sampled query": (lambda: s.SCM(many(1)).expectation("V0", n=10**11), "10,000,000,000"),
    "rows of a table": (
        lambda: s.SCM(many(23)).distribution(list(many(23)), method="sample"),
        "4,194,304",
    ),
    "interventions of a table": (lambda: s.SCM(many(15)).table("V14", do=list(many(14))), "10,000"),
    "unit counterfactuals": (
        lambda: s.SCM(many(1)).counterfactual(pd.DataFrame({"V0": [0, 1]}), do={}, draws=10**8),
        "100,000,000",
    ),
    "counted patients": (
        lambda: attacks.audit(
            pd.DataFrame({"X": [0, 1], "Y": [0, 1], "n": 10**7}), **ROLES, weights="n"
        ),
        "10,000,000",
    ),
    "a policy's value": (lambda: bandit(many(17)).value(), "65,536"),
    "a calibration set": (
        lambda: trial.HIRCT(physicians.bandit([0], [0]), 10**6).calibration(100_001),
        "100,000",
    ),
    "rows as JSON": (
        lambda: sampling.sample("greedy-casino", [], [], 10**5 + 1, 0, False, None, True),
        "100,000",
    ),
    "a drawing": (lambda: s.SCM(many(501)).draw(), "500"),
    "a BIF file": (large_bif, "256 MB"),
    "arms": (lambda: bandit(arms=1001), "1000"),
    "actors": (lambda: bandit(many(1001), "intents"), "1000"),
    "contexts": (lambda: study(problem=bandit(many(21))).run(), "1,048,576"),
    "an agent's state": (lambda: study(problem=bandit(many(20), arms=1000)).run(), "4 GB"),
    "a committee": (
        lambda: study(agents.Committee(), bandit(many(17), "intents")).run(),
        "65,536",
    ),
    "horizon": (lambda: study(horizon=10**10 + 1), "10,000,000,000"),
    "repetitions": (lambda: study(repetitions=10**7 + 1), "10,000,000"),
    "delay": (lambda: study(delay=10**7 + 1), "10,000,000"),
    "batch": (lambda: study(batch=10**7 + 1), "10,000,000"),
    "a trace": (lambda: study(horizon=10**7 + 1).trace(0), "10,000,000"),
    "cells": (lambda: swept(10**9), "10,000"),
    "results": (lambda: swept(6, repetitions=10**7), "50,000,000"),
    "all states": (all_states, "fewer threads"),
    "participants": (lambda: trial.HIRCT(bandit(), 10**7 + 1), "10,000,000"),
    "records": (lambda: trial.Records(bandit(), experimental=10**7 + 1), "10,000,000"),
    "a recommender": (
        lambda: s.Recommender(agents.Thompson(), arms=[0, 1], horizon=10**7 + 1),
        "10,000,000",
    ),
    "linear features": (
        lambda: study(agents.LinearThompson(), bandit(many(201, NORMAL))).run(),
        "200",
    ),
    "a table's file": (large_file, "2 GB"),
    "arms of an analysis": (lambda: analysed(arms=101), "100 arms"),
    "actors of an analysis": (lambda: analysed(actors=201), "200 actors"),
    "intents": (lambda: analysed(10**6 + 1, actors=200), "200,000,000"),
    "labels": (lambda: analysed(covariates=["site"]), "200 is the limit"),
    "terms to adjust for": (lambda: audited(260, confounders=list(many(260))), "500 terms"),
    "visits": (lambda: s.visits(50_001, each={"L": COIN}), "50,000"),
    "correlated normals": (lambda: s.correlated(many(1001, NORMAL), 0.1), "1,000"),
    "times": (
        lambda: s.SCM({"t": s.Clock()}).expectation("t", given={"t": s.Between(0, 10**6)}),
        "1,000,000",
    ),
    "what a treatment sees": (
        lambda: s.SCM(many(17) | {"X": COIN}).best_regime("X", {"X": list(many(17))}),
        "65,536",
    ),
    "a graph": (lambda: s.Graph(",".join(many(2001))), "2,000"),
    "response types": (
        lambda: s.Graph("X -> Y, X <-> Y").bounds(
            pd.DataFrame({"X": range(80), "Y": range(80)}) % 8, "X", "Y", arms=(1, 0)
        ),
        "131,072",
    ),
    "looks": (lambda: study(horizon=10**9, looks=range(1, 10**9)), "100,000"),
    "rows of a log": (lambda: study(horizon=10**6).log(repetitions=11), "10"),
    "levels of a subgroup": (lambda: audited(1, subgroups=["site"]), "at most 50"),
    "columns of an effect model": (lambda: fitted(100, 501), "500 columns"),
    "values of an effect model": (lambda: fitted(10**5, 251), "25,000,000"),
    "simulated patients": (
        lambda: nets.simulate_patients(s.SCM(many(6) | {"X": COIN, "Y": COIN}), **ROLES, n=10**8),
        "500,000,000",
    ),
    "a drawn graph": (lambda: testing.graphs(others=11), "12"),
    "a drawn model": (
        lambda: testing.falsify(
            lambda world: True, world=testing.finite_models(",".join(many(101)))
        ),
        "100",
    ),
    "drawn equations": (lambda: testing.hostile_models(21), "20"),
    "drawn states": (lambda: testing.finite_models(states=11), "10"),
    "a drawn table": (
        lambda: testing.falsify(
            lambda world: True,
            world=testing.finite_models(" -> Y,".join(many(7)), states=(10, 10)),
        ),
        "100,000",
    ),
    "a planned trial": (lambda: trial.power(physicians.bandit([0], [0]), 10**6 + 1), "1,000,000"),
    "a questionnaire": (
        lambda: analysed(2000, patient="id").questionnaire(show=["age"], size=1001),
        "1,000",
    ),
}


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, (call, _) in CASES.items():
            start, outcome = time.perf_counter(), "NOT REFUSED"
            try:
                call()
            except s.ScmsimError as refusal:
                outcome = str(refusal)
            print(f"{name:28} {time.perf_counter() - start:6.2f} s  {outcome}")


if __name__ == "__main__":
    main()
