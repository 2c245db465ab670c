"""Analyse a trial's table, and then advise on new patients: python examples/trial_to_clinic.py"""

from scmsim import Recommender
from scmsim.agents import Transfer
from scmsim.scenarios import confounded_physicians
from scmsim.trial import HIRCT, analyze

if __name__ == "__main__":
    # A made-up trial stands in for your own table or file.
    bandit = confounded_physicians.bandit(lenient=[0.04] * 3, stringent=[0.04] * 3)
    table = HIRCT(bandit, 5000).sample(seed=0)
    found = analyze(table, treatment="X", outcome="Y", intents=bandit.intents)
    print(found.classes, found.policy, sep="\n")

    # The seed makes this example repeat. Leave it out for real patients.
    clinic = Recommender.from_trial(Transfer(), found, seed=0)
    advice = clinic.recommend({"lenient1": 0, "stringent2": 1}, patient="first")
    print(advice)
    clinic.record("first", 1)
    print(clinic.patients)
