"""Exact queries against pyAgrum, on one thread: python benchmarks/queries.py FOLDER

FOLDER holds asia.bif, alarm.bif and hepar2.bif from the bnlearn repository.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyagrum
from measure import report

from scmsim import SCM

QUESTIONS, ROUNDS, EVIDENCE = 100, 5, 3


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
    race(f"One query, {path.stem}", world, QUESTIONS, ours, anew, kept)
    peers = all_anew, lambda *question: all_anew(*question, whole)
    race(f"All posteriors, {path.stem}", world, 10, lambda *q: world.marginals(given=q[2]), *peers)
    gaps = []
    for question in questions(world, 99, 10):
        theirs = np.concatenate([each.toarray() for each in all_anew(*question)])
        gaps.append(abs(world.marginals(given=question[2])["probability"] - theirs).max())
        gaps.append(abs(ours(*question) - kept(*question)))
    print(f"The values differ by at most {max(gaps):.1g}")


def race(what, world, count, *rivals):
    """Each round has fresh questions, and the faster of pyAgrum's ways counts."""
    times = np.zeros((ROUNDS + 1, len(rivals)))
    for seed, row in enumerate(times):
        asked = list(questions(world, seed, count))
        for place, rival in enumerate(rivals):
            start = time.perf_counter()
            for question in asked:
                rival(*question)
            row[place] = (time.perf_counter() - start) * 1e6 / count
    ours, *peers = np.median(times[1:], axis=0)
    report(what, ours, min(peers), "µs", "pyAgrum")


if __name__ == "__main__":
    pyagrum.setNumberOfThreads(1)
    folder = sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(folder, f"{name}.bif") for name in ("asia", "alarm", "hepar2")]
        for path in (*paths, generated(scratch, 0, 5), generated(scratch, 1, 12)):
            compare(path)
