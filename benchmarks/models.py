"""Sampling against NumPy, pgmpy and DoWhy: python benchmarks/models.py FOLDER

FOLDER holds alarm.bif from the bnlearn repository.
"""

import logging
import os
import sys
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
from dowhy import gcm
from dowhy.gcm.causal_models import PARENTS_DURING_FIT
from measure import best_times, in_new_process, report
from pgmpy.readwrite import BIFReader
from pgmpy.sampling import BayesianModelSampling
from scipy import stats
from scipy.special import expit

from scmsim import SCM, Bernoulli, Linear, Logistic, Normal

ROWS = 1_000_000

FIRST_SAMPLE = """
import sys, time
start = time.perf_counter()
from scmsim import SCM
SCM.from_bif({path!r}).sample(1000, seed=0)
print(time.perf_counter() - start)
"""


def numpy_network(network):
    """A vectorised sampler of a pgmpy network, returning int8 codes."""
    plan = []
    for name in nx.topological_sort(network):
        table = network.get_cpds(name)
        cuts = np.cumsum(table.get_values(), axis=0)[:-1]
        plan.append((name, table.variables[1:], [int(k) for k in table.cardinality[1:]], cuts))
    generator = np.random.default_rng(0)

    def sample():
        columns = {}
        for name, parents, sizes, cuts in plan:
            cell = np.intp(0)
            for parent, size in zip(parents, sizes, strict=True):
                cell = cell * size + columns[parent]
            noise, codes = generator.random(ROWS), np.zeros(ROWS, np.int8)
            for cut in cuts:
                codes += noise >= cut.take(cell)
            columns[name] = codes
        return columns

    return sample


def linear_gaussian():
    generator = np.random.default_rng(0)
    weights = {
        f"X{i}": {f"X{j}": generator.uniform(-0.6, 0.6) for j in generator.permutation(i)[:3]}
        for i in range(50)
    }
    world = SCM({name: Normal(Linear(terms), 1) for name, terms in weights.items()})

    def by_hand():
        columns = {}
        for name, terms in weights.items():
            column = columns[name] = generator.standard_normal(ROWS)
            for parent, weight in terms.items():
                column += weight * columns[parent]
        return columns

    times = best_times(ours=lambda: world.sample(ROWS, 0, threads=1), peer=by_hand)
    report("Sampling 50 linear Gaussians, 10^6 rows", *_ms(times), "ms", "NumPy")
    model, few = dowhy_model(weights), ROWS // 10
    times = best_times(
        3, ours=lambda: world.sample(few, 0, threads=1), peer=lambda: gcm.draw_samples(model, few)
    )
    report("The same, 10^5 rows", *_ms(times), "ms", "DoWhy")


def sampled_queries():
    """The peer draws the noise once, and gives plain means with no errors or checks."""
    world = SCM(
        {
            "Z": Normal(0, 1),
            "X": Bernoulli(Logistic({"Z": 1})),
            "M": Normal(Linear({"X": 1, "Z": 0.3}), 1),
            "Y": Bernoulli(Logistic({"Z": 0.5, "X": 1, "M": 0.4}, -0.5)),
        }
    )
    generator = np.random.default_rng(0)

    def units():
        z, noise = generator.standard_normal((2, ROWS))
        return z, lambda x, through: expit(0.5 * z + x + 0.4 * (through + 0.3 * z + noise) - 0.5)

    def causation():
        (z, chance), (of_x, of_y) = units(), generator.random((2, ROWS))
        cell = 4 * (of_x < expit(z)) + 2 * (of_y < chance(1, 1)) + (of_y < chance(0, 0))
        return np.bincount(cell, minlength=8) / ROWS

    def means(*settings):
        chance = units()[1]
        return [chance(*setting).mean() for setting in settings]

    jobs = {
        "causation": (lambda: world.causation("X", "Y"), causation),
        "mediation": (
            lambda: world.mediation("X", "Y", via="M"),
            lambda: means((0, 0), (0, 1), (1, 0), (1, 1)),
        ),
        "table": (lambda: world.table("Y", do="X"), lambda: means((0, 0), (1, 1))),
    }
    for name, (ours, peer) in jobs.items():
        report(f"A sampled {name}", *_ms(best_times(ours=ours, peer=peer)), "ms", "NumPy")


def dowhy_model(weights):
    graph = nx.DiGraph((parent, name) for name, terms in weights.items() for parent in terms)
    model, noise = (
        gcm.StructuralCausalModel(graph),
        gcm.ScipyDistribution(stats.norm, loc=0, scale=1),
    )
    for name, terms in weights.items():
        slopes = np.array([terms[parent] for parent in sorted(terms)])
        line = gcm.ml.create_linear_regressor_with_given_parameters(slopes)
        model.set_causal_mechanism(name, gcm.AdditiveNoiseModel(line, noise) if terms else noise)
        graph.nodes[name][PARENTS_DURING_FIT] = sorted(terms)
    return model


def large_network():
    """200 three-state variables, each with up to three parents."""
    generator, lines = np.random.default_rng(0), []
    for i in range(200):
        parents = [f"V{j}" for j in generator.permutation(i)[:3]]
        rows = generator.dirichlet(np.ones(3), 3 ** len(parents)).T.ravel()
        lines.append(f"variable V{i} {{ type discrete [3] {{ a, b, c }}; }}")
        lines.append(f"probability (V{i} | {', '.join(parents)}) {{")
        lines.append(f"table {', '.join(map(str, rows))}; }}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.bif")
        path.write_text("\n".join(lines))
        (seconds,) = in_new_process(FIRST_SAMPLE.format(path=str(path)), os.environ)
    print(f"200 variables, from a new process to the first sample: {seconds:.2f} s")


def _ms(times):
    return times["ours"] * 1e3, times["peer"] * 1e3


def main(folder):
    logging.disable(logging.WARNING)
    path = str(Path(folder, "alarm.bif"))
    world, network = SCM.from_bif(path), BIFReader(path).get_model()
    times = best_times(ours=lambda: world.sample(ROWS, 0, threads=1), peer=numpy_network(network))
    report("Sampling alarm, 10^6 rows", *_ms(times), "ms", "NumPy")
    sampler, few = BayesianModelSampling(network), ROWS // 100
    times = best_times(
        3,
        ours=lambda: world.sample(few, 0, threads=1),
        peer=lambda: sampler.forward_sample(few, show_progress=False, n_jobs=1),
    )
    report("The same, 10^4 rows", *_ms(times), "ms", "pgmpy")
    linear_gaussian()
    sampled_queries()
    large_network()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
