"""Index rules, each beside its own hand-written numba loop: python benchmarks/index_rules.py"""

import sys
from functools import partial

import numpy as np
import rule_peers
from bandits import HORIZON, in_four_contexts, nanoseconds, spread_means, timed
from measure import report

from scmsim import agents
from scmsim.bandit import IndexRule


class OwnMOSS(IndexRule):
    def index(self, arm):
        return arm.mean + np.sqrt(np.maximum(0, np.log(arm.horizon / (arm.arms * arm.n))) / arm.n)


RULES = {
    "UCB1": (agents.UCB1(), rule_peers.ucb1),
    "EpsilonGreedy": (agents.EpsilonGreedy(0.1), rule_peers.greedy),
    "GaussianThompson": (agents.GaussianThompson(0.5), rule_peers.gaussian),
    "OwnMOSS": (OwnMOSS(), rule_peers.moss),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RULES:
        agent, peer = RULES[name][0], rule_peers.loop_of(RULES[name][1])
        for arms in (2, 5, 12):
            means = spread_means(0.1, 0.7, arms)
            ns = nanoseconds(
                ours=timed(in_four_contexts(means, agent, 520)),
                peer=(100, partial(peer, np.random.default_rng(0), means, HORIZON, 100)),
            )
            report(f"{name}, {arms} arms", ns["ours"], ns["peer"], "ns", "numba")
