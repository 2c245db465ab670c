"""What an agent's author is told when it goes wrong, and what Python it may use."""

import copy
import math
import pickle

import numba
import numpy as np
import pytest
from scipy import stats

from scmsim import SCM, Agent, Bandit, Bernoulli, ScmsimError, Study, agents, draw
from scmsim.scenarios import confounded_physicians as physicians
from scmsim.trial import Records

WORLD = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.2 + 0.6 * X)})
BANDIT = Bandit(WORLD, treatment="X", outcome="Y")


def regret(agent, bandit=BANDIT):
    return Study(bandit, {"a": agent}, 50, 2).run().regret["a"].tolist()


def beyond_the_end(values):
    return values[len(values)]


class Careless(Agent):
    def state(self, problem):
        return {"pulls": np.zeros(problem.arms)}

    @staticmethod
    def choose(state, seen, rng):
        return int(beyond_the_end(state.pulls)), None


class CarelessLearner(Careless):
    @staticmethod
    def choose(state, seen, rng):
        return 1, None

    @staticmethod
    def learn(state, seen, arm, memo, outcome):
        state.pulls[arm] += 1
        state.pulls[arm + 1] = 0


@pytest.mark.parametrize(
    ("agent", "line"),
    [(Careless(), r"return values\[len\(values\)\]"), (CarelessLearner(), r"pulls\[arm \+ 1\]")],
)
def test_a_bad_index_names_its_line(agent, line):
    with pytest.raises(ScmsimError, match=rf"IndexError.*{line}.*test_agent_faults.py, line \d+"):
        regret(agent)


def upper_quartile(shape):
    return stats.gamma.ppf(0.75, shape)


def doubled(value):
    return 2 * value


class AsksPython(Careless):
    @staticmethod
    def choose(state, seen, rng):
        chance = draw.uniform(rng)
        with numba.objmode(value="float64"):
            value = math.fsum([upper_quartile(1.0), doubled(chance)])
        return int(doubled(value - math.log(4)) >= 0), None


def test_objmode_reads_modules_and_helpers():
    assert regret(AsksPython()) == [0, 0]


@pytest.mark.parametrize("name", ["Thompson", "HIRDC", "UCB1", "RDC"])
def test_an_unknown_setting_is_named(name):
    with pytest.raises(ScmsimError, match=f"{name} has no setting 'contxt'.*'context'"):
        getattr(agents, name)(contxt=["C"])


def test_records_need_an_actor_only_if_observational():
    with pytest.raises(ScmsimError, match="this bandit has no intents"):
        Records(BANDIT, observational=10)
    with pytest.raises(ScmsimError, match="Say with actor="):
        Records(physicians.bandit([0], [0]), observational=10)


def test_a_list_as_the_treatment_is_named_as_the_cause():
    with pytest.raises(ScmsimError, match="write treatment='X'"):
        Bandit(physicians.world(), treatment=["X"], outcome="Y", intents=["P1"])


@pytest.mark.parametrize(
    "agent", [agents.HIRDC(), agents.HIRDC(tolerance=0.1, explore=agents.UCB1())]
)
def test_a_copy_of_hirdc_plays_alike(agent):
    bandit = physicians.bandit([0.04] * 2, [0.04] * 2)
    for again in (copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))):
        assert regret(again, bandit) == regret(agent, bandit)
