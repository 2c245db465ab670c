"""The gymnasium environment, against the compiled loop."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from open_loop_bandits import RICH, two_arms
from pytest import approx

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Study,
    agents,
)


@pytest.mark.parametrize("bandit", [RICH, two_arms(good=0)], ids=["rich", "plain"])
def test_the_environment_is_the_loop_in_plain_python(bandit):
    env, study = (
        bandit.environment(horizon=5000),
        Study(bandit, {"a": agents.Thompson()}, 5000, 2, seed=3),
    )
    check_env(env, skip_render_check=True)
    results = study.run()
    for repetition, log in study.log(repetitions=2).groupby("repetition"):
        env.reset(seed=None if repetition else 3)
        steps = [env.step(bandit.arms.index(arm)) for arm in log["X"]]
        _, rewards, _, ended, infos = zip(*steps, strict=True)
        assert list(rewards) == (log["Y"] if bandit is RICH else 1 - log["Y"]).tolist()
        assert ended.index(True) == 4999
        for kind in ("regret", "realized_regret"):
            assert sum(info[kind] for info in infos) == approx(
                getattr(results, kind).loc[repetition, "a"]
            )


def test_a_vector_of_environments_differs_and_keeps_to_the_allowed_arms():
    world = SCM({"C": Bernoulli(0.5), "X": Bernoulli(0.5), "Y": lambda X, C: X ^ C})
    rule = {1: lambda C: C == 1}
    bandit = Bandit(world, treatment="X", outcome="Y", context=["C"], allowed=rule)
    vector = gymnasium.vector.SyncVectorEnv([lambda: bandit.environment(200)] * 3)
    vector.reset()
    steps = [vector.step(vector.action_space.sample()) for _ in range(64)]
    assert len({tuple(own) for own in np.transpose([step[1] for step in steps])}) == 3
    info, arms = steps[-1][-1], set()
    for _ in range(64):
        arms |= set(actions := vector.action_space.sample(info["action_mask"]))
        info = vector.step(actions)[-1]
    assert arms == {0, 1}
