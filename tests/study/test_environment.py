"""The gymnasium environment, against the compiled loop."""

import pytest
from gymnasium.utils.env_checker import check_env
from open_loop_bandits import RICH, two_arms
from pytest import approx

from scmsim import (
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
