"""The bandit loop against a hand-written numba one: python benchmarks/bandits.py"""

import os
import tempfile

import numba
import numpy as np
from measure import PEAK, best_times, in_new_process, report

from scmsim import SCM, Agent, Bandit, Bernoulli, Study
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


@numba.njit
def hand_written(generator, means, horizon, repetitions):
    regret = np.zeros(repetitions)
    for repetition in range(repetitions):
        wins, losses = np.ones((4, 2)), np.ones((4, 2))
        for _ in range(horizon):
            context = int(generator.random() * 4)
            first = generator.beta(wins[context, 0], losses[context, 0])
            arm = int(generator.beta(wins[context, 1], losses[context, 1]) > first)
            if generator.random() < means[context, arm]:
                wins[context, arm] += 1
            else:
                losses[context, arm] += 1
            regret[repetition] += max(means[context, 0], means[context, 1]) - means[context, arm]
    return regret


class FirstArm(Agent):
    check_bounds = False

    @staticmethod
    def choose(state, seen, rng):
        return 0, None


def main():
    recovery = physicians.RECOVERY
    coins = dict.fromkeys("SRX", Bernoulli(0.5))
    world = SCM({**coins, "Y": Bernoulli(lambda X, S, R: recovery[X, S, R])})
    seen = Bandit(world, treatment="X", outcome="Y", context=["S", "R"])
    thompson = Study(seen, {"ts": Thompson()}, HORIZON, 4000)
    floor = Study(seen, {"none": FirstArm()}, HORIZON, 4000)
    six = physicians.study()
    means, generator = recovery.reshape(2, 4).T.copy(), np.random.default_rng(0)
    times = best_times(
        peer=lambda: hand_written(generator, means, HORIZON, 1000),
        floor=lambda: floor.run(1, progress=False),
        thompson=lambda: thompson.run(1, progress=False),
        thompson_twice=lambda: thompson.run(2, progress=False),
        six=lambda: six.run(1, progress=False),
        six_twice=lambda: six.run(2, progress=False),
    )
    steps = {"peer": 1000, "six": 6000, "six_twice": 6000}
    ns = {name: seconds * 1e9 / HORIZON / steps.get(name, 4000) for name, seconds in times.items()}
    report("The world and the loop, with no learning", ns["floor"], ns["peer"], "ns", "numba")
    report("Thompson, 2 arms, 4 contexts", ns["thompson"], ns["peer"], "ns", "numba")
    report("Six-agent study, per agent-step", ns["six"], ns["peer"], "ns", "numba")
    report("Thompson, two threads", ns["thompson_twice"], ns["thompson"], "ns", "one thread")
    report("Six-agent study, two threads", ns["six_twice"], ns["six"], "ns", "one thread")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "filled"):
            seconds, megabytes = in_new_process(
                PEAK + FIRST_RUN, {**os.environ, "SCMSIM_CACHE": cache}
            )
            print(f"Full study, cache {state}: {seconds:.1f} s, {megabytes:.0f} MB above imports")


if __name__ == "__main__":
    main()
