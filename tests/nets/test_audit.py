import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_rate
from effect_worlds import world
from pytest import approx
from released import programs

from scmsim import ScmsimError
from scmsim.attacks import audit
from scmsim.effects.variation import variation_test
from scmsim.tables.columns import Column

ROLES = {"treatment": "rx", "outcome": "days", "good": "lower", "arms": ("new", "placebo")}


@pytest.fixture(scope="module")
def table():
    """The new drug saves 4 days for those over 60 at the northern site. Weight is prognostic."""
    generator, n = np.random.default_rng(0), 2400
    rows = pd.DataFrame(
        {
            "subject": [f"=P{i}" for i in range(n)],
            "age": generator.integers(30, 90, n),
            "site": generator.choice(["<north>", "south"], n),
            "weight": generator.normal(80, 12, n).round(1),
            "rx": generator.choice(["placebo", "new", "old"], n),
            "country": "UK",
        }
    )
    saved = 4 * (rows["age"] > 60) * (rows["site"] == "<north>")
    rows["days"] = generator.normal(rows["weight"] / 4 - saved * (rows["rx"] == "new"))
    rows.loc[::11, "weight"] = np.nan
    return rows.assign(dose=10 * (rows["rx"] != "placebo"))


@pytest.fixture(scope="module")
def found(table):
    costs = {"cost_of_treating": 300, "cost_of_not_treating": 150}
    return audit(
        table, **ROLES, **costs, exclude=[], patient="subject", errors={"age": 3, "weight": 2}
    )


def test_it_finds_the_truth(table, found):
    rows = table.loc[found.patients.index]
    helped = (rows["age"] > 60) & (rows["site"] == "<north>")
    estimate, low, high = found.average_effect
    assert abs(estimate - 4 * helped.mean()) < SIGMAS * (high - low) / 3.92
    assert found.variation_p_value < 1e-6
    assert (set(found.features.index[:2]), found.features["prognostic"].idxmax()) == (
        {"age", "site"},
        "weight",
    )
    assert (found.subgroup.members == helped).mean() > 0.97
    assert found.subgroup.inside.low < 4 < found.subgroup.inside.high
    assert found.subgroup.difference.low > 0
    assert ((found.patients["decision"] == "treat") == helped).mean() > 0.97
    assert found.patients["control"].mean() == approx(20, abs=0.3)
    flagged = rows[found.patients["status"] == "flagged"]
    assert flagged["age"].between(56, 65).all()
    assert len(flagged) > 40
    assert list(found.left_out) == ["subject", "country", "dose"]


def test_no_patients_own_outcome_moves_their_effect(table, found):
    row = found.patients.index[5]
    changed = audit(
        table.assign(days=table["days"] + 30 * (table.index == row)), **ROLES, exclude=[], errors=0
    )
    same = changed.patients["effect"] == found.patients["effect"]
    assert same[row]
    assert same.mean() == approx(0.2, abs=0.01)


def test_users_text_stays_text(found, tmp_path):
    found.report(tmp_path / "report.html")
    found.write_patients(tmp_path / "patients.csv")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;north&gt;" in page
    assert "<north>" not in page
    assert "concern the model" in page
    assert pd.read_csv(tmp_path / "patients.csv")["subject"].str.startswith("'=P").all()


@pytest.mark.parametrize(("link", "share"), [("risk", 0.5), ("amount", 0.2)])
@pytest.mark.parametrize("trials", [200, pytest.param(4000, marks=pytest.mark.long)])
def test_variation_is_seldom_claimed_where_there_is_none(link, share, trials):
    draw = world(lambda x: x[0] - x[1] ** 2, lambda x: 0.2, link, 2, share)
    tests = (variation_test(*(1.0 * a for a in draw(s, 300)[:3])) for s in range(trials))
    assert_rate([p_value <= 0.05 for p_value, _ in tests], at_most=0.05)


def test_the_command(command):
    x, treated, outcome, _ = world(lambda x: x[0], lambda x: 0, features=2)(1, 400)
    rows = pd.DataFrame(x.round(2), columns=["a", "b"]).assign(rx=treated, well=outcome)
    rows.to_csv("trial.csv", sep=";", decimal=",")
    words = ["audit", "trial.csv", "--treatment", "rx", "--outcome", "well", "--features", "a,b"]
    words += ["--good", "1"]
    status, printed, _ = command(*words)
    assert status == 0
    assert printed.startswith("On average, arm 1 gains")
    assert "There is no evidence that the effect varies" in printed
    errors = Path("results/trial/errors.csv")
    assert pd.read_csv(errors)["error"].tolist() == approx([0.1, 0.1], abs=0.011)
    errors.write_text("feature,error\na,3\n")
    status, printed, _ = command(*words, "--errors", errors, "--good", 0, "--json")
    document = json.loads(printed)
    assert (document["errors"]["a"]["error"], document["errors"]["b"]["error"]) == (3, 0)
    assert (
        sum(document["patients"].values()) == len(pd.read_csv("results/trial/patients.csv")) == 400
    )
    assert "not used" in command(*words)[2]
    assert errors.read_text() == "feature,error\na,3\n"


def test_a_public_trial(public_data):
    roles = {"treatment": "rx", "outcome": "outcome", "good": "0_no"}
    found = audit(public_data / "trials" / "indo_rct.csv", **roles, exclude=[])
    assert found.average_effect.estimate == approx(52 / 307 - 27 / 295, abs=0.01)
    assert list(found.left_out) == ["rownames", "id", "bleed"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reference": "old"}, "must be one of them, and the control"),
        ({"arms": ("new", "newer")}, "Name two of them"),
        ({"features": ["age", "dose"]}, "'dose' gives the arm away"),
        ({"exclude": ["wieght"]}, "Did you mean 'weight'"),
        ({"subgroups": ["dose"]}, "Leave it out of subgroups="),
        ({"cost_of_treating": 1}, "both the cost"),
        ({"model": "forest"}, "Unknown model"),
    ],
)
def test_mistakes(table, change, message):
    with pytest.raises(ScmsimError, match=message):
        audit(table, **ROLES | change)


def test_each_column_is_parsed_once(monkeypatch):
    parsed, parse = [], Column.of
    monkeypatch.setattr(Column, "of", lambda *given: (parsed.append(given[1]), parse(*given))[1])
    monkeypatch.setattr("scmsim.effects.encoding._parsed", None)
    features, outcome, rx = programs.trial()
    table = features.assign(rx=rx, y=outcome)
    audit(table, treatment="rx", outcome="y", features=["age", "sex"], errors={"age": 1})
    assert sorted(parsed) == sorted(table)
