"""Identification and fitting, against pgmpy and DoWhy: python benchmarks/learning.py FOLDER"""

import itertools
import logging
import sys
import time
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from measure import best_times, report

from scmsim import SCM, Graph, Linear, Normal, ScmsimError


def large_graphs(size=200):
    """A name, arrows and hidden causes. Chains whose confounding skips a step nest most deeply."""
    chain, pairs = (
        list(itertools.pairwise(range(size))),
        list(itertools.combinations(range(size), 2)),
    )
    yield "a confounded chain", chain, [(i, i + 2) for i in range(size - 2)]
    yield (
        "nested napkins",
        chain,
        [(i, size - 1 - i) for i in range(0, size // 2 - 2, 2)]
        + [(i, size - 2 - i) for i in range(0, size // 2 - 2, 2)],
    )
    for seed, (degree, confounding) in itertools.product(
        range(5), [(2, 0.5), (4, 1), (10, 2), (3, 3), (50, 1)]
    ):
        rng = np.random.default_rng(seed)
        arrows, hidden = (
            [p for p in pairs if rng.random() < share / size]
            for share in (2 * degree, 2 * confounding)
        )
        yield "random", chain + arrows, hidden


def identifying():
    slowest, found = {}, []
    for name, arrows, hidden in large_graphs():
        graph = Graph(
            ", ".join(
                [*(f"V{a} -> V{b}" for a, b in arrows), *(f"V{a} <-> V{b}" for a, b in hidden)]
            )
        )
        for treatment in ("V0", "V50", "V100", "V198"):
            start = time.perf_counter()
            try:
                found.append(bool(str(graph.identify("V199", treatment))))
            except ScmsimError:
                found.append(False)
            slowest[name] = max(slowest.get(name, 0), round(time.perf_counter() - start, 3))
    print(f"200 variables, {sum(found)} of {len(found)} identifiable; the slowest:", slowest)


def alarm(folder):
    from pgmpy.models import DiscreteBayesianNetwork

    world = SCM.from_bif(Path(folder, "alarm.bif"))
    rows, graph = world.sample(100_000, 0), Graph(world)
    times = best_times(
        ours=lambda: SCM.fit(graph, rows),
        peer=lambda: DiscreteBayesianNetwork(world.graph.edges).fit(rows),
    )
    report("Fitting alarm to 100,000 rows", *times.values(), "s", "pgmpy")


def real_valued(n=10_000):
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    rng = np.random.default_rng(0)
    weights = [{f"V{j}": rng.uniform(-0.7, 0.7) for j in rng.permutation(i)[:3]} for i in range(20)]
    world = SCM({f"V{i}": Normal(Linear(each), 1) for i, each in enumerate(weights)})
    rows, graph = world.sample(n, 0), Graph(world)

    def peer(chooses):
        model = gcm.StructuralCausalModel(nx.DiGraph(world.graph.edges))
        for name, parents in () if chooses else world.graph.pred.items():
            linear = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
            model.set_causal_mechanism(name, linear if parents else gcm.EmpiricalDistribution())
        if chooses:
            gcm.auto.assign_causal_mechanisms(model, rows)
        gcm.fit(model, rows)
        gcm.draw_samples(model, 100_000)

    for chooses, what in ((True, "chosen"), (False, "named")):
        named = {} if chooses else dict.fromkeys(rows, "normal")
        times = best_times(
            2,
            ours=lambda m=named: SCM.fit(graph, rows, mechanisms=m).sample(100_000, 0),
            peer=lambda c=chooses: peer(c),
        )
        report(f"Fit and sample, mechanisms {what}", *times.values(), "s", "DoWhy")


def many_labels(n=20_000):
    rng = np.random.default_rng(0)
    for size in (20, 200):
        first, second = np.char.add("l", rng.integers(size, size=(2, n)).astype(str))
        rows = pd.DataFrame({"A": rng.normal(size=n), "B": first, "C": second})
        (seconds,) = best_times(2, ours=lambda r=rows: SCM.fit("A -> C <- B", r)).values()
        print(f"Fitting {size} labels to {size} labels and a number: {seconds:.2f} s")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    identifying()
    alarm(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
    real_valued()
    many_labels()
