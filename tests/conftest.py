import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
os.environ.setdefault("SCMSIM_CACHE", str(ROOT / ".test_cache"))
# Each test worker has a core, and torch's threads would fight over them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "ci", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("deep", settings.get_profile("ci"), derandomize=False, max_examples=2000)
settings.load_profile("ci")


def pytest_collection_finish():
    """The collector would go through all that the imports made, again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _compiling_in_one_process(monkeypatch):
    monkeypatch.setattr("scmsim.compiler.side_by_side.MOST_PROCESSES", 1)


@pytest.fixture(autouse=True)
def _compiling_however_small(monkeypatch):
    """Else which tests reach the compiled loops would depend on their order."""
    monkeypatch.setattr("scmsim.compiler.allowance.WITHOUT_COMPILING.seconds", 0)


@pytest.fixture(scope="session")
def public_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets belong to others, and ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def physicians():
    from scmsim.scenarios import confounded_physicians

    return confounded_physicians.world()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command line in a scratch folder. Returns (status, standard output, errors)."""
    from scmsim.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr("sys.argv", ["scmsim", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code, *capsys.readouterr())

    return run
