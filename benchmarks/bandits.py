"""The bandit loop against numba, NumPy, river and MABWiser: python benchmarks/bandits.py"""

import os
import subprocess
import sys
import tempfile

import numpy as np
from bandit_peers import by_mabwiser, by_numba, by_numpy, by_river
from measure import PEAK, best_times, in_new_process, report

from scmsim import SCM, Agent, Bandit, Bernoulli, Categorical, Study
from scmsim.agents import Thompson
from scmsim.scenarios import confounded_physicians as physicians

HORIZON = 10_000

FIRST_RUN = """
import time
start = time.perf_counter()
from scmsim.scenarios import confounded_physicians
imported = peak()
confounded_physicians.study().run(progress=False)
print(time.perf_counter() - start, peak() - imported)
"""


class FirstArm(Agent):
    check_bounds = False

    @staticmethod
    def choose(state, seen, rng):
        return 0, None


def in_four_contexts(means, agent, repetitions):
    table, arms = means.T.reshape(-1, 2, 2), means.shape[1]
    equations = dict.fromkeys("SR", Bernoulli(0.5)) | {"X": Categorical([1 / arms] * arms)}
    world = SCM(equations | {"Y": Bernoulli(lambda X, S, R: table[X, S, R])})
    bandit = Bandit(world, treatment="X", outcome="Y", context=["S", "R"])
    return Study(bandit, {"agent": agent}, HORIZON, repetitions)


def nanoseconds(**rivals):
    """Each rival is (its agent-repetitions, a function)."""
    times = best_times(**{name: run for name, (_, run) in rivals.items()})
    return {name: seconds * 1e9 / HORIZON / rivals[name][0] for name, seconds in times.items()}


def timed(study, threads=1):
    return len(study.agents) * study.repetitions, lambda: study.run(threads, progress=False)


def two_arms():
    means, generator = physicians.RECOVERY.reshape(2, 4).T.copy(), np.random.default_rng(0)
    thompson, plan = in_four_contexts(means, Thompson(), 2000), physicians.study()
    six = Study(plan.bandit, plan.agents, HORIZON, 200)
    ns = nanoseconds(
        numba=(400, lambda: by_numba(generator, means, HORIZON, 400)),
        floor=timed(in_four_contexts(means, FirstArm(), 2000)),
        thompson=timed(thompson),
        thompson_twice=timed(thompson, 2),
        six=timed(six),
        six_twice=timed(six, 2),
        NumPy=(500, lambda: by_numpy(generator, means, HORIZON, 500)),
        river=(1, lambda: by_river(generator, means, HORIZON)),
        MABWiser=(0.2, lambda: by_mabwiser(generator, means, HORIZON // 5)),
    )
    report("The floor: the world, and no learning", ns["floor"], ns["numba"], "ns", "numba")
    for peer in ("numba", "NumPy", "river", "MABWiser"):
        report("Thompson, 2 arms", ns["thompson"], ns[peer], "ns", peer)
    report("Six-agent study, per agent-step", ns["six"], ns["numba"], "ns", "numba")
    report("Thompson, two threads", ns["thompson_twice"], ns["thompson"], "ns", "one thread")
    report("Six-agent study, two threads", ns["six_twice"], ns["six"], "ns", "one thread")


def many_arms(arms):
    generator, count = np.random.default_rng(0), 800 // arms
    means = generator.uniform(0.3, 0.8, (4, arms))
    ns = nanoseconds(
        ours=timed(in_four_contexts(means, Thompson(), count)),
        peer=(count, lambda: by_numba(generator, means, HORIZON, count)),
    )
    report(f"Thompson, {arms} arms", ns["ours"], ns["peer"], "ns", "numba")


def command_line():
    def command(*words):
        program = [sys.executable, "-m", "scmsim", *words]
        return lambda: subprocess.run(program, check=True, capture_output=True, cwd=folder)

    with tempfile.TemporaryDirectory() as folder:
        small = "run", "confounded-physicians", "--horizon", "1000", "--repetitions", "20"
        times = best_times(3, help=command("--help"), run=command(*small))
    print(f"scmsim --help: {times['help']:.2f} s; a small warm run: {times['run']:.2f} s")


def main():
    two_arms()
    many_arms(4)
    many_arms(32)
    command_line()
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "filled"):
            seconds, megabytes = in_new_process(
                PEAK + FIRST_RUN, {**os.environ, "SCMSIM_CACHE": cache}
            )
            print(f"Full study, cache {state}: {seconds:.1f} s, {megabytes:.0f} MB above imports")


if __name__ == "__main__":
    main()
