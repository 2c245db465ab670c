"""Rules, each beside its own hand-written numba loop: python benchmarks/rules.py"""

import sys
from functools import partial

import numpy as np
import rule_peers
from bandits import HORIZON, in_four_contexts, nanoseconds, spread_means, timed
from measure import report
from rule_peers import loop_of

from scmsim import agents
from scmsim.bandit import IndexRule


class OwnMOSS(IndexRule):
    def index(self, arm):
        return arm.mean + np.sqrt(np.maximum(0, np.log(arm.horizon / (arm.arms * arm.n))) / arm.n)


#: Each has its peer, and the repetitions of a round.
RULES = {
    "UCB1": (agents.UCB1(), loop_of(rule_peers.ucb1), 1040),
    "EpsilonGreedy": (agents.EpsilonGreedy(0.1), loop_of(rule_peers.greedy), 1040),
    "GaussianThompson": (agents.GaussianThompson(0.5), loop_of(rule_peers.gaussian), 1040),
    "OwnMOSS": (OwnMOSS(), loop_of(rule_peers.moss), 1040),
    "BayesUCB": (agents.BayesUCB(), loop_of(rule_peers.bayes_ucb), 26),
    "Gittins": (agents.Gittins(), loop_of(rule_peers.gittins), 104),
    "EXP3": (agents.EXP3(), rule_peers.exp3, 104),
    "LinearThompson": (agents.LinearThompson(), rule_peers.linear, 52),
    "discount": (agents.Thompson(discount=0.999), rule_peers.discounted, 52),
    "window": (agents.UCB1(window=1000), rule_peers.sliding, 1040),
    "Restarting": (agents.Restarting(agents.Thompson()), rule_peers.restarting, 52),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RULES:
        agent, peer, repetitions = RULES[name]
        for arms in (2, 5, 12):
            means, fewer = spread_means(0.1, 0.7, arms), max(repetitions // 10, 1)
            ns = nanoseconds(
                ours=timed(in_four_contexts(means, agent, repetitions)),
                peer=(fewer, partial(peer, np.random.default_rng(0), means, HORIZON, fewer)),
            )
            report(f"{name}, {arms} arms", ns["ours"], ns["peer"], "ns", "numba")
