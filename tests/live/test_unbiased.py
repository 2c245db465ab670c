"""What a recommender learns from is not chosen by outcome, by site or by physicians."""

import json

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS
from pytest import approx

from scmsim import PythonAgent, Recommender, ScmsimError, ScmsimWarning
from scmsim.agents import RDC, Thompson, Transfer
from scmsim.trial import analyze

N, RATES = 2000, np.array([0.4, 0.6])
ROLES = {"treatment": "rx", "outcome": "y", "intents": ["dr"], "patient": "id"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    arm, intent = rng.integers(2, size=(2, N))
    good = (rng.random(N) < RATES[arm]).astype(int)
    return pd.DataFrame({"id": range(N), "rx": arm, "y": good, "dr": intent, "new": intent})


def assert_rates(estimates, truth):
    assert (estimates["n"] > 100).all()
    assert (abs(estimates["mean"] - truth) < SIGMAS * 0.5 / np.sqrt(estimates["n"])).all()


def answered(table, size):
    found = analyze(table, **ROLES)
    form = found.questionnaire(show=["new"], size=size)
    return found, form[["id"]].assign(newcomer=form["new"])


@pytest.mark.parametrize("size", [20, 300, 1000])
def test_a_questionnaire_biases_nothing(table, size):
    found, form = answered(table, size)
    assert_rates(Recommender.from_trial(Thompson(), found, form).estimates(), RATES)
    clinic = Recommender.from_trial(RDC("newcomer"), found, form, actors=["dr", "newcomer"])
    assert_rates(clinic.estimates(), RATES)
    assert clinic.estimates({"newcomer": 1})["n"].sum() == 0


@pytest.mark.parametrize("sees_trial", [False, True])
def test_a_python_agent_gets_the_whole_trial(table, sees_trial):
    outcomes = []

    class Listening(PythonAgent):
        def choose(self, seen):
            return 0

        def learn(self, seen, arm, outcome):
            outcomes.append(outcome)

    Listening.sees_trial = sees_trial
    Recommender.from_trial(Listening(), *answered(table, 20))
    assert outcomes == table["y"].tolist()


def test_an_agent_that_takes_over_from_transfer_is_not_biased(table, tmp_path):
    Recommender.from_trial(Transfer(), *answered(table, 300)).save(tmp_path / "clinic.json")
    with pytest.warns(ScmsimWarning, match="takes over"):
        assert_rates(Recommender.load(tmp_path / "clinic.json", Thompson()).estimates(), RATES)


def test_an_old_file_that_started_from_a_questionnaire_is_not_biased(table, tmp_path):
    Recommender.from_trial(Transfer(), *answered(table, 300)).save(path := tmp_path / "old.json")
    old = {"version": 2, "agent": {"name": "Thompson", "settings": {}}}
    path.write_text(json.dumps(json.loads(path.read_text()) | old))
    assert_rates(Recommender.load(path).estimates(), RATES)


def test_a_trial_of_clusters_is_refused(table):
    found = analyze(table.assign(ward=table["id"] // 20), **ROLES, cluster="ward")
    with pytest.raises(ScmsimError, match="Start without the trial"):
        Recommender.from_trial(Thompson(), found)


def test_answers_for_a_random_part_count_if_they_are_blind(table):
    found, part = analyze(table, **ROLES), table.sample(900, random_state=0)
    clinic = Recommender.from_trial(RDC(), found, part[["id"]].assign(newcomer=part["dr"]))
    assert_rates(clinic.estimates({"newcomer": 1}), RATES)
    with pytest.raises(ScmsimError, match=r"predict the assigned arm.*actors="):
        Recommender.from_trial(RDC(), found, part[["id"]].assign(newcomer=part["rx"]))


def test_allocation_that_differs_by_site_confounds_nothing(table):
    rng = np.random.default_rng(1)
    north = rng.random(N) < 0.5
    arm, good = rng.random((2, N)) < np.where(north, 0.8, 0.2)
    table = table.assign(rx=arm.astype(int), y=good.astype(int), north=north)
    clinic = Recommender.from_trial(Thompson(), analyze(table, **ROLES, strata=["north"]))
    assert_rates(clinic.estimates(), 0.5)


def test_overruled_advice_confounds_nothing():
    rng, clinic = np.random.default_rng(0), Recommender(Thompson(), arms=["a", "b"], seed=0)
    frail = rng.random(800) < 0.5
    for patient in range(len(frail)):
        clinic.recommend(patient=patient)
    for patient, is_frail in enumerate(frail):
        good = int(rng.random() < (0.2 if is_frail else 0.8))
        clinic.record(patient, good, arm="b" if is_frail else None)
    assert_rates(clinic.estimates(), 0.5)
    patients = clinic.patients
    assert (patients["given"][frail] == "b").all()
    assert clinic.estimates()["n"].tolist() == approx(patients.groupby("advised").size().tolist())
