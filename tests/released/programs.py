"""What a user of release 0.1 ran. The stored files know these functions by their bytecode.

So no function here may be edited, not even its docstring or the name of a local variable.
"""

from functools import partial

import numpy as np
import pandas as pd

import scmsim
from scmsim import (
    SCM,
    Agent,
    Bandit,
    Bernoulli,
    Categorical,
    Equation,
    Linear,
    Noisy,
    Normal,
    Recommender,
    Study,
    Sweep,
    Table,
    draw,
)
from scmsim import agents as built_in
from scmsim.bandit import Seen
from scmsim.scenarios import confounded_physicians
from scmsim.trial import HIRCT, Records, analyze, toolkit

#: At this horizon a stored part holds 64 repetitions.
LONG = 2**16


def greedy(exploring):
    class Greedy(Agent):
        def state(self, problem):
            return {"pulls": np.ones(problem.arms), "mean": np.ones(problem.arms)}

        @staticmethod
        def choose(state, seen, rng):
            if draw.uniform(rng) < exploring:
                return draw.integer(rng, len(state.mean)), None
            return draw.argmax(rng, state.mean), None

        @staticmethod
        def learn(state, seen, arm, memo, outcome):
            state.pulls[arm] += 1
            state.mean[arm] += (outcome - state.mean[arm]) / state.pulls[arm]

    return Greedy()


class Keyed(Agent):
    def state(self, problem):
        return {"index": toolkit.new_index(100)}

    @staticmethod
    def choose(state, seen, rng):
        again = Seen(0, seen.intents, seen.features, toolkit.row_key(0, seen.intents))
        return toolkit.find_row(state.index, again.key)[0] % 2, None


class Hopeful(built_in.Thompson):
    def __init__(self, arm=1):
        super().__init__()
        self.arm = arm

    def state(self, problem):
        return super().state(problem) | {"favourite": self.arm}

    @staticmethod
    def choose(state, seen, rng):
        return state.favourite, None


def ward(gap=0.2):
    world = SCM(
        {
            "U": Bernoulli(0.5),
            "P1": Noisy("U", error=0.05),
            "P2": Noisy(lambda U: U, error=0.1),
            "X": lambda P1: P1,
            "Y": Bernoulli(lambda X, U, gap=gap: 0.4 + gap * (X != U)),
        },
        latent=["U"],
    )
    return Bandit(world, treatment="X", outcome="Y", intents=["P1", "P2"])


def finished():
    paper = confounded_physicians.study()
    return Study(paper.bandit, paper.agents, horizon=30, repetitions=5)


def unfinished(exploring=0.1, gap=0.2):
    agents = {"ts": built_in.Thompson(), "hirdc": built_in.HIRDC(), "mine": greedy(exploring)}
    return Study(ward(gap), agents, horizon=LONG, repetitions=70)


def derived(arm=1):
    agents = {"hopeful": Hopeful(arm), "hirdc": built_in.HIRDC(explore=Hopeful())}
    return Study(ward(), agents, horizon=10, repetitions=5)


def sweep():
    def study(gap):
        return Study(ward(gap), {"ts": built_in.Thompson()}, 10, 5, delay=2)

    return Sweep(study, {"gap": [0.1, 0.3]})


def scaled(factor, age):
    return factor * age


def every_declaration():
    world = SCM(
        {
            "dose": 2.5,
            "site": Categorical([0.3, 0.7], labels=["north", "south"]),
            "frail": Table(["site"], [[0.9, 0.1], [0.6, 0.4]]),
            "age": Normal(Linear({"frail": 10}, intercept=60), 5),
            "old": Equation(["age"], lambda years: int(years > 65), values=[0, 1]),
            "risk": partial(scaled, 0.01),
            "P": Noisy("old", error=0.1, arms=[0, 1]),
            "X": Bernoulli(0.5),
            "Y": lambda X, frail, dose: dose * X + frail,
        }
    ).do(frail=Bernoulli(0.2))
    roles = {"treatment": "X", "outcome": "Y", "intents": ["P"], "context": ["site", "age"]}
    bandit = Bandit(world, good="lower", bounds=(0, 4), **roles)
    return Study(bandit, {"linear": built_in.LinearThompson(context=["age"])})


def every_agent():
    bandit, a = ward(), built_in
    records = Records(bandit, observational=20, experimental=20, actor="P1")
    design = HIRCT(bandit, 100, allocation={0: 1, 1: 2})
    agents = [
        *(kind() for kind in (a.Committee, a.EXP3, a.GaussianThompson, a.Oracle, a.Random, a.UCB1)),
        *(kind(records) for kind in (a.CausalThompson, a.RDCPlus, a.RDCStar)),
        a.EpsilonGreedy(0.2, bins=4),
        a.Follow("P2"),
        a.HIRDC(classes=[["P1"], ["P2"]], explore=a.EpsilonGreedy(0.3)),
        a.HIRDC(tolerance=0.2, calibration=design.calibration(5)),
        a.KLUCB(3, context=()),
        a.RDC("P1"),
        a.RDC("P2", explore=a.KLUCB(1)),
        a.Thompson(calibration=design.calibration(5, selection="random")),
        a.Transfer(design, insurance=0.1),
        Keyed(),
    ]
    return Study(bandit, {f"{i} {type(agent).__name__}": agent for i, agent in enumerate(agents)})


def fingerprints():
    studies = {"every declaration": every_declaration(), "every agent": every_agent()}
    for name in ("greedy_casino", "paradoxical_switching", "four_armed_casino"):
        studies[name] = getattr(scmsim.scenarios, name).study()
    studies["where_to_intervene"] = scmsim.scenarios.where_to_intervene.study()
    return {name: s._job({}, fingerprinted=True).record.fingerprint for name, s in studies.items()}


def clinic():
    table = HIRCT(ward(), 60).sample(seed=0).assign(age=np.arange(60) + 20)
    found = analyze(table, treatment="X", outcome="Y", intents=["P1", "P2"])
    made = Recommender.from_trial(built_in.HIRDC(), found, context=["age"], horizon=100)
    for patient in range(6):
        made.recommend({"P1": patient % 2, "P2": 1}, {"age": 30 + patient}, patient=patient)
    for patient in (3, 0, 4):
        made.record(patient, patient % 2)
    return made


def next_advice(recommender):
    advice = [recommender.recommend({"P1": i % 2, "P2": 1}, {"age": 31}) for i in range(12)]
    return [[each.arm, *each.estimates["mean"]] for each in advice]


def trial():
    generator = np.random.default_rng(0)
    age, rx = generator.integers(30, 90, 300), np.arange(300) % 2
    features = pd.DataFrame({"age": age, "sex": generator.choice(["f", "m", None], 300)})
    return features, generator.normal(3 * rx * (age > 60)), rx


def three_arms(repetitions=5):
    world = SCM(
        {
            "P": Categorical([0.5, 0.3, 0.2]),
            "X": lambda P: P,
            "Y": Bernoulli(lambda X, P: 0.2 + 0.2 * X + 0.1 * (X == P)),
        }
    )
    agents = {"ts": built_in.Thompson(), "hirdc": built_in.HIRDC(), "kl": built_in.KLUCB()}
    return Study(Bandit(world, treatment="X", outcome="Y", intents=["P"]), agents, 400, repetitions)
