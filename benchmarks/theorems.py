"""Small models drawn, built and queried a second: python benchmarks/theorems.py"""

import itertools
import logging
import warnings

import numpy as np
from measure import best_times, report
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

from scmsim import SCM, Table
from scmsim.scm import world_of
from scmsim.testing import falsify, finite_models, intent_bandits, linear_models

EXAMPLES = 500


def ask(world):
    world.expectation("Y", do={"X": 1})


def ask_ours(tables):
    SCM({name: Table(*table) for name, table in tables.items()}).expectation("Y", given={"X": 1})


def ask_pgmpy(tables):
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(tables)
    for name, (parents, masses) in tables.items():
        network.add_edges_from(itertools.product(parents, [name]))
        states, columns = masses.shape[-1], np.reshape(masses, (-1, masses.shape[-1])).T
        network.add_cpds(TabularCPD(name, states, columns, parents, masses.shape[:-1]))
    VariableElimination(network).query(["Y"], {"X": 1}, show_progress=False)


def cut_tables(world):
    rows = {name: mechanism.terms[0] for name, mechanism in world_of(world).mechanisms.items()}
    states = rows["X"].masses.shape[-1]
    tables = {name: (list(row.parents), row.masses) for name, row in rows.items()}
    return tables | {"X": ([], np.full(states, 1 / states))}


def main():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    drawn = []
    falsify(lambda world: drawn.append(cut_tables(world)), world=finite_models(), examples=EXAMPLES)
    strategies = {
        "finite_models()": finite_models(),
        "linear_models()": linear_models(),
        "intent_bandits(noise=0.5)": intent_bandits(noise=0.5).map(lambda bandit: bandit.world),
    }
    times = best_times(
        rounds=3,
        ours=lambda: list(map(ask_ours, drawn)),
        peer=lambda: list(map(ask_pgmpy, drawn)),
        **{
            name: lambda worlds=worlds: falsify(ask, world=worlds, examples=EXAMPLES)
            for name, worlds in strategies.items()
        },
    )
    ours, peer = (times[name] * 1e3 / EXAMPLES for name in ("ours", "peer"))
    report("Build and query a drawn model", ours, peer, "ms", "pgmpy")
    for name in strategies:
        print(f"{name:44} {EXAMPLES / times[name]:8.0f} models a second")


if __name__ == "__main__":
    main()
