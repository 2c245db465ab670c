import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean, assert_rate, assert_same_mean
from pytest import approx

from scmsim import SCM, Bandit, Bernoulli, Categorical, ScmsimError, Study, replay_log
from scmsim.agents import RDC, Follow, Oracle, Random, Thompson
from scmsim.trial import HIRCT

PAYS = np.array([[0.2, 0.7], [0.5, 0.5], [0.9, 0.1]])
ROLES = {"treatment": "X", "outcome": "Y", "intents": ["P"]}


@pytest.fixture(scope="module")
def bandit():
    equations = {"P": Bernoulli(0.3), "X": Categorical([1, 0, 0])}
    return Bandit(SCM(equations | {"Y": Bernoulli(lambda X, P: PAYS[X, P])}), **ROLES)


# Among so many trials, one or two seem to drift by chance.
@pytest.mark.filterwarnings("ignore:The arms' shares change")
@pytest.mark.parametrize("trials", [40, pytest.param(1500, marks=pytest.mark.long)])
def test_it_agrees_with_direct_simulation_under_unequal_allocation(bandit, trials):
    agents = {"rdc": RDC(), "random": Random(), "follow": Follow()}
    design = HIRCT(bandit, 1500, allocation={0: 1, 1: 4, 2: 2})
    found = pd.concat(
        replay_log(design.sample(seed), agents, horizon=100, repetitions=400, **ROLES).table
        for seed in range(trials)
    )
    direct = bandit.value() - Study(bandit, agents, 100, 40_000).run().regret / 100
    by_allocation = np.array([1, 4, 2]) / 7 @ PAYS @ [0.7, 0.3]
    for name, rows in found.groupby("agent"):
        truth = direct[name].mean()
        assert_same_mean(rows["mean"], direct[name])
        assert_same_mean(rows["gain"], direct[name] - by_allocation)
        assert_rate((rows["low"] > truth) | (rows["high"] < truth), at_most=0.05)


def test_a_fixed_arm_gets_the_textbook_interval(bandit):
    table = HIRCT(bandit, 3000).sample(0).assign(P=1)
    found = [
        replay_log(table, {"a": Follow()}, repetitions=400, seed=s, **ROLES) for s in range(30)
    ]
    rows, own = pd.concat(each.table for each in found), table.query("X == 1")["Y"]
    assert_mean(rows["mean"], own.mean())
    assert (rows["high"] - rows["low"]).mean() == approx(2 * 2.093 * own.sem(), rel=SIGMAS / 33)


def test_lower_amounts_contexts_and_threads():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {"arm": generator.choice(["a", "b"], 2000), "old": generator.random(2000) < 0.5}
    )
    table["days"] = generator.normal(10 + 4 * ((table["arm"] == "a") == table["old"]))
    agents = {"sees": Thompson(), "blind": Thompson(context=())}
    roles = {"treatment": "arm", "outcome": "days", "good": "lower", "context": "old"}
    one, two = (replay_log(table, agents, repetitions=200, threads=n, **roles) for n in (1, 2))
    assert one.table.equals(two.table)
    sees, blind = one.table.loc["sees"], one.table.loc["blind"]
    assert sees["low"] < sees["mean"] < sees["high"] < 10.4
    assert blind["low"] < 12 < blind["high"]
    assert sees["gain"] == approx(one.trial_mean - sees["mean"])


def test_public_trials(public_data):
    folder, agents = public_data / "trials", {"random": Random(), "ts": Thompson()}
    roles = {"treatment": "rx", "outcome": "outcome", "good": "0_no", "repetitions": 2000}
    indo = replay_log(folder / "indo_rct.csv", agents, **roles)
    assert indo.table.loc["random", "mean"] == approx(1 - (52 / 307 + 27 / 295) / 2, abs=0.002)
    assert indo.shares.loc["ts", "1_indomethacin"] > 0.7
    assert "0_no' is the good outcome" in repr(indo)
    roles = {"treatment": "arms", "outcome": "cens", "good": 0, "strata": []}
    with pytest.raises(ScmsimError, match="'treat' gives the arm away"):
        replay_log(folder / "actg175.csv", agents, context="treat", **roles)


def test_mistakes(bandit):
    table = HIRCT(bandit, 300).sample(0)
    for data, agents, more, message in (
        (table, {"a": Thompson()}, {"horizon": 300}, "horizon must be at most"),
        (table.head(40), {"a": Thompson()}, {}, "20 patients in each arm"),
        (table, {"a": Oracle()}, {}, "simulated world"),
        (table, Thompson(), {}, "named agents"),
    ):
        with pytest.raises(ScmsimError, match=message):
            replay_log(data, agents, **ROLES, **more)
