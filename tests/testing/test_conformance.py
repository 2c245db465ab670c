"""Every built-in agent and scenario conforms, and each kind of faulty one is caught."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from checks import assert_mean as within_errors
from checks import long_if

from scmsim import SCM, Agent, Bandit, Normal, ScmsimError, agents
from scmsim.loader import built_in_names
from scmsim.scenarios import parallel_bandit
from scmsim.testing import assert_mean, check_agent, check_scenario
from scmsim.testing.check_bandits import ordinary
from scmsim.trial import HIRCT, Records

EXAMPLES = [Path(__file__).parents[2] / "examples" / "ward.py"]


@pytest.mark.parametrize("name", [long_if(name == "GPUCB", name) for name in agents.__all__])
def test_built_in_agents(name):
    kind, bandit = getattr(agents, name), ordinary(2)
    if name in ("LinearThompson", "LinUCB"):
        world = bandit.world.extend({"age": Normal(60, 10) if name != "LinUCB" else Normal(0, 1)})
        check_agent(kind(), Bandit(world, treatment="X", outcome="Y", context=["C", "age"]))
        return
    if name == "UCDTR":
        check_agent(kind(), horizon=4000)
        return
    if name == "Parallel":
        study = parallel_bandit.study(rare=1, coins=2)
        check_agent(kind(), study.bandit, learns=False)
        return
    if name in ("Transfer", "CausalThompson", "RDCPlus", "RDCStar"):
        records = Records(bandit, observational=20, experimental=20, actor="P1")
        check_agent(kind(HIRCT(bandit, 100) if name == "Transfer" else records), bandit)
        return
    arguments = {"Follow": ["P1"], "RDC": ["P2"], "Restarting": [agents.Thompson()]}
    arguments |= dict.fromkeys(["BayesianAdaptive", "GroupSequential"], ([100, 200, 300],))
    if name == "GroupSequential":
        check_agent(kind(*arguments[name]), bandit)
        return
    agent = kind(*arguments.get(name, ()))
    if name in ("Follow", "Random"):
        check_agent(agent, learns=False)
        with pytest.raises(AssertionError, match="does not learn"):
            check_agent(agent)
    else:
        check_agent(agent)


def test_gpucb_on_a_coarse_grid():
    check_agent(agents.GPUCB(points=32))


def test_a_users_bandit_with_labels_and_amounts():
    world = SCM({"C": Normal(0, 1), "X": lambda C: "a" if C > 0 else "b", "Y": Normal(0, 1)})
    bandit = Bandit(world, treatment="X", outcome="Y", context="C", good="lower")
    check_agent(agents.Thompson(), bandit)
    with pytest.raises(AssertionError, match="arm 'a' is always"):
        check_agent(agents.Random(), bandit)


@pytest.mark.parametrize(
    "scenario",
    [long_if(s == "changing-habits", s, id=Path(s).stem) for s in (*built_in_names(), *EXAMPLES)],
)
def test_built_in_scenarios(scenario):
    check_scenario(scenario)


class Fixed(Agent):
    def __init__(self, arms):
        self.arms = arms

    def state(self, problem):
        return {"arm": next(self.arms)}

    @staticmethod
    def choose(state, seen, rng):
        return state.arm, None


class OwnGenerator(Agent):
    @staticmethod
    def choose(state, seen, rng):
        return np.random.randint(2), None


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Fixed(itertools.repeat(2)), "chose arm 2"),
        (Fixed(itertools.repeat(0)), "does not learn: where the arm 1"),
        (Fixed(itertools.cycle([0, 1])), "differently from the same seed"),
        (Fixed(iter([0, 0, 1])), "differently after others than alone"),
        (OwnGenerator(), "its own random numbers"),
    ],
)
def test_faulty_agents(agent, message):
    with pytest.raises(AssertionError, match=message):
        check_agent(agent)


SCENARIO = """
import numpy as np
from scmsim import *
from scmsim.agents import Follow

def study():
    world = SCM({{"U": Bernoulli({chance}), "X": lambda U: U, "Y": lambda X, U: X == U}}, ["U"])
    world = world.extend({{"P": lambda U: U}})
    bandit = Bandit(world, treatment="X", outcome="Y", intents="P", state={state})
    return Study(bandit, {{"follow": Follow("P")}}, seed={seed})
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"chance": "np.random.default_rng().random()"}, "'U' differs each time"),
        ({"seed": None}, "seed differs"),
        ({"state": []}, "state= leaves out"),
    ],
)
def test_faulty_scenarios(tmp_path, fault, message):
    path, sound = tmp_path / "mine.py", {"chance": 0.5, "state": None, "seed": 0}
    path.write_text(SCENARIO.format(**sound))
    check_scenario(path)
    path.write_text(SCENARIO.format(**sound | fault))
    with pytest.raises(AssertionError, match=message):
        check_scenario(path)


def alarms(samples, **claim):
    def alarm(values):
        try:
            assert_mean(values, false_alarm=0.1, **claim)
        except AssertionError:
            return True
        return False

    return list(map(alarm, samples))


def test_the_false_alarm_rate_is_as_stated():
    generator = np.random.default_rng(0)
    samples = generator.normal(3, 2, (4000, 5))
    for claim in ({"equals": 3}, {"at_most": 3}, {"at_least": 3}):
        within_errors(alarms(samples, **claim), 0.1)
    assert np.mean(alarms(generator.random((400, 30)) < 0.02, equals=0.02)) <= 0.1
    assert all(alarms([[False] * 300, [0.0, np.nan], [0.1, 0.1]], equals=0.02))
    with pytest.raises(ScmsimError, match="false_alarm"):
        assert_mean([1, 2], 1, false_alarm=5)


def test_a_scenario_is_a_name_or_a_path():
    with pytest.raises(ScmsimError, match="a name or"):
        check_scenario(test_a_scenario_is_a_name_or_a_path)


def test_a_failure_in_a_default_bandit_says_so():
    with pytest.raises(AssertionError, match="pass bandit="):
        check_agent(agents.RDC("my actor"))
