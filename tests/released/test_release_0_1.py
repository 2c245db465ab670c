"""What release 0.1 stored, in the folder `0.1`, still opens and goes on."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from released import programs

import scmsim
from scmsim import Recommender, ScmsimError, ScmsimWarning
from scmsim.agents import HIRDC, KLUCB
from scmsim.nets import EffectEstimator
from scmsim.study.running.game import RegretGame

STORED = Path(__file__).with_name("0.1")
same_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="resuming needs the Python that stored the folder, 3.11"
)


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copytree(STORED / name, tmp_path / name)


@pytest.fixture
def played(monkeypatch):
    """The repetitions that get played."""
    seen, play = [], RegretGame.all_played

    def counted(game, seed, groups, *rest):
        seen.extend(repetition for group in groups for repetition in group)
        return play(game, seed, groups, *rest)

    monkeypatch.setattr(RegretGame, "all_played", counted)
    return seen


@same_bytecode
@pytest.mark.parametrize(("name", "cells"), [("finished", 1), ("sweep", 2)])
def test_a_finished_folder_opens_and_runs_again(name, cells, copy_of, played):
    folder = copy_of(name)
    before, loaded = contents(folder), scmsim.load(folder)
    again = getattr(programs, name)().run(out=folder)
    assert played == [*range(5)] * cells  # They confirm that nothing has changed.
    manifest = {folder / "manifest.json": None}  # It is rewritten in the current format.
    assert contents(folder) | manifest == before | manifest
    assert loaded.summary().attrs == {"yardstick": "state"}
    for results in (again, scmsim.load(folder), getattr(programs, name)().run()):
        assert results.summary().equals(loaded.summary())
        assert results.curves.equals(loaded.curves)


@same_bytecode
def test_an_unfinished_study_resumes_to_the_unbroken_result(copy_of, played):
    folder = copy_of("unfinished")
    with pytest.warns(ScmsimWarning, match="lacks results"):
        assert len(scmsim.load(folder).regret) == 64
    resumed = programs.unfinished().run(out=folder)
    assert sorted(played) == [*range(4), *range(64, 70)]  # One group is played again.
    assert resumed.regret[-6:].to_numpy().tolist() == stored("answers")["unfinished"]
    unbroken = programs.unfinished().run()
    for results in (resumed, scmsim.load(folder)):
        assert results.regret.equals(unbroken.regret)
        assert results.curves.equals(unbroken.curves)


@same_bytecode
def test_a_study_of_three_arms_keeps_its_repetitions_and_goes_on_with_the_new_sampler(copy_of):
    folder = copy_of("three_arms")
    kept, fresh = scmsim.load(folder).regret, programs.three_arms(12).run().regret
    assert kept["kl"].equals(fresh["kl"][:5])
    assert (kept["ts"] != fresh["ts"][:5]).all()
    finished = programs.three_arms().run(out=folder)
    assert (finished.regret.equals(kept), finished.notes) == (True, [])
    for repetitions in (8, 12):
        with pytest.warns(ScmsimWarning, match="first 5 repetitions were stored by an earlier"):
            resumed = programs.three_arms(repetitions).run(out=folder)
        for results in (resumed, scmsim.load(folder)):
            assert results.regret[:5].equals(kept)
            assert results.regret[5:].equals(fresh[5:repetitions])
            assert "another stream of choices" in results.notes[0]
    with pytest.raises(ScmsimError, match="cannot give only the first 3"):
        programs.three_arms(3).run(out=folder)


@same_bytecode
@pytest.mark.parametrize(
    ("name", "change", "part"),
    [
        ("unfinished", {"exploring": 0.11}, "the agent 'mine'"),
        ("unfinished", {"gap": 0.21}, "the variable 'Y'"),
        ("derived", {"arm": 0}, "the agent 'hopeful'"),
    ],
)
def test_a_change_to_the_users_code_is_refused(name, change, part, copy_of):
    folder = copy_of(name)
    before = contents(folder)
    with pytest.raises(ScmsimError, match=f"another study: {part} differs"):
        getattr(programs, name)(**change).run(out=folder)
    assert contents(folder) == before


@same_bytecode
def test_a_subclass_of_a_built_in_agent_outlives_a_change_to_its_state(
    copy_of, played, monkeypatch
):
    folder, state = copy_of("derived"), scmsim.agents.Thompson.state
    monkeypatch.setattr(scmsim.agents.Thompson, "state", lambda *a: state(*a) | {"added": 0})
    loaded = scmsim.load(folder)
    for _ in range(2):
        played.clear()
        assert programs.derived().run(out=folder).regret.equals(loaded.regret)
        assert played == list(range(5))
    assert scmsim.load(folder).curves.equals(loaded.curves)


@same_bytecode
def test_every_declaration_agent_and_scenario_keeps_its_fingerprint():
    assert programs.fingerprints() == stored("fingerprints")


def test_a_built_in_agent_counts_by_its_settings_alone():
    def fingerprint(c=0, **private):
        agent = HIRDC(explore=KLUCB(c))
        for part in (agent, agent.explore):
            vars(part).update(private)
        study = scmsim.Study(programs.ward(), {"a": agent})
        return study._job({}, fingerprinted=True).record.fingerprint

    assert fingerprint(_added=1) == fingerprint() != fingerprint(c=1)


def test_a_recommender_goes_on_as_it_would_have(monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda _: 0)  # The seed that it was stored with.
    loaded = Recommender.load(STORED / "recommender.json")
    assert loaded.pending == [1, 2, 5]
    # Format 1 has no propensities, and a corrected record rules out working them out again.
    assert loaded.patients.equals(programs.clinic().patients.assign(propensity=np.nan))
    np.testing.assert_allclose(programs.next_advice(loaded), stored("answers")["advice"], 1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_estimator_opens_from_its_file_and_from_a_pickle():
    pickled = pickle.loads((STORED / "estimator.pickle").read_bytes())
    for estimator in (EffectEstimator.load(STORED / "estimator.npz"), pickled):
        effects = estimator.effect(programs.trial()[0][:20])
        np.testing.assert_allclose(effects, stored("answers")["effects"], atol=1e-12)
