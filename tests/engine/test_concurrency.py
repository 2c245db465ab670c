"""Several cold processes on one cache, and several threads on one model."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from scmsim import SCM, Normal, Recommender, Study
from scmsim.agents import RDC
from scmsim.scenarios import greedy_casino

KERNEL = """
from scmsim.compiler.kernel import compiled

def tripled(x):
    return 3 * x

print(compiled(tripled)(14))
"""


def test_cold_processes_share_a_cache(tmp_path):
    def start():
        environment = {**os.environ, "SCMSIM_CACHE": str(tmp_path)}
        command = [sys.executable, "-W", "error", "-c", KERNEL]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    for count in (3, 1):
        assert [each.communicate()[0] for each in [start() for _ in range(count)]] == [
            "42\n"
        ] * count
    assert len(list(tmp_path.glob("*/__pycache__/*.nbc"))) == 1


def test_threads_get_what_one_thread_gets():
    world = SCM({"U": Normal(0, 1), "V": lambda U: U * U + 0.125})
    study = Study(greedy_casino.study().bandit, {"rdc": RDC()}, 500, 40)

    def work(seed):
        mean = world.expectation("V", do={"U": Normal(seed, 1)}, n=20_000, seed=seed)
        return world.sample(50_000, seed)["V"].sum(), mean, study.run(1).regret["rdc"].sum()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(12))) == list(map(work, range(12)))


def test_threads_share_a_recommender(tmp_path):
    clinic = Recommender(RDC(), arms=[0, 1], actors=["dr"])
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda n: clinic.record(clinic.recommend({"dr": 0}).patient, n % 2), range(200)
            )
        )
    clinic.save(tmp_path / "clinic.json")
    assert clinic.estimates({"dr": 0})["n"].sum() == 200
    assert (
        Recommender.load(tmp_path / "clinic.json")
        .estimates({"dr": 0})
        .equals(clinic.estimates({"dr": 0}))
    )
