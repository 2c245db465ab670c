"""What visits and a clock cost: python benchmarks/time_and_visits.py"""

import os
import tempfile

import numpy as np
from measure import best_times, in_new_process

from scmsim import SCM, Bandit, Bernoulli, Linear, Logistic, Normal, Study, visits
from scmsim.agents import Thompson
from scmsim.scenarios import adaptive_trial, swapping_arms

START = dict.fromkeys("WLABY", 0)
EACH = {
    "finite": {
        "W": Bernoulli(lambda W_last, A_last: 0.3 + 0.4 * W_last - 0.2 * A_last),
        "L": Bernoulli(lambda L_last, W: 0.2 + 0.3 * L_last + 0.3 * W),
        "A": Bernoulli(lambda L, A_last: 0.2 + 0.5 * L + 0.2 * A_last),
        "B": Bernoulli(lambda B_last, A: 0.1 + 0.5 * B_last + 0.2 * A),
        "Y": Bernoulli(lambda Y_last, L, B: 0.1 + 0.2 * Y_last + 0.3 * L + 0.2 * B),
    },
    "linear and logistic": {
        "W": Normal(Linear({"W_last": 0.8, "A_last": -0.3}), 1),
        "L": Bernoulli(Logistic({"L_last": 1, "W": 0.5}, -1)),
        "A": Bernoulli(Logistic({"L": 1, "W": 0.3})),
        "B": Normal(Linear({"B_last": 0.5, "A": 1}), 1),
        "Y": Bernoulli(Logistic({"Y_last": 1, "B": 0.4}, -2)),
    },
    "functions": {
        "W": Normal(lambda W_last, A_last: 0.8 * W_last - 0.3 * A_last, 1),
        "L": Bernoulli(lambda L_last, W: 1 / (1 + np.exp(1 - L_last - 0.5 * W))),
        "A": Bernoulli(lambda L, W: 1 / (1 + np.exp(-L - 0.3 * W))),
        "B": Normal(lambda B_last, A: 0.5 * B_last + A, 1),
        "Y": Bernoulli(lambda Y_last, B: 1 / (1 + np.exp(2 - Y_last - 0.4 * B))),
    },
}
FIRST_SAMPLE = """
import sys, time
sys.path.insert(0, {folder!r})
import time_and_visits
start = time.perf_counter()
time_and_visits.world({kind!r}, {count}).sample(1000, 0)
print(time.perf_counter() - start)
"""


def world(kind, count):
    return SCM(visits(count, start=START, each=EACH[kind]))


def by_numpy(kind, count, n):
    rng, columns = np.random.default_rng(0), []
    w = ill = a = b = y = np.zeros(n)
    for _ in range(count):
        if kind == "finite":
            w = rng.random(n) < 0.3 + 0.4 * w - 0.2 * a
            ill = rng.random(n) < 0.2 + 0.3 * ill + 0.3 * w
            a = rng.random(n) < 0.2 + 0.5 * ill + 0.2 * a
            b = rng.random(n) < 0.1 + 0.5 * b + 0.2 * a
            y = rng.random(n) < 0.1 + 0.2 * y + 0.3 * ill + 0.2 * b
        else:
            w = 0.8 * w - 0.3 * a + rng.standard_normal(n)
            ill = rng.random(n) < 1 / (1 + np.exp(1 - 1.0 * ill - 0.5 * w))
            a = rng.random(n) < 1 / (1 + np.exp(-1.0 * ill - 0.3 * w))
            b = 0.5 * b + a + rng.standard_normal(n)
            y = rng.random(n) < 1 / (1 + np.exp(2 - 1.0 * y - 0.4 * b))
        columns += w, ill, a, b, y
    return columns


def compiling(kind):
    for count in (2, 100):
        script = FIRST_SAMPLE.format(folder=os.path.dirname(__file__), kind=kind, count=count)
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (
                in_new_process(script, os.environ | {"SCMSIM_CACHE": cache})[0] for _ in range(2)
            )
        print(
            f"{kind}, {count} visits, the first sample: {cold:.2f} s, and {warm:.2f} s once cached"
        )


def sampling(kind, n=200_000):
    model = world(kind, 100)
    peer, *ours = best_times(
        3,
        peer=lambda: by_numpy(kind, 100, n),
        one=lambda: model.sample(n, 0, threads=1),
        two=lambda: model.sample(n, 0, threads=2),
    ).values()
    print(
        f"{kind}, sampling: {peer / ours[0]:.1f}× NumPy on one thread, {peer / ours[1]:.1f}× on two"
    )


def querying():
    models = {count: world("finite", count) for count in (10, 100, 1000)}
    queries = {
        str(n): lambda m=m, n=n: m.expectation(f"Y{n}", do={"A1": 1}) for n, m in models.items()
    }
    print(
        "An exact query, by visits:", {n: f"{t:.3f} s" for n, t in best_times(3, **queries).items()}
    )


def clock():
    worlds = adaptive_trial.world(0.7, 0.3), swapping_arms.world()
    plain, clocked = (
        Study(Bandit(w, treatment="X", outcome="Y"), {"a": Thompson()}) for w in worlds
    )
    times = best_times(
        plain=lambda: plain.run(1, progress=False), clocked=lambda: clocked.run(1, progress=False)
    )
    print(f"A clocked study: {times['clocked'] / times['plain']:.2f}× a plain one", times)


if __name__ == "__main__":
    for each in EACH:
        compiling(each)
        sampling(each)
    querying()
    clock()
