"""The two promises: release 0.2's programs still run, and what they stored still opens.

`store.py`, run with that release, made the folder `0.2`. A program in its `manual` is edited only
by an upgrade step of the changelog.
"""

import json
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from manual import ROOT, programs_in, run_page
from released import programs, programs_0_2
from released.test_release_0_1 import same_bytecode

import scmsim
from scmsim import Recommender, ScmsimWarning
from scmsim.nets import EffectEstimator

STORED = Path(__file__).with_name("0.2")
ANSWERS = json.loads((STORED / "answers.json").read_text())
# test_docs.py runs the programs that today's manual still has.
TODAYS = {
    programs_in(page.read_text()) for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
}
TODAYS |= {f"```python\n{script.read_text()}```\n" for script in ROOT.glob("examples/*.py")}
CHANGED = [page for page in sorted(STORED.glob("manual/*.md")) if page.read_text() not in TODAYS]


@pytest.mark.parametrize("page", CHANGED, ids=lambda page: page.stem)
def test_the_programs_of_its_manual_run(page, command):
    assert run_page(page, command) > 0


@pytest.mark.parametrize("name", ["looks", "estimators"])
def test_a_finished_folder_opens_whole(name):
    summary = scmsim.load(STORED / name).summary()
    np.testing.assert_equal(summary.to_numpy()[:, : len(ANSWERS[name][0])], ANSWERS[name])


@same_bytecode
def test_a_finished_study_of_estimators_takes_more_repetitions(tmp_path):
    folder, make = shutil.copytree(STORED / "estimators", tmp_path / "a"), programs_0_2.estimators
    np.testing.assert_equal(make().run(out=folder).summary().to_numpy(), ANSWERS["estimators"])
    make(20).run(out=folder)
    assert scmsim.load(folder).summary().equals(make(20).run().summary())


@same_bytecode
@pytest.mark.parametrize(
    ("name", "more", "kept", "changed"),
    [("looks", [20], 6, "forgets"), ("unfinished", [], 64, "ts")],
)
def test_a_study_keeps_its_repetitions_and_gets_the_rest_from_todays_samplers(
    name, more, kept, changed, tmp_path
):
    folder, study = shutil.copytree(STORED / name, tmp_path / name), getattr(programs_0_2, name)
    with warnings.catch_warnings(action="ignore", category=ScmsimWarning):  # Of the unfinished one.
        stored = scmsim.load(folder).regret
    with pytest.warns(ScmsimWarning, match=f"first {kept} repetitions were stored by an earlier"):
        resumed = study(*more).run(out=folder).regret
    fresh = study(*more).run().regret
    assert resumed[:kept].equals(stored)
    assert resumed[kept:].equals(fresh[kept:])
    assert resumed.drop(columns=changed).equals(fresh.drop(columns=changed))
    assert scmsim.load(folder).regret.equals(resumed)


def test_a_recommender_goes_on_as_it_would_have(tmp_path):
    loaded = Recommender.load(shutil.copy(STORED / "recommender.json", tmp_path))
    assert loaded.pending == ["p1", "p2", "p5", "p6"]
    assert loaded.patients["propensity"].tolist() == ANSWERS["propensities"]
    np.testing.assert_allclose(programs.next_advice(loaded), ANSWERS["advice"], 1e-12)
    assert pickle.loads((STORED / "recommender.pickle").read_bytes()).pending == [1, 2, 5]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_estimator_opens_from_its_file_and_from_a_pickle():
    pickled = pickle.loads((STORED / "estimator.pickle").read_bytes())
    for estimator in (EffectEstimator.load(STORED / "estimator.npz"), pickled):
        effects = estimator.effect(programs.trial()[0][:20])
        np.testing.assert_allclose(effects, ANSWERS["effects"], atol=1e-12)
