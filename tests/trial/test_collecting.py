"""Charts go out blinded, and answers come back in any shape."""

import made_up_trials as made_up
import numpy as np
import pandas as pd
import pytest

from scmsim import ScmsimError
from scmsim.trial import analyze, charts

ROLES = {"treatment": "X", "outcome": "Y", "patient": "id"}


@pytest.fixture
def table():
    generator = np.random.default_rng(0)
    rows, _, _ = made_up.physicians(generator, 1500, errors=([0.02] * 3, [0.02] * 3))
    rows = rows.replace({name: {0: "aspirin", 1: "heparin"} for name in rows.columns[:-1]})
    return rows.assign(id=np.arange(1500) + 1, age=generator.integers(20, 90, 1500))


def actors_of(table):
    return list(table.columns[:6])


def assert_as_in_one_table(table, **settings):
    expected = analyze(table, **ROLES, intents=actors_of(table))
    found = analyze(table.drop(columns=actors_of(table)), **ROLES, **settings)
    pd.testing.assert_frame_equal(found.effects, expected.effects)
    return found


@pytest.mark.parametrize("excel", [False, True])
def test_charts_round_trip(table, tmp_path, excel):
    actors = actors_of(table)
    settings = {**ROLES, "show": ["age"], "actors": actors, "out": tmp_path, "excel": excel}
    for actor, path in zip(actors, charts(table.drop(columns=actors), **settings), strict=True):
        chart = (pd.read_excel if excel else pd.read_csv)(path)
        assert list(chart) == ["id", "age", actor]
        assert not chart["id"].is_monotonic_increasing
        chart[actor] = table.set_index("id").loc[chart["id"], actor].to_numpy()
        (chart.to_excel if excel else chart.to_csv)(path, index=False)
    assert_as_in_one_table(table, answers=tmp_path)
    with pytest.raises(ScmsimError, match="may hold answers"):
        charts(table.drop(columns=actors), **settings)


def test_charts_refuse_what_gives_the_trial_away(table, tmp_path):
    table = table.assign(
        dose=(table["X"] == "heparin") * table["age"] + 0.5,
        death_day=table["age"].where(table["Y"] == 0),
    )
    settings = {**ROLES, "actors": ["dr"], "out": tmp_path}
    for name, message in {"x": "must not see", "dose": "arm away", "death_day": "restates"}.items():
        with pytest.raises(ScmsimError, match=message):
            charts(table, **settings, show=[name])
    with pytest.raises(ScmsimError, match="cannot name a file"):
        charts(table, **ROLES, show=["age"], actors=["../dr"], out=tmp_path)
    with pytest.raises(ScmsimError, match="order of 'id'"):
        charts(table.sort_values("X").assign(id=range(1500)), **settings, show=["age"])


def test_a_long_file_in_the_actors_own_words(table, tmp_path):
    long = table.melt("id", actors_of(table), "doctor", "choice").sample(frac=1, random_state=0)
    long = long.replace({"aspirin": "ASA", "heparin": "Heparin "}).assign(
        id=long["id"].map("{:05}".format)
    )
    long.loc[-1] = ["9999", "a0", "ASA"]
    long.to_csv(tmp_path / "answers.csv", sep=";", index=False)
    settings = {
        "answers": tmp_path / "answers.csv",
        "long": ("doctor", "choice"),
        "intents": actors_of(table),
    }
    with pytest.raises(ScmsimError, match=r"'ASA' is none of the arms.*arm_names"):
        assert_as_in_one_table(table, **settings)
    found = assert_as_in_one_table(table, **settings, arm_names={"asa": "aspirin"})
    assert "were left out: 1, from row 9002" in found.notes[0]


def test_answers_stay_with_their_patients_when_rows_are_left_out(table):
    table.loc[::7, "Y"] = None
    assert_as_in_one_table(table, answers=table[["id", *actors_of(table)]][::-1])


def test_answers_need_the_trials_own_numbers(table):
    answers = table[["id", "a0"]].assign(id=table["id"].map("P{}".format))
    with pytest.raises(ScmsimError, match="Use the trial's own numbers"):
        assert_as_in_one_table(table, answers=answers)


def test_the_questionnaire_places_new_actors(table, tmp_path):
    found = analyze(table, **ROLES, intents=actors_of(table))
    form = found.questionnaire(tmp_path / "form.csv", show=["age"])
    assert list(form) == ["id", "age", "intent"]
    asked = table.set_index("id").loc[form["id"]]
    assert asked.groupby(["a0", "b0"]).size().tolist() == [5] * 4
    other = asked["b0"].map({"aspirin": "heparin", "heparin": "aspirin"})
    answers = {
        "lenient": asked["a0"],
        "stringent, with two slips": asked["b0"].where(np.arange(20) > 1, other),
        "contrary": other,
        "both": asked["a0"].where(asked["b0"] == "heparin", "aspirin"),
        "one answer": asked["a0"][:1],
    }
    verdicts = found.match(pd.DataFrame(answers))["class"].tolist()
    assert verdicts == [1, 2, "matches none", "matches none", "undecided"]
    form.assign(intent=asked["b0"].to_numpy()).to_csv(tmp_path / "Dr Lee.csv", index=False)
    assert found.match(tmp_path / "Dr Lee.csv")["class"].to_dict() == {"Dr Lee": 2}
