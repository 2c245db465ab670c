"""Actors are shown nothing of the arm, and those who saw it are refused."""

import os
import stat

import numpy as np
import pandas as pd
import pytest
from checks import assert_rate

from scmsim import ScmsimError
from scmsim.data.trial import Outcomes, Trial
from scmsim.trial import analyze, charts
from scmsim.trial.analysis.joining import refuse_unblinded
from scmsim.trial.blinding import _telling_pattern

ROLES = {"treatment": "rx", "outcome": "y"}
ROW = np.arange(240)
COINS = np.random.default_rng(0).integers(2, size=240)
TELLING = {
    "halves": (ROW, ROW // 120),
    "halves of twenty": (ROW[:20], ROW[:20] // 10),
    "parity": (2 * ROW + COINS, COINS),
    "thirds": (ROW, ROW % 3),
    "sevens": (7 * ROW + COINS, COINS),
    "fixed blocks": (ROW, ROW // 5 % 2),
    "random blocks": (ROW, COINS[ROW // 4]),
    "a repeated list": (ROW, COINS[ROW % 17]),
    "prefix": ([f"{'DP'[c]}{i}" for i, c in enumerate(COINS)], COINS),
    "suffix": ([f"{i}-{'ab'[c]}" for i, c in enumerate(COINS)], COINS),
    "a digit within": ([f"{i}-{c}-{i * 7 % 100}" for i, c in enumerate(COINS)], COINS),
    "zeros": ([f"{i:0{4 + c}}" for i, c in enumerate(COINS)], COINS),
}


def table_of(identifiers, arm):
    rng = np.random.default_rng(1)
    good, intent, age = rng.integers([[2], [2], [60]], size=(3, len(arm)))
    return pd.DataFrame({"id": identifiers, "rx": arm, "y": good, "dr": intent, "age": age})


@pytest.mark.parametrize("kind", TELLING)
def test_telling_identifiers_are_refused_and_the_remedy_works(kind, tmp_path):
    table = table_of(*TELLING[kind]).sample(frac=1, random_state=0)
    settings = {**ROLES, "show": ["age"], "actors": ["new"], "out": tmp_path}
    with pytest.raises(ScmsimError, match=r"give the arm away.*patient='code'"):
        charts(table, patient="id", **settings)
    table["code"] = np.random.default_rng(2).permutation(len(table))
    (path,) = charts(table, patient="code", **settings)
    chart = pd.read_csv(path)
    assert list(chart) == ["code", "age", "new"]
    assert chart["age"].tolist() == table.set_index("code")["age"][chart["code"]].tolist()


def test_a_questionnaire_refuses_them_too():
    found = analyze(table_of(*TELLING["parity"]), **ROLES, intents=["dr"], patient="id")
    with pytest.raises(ScmsimError, match="parity of 'id'"):
        found.questionnaire(show=["age"])


def test_identifiers_sorted_by_outcome_are_refused(tmp_path):
    table = table_of(ROW, COINS).sort_values("y").assign(id=ROW)
    with pytest.raises(ScmsimError, match="give the outcome away"):
        charts(table, **ROLES, patient="id", show=["age"], actors=["new"], out=tmp_path)


def identifiers_refused(rng):
    n, arms = 12 * rng.integers(2, 60), rng.integers(2, 4)
    in_blocks = rng.permuted(np.tile(np.arange(6) % arms, (n // 6, 1)), axis=1).ravel()
    arm = [rng.integers(arms, size=n), (rng.random(n) < 0.1) * 1, in_blocks][rng.integers(3)]
    style = rng.choice(["{}", "P-{:04}"])
    return _telling_pattern(pd.Series(map(style.format, range(n))), arm) is not None


@pytest.mark.parametrize("trials", [40, pytest.param(3000, marks=pytest.mark.long)])
def test_numbers_in_order_of_enrolment_pass(trials):
    rng = np.random.default_rng(0)
    assert_rate([identifiers_refused(rng) for _ in range(trials)], at_most=0.002)


def test_the_rows_order_owes_nothing_to_the_tables(tmp_path):
    def order(table, out, **seed):
        settings = {"patient": "id", "show": ["age"], "actors": ["new"], "out": tmp_path / out}
        return pd.read_csv(*charts(table, **ROLES, **settings, **seed))["id"].tolist()

    table = table_of(ROW, COINS)
    assert order(table, "a") != order(table, "b")
    assert order(table, "c", seed=0) == order(table.sort_values("rx"), "d", seed=0)
    found = analyze(table.sort_values("rx"), **ROLES, intents=["dr"], patient="id")
    assert found.questionnaire(show=["age"])["id"].is_monotonic_increasing


@pytest.mark.skipif(os.name != "posix", reason="modes")
@pytest.mark.parametrize("excel", [False, True])
def test_files_are_for_their_owner_alone(tmp_path, excel):
    table, roles = table_of(ROW, COINS), {**ROLES, "patient": "id"}
    (chart,) = charts(table, **roles, show=["age"], actors=["new"], out=tmp_path, excel=excel)
    analyze(table, **roles, intents=["dr"]).questionnaire(chart.with_stem("form"), show=["age"])
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600] * 2


@pytest.mark.parametrize(
    "peeking",
    [
        lambda arm, y, own, chance: np.where(y == 1, arm, own),
        lambda arm, y, own, chance: np.where(y == 0, 1 - arm, own),
        lambda arm, y, own, chance: np.where(y == 1, arm, 1 - arm),
        lambda arm, y, own, chance: np.where((y == 1) ^ (chance < 0.02), arm, 1 - arm),
        lambda arm, y, own, chance: y,
        lambda arm, y, own, chance: np.where(chance < 0.05, arm, own),
        lambda arm, y, own, chance: np.where((arm == 1) & (chance < 0.3), np.nan, own),
    ],
)
def test_an_actor_who_saw_the_arm_or_the_outcome_is_refused(peeking):
    rng = np.random.default_rng(0)
    arm, y, own = rng.integers(2, size=(3, 2000))
    table = pd.DataFrame({"rx": arm, "y": y, "blind": own})
    table["saw"] = peeking(arm, y, own, rng.random(2000))
    with pytest.raises(ScmsimError, match=r"'saw'.*intents="):
        analyze(table, **ROLES, intents=["blind", "saw"])
    analyze(table.drop(columns="saw"), **ROLES, intents=["blind"])


def test_intents_may_follow_a_site_whose_allocation_differs():
    rng = np.random.default_rng(0)
    north = rng.random(2000) < 0.5
    arm, intent = (rng.random((2, 2000)) < np.where(north, 0.8, 0.2)).astype(int)
    table = pd.DataFrame({"north": north, "rx": arm, "dr": intent, "y": rng.integers(2, size=2000)})
    analyze(table, **ROLES, intents=["dr"], strata=["north"])


def actors_refused(rng):
    """Agreement with the arm raises the rate from 0.2 to 0.8."""
    n, arms, actors = rng.choice([30, 200, 2000]), rng.integers(2, 5), rng.choice([1, 3, 12, 30])
    arm = rng.choice(arms, n, p=rng.dirichlet([5] * arms))
    best = rng.choice(arms, n, p=rng.dirichlet([2] * arms))
    slips = rng.random((n, actors)) < 0.1
    intents = np.where(slips, rng.integers(-1, arms, size=(n, actors)), best[:, None])
    outcomes = Outcomes(1.0 * (rng.random(n) < np.where(arm == best, 0.8, 0.2)), True, 1, "")
    names = tuple(map(str, range(actors)))
    try:
        refuse_unblinded(Trial(list(range(arms)), arm, outcomes, actors=names, intents=intents))
    except ScmsimError:
        return True
    return False


@pytest.mark.parametrize("trials", [150, pytest.param(5000, marks=pytest.mark.long)])
def test_sound_trials_pass(trials):
    rng = np.random.default_rng(0)
    assert_rate([actors_refused(rng) for _ in range(trials)], at_most=0.001)
