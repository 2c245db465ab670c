"""What sweeps, storage and Dask cost, and how a study grows: python benchmarks/studies.py"""

import os
import tempfile
import time

from distributed import Client, LocalCluster
from measure import PEAK, best_times, in_new_process, report

from scmsim import Study, Sweep
from scmsim.agents import HIRDC, Thompson
from scmsim.scenarios import confounded_physicians as physicians

GROWTH = """
from scmsim import Study
from scmsim.agents import HIRDC
from scmsim.scenarios import confounded_physicians
bandit = confounded_physicians.bandit([0.04] * 5, [0.04] * 5)
Study(bandit, {{"a": HIRDC()}}, {}, 26).run(progress=False)
print(peak())
"""


def six_agents(repetitions=100, **settings):
    plan = physicians.study(**settings)
    return Study(plan.bandit, plan.agents, 10_000, repetitions)


def stored(plan):
    with tempfile.TemporaryDirectory() as folder:
        plan.run(2, out=folder, progress=False)


def sweep():
    """The cells are nearly alike, so that the one study does the same work."""
    cells = Sweep(six_agents, {"noise": [0.04 + i * 1e-6 for i in range(100)]})
    times = best_times(
        rounds=3, one=lambda: six_agents(10_000).run(2, progress=False), sweep=lambda: stored(cells)
    )
    report("100 cells of 100 repetitions, stored", times["sweep"], times["one"], "s", "one study")


def cluster():
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **local) as workers, Client(workers) as client:
        six_agents(200).run(executor=client, progress=False)
        pilot = best_times(rounds=1, pilot=lambda: six_agents(500).run(2, progress=False))["pilot"]
        study, times = six_agents(round(500 * 60 / pilot)), []
        for how in ({"executor": client}, {"threads": 2}):
            start = time.perf_counter()
            study.run(**how, progress=False)
            times.append(time.perf_counter() - start)
    report("Dask, two workers", *times, "s", "two threads")


def growth():
    in_new_process(PEAK + GROWTH.format(10), os.environ)
    for power in range(4, 8):
        (megabytes,) = in_new_process(PEAK + GROWTH.format(10**power), os.environ)
        print(f"10^{power} trials with ten actors: a peak of {megabytes:.0f} MB")
    bandit = physicians.bandit([0.04] * 5, [0.04] * 5)
    agents = {"ts": Thompson(), "hi": HIRDC(classes="separate")}
    for count in (10**3, 10**4, 10**5):
        study = Study(bandit, agents, 1000, count)
        seconds = best_times(rounds=2, run=lambda study=study: stored(study))["run"]
        print(f"{count:,} repetitions of 1,000 trials, stored: {seconds / count * 1e6:.0f} µs each")


if __name__ == "__main__":
    sweep()
    cluster()
    growth()
