import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS
from pytest import approx
from scipy import stats
from scmsim.scenarios.confounded_physicians import RECOVERY
from transfer_worlds import physicians

from scmsim import Agent, Recommender, ScmsimError, Study, draw
from scmsim.agents import RDC, LinearThompson, Oracle, Thompson, Transfer
from scmsim.trial import HIRCT, analyze

DRUGS, FATES = np.array(["aspirin", "warfarin"]), np.array(["relapsed", "recovered"])
OLD, NEW = ["P1_1", "P1_2", "P1_3", "P2_1", "P2_2", "P2_3"], ["P2_4", "P1_4", "P2_5", "P1_5"]


@pytest.fixture(scope="module")
def trial():
    table = HIRCT(physicians(), 20_000).sample(seed=0)
    table = table.assign(**{name: DRUGS[table[name]] for name in ["X", *OLD, *NEW]})
    table = table.assign(Y=FATES[table["Y"]], id=table.index)
    roles = {"treatment": "X", "outcome": "Y", "good": "recovered", "patient": "id"}
    found = analyze(table.drop(columns=NEW), intents=OLD, **roles)
    asked = found.questionnaire(show=["P1"])["id"]
    return found, table.loc[asked, ["id", *NEW]]


def practise(clinic, patients):
    """Some actors are absent, outcomes come late and out of order, and some advice is ignored."""
    units = physicians().world.sample(1000, seed=1, include_latent=True)
    for patient in patients:
        unit, generator = units.iloc[patient], np.random.default_rng(patient)
        intents = {actor: DRUGS[unit[actor]] for actor in NEW if generator.random() < 0.8}
        clinic.recommend(intents, patient=patient)
        if len(clinic.pending) > 10:
            earlier = generator.choice(clinic.pending)
            arm = "aspirin" if patient % 50 == 0 else None
            clinic.record(earlier, FATES[int(generator.random() < 0.7)], arm=arm)


def test_saving_loading_and_looking_change_nothing(trial, tmp_path):
    whole, halves = (Recommender.from_trial(Transfer(), *trial, seed=0) for _ in range(2))
    practise(whole, range(300))
    practise(halves, range(150))
    assert halves.estimates({"P1_4": "warfarin"}).notna().all().all()
    assert halves.beliefs()["matches"] == {"P2_4": 2, "P2_5": 2, "P1_4": 1, "P1_5": 1}
    halves.save(tmp_path / "clinic.json")
    halves = Recommender.load(tmp_path / "clinic.json")
    practise(halves, range(150, 300))
    assert halves.patients.equals(whole.patients)
    assert halves.beliefs()["posteriors"].equals(whole.beliefs()["posteriors"])
    assert whole.patients["advised"].nunique() == 2


def test_it_starts_from_the_trials_rates(trial):
    clinic = Recommender.from_trial(Transfer(insurance=0), *trial)
    error = SIGMAS * np.sqrt(0.25 / 2500)
    for intents, truth in (
        ({"P1_4": "aspirin", "P2_4": "ASPIRIN "}, RECOVERY[:, 0, 0]),
        ({"P1_4": None, "P2_5": "warfarin"}, RECOVERY[:, 1].mean(axis=1)),
    ):
        found = clinic.estimates(intents)
        assert found["trial_mean"].to_numpy() == approx(truth, abs=error)
        # The prior chance that the trial does not apply is a tenth.
        assert found["mean"].to_numpy() == approx(0.9 * truth + 0.05, abs=error)
        assert ((found["low"] < truth) & (truth < found["high"])).all()
    own = Recommender.from_trial(Transfer(), *trial, actors=["P1_1", "P2_4"])
    assert own.beliefs()["matches"] == {"P1_1": 1, "P2_4": 2}


def test_it_plays_as_a_study_does():
    bandit = physicians()
    trials = Study(bandit, {"RDC": RDC("P2_1")}, 300, seed=5).trace(0).trials
    clinic = Recommender(RDC("P2_1"), arms=[0, 1], actors=bandit.intents, seed=5)
    for _, unit in trials.iterrows():
        advice = clinic.recommend(unit[list(bandit.intents)])
        assert advice.arm == unit["X"]
        clinic.record(advice.patient, unit["Y"])
    own = trials.query("P2_1 == 1 and X == 0")["Y"]
    law = stats.beta(1 + own.sum(), 1 + (1 - own).sum())
    expected = [len(own), law.mean(), *law.interval(0.95)]
    assert clinic.estimates({"P2_1": 1}).loc[0].tolist() == approx(expected)


def test_amounts_contexts_and_corrections(tmp_path):
    context = {"sex": ["f", "m"], "age": range(18, 91)}
    clinic = Recommender(LinearThompson(), arms=["a", "b"], good="lower", context=context, seed=0)
    generator = np.random.default_rng(0)
    for age in generator.integers(18, 91, 200):
        advice = clinic.recommend(context={"sex": "F", "age": age})
        days = generator.normal(age / 5 if advice.arm == "a" else 10)
        clinic.record(advice.patient, days)
    clinic.record(3, 7.5, replace=True)
    clinic.recommend(context={"sex": None, "age": None})
    clinic.save(tmp_path / "clinic.json")
    clinic = Recommender.load(tmp_path / "clinic.json")
    rows = clinic.patients.query("given == 'a'")
    assert clinic.patients.loc[3, "outcome"] == 7.5
    assert rows["age"].mean() < 45
    fit = stats.linregress(rows["age"] - 30, rows["outcome"])
    reach = stats.t(len(rows) - 2).ppf(0.975) * fit.intercept_stderr
    expected = [len(rows), fit.intercept, fit.intercept - reach, fit.intercept + reach]
    assert clinic.estimates(context={"sex": "f", "age": 30}).loc["a"].tolist() == approx(expected)


class Remembering(Agent):
    """Its memo is an array, and its look at the state tries to write."""

    def state(self, problem):
        return {"total": np.zeros(1)}

    @staticmethod
    def choose(state, seen, rng):
        return draw.integer(rng, 2), np.full(2, draw.uniform(rng))

    @staticmethod
    def learn(state, seen, arm, memo, outcome):
        state.total[0] += memo.sum() * outcome

    def beliefs(self, state, problem):
        with pytest.raises(ValueError, match="read-only"):
            state.total[0] = 0
        return {"total": state.total[0]}


def test_a_users_agent(tmp_path):
    clinic = Recommender(Remembering(), arms=["a", "b"], horizon=2)
    first, _ = clinic.recommend(), clinic.recommend()
    assert first.estimates.isna().all().all()
    with pytest.raises(ScmsimError, match="larger horizon"):
        clinic.recommend()
    clinic.save(path := tmp_path / "clinic.json")
    with pytest.raises(ScmsimError, match=r"agent=Remembering\(\)"):
        Recommender.load(path)
    loaded = Recommender.load(path, Remembering(), horizon=3)
    for each in (clinic, loaded):
        each.record(first.patient, "yes")
    assert loaded.beliefs() == clinic.beliefs() != {"total": 0}
    assert loaded.recommend().patient == 3


def test_version_1_opens():
    clinic = Recommender.load(Path(__file__).with_name("version_1.json"))
    assert (clinic.arms, clinic.pending) == (("placebo", "drug"), ["b"])
    assert clinic.patients.loc["a", ["given", "outcome"]].tolist() == ["drug", "well"]
    assert clinic.beliefs()["matches"] == {"new": 1}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-20], "damaged"),
        (lambda text: "[]", "not a saved recommender"),
        (lambda text: json.dumps(json.loads(text) | {"version": 4}), "Upgrade"),
        (lambda text: text.replace('"Transfer"', '"os"'), "Unknown built-in agent"),
        (lambda text: text.replace('"asked": [0', '"asked": [900'), "damaged"),
    ],
)
def test_spoilt_files(tmp_path, spoil, message):
    (path := tmp_path / "x.json").write_text(
        spoil(Path(__file__).with_name("version_1.json").read_text())
    )
    with pytest.raises(ScmsimError, match=message):
        Recommender.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    clinic = Recommender(RDC(), arms=[0, 1], actors=["a"])
    clinic.save(path := tmp_path / "clinic.json")
    clinic.recommend()
    monkeypatch.setattr("os.fsync", lambda _: Path(tmp_path, "absent").stat())
    with pytest.raises(ScmsimError, match="cannot be written"):
        clinic.save(path)
    assert Recommender.load(path).patients.empty
    assert [each for each in tmp_path.iterdir() if each.suffix != ".lock"] == [path]


def test_a_mistake_changes_nothing():
    def make():
        clinic = Recommender(
            RDC(), arms=["a", "b"], actors=["dr"], context={"male": [0, 1]}, seed=0
        )
        for patient in ("x", "y"):
            clinic.recommend({"dr": "a"}, {"male": True}, patient=patient)
        clinic.record("x", 0)
        return clinic

    clinic, untouched, man = make(), make(), {"male": 1}
    for mistake, message in (
        (lambda: clinic.recommend({"Dr": "a"}, man), "Did you mean 'dr'"),
        (lambda: clinic.recommend({"dr": "c"}, man), "intent of 'dr'"),
        (lambda: clinic.recommend(["a"], man), "dictionary"),
        (lambda: clinic.recommend({}), "lacks 'male'"),
        (lambda: clinic.recommend({}, {"male": 2}), "is coded"),
        (lambda: clinic.recommend({}, man, patient="X"), "already"),
        (lambda: clinic.record("x", 1), "replace=True"),
        (lambda: clinic.record("x", 7, replace=True), "no outcome"),
        (lambda: clinic.record("y", float("nan")), "no outcome"),
        (lambda: clinic.record("y", 1, arm="c"), "no arm"),
        (lambda: clinic.record("z", 1), "no advice"),
        (lambda: Recommender(Oracle(), arms=[0, 1]), "simulated world"),
        (lambda: Recommender(Thompson(), arms=[0, 1], good="cured"), "outcomes="),
        (lambda: Recommender(Thompson(), arms=["A", "a"]), "more than case"),
    ):
        with pytest.raises(ScmsimError, match=message):
            mistake()
    for each in (clinic, untouched):
        for _ in range(30):
            each.recommend({}, man)
    pd.testing.assert_frame_equal(clinic.patients, untouched.patients)


def test_an_agent_gets_contiguous_rows_of_real_patients():
    class Reshaping(Agent):
        @staticmethod
        def choose(state, seen, rng):
            return int(seen.features.reshape(1, -1)[0, 1] > seen.intents.reshape(-1).sum()), None

    context = {"a": range(10), "b": range(10)}
    clinic = Recommender(Reshaping(), arms=[0, 1], actors=["p", "q"], context=context)
    arms = [clinic.recommend({"p": 1, "q": 1}, {"a": 9, "b": b}).arm for b in (2, 3)]
    assert arms == [0, 1]


def test_a_copy_goes_on_alike_and_apart(trial):
    clinic = Recommender.from_trial(Transfer(), *trial, seed=0)
    practise(clinic, range(100))
    copies = [copy.deepcopy(clinic), pickle.loads(pickle.dumps(clinic))]
    practise(clinic, range(100, 200))
    for each in copies:
        assert len(each.patients) == 100
        practise(each, range(100, 200))
        assert each.patients.equals(clinic.patients)


@pytest.mark.parametrize("huge", [1e200, -1e200, 10**400])
def test_a_huge_outcome_is_refused_with_nothing_lost(huge):
    clinic = Recommender(Thompson(), arms=["a", "b"], good="higher")
    advice = clinic.recommend()
    with pytest.raises(ScmsimError, match="must lie between"):
        clinic.record(advice.patient, huge)
    assert clinic.pending == [advice.patient]
    clinic.record(advice.patient, 2.5)
    assert clinic.estimates().loc[advice.arm, "mean"] == 2.5
