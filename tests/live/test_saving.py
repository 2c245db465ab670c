"""No save loses a patient, or anything else that a file holds."""

import copy
import json
import os
import pickle
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from scmsim import Recommender, ScmsimError
from scmsim.agents import Thompson

WARD = """
import sys
from scmsim import Recommender, ScmsimError

for number in range(15):
    while True:
        clinic = Recommender.load(sys.argv[1])
        clinic.recommend()
        try:
            clinic.save(sys.argv[1])
            break
        except ScmsimError:
            pass
"""


def new(**settings):
    return Recommender(Thompson(), arms=["a", "b"], **settings)


@pytest.fixture
def path(tmp_path):
    clinic = new()
    clinic.record(clinic.recommend(patient="first").patient, 1)
    clinic.save(tmp_path / "clinic.json")
    return tmp_path / "clinic.json"


@pytest.mark.parametrize("names", [("x", "y"), (None, None)])
@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))]
)
def test_the_second_of_two_is_refused_and_can_save_elsewhere(path, twin, names):
    one = Recommender.load(path)
    other = twin(one)
    one.recommend(patient=names[0]), other.recommend(patient=names[1])
    one.save(path)
    with pytest.raises(ScmsimError, match="new name"):
        other.save(path)
    other.save(elsewhere := path.with_name("other.json"))
    assert Recommender.load(path).patients.equals(one.patients)
    assert Recommender.load(elsewhere).patients.equals(other.patients)


def test_one_that_holds_it_all_may_save(path):
    one = Recommender.load(path)
    one.recommend()
    other = copy.copy(one)
    one.save(path)
    other.recommend()
    other.save(path)
    assert Recommender.load(path).pending == [2, 3]


def test_a_correction_is_saved_and_not_undone(path):
    one, stale = Recommender.load(path), Recommender.load(path)
    one.record("first", 0, replace=True)
    one.save(path)
    with pytest.raises(ScmsimError, match="lacks"):
        stale.save(path)
    assert Recommender.load(path).patients["outcome"].tolist() == [0]


def test_a_set_up_script_runs_again_only_until_there_are_patients(path):
    for _ in range(2):
        new().save(path.with_name("empty.json"))
    with pytest.raises(ScmsimError, match=r"Recommender\.load"):
        new().save(path)


@pytest.mark.parametrize("content", [b"id,age\n", b"[]", b'{"events": []}', b"\xff\xfe\xfd"])
def test_another_file_is_kept(path, content):
    path.write_bytes(content)
    with pytest.raises(ScmsimError, match="not a whole recommender"):
        new().save(path)
    assert path.read_bytes() == content


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_links_and_modes(path):
    (link := path.with_name("link.json")).symlink_to(path)
    clinic = Recommender.load(link)
    clinic.recommend(patient="next")
    clinic.save(link)
    assert link.is_symlink()
    assert Recommender.load(path).pending == ["next"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.with_name("hard.json").hardlink_to(path)
    with pytest.raises(ScmsimError, match="hard link"):
        clinic.save(path)


def test_processes_that_race_keep_every_patient(path):
    wards = [subprocess.Popen([sys.executable, "-c", WARD, str(path)]) for _ in range(2)]
    assert [ward.wait() for ward in wards] == [0, 0]
    assert len(Recommender.load(path).pending) == 30


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_an_old_file_is_saved_over_in_the_new_version(tmp_path, release):
    stored = Path(__file__).parents[1] / "released" / release / "recommender.json"
    clinic = Recommender.load(path := Path(shutil.copy(stored, tmp_path)))
    clinic.recommend(context={"age": 40})
    clinic.save(path)
    assert json.loads(path.read_text())["version"] == 3
    assert Recommender.load(path).patients.equals(clinic.patients)


def test_the_seed_is_fresh_and_stored(path):
    def allocation(clinic):
        return [clinic.recommend().arm for _ in range(60)]

    assert allocation(new()) != allocation(new())
    assert allocation(new(seed=1)) == allocation(new(seed=1))
    (clinic := new()).save(path := path.with_name("fresh.json"))
    assert allocation(Recommender.load(path)) == allocation(clinic)
