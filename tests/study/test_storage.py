"""Whatever befalls a run, finishing it gives the unbroken run's results."""

import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scmsim
from scmsim import (
    SCM,
    Agent,
    Bandit,
    Bernoulli,
    ScmsimError,
    ScmsimWarning,
    Study,
    Sweep,
    uncompiled,
)
from scmsim.agents import HIRDC, Random, Thompson
from scmsim.study.running import job
from scmsim.study.storage import part_files
from scmsim.trial import HIRCT

PART = 4096  # The repetitions of a part, at a short horizon.


def make_study(gap=0.2, repetitions=2 * PART + 300, horizon=20, agents=None, **settings):
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.4 + gap * X)})
    bandit = Bandit(world, treatment="X", outcome="Y")
    agents = agents or {"ts": Thompson(), "random": Random()}
    return Study(bandit, agents, horizon, repetitions, **settings)


def assert_identical(first, second):
    for name in ("regret", "realized_regret", "curves"):
        assert getattr(first, name).equals(getattr(second, name))
    assert first.summary().equals(second.summary())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module")
def unbroken():
    return make_study().run(1)


@pytest.fixture
def played(monkeypatch):
    """The repetitions that get played."""
    seen, take = [], job.Job.take
    monkeypatch.setattr(job.Job, "take", lambda self, g, p: (seen.extend(g), take(self, g, p)))
    return seen


def test_pandas_reads_what_load_reads(tmp_path, unbroken):
    assert_identical(make_study().run(2, out=tmp_path), unbroken)
    assert_identical(scmsim.load(tmp_path), unbroken)
    finals = pd.read_parquet(tmp_path / "regret").query("agent == 'ts'")
    assert finals["regret"].tolist() == unbroken.regret["ts"].tolist()
    curves = pd.read_parquet(tmp_path / "curves").query("agent == 'ts' and trial == 20")
    mean = np.average(curves["regret"], weights=curves["repetitions"])
    assert mean == pytest.approx(finals["regret"].mean())
    assert unbroken.curves["stderr"][19] == pytest.approx(finals["regret"].sem())


def test_version_1_opens():
    results = scmsim.load(Path(__file__).with_name("version_1"))
    assert results.summary()["gap"].tolist() == [0.1, 0.1, 0.3, 0.3]
    wide, narrow = (results.cell(gap=gap).regret["random"] for gap in (0.3, 0.1))
    assert len(wide) == 5
    np.testing.assert_allclose(wide, 3 * narrow)


def test_adding_and_asking_for_fewer(tmp_path, unbroken, played):
    few = make_study(repetitions=PART + 70).run(out=tmp_path)
    played.clear()
    assert_identical(make_study().run(out=tmp_path), unbroken)
    assert min(played) == PART
    before = contents(tmp_path)
    assert_identical(make_study(repetitions=PART + 70).run(out=tmp_path), few)
    played.clear()
    assert_identical(make_study().run(out=tmp_path), unbroken)
    assert not played
    assert contents(tmp_path) == before


def test_adding_cells_and_precision(tmp_path):
    def small(gap):
        return make_study(gap, 50)

    Sweep(small, {"gap": [0.1, 0.2]}).run(out=tmp_path, stderr=0.02)
    resumed = Sweep(small, {"gap": [0.3, 0.2]}).run(out=tmp_path, stderr=0.02)
    assert resumed.regret.equals(Sweep(small, {"gap": [0.3, 0.2]}).run(stderr=0.02).regret)
    loaded = scmsim.load(tmp_path)
    assert loaded.summary()["gap"].unique().tolist() == [0.1, 0.2, 0.3]
    assert_identical(loaded.cell(gap=0.3), resumed.cell(gap=0.3))


@pytest.mark.parametrize("table", ["regret", "curves"])
@pytest.mark.parametrize("damage", ["emptied", "cut", "flipped", "swapped"])
def test_a_damaged_part(tmp_path, unbroken, played, table, damage):
    make_study().run(out=tmp_path)
    first, path, _ = sorted((tmp_path / table).iterdir())
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 255 * (damage == "flipped")
    cases = {"emptied": b"", "cut": data[:-9], "flipped": data, "swapped": first.read_bytes()}
    path.write_bytes(cases[damage])
    with pytest.warns(ScmsimWarning, match="lacks results"):
        assert scmsim.load(tmp_path).regret.equals(unbroken.regret[:PART])
    played.clear()
    with pytest.warns(ScmsimWarning, match="played again"):
        assert_identical(make_study().run(out=tmp_path), unbroken)
    assert played == list(range(PART, 2 * PART))


def test_a_full_disk(tmp_path, unbroken, monkeypatch, played):
    write, room = part_files.parquet.write_table, iter(range(3))

    def filling(table, path, **settings):
        if next(room, None) is None:
            path.write_bytes(b"PAR1")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(table, path, **settings)

    monkeypatch.setattr(part_files.parquet, "write_table", filling)
    with pytest.raises(ScmsimError, match="No space left"):
        make_study().run(out=tmp_path)
    monkeypatch.setattr(part_files.parquet, "write_table", write)
    played.clear()
    assert_identical(make_study().run(out=tmp_path), unbroken)
    assert min(played) == PART


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_process(tmp_path, command, played, how):
    Path("mine.py").write_text(Path(__file__).read_text() + "\nstudy = make_study\n")
    words = ["run", "mine.py", "--horizon", "10000", "--out", "o", "--repetitions"]
    # A test run in the background would hand down a deaf ear to Ctrl-C.
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = [sys.executable, "-c", f"{listening}; from scmsim.cli import main; main()"]
    with subprocess.Popen([*program, *words, "1000000"], stderr=subprocess.PIPE) as process:
        try:
            while not list(tmp_path.glob("o/regret/*1.parquet")):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.01)
            process.send_signal(signal.SIGSTOP)
            assert "Another run is writing" in command(*words, 10)[2]
        finally:
            process.send_signal(how)
            process.send_signal(signal.SIGCONT)
        assert b"Traceback" not in process.stderr.read()
    count = 416 * len(list(tmp_path.glob("o/regret/*.parquet"))) + 500
    resumed = make_study(repetitions=count, horizon=10_000).run(out="o")
    assert len(played) == 500
    assert_identical(resumed, make_study(repetitions=count, horizon=10_000).run())


def fixed(arm):
    class Fixed(Agent):
        @staticmethod
        def choose(state, seen, rng):
            return arm, None

    return Fixed()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gap": 0.21}, "the variable 'Y' differs"),
        ({"horizon": 21}, "horizon was 20 and is 21"),
        ({"seed": 1}, "seed was 0 and is 1"),
        ({"delay": 3}, "delay was 0"),
        ({"agents": {"a": fixed(1), "b": Thompson()}}, "study: the agent 'a' differs. "),
        ({"agents": {"a": fixed(0), "b": Random()}}, "study: the agent 'b' differs. "),
        ({"agents": {"a": fixed(0)}}, "the agent 'b' is gone"),
        ({"agents": {"b": Thompson(), "a": fixed(0)}}, "in the order 'a', 'b'"),
    ],
)
def test_a_change_is_named_and_never_mixed(tmp_path, change, message):
    def study(**change):
        return make_study(repetitions=5, **{"agents": {"a": fixed(0), "b": Thompson()}} | change)

    study().run(out=tmp_path)
    study().run(out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ScmsimError, match=message):
        study(**change).run(out=tmp_path)
    assert contents(tmp_path) == before


def test_changes_in_hidden_places():
    def identity(cell=0.5, method=0.5, tolerance=0.1, n=100, share=1, entry=0.5):
        class Rates:
            def of(self, arm):
                return method * arm

        big, rates, series = np.full(200_000, 0.5), Rates(), pd.Series([entry])
        big[-1] = cell
        chance = uncompiled(lambda X: big[-1] * rates.of(X) * series[0])
        world = SCM({"P": Bernoulli(0.5), "X": lambda P: P, "Y": Bernoulli(chance)})
        bandit = Bandit(world, treatment="X", outcome="Y", intents="P")
        prior = HIRCT(bandit, n, allocation={0: 1, 1: share}).calibration()
        study = Study(bandit, {"a": HIRDC(tolerance=tolerance, calibration=prior)})
        return json.dumps(study._job({}, fingerprinted=True).record.fingerprint)

    changes = {"cell": 0.4, "method": 0.4, "tolerance": 0.2, "n": 99, "share": 2, "entry": 0.4}
    assert identity() == identity()
    assert len({identity(), *(identity(**{k: v}) for k, v in changes.items())}) == 7


def test_other_library_versions(tmp_path, monkeypatch):
    make_study(repetitions=5).run(out=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["cells"][0]["versions"]["numpy"] = "1.0"
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert len(make_study(repetitions=6).run(out=tmp_path).regret) == 6
    monkeypatch.setattr("scmsim.play.arena.stream_keys", lambda *a: np.ones(len(a[2]), np.uint64))
    with pytest.raises(ScmsimError, match=r"numpy 1\.0"):
        make_study(repetitions=7).run(out=tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("thesis.tex", "mine", "other files"),
        ("manifest.json", '{"name": "my app"}', "not scmsim's"),
        ("manifest.json", '{"format": "scmsim study", "ver', "damaged"),
        ("manifest.json", '{"format": "scmsim study", "version": 99}', "later scmsim"),
    ],
)
def test_other_files_are_left_alone(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ScmsimError, match=message):
        make_study().run(out=tmp_path)
    with pytest.raises(ScmsimError, match=r"manifest\.json|later"):
        scmsim.load(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, text)]


def test_a_part_of_another_study_is_not_taken(tmp_path):
    results = [make_study(gap, 5).run(out=tmp_path / str(gap)) for gap in (0.1, 0.2)]
    for table in ("regret", "curves"):
        shutil.copytree(tmp_path / "0.2" / table, tmp_path / "0.1" / table, dirs_exist_ok=True)
    with pytest.warns(ScmsimWarning, match="played again"):
        assert_identical(make_study(0.1, 5).run(out=tmp_path / "0.1"), results[0])
