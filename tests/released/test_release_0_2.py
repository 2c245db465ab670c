"""The two promises: release 0.2's programs still run, and what they stored still opens.

`store.py`, run with that release, made the folder `0.2`. A program in its `manual` is edited only
by an upgrade step of the changelog.
"""

import json
import pickle
import shutil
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
    np.testing.assert_equal(scmsim.load(STORED / name).summary().to_numpy(), ANSWERS[name])


@same_bytecode
@pytest.mark.parametrize("name", ["looks", "estimators"])
def test_a_finished_folder_takes_more_repetitions(name, tmp_path):
    folder, make = shutil.copytree(STORED / name, tmp_path / name), getattr(programs_0_2, name)
    np.testing.assert_equal(make().run(out=folder).summary().to_numpy(), ANSWERS[name])
    make(20).run(out=folder)
    assert scmsim.load(folder).summary().equals(make(20).run().summary())


@same_bytecode
def test_an_unfinished_study_resumes_to_the_unbroken_result(tmp_path):
    folder = shutil.copytree(STORED / "unfinished", tmp_path / "unfinished")
    with pytest.warns(ScmsimWarning, match="lacks results"):
        assert len(scmsim.load(folder).regret) == 64
    resumed = programs_0_2.unfinished().run(out=folder)
    np.testing.assert_equal(resumed.summary().to_numpy(), ANSWERS["unfinished"])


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
