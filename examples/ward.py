"""A scenario of your own, with three arms and a mediator: scmsim run examples/ward.py

A nurse senses how frail a patient is. The strongest drug suits the robust, but the frail cannot
tolerate it, and a drug works only if it is tolerated.
"""

from scmsim import SCM, Bandit, Bernoulli, Noisy, Study
from scmsim.agents import KLUCB, RDC, Follow, Thompson

DRUGS = ["mild", "medium", "strong"]


def world(slips=0.05):
    def tolerance(drug, frail):
        return 0.95 - frail * (0.7 if drug == "strong" else 0.4 if drug == "medium" else 0.05)

    def recovery(drug, tolerated):
        return 0.2 + tolerated * (0.7 if drug == "strong" else 0.55 if drug == "medium" else 0.4)

    equations = {
        "frail": Bernoulli(0.4),
        "nurse": Noisy(lambda frail: "medium" if frail else "mild", error=slips, arms=DRUGS),
        "drug": lambda nurse: nurse,
        "tolerated": Bernoulli(tolerance),
        "recovered": Bernoulli(recovery),
    }
    return SCM(equations, latent=["frail"])


def study(slips=0.05):
    bandit = Bandit(world(slips), treatment="drug", outcome="recovered", intents=["nurse"])
    agents = {
        "follow the nurse": Follow(),
        "Thompson": Thompson(),
        "RDC": RDC(),
        "RDC with kl-UCB": RDC(explore=KLUCB()),
    }
    return Study(bandit, agents, horizon=2000, repetitions=500)


if __name__ == "__main__":
    print(world().table("recovered", do="drug", factual="nurse"))
    print(study().run())
