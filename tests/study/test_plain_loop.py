"""The compiled loops are held to the plain one, choice for choice."""

import pickle

import numpy as np
import pytest
from open_loop_bandits import RICH, two_arms

from scmsim import Agent, PythonAgent, ScmsimError, Study, agents
from scmsim.live.declared import declared_setting
from scmsim.live.evidence import Evidence
from scmsim.live.setting import View
from scmsim.play.arena import Arena
from scmsim.play.compiled_stepper import CompiledStepper
from scmsim.play.prepared import Prepared
from scmsim.play.rejection import plain_replay, replay


@pytest.mark.parametrize(("delay", "batch"), [(0, 1), (7, 5)])
@pytest.mark.parametrize("horizon", [50, 700], ids=["in lanes", "over several blocks"])
def test_a_study_has_the_same_tally_bit_for_bit(horizon, delay, batch, monkeypatch):
    monkeypatch.setattr("scmsim.engine.program.LARGEST_BLOCK", 256)
    agent, sizes = (
        agents.Thompson(),
        (np.array([10, 33, horizon]), 4, delay, batch, [], 3, [20, 40]),
    )
    fast, plain = (Arena(RICH, {"a": agent}, *sizes) for _ in range(2))
    plain.players[0].compiled, plain.players[0].agent = None, agent
    np.testing.assert_equal(plain.run(5, range(3))._asdict(), fast.run(5, range(3))._asdict())


def test_a_replay_has_the_same_value_and_pulls():
    rng, agent = np.random.default_rng(0), agents.Thompson()
    setting = declared_setting([0, 1, 2], (), None, None, None, None)
    view, nothing = View(setting, agent), np.empty((900, 0))
    problem, prior = view.problem(900), Evidence.none(setting).prior(view)
    log = view.cohort(nothing, nothing, 1.0 * rng.integers(2, size=900))
    arms, kept, key = rng.integers(3, size=900), rng.random(900), np.array([[3]], np.uint64)

    def arguments(pulls):
        return arms, kept, np.arange(900), 100, np.array([4], np.uint64), pulls

    stepper, pulls = CompiledStepper("a", agent, problem), np.zeros((2, 3))
    stepper.start(key, prior)
    fast = Prepared("a", agent, problem, [replay])
    value = fast.play(
        replay, fast.new_state(1), key.copy(), log.units, *arguments(pulls[0]), prior=prior
    )
    assert plain_replay(stepper, log, *arguments(pulls[1])) == value
    assert pulls[0].tolist() == pulls[1].tolist()
    assert pulls[0].sum() == 100


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (agents.Random, {"recommend": lambda self: 0}, r"a method that takes \(state, problem\)"),
        (agents.Random, {"propensity": lambda self, a, b, c: 1}, "propensity as a static method"),
        (agents.Random, {"learn_after": staticmethod(lambda state: 0)}, "calls learn_after"),
        (agents.Random, {"state": lambda *_: {"allowed_arms": np.ones(2)}}, "state.allowed_arms"),
        (PythonAgent, {"choose": lambda *_: 0, "recommend": lambda self, top: 0}, r"takes \(\)"),
    ],
)
def test_a_hook_of_another_form_is_an_error(base, members, message):
    agent: Agent = type("Mine", (base,), members)()
    with pytest.raises(ScmsimError, match=message):
        Study(two_arms(), {"a": agent}, 5, 1).run()


@pytest.mark.parametrize("explore", [agents.UCB1(window=5), agents.Restarting(agents.Thompson())])
def test_an_agent_that_holds_a_rule_survives_pickle(explore):
    for agent in (explore, agents.RDC(explore=explore), agents.HIRDC(explore=explore)):
        assert pickle.loads(pickle.dumps(agent)).choose is agent.choose
