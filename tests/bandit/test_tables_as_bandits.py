"""`Bandit.from_table`, and LinUCB."""

import string

import numpy as np
import pandas as pd
import pytest
from checks import assert_mean

from scmsim import SCM, Agent, Bandit, Bernoulli, Normal, ScmsimError, Study, agents
from scmsim.bandit.toolkit.rows import add_outer
from scmsim.scenarios import wine
from scmsim.testing import check_agent

TABLE = pd.DataFrame(
    {"Length": [1.5, 2.5, 7, 9], "colour": [*"rrbg"], "Kind": ["ash", "ash", "Ash", "oak"]}
)


@pytest.mark.parametrize("labels", [TABLE["Kind"], [7, 7, 7, 3], [True, True, True, False]])
def test_rows_are_drawn_whole_and_regret_counts_mistakes(labels):
    bandit = Bandit.from_table(TABLE.assign(Kind=labels), label="kind", standardise=False)
    study = Study(bandit, {"a": agents.Random()}, 3000, 1)
    log = study.log()
    assert set(zip(log["Length"], log["colour=r"], strict=True)) == {
        (1.5, 1),
        (2.5, 1),
        (7, 0),
        (9, 0),
    }
    assert_mean(log["Length"] == 9, 0.25)
    assert (log["is right"] == ((log["kind"] == list(labels)[3]) == (log["Length"] == 9))).all()
    assert study.run().regret["a"][0] == (log["is right"] == 0).sum()


def test_a_file_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "trees.csv"
    path.write_text("Trees\n" + TABLE.to_csv(sep=";", decimal=",", index=False) + ";;\n")
    clean, saved = (Bandit.from_table(t, label="Kind").world.sample(50, 0) for t in (TABLE, path))
    assert saved.equals(clean)
    assert np.isclose(np.unique(clean["Length"]).std(), 1)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.assign(Length=[1, None, 2, 3]), {}, "row 1, column 'Length'"),
        (TABLE.assign(Kind="ash"), {}, "1 different values"),
        (TABLE.assign(id=range(4)), {}, "'id' is the label or identifies"),
        (TABLE, {"features": ["kind"]}, "is the label"),
        (pd.DataFrame({"Kind": np.arange(50) / 7, "x": 1}), {}, "group its values"),
    ],
)
def test_what_is_no_classification_table(table, options, message):
    with pytest.raises(ScmsimError, match=message):
        Bandit.from_table(table, label="Kind", **options)


def test_linucb_on_the_wine_data():
    row = wine.replicate(200)["Mistakes"].loc["LinUCB"]
    assert abs(row["regret"] - 38.2) < 3 * np.hypot(row["stderr"], 0.7)


@pytest.mark.parametrize("scale", [1, 1e6])
@pytest.mark.parametrize("by_class", [False, True])
def test_linucb_plays_the_largest_bound_of_a_ridge_fit(scale, by_class):
    world = SCM(
        {
            "A": Normal(3 * scale, scale),
            "B": Bernoulli(0.5),
            "P": Bernoulli(0.5),
            "X": lambda P: P,
            "Y": Normal(lambda X, A, B: X * (A / scale - 3) + B, 1),
        }
    )
    bandit = Bandit(world, treatment="X", outcome="Y", context=["A", "B"], intents=["P"])
    rule = agents.LinUCB(0.7, ridge=2)
    log = Study(bandit, {"a": agents.HIRDC(explore=rule) if by_class else rule}, 150).log()
    x = np.column_stack([np.ones(len(log)), log["A"], log["B"]])
    for t in range(len(log)):
        bounds = []
        for arm in (0, 1):
            rows = np.flatnonzero(
                (log["X"][:t] == arm) & (not by_class or log["P"][:t] == log["P"][t])
            )
            q, r = np.linalg.qr(np.vstack([x[rows], 2**0.5 * np.eye(3)]))
            leverage = np.linalg.solve(r.T, x[t])
            bounds.append(
                leverage @ q[: len(rows)].T @ log["Y"][rows] + 0.7 * np.linalg.norm(leverage)
            )
        assert bounds[log["X"][t]] >= max(bounds) - 1e-6 * abs(max(bounds))


def test_linucb_keeps_to_the_interface():
    check_agent(agents.LinUCB(), wine.study().bandit)


@pytest.mark.parametrize(
    ("labels", "count"),
    [
        ("FTN", 3),
        (["AA", "Aa", "aa"], 3),
        (string.ascii_letters, 52),
        ("MmFf", 2),
        (["y", "TRUE", "n"], 2),
    ],
)
def test_only_spellings_of_one_class_are_merged(labels, count):
    table = pd.DataFrame({0: np.sin(range(5 * len(labels))), 1: list(labels) * 5})
    assert len(Bandit.from_table(table, label=1).arms) == count


def test_public_data_sets_are_taken_and_a_code_is_asked_about():
    from sklearn import datasets

    for load, arms in ((datasets.load_digits, 10), (datasets.load_breast_cancer, 2)):
        table = load(as_frame=True).frame
        assert len(Bandit.from_table(table, label="target").arms) == arms
    table.iloc[3, 0] = -999
    with pytest.raises(ScmsimError, match="code for a missing"):
        Bandit.from_table(table, label="target")
    with pytest.raises(ScmsimError, match=r"row 3.*the cell is missing"):
        Bandit.from_table(table, label="target", missing=-999)


@pytest.mark.parametrize("slip", ["red.", "\uff52\uff45\uff44"])
def test_a_class_that_is_nearly_another_is_refused(slip):
    table = pd.DataFrame({"x": np.linspace(0, 1, 6), "kind": [slip, "red", "red", "A+", "A-", "A"]})
    with pytest.raises(ScmsimError, match="nearly 'red'"):
        Bandit.from_table(table, label="kind")
    assert len(Bandit.from_table(table[1:], label="kind").arms) == 4


class Gram(Agent):
    def __init__(self, rows, columns):
        self.shape = rows, columns

    def state(self, problem):
        return {"sums": np.zeros(self.shape), "x": np.ones(3), "row": np.ones(self.shape[1])}

    @staticmethod
    def choose(state, seen, rng):
        return 0, None

    @staticmethod
    def learn(state, seen, arm, memo, outcome):
        add_outer(state.sums, state.x, state.row, 1.0)


def test_a_product_of_rows_is_right_or_refuses_their_shapes():
    bandit = Bandit(SCM(dict.fromkeys("XY", Bernoulli(0.5))), treatment="X", outcome="Y")
    assert (Study(bandit, {"a": Gram(3, 8)}, 10).trace(0).state["sums"] == 10).all()
    for shape in [(3, 3), (2, 8)]:
        with pytest.raises(ScmsimError, match="multiple of 8"):
            Study(bandit, {"a": Gram(*shape)}, 10).trace(0)
