"""The bandit loop against numba, NumPy, river and MABWiser: python benchmarks/bandits.py [PART]"""

import itertools
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from bandit_peers import by_bisection, by_mabwiser, by_numba, by_numpy, by_river
from measure import best_times, report

from scmsim import SCM, Agent, Bandit, Bernoulli, Categorical, Study
from scmsim.agents import HIRDC, KLUCB, UCB1, Thompson
from scmsim.scenarios import confounded_physicians as physicians

HORIZON = 10_000


class FirstArm(Agent):
    check_bounds = False

    @staticmethod
    def choose(state, seen, rng):
        return 0, None


def in_four_contexts(means, agent, repetitions, **lag):
    table, arms = means.T.reshape(-1, 2, 2), means.shape[1]
    equations = dict.fromkeys("SR", Bernoulli(0.5)) | {"X": Categorical([1 / arms] * arms)}
    world = SCM(equations | {"Y": Bernoulli(lambda X, S, R: table[X, S, R])})
    bandit = Bandit(world, treatment="X", outcome="Y", context=["S", "R"])
    return Study(bandit, {"agent": agent}, HORIZON, repetitions, **lag)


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


def many_arms():
    generator = np.random.default_rng(0)
    for (low, high), arms in itertools.product([(0.1, 0.7), (0.49, 0.51)], [4, 10, 32, 100]):
        means, count = spread_means(low, high, arms), 1600 // arms
        ns = nanoseconds(
            ours=timed(in_four_contexts(means, Thompson(), count)),
            peer=(count // 4, partial(by_numba, generator, means, HORIZON, count // 4)),
        )
        report(f"Thompson, {arms} arms from {low} to {high}", ns["ours"], ns["peer"], "ns", "numba")


def spread_means(low, high, arms):
    """[context, arm], in another order in each context."""
    return np.random.default_rng(0).permuted(np.tile(np.linspace(low, high, arms), (4, 1)), axis=1)


def delays():
    means = physicians.RECOVERY.reshape(2, 4).T.copy()
    lags = {"none": {}, "delay=10": {"delay": 10}, "delay=1000": {"delay": 1000}}
    lags |= {"batch=100": {"batch": 100}}
    for rule in (Thompson, UCB1):
        ns = nanoseconds(
            **{name: timed(in_four_contexts(means, rule(), 500, **lags[name])) for name in lags}
        )
        for name in list(lags)[1:]:
            report(f"{rule.__name__}, 2 arms, {name}", ns[name], ns["none"], "ns", "no delay")


def kl_ucb():
    for arms in (2, 10):
        means, generator = spread_means(0.1, 0.7, arms), np.random.default_rng(0)
        ns = nanoseconds(
            ours=timed(in_four_contexts(means, KLUCB(), 100)),
            peer=(10, partial(by_bisection, generator, means, HORIZON, 10)),
        )
        report(f"KLUCB, {arms} arms", ns["ours"], ns["peer"], "ns", "bisection")


def many_actors():
    def of(actors, noise):
        errors = [noise] * (actors // 2)
        return timed(
            Study(physicians.bandit(errors, errors), {"a": HIRDC()}, HORIZON, 200 // actors)
        )

    for (few, many), noise in itertools.product([(10, 100), (4, 40)], [0.04, 0.12]):
        ns = nanoseconds(few=of(few, noise), many=of(many, noise))
        report(
            f"HIRDC, {few} actors who err {noise:.0%}",
            ns["few"],
            ns["many"],
            "ns",
            f"{many} actors",
        )


def command_line():
    def command(*words):
        program = [sys.executable, "-m", "scmsim", *words]
        return lambda: subprocess.run(program, check=True, capture_output=True, cwd=folder)

    with tempfile.TemporaryDirectory() as folder:
        small = "run", "confounded-physicians", "--horizon", "1000", "--repetitions", "20"
        times = best_times(3, help=command("--help"), run=command(*small))
    print(f"scmsim --help: {times['help']:.2f} s; a small warm run: {times['run']:.2f} s")


if __name__ == "__main__":
    for part in (two_arms, many_arms, delays, kl_ucb, many_actors, command_line):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
