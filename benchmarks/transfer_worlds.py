"""Pairs of worlds, a trial's and a later one's, for judging `Transfer`."""

import numpy as np
from scmsim.scenarios.confounded_physicians import RECOVERY

from scmsim import SCM, Bandit, Bernoulli, Categorical, Normal, roster


def physicians(recovery=RECOVERY, policies=("P1", "P2")):
    """Five actors for each policy, all 4% noisy."""
    equations = {
        "S": Bernoulli(0.5),
        "R": Bernoulli(0.5),
        "P1": lambda S, R: S ^ R,
        "P2": lambda S: S,
        "X": lambda P1: P1,
        "Y": Bernoulli(lambda X, S, R: recovery[X, S, R]),
    }
    return _with_actors(SCM(equations, latent=["S", "R"]), policies, 5)


def physicians_cases():
    inferior = RECOVERY.copy()
    inferior[0, 1, 0], inferior[1, 0, 1] = 0.9, 0.95
    usual = physicians()
    return {
        "the trial applies": (usual, usual),
        "arms swapped": (usual, physicians(RECOVERY[::-1])),
        "the lenient class is new": (physicians(policies=["P2"]), usual),
        "the stringent class is new": (physicians(policies=["P1"]), usual),
        "the lenient class is missing": (usual, physicians(policies=["P2"])),
        "only inferior arms changed": (usual, physicians(inferior)),
    }


def random_cases(seed):
    """Two or three arms, a binary or a real outcome, a context or none, and gaps of any size."""
    generator = np.random.default_rng(seed)
    arms, real, context = 2 + seed % 2, seed % 4 > 1, ["C"] * (seed % 8 > 5)
    actors, reach = generator.choice([3, 5]), generator.choice([0.1, 0.2, 0.4])
    table = 0.5 + generator.uniform(-reach, reach, (arms, arms, arms, 2))

    def bandit(means, policies="AB"):
        def mean(X, A, B, C):
            return means[X, A, B, C]

        equations = dict.fromkeys("ABX", Categorical([1 / arms] * arms)) | {
            "C": Bernoulli(0.5 * len(context)),
            "Y": Normal(mean, 0.45) if real else Bernoulli(mean),
        }
        return _with_actors(SCM(equations, latent=["A", "B"]), policies, actors, context)

    usual = bandit(table)
    return {
        "the trial applies": (usual, usual),
        "arms swapped": (usual, bandit(np.roll(table, 1, axis=0))),
        "a class is new": (bandit(table, "A"), usual),
        "a class is missing": (usual, bandit(table, "A")),
    }


def _with_actors(world, policies, count, context=()):
    actors = {}
    for policy in policies:
        actors |= roster(f"{policy}_", policy, [0.04] * count)
    roles = {"treatment": "X", "outcome": "Y", "intents": list(actors), "context": context}
    return Bandit(world.extend(actors), **roles)
