"""Exact queries against pyAgrum, on one thread: python benchmarks/queries.py FOLDER

FOLDER holds asia.bif, alarm.bif and hepar2.bif from the bnlearn repository.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pyagrum
from measure import report

from scmsim import SCM

QUESTIONS, ROUNDS, EVIDENCE, INTERVENED = 100, 5, 3, 3


def generated(folder, seed, reach):
    """200 three-state variables, each with up to three parents among the `reach` before it."""
    generator, lines = np.random.default_rng(seed), ["network generated {}"]
    lines += [f"variable V{i} {{ type discrete [3] {{ a, b, c }}; }}" for i in range(200)]
    for i in range(200):
        earlier = generator.permutation(range(max(i - reach, 0), i))
        parents = [f"V{j}" for j in earlier[: generator.integers(1, 4)]]
        # Single precision, in which pyAgrum reads them, holds these exactly.
        rows = (
            1 + generator.multinomial(61, generator.dirichlet(np.ones(3), 3 ** len(parents)))
        ) / 64
        lines.append(f"probability (V{i}{' | ' * bool(parents)}{', '.join(parents)}) {{")
        for cell, row in zip(np.ndindex((3,) * len(parents)), rows, strict=True):
            given = f"({', '.join('abc'[state] for state in cell)})" if parents else "table"
            lines.append(f"{given} {', '.join(map(str, row))};")
        lines.append("}")
    path = Path(folder, f"200 variables, reach {reach}.bif")
    path.write_text("\n".join(lines))
    return path


def questions(world, seed, count):
    """Each has a new target and new variables as evidence, as they were in a sampled unit."""
    generator = np.random.default_rng(seed)
    for _, unit in world.sample(count, seed=seed).iterrows():
        target, *seen = map(str, generator.choice(unit.index, 1 + EVIDENCE, replace=False))
        yield target, unit[target], unit[seen].to_dict()


def compare(path):
    world, network = SCM.from_bif(path), pyagrum.loadBN(str(path))
    engine, names = pyagrum.LazyPropagation(network), list(world.graph)

    def anew(target, value, seen):
        own = pyagrum.VariableElimination(network)
        own.setEvidence(seen)
        own.setTargets({target})
        return own.posterior(target)[{target: value}]

    def kept(target, value, seen):
        engine.setEvidence(seen)
        engine.setTargets({target})
        return engine.posterior(target)[{target: value}]

    def all_anew(target, value, seen, own=None):
        own = own or pyagrum.LazyPropagation(network)
        own.setEvidence(seen)
        own.makeInference()
        return [own.posterior(name) for name in names]

    def ours(target, value, seen):
        return world.probability({target: value}, given=seen)

    whole = pyagrum.LazyPropagation(network)
    race(f"One query, {path.stem}", partial(questions, world, count=QUESTIONS), ours, anew, kept)
    peers = all_anew, lambda *question: all_anew(*question, whole)
    few = partial(questions, world, count=10)
    race(f"All posteriors, {path.stem}", few, lambda *q: world.marginals(given=q[2]), *peers)
    gaps = []
    for question in questions(world, 99, 10):
        theirs = np.concatenate([each.toarray() for each in all_anew(*question)])
        gaps.append(abs(world.marginals(given=question[2])["probability"] - theirs).max())
        gaps.append(abs(ours(*question) - kept(*question)))
    print(f"The values differ by at most {max(gaps):.1g}")


def compare_tables(path):
    """pyAgrum too answers all interventions at once, where their variables are uniform roots."""
    world, network = SCM.from_bif(path), pyagrum.loadBN(str(path))

    def asked(seed):
        for target, value, seen in questions(world, seed, 30):
            if causes := sorted(nx.ancestors(world.graph, target) - seen.keys())[:INTERVENED]:
                yield target, value, seen, causes

    def ours(target, value, seen, causes):
        return world.table({target: value}, do=causes, given=seen)

    def peer(target, value, seen, causes):
        cut = pyagrum.BayesNet(network)
        for cause in causes:
            for parent in cut.parents(cause):
                cut.eraseArc(parent, cut.idFromName(cause))
            cut.cpt(cause).fillWith(1).normalize()
        engine = pyagrum.LazyPropagation(cut)
        engine.setEvidence(seen)
        engine.addJointTarget({target, *causes})
        joint = engine.jointPosterior({target, *causes})
        chances = (joint / joint.sumOut([target])).extract({target: value})
        return chances.reorganize(causes[::-1]).toarray().ravel()

    race(f"A table of interventions, {path.stem}", asked, ours, peer)
    gaps = []
    for question in asked(99):
        theirs = peer(*question)
        gaps.append(abs(ours(*question)["mean"] - theirs[~np.isnan(theirs)]).max())
    print(f"The values differ by at most {max(gaps):.1g}")


def race(what, questions_of, *rivals):
    """Each round has fresh questions, and the faster of pyAgrum's ways counts."""
    times = np.zeros((ROUNDS + 1, len(rivals)))
    for seed, row in enumerate(times):
        asked = list(questions_of(seed))
        for place, rival in enumerate(rivals):
            start = time.perf_counter()
            for question in asked:
                rival(*question)
            row[place] = (time.perf_counter() - start) * 1e6 / len(asked)
    ours, *peers = np.median(times[1:], axis=0)
    report(what, ours, min(peers), "µs", "pyAgrum")


if __name__ == "__main__":
    pyagrum.setNumberOfThreads(1)
    folder = sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(folder, f"{name}.bif") for name in ("asia", "alarm", "hepar2")]
        for path in (*paths, generated(scratch, 0, 5), generated(scratch, 1, 12)):
            compare(path)
    for path in paths:
        compare_tables(path)
