import pandas as pd
import pytest
from scmsim.scenarios._patients.claims import verdicts


def test_a_verdict_follows_the_paired_interval():
    claims = {"up": [1.0, 1.2, 0.8], "down": [-1.0, -1.2, -0.8], "neither": [1.0, 3.0, 0.2]}
    table = verdicts((name, pd.Series(values)) for name, values in claims.items())
    assert table["verdict"].tolist() == ["holds", "fails", "undecided"]


@pytest.mark.long
def test_the_quick_replication(command, public_data, tmp_path):
    data = public_data / "ihdp" / "ihdp_985.csv"
    status, printed, errors = command(
        "replicate", "adversarial-patients", "--quick", "--repetitions", 3, "--data", data
    )
    assert status == 0, errors
    (line,) = (line for line in printed.splitlines() if "factual hurts its own" in line)
    assert line.endswith("holds")
    assert "birth weight, g" in printed
    assert len(list(tmp_path.rglob("figure*.png"))) == 5


def test_the_world_is_a_scenario_like_any_other(command):
    assert "adversarial-patients" in command("list")[1]
    status, printed, errors = command("sample", "adversarial-patients", "--set", "features=7")
    assert status == 0, errors
    assert "X7" in printed
    assert "X8" not in printed
