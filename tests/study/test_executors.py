"""Workers that lack the user's files give the results that threads give."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

from scmsim import ScmsimError, ScmsimWarning, Sweep
from scmsim.loader import Scenario

HELPERS = """
import dataclasses

@dataclasses.dataclass
class Rates:
    base: float

    def of(self, arm):
        return self.base * arm

def share(pulls):
    return 1 / pulls
"""
SCENARIO = """
import numpy as np
import my_helpers
from scmsim import *
from scmsim import draw
from scmsim.agents import Thompson
from scmsim.trial import HIRCT

class Greedy(Agent):
    def state(self, problem):
        return {"pulls": np.ones(2), "mean": np.ones(2)}

    @staticmethod
    def choose(state, seen, rng):
        return draw.argmax(rng, state.mean), None

    @staticmethod
    def learn(state, seen, arm, memo, outcome):
        state.pulls[arm] += 1
        state.mean[arm] += (outcome - state.mean[arm]) * my_helpers.share(state.pulls[arm])

def study(gap=0.2, plain=False, repetitions=300):
    rates = my_helpers.Rates(gap)
    mean = uncompiled(lambda X, C: rates.of(X) * C) if plain else lambda X, C: rates.base * X * C
    world = SCM({"C": Normal(1, 1), "X": Bernoulli(0.5), "Y": Normal(mean, 1)})
    bandit = Bandit(world, treatment="X", outcome="Y", context="C")
    prior = HIRCT(bandit, 10).calibration(10, selection="random")
    return Study(bandit, {"own": Greedy(), "ts": Thompson(calibration=prior)}, 100, repetitions)
"""


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "my_helpers.py").write_text(HELPERS)
    (folder / "far.py").write_text(SCENARIO)
    module = Scenario(str(folder / "far.py")).module
    sys.path.remove(str(folder.resolve()))
    return module


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers, each a process in an empty folder of its own."""
    file = tmp_path_factory.mktemp("cluster") / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", str(file)]
    worker = ["worker", "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        for words in (["scheduler", "--port", "0"], worker, worker):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *common],
                cwd=tmp_path_factory.mktemp("elsewhere"),
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        client = stack.enter_context(Client(scheduler_file=str(file), set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client


def assert_identical(first, second):
    assert first.regret.equals(second.regret)
    assert first.curves.equals(second.curves)


def test_threads_and_a_process_pool(scenario):
    sweep = Sweep(scenario.study, {"gap": [0.1, 0.3], "plain": [False, True]})
    expected = sweep.run(1)
    assert_identical(sweep.run(2), expected)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_identical(sweep.run(executor=pool), expected)
    with pytest.raises(ScmsimError, match="The executor failed"):
        sweep.run(executor=pool)


@pytest.mark.long
def test_dask_with_a_worker_killed_midway(scenario, cluster, command, tmp_path):
    address = cluster.scheduler.address
    status, printed, errors = command("run", scenario.__file__, "--scheduler", address, "--json")
    sys.path.remove(str(Path(scenario.__file__).parent.resolve()))
    assert status == 0, errors
    assert json.loads(printed)["summary"] == scenario.study().run().summary().to_dict("index")

    def failing(gap):
        return scenario.study(gap, plain=True, repetitions=5)

    with pytest.warns(ScmsimWarning, match="1 of 2 cells"):
        assert len(Sweep(failing, {"gap": [0.1, 1e308]}).run(executor=cluster).summary()) == 2

    study, stored = scenario.study(repetitions=150_000), []
    victim = next(iter(cluster.run(os.getpid).values()))

    def kill():
        while not (parts := list(tmp_path.glob("o/regret/*.parquet"))):
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        stored.append(len(parts))

    threading.Thread(target=kill, daemon=True).start()
    results = study.run(executor=cluster.get_executor(), out="o")
    assert stored[0] < 30
    assert len(cluster.nthreads()) == 1
    assert_identical(results, study.run())
