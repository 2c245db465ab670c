"""Worlds with several decisions."""

import numpy as np

from scmsim import SCM, Bernoulli, Linear, Table, visits

WHOLE = {"X1": ["S1"], "X2": ["S1", "X1", "S2"]}


def random_world(seed):
    rng, sizes, equations = np.random.default_rng(seed), {}, {}
    graph = {"U": [], "S1": ["U"], "X1": ["U", "S1"], "S2": ["U", "S1", "X1"], "X2": ["U", "S2"]}
    for name, parents in (graph | {"Y": list(graph)}).items():
        sizes[name] = 2 if name == "Y" else int(rng.integers(2, 4))
        masses = rng.dirichlet(np.full(sizes[name], 0.5), [sizes[parent] for parent in parents])
        equations[name] = Table(parents, masses)
    return SCM(equations, latent=["U"]), sizes


def illness(count):
    each = {
        "L": Bernoulli(lambda L_last, A_last: 0.3 + 0.5 * L_last * (1 - A_last)),
        "A": Bernoulli(0.5),
    }
    prices = {
        f"{name}{n}": price for name, price in (("L", 1), ("A", 0.2)) for n in range(1, count + 1)
    }
    return SCM({**visits(count, start={"L": 0, "A": 0}, each=each), "cost": Linear(prices)})
