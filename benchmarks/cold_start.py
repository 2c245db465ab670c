"""New processes with an empty cache, against hand-written numba: python benchmarks/cold_start.py"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PEAK, best_times, in_new_process

PEER = """
import numpy as np, pandas
from bandit_peers import by_numba
by_numba(np.random.default_rng(0), np.array([[0.7, 0.9], [0.8, 0.7]]), 1000, 20)
"""
WORLD = """
from scmsim import SCM, Bernoulli
recovery = [[[0.7, 0.8], [0.6, 0.7]], [[0.9, 0.7], [0.7, 0.5]]]
world = SCM({"S": Bernoulli(0.5), "R": Bernoulli(0.5), "P1": lambda S, R: S ^ R, "P2": lambda S: S,
    "X": lambda P1: P1, "Y": Bernoulli(lambda X, S, R: recovery[X][S][R])}, latent=["S", "R"])
"""
BANDIT = f"""{WORLD}
from scmsim import Bandit, Study
from scmsim.agents import HIRDC, UCB1, Oracle, Thompson
bandit = Bandit(world, treatment="X", outcome="Y", intents=["P1", "P2"])
"""
OWN = """
import numpy as np
from scmsim.bandit import IndexRule
class Own(IndexRule):
    def index(self, arm):
        return arm.mean + arm.sd * np.sqrt(np.log(arm.t) / arm.n) + 1 / arm.n
"""
THREE = '{"Thompson": Thompson(), "HI-RDC": HIRDC(), "Oracle": Oracle()}'
PAPER = "from scmsim.scenarios import confounded_physicians as p; p.study().run().summary()"
JOBS = {
    "A sample of 1,000 rows": WORLD + "world.sample(1000)",
    "A small Thompson study": BANDIT + "Study(bandit, {'a': Thompson()}, 1000, 20).run().summary()",
    "100 × 1,000 trials of UCB1": BANDIT
    + "Study(bandit, {'a': UCB1()}, 1000, 100).run().summary()",
    "The same of an own index": BANDIT
    + OWN
    + "Study(bandit, {'a': Own()}, 1000, 100).run().summary()",
    "A study of three agents": BANDIT + f"Study(bandit, {THREE}, 10_000, 1000).run().summary()",
    "The paper's study": PAPER,
}


def run(script, cache=None):
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "SCMSIM_CACHE": cache or empty}
        folder = Path(__file__).parent
        subprocess.run([sys.executable, "-c", script], env=environment, cwd=folder, check=True)


def main():
    for name, script in JOBS.items():
        with tempfile.TemporaryDirectory() as filled:
            times = best_times(
                2,
                peer=lambda: run(PEER),
                cold=lambda script=script: run(script),
                warm=lambda script=script, filled=filled: run(script, filled),
            )
            (megabytes,) = in_new_process(
                f"{PEAK}{script}\nprint(peak())", {**os.environ, "SCMSIM_CACHE": filled}
            )
        print(
            f"{name:28} {times['cold']:5.1f} s, {times['cold'] / times['peer']:.2f} times the "
            f"peer's {times['peer']:.2f} s. Run again: {times['warm']:.1f} s, {megabytes:.0f} MB"
        )


if __name__ == "__main__":
    main()
