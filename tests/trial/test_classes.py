import made_up_trials as made_up
import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS

from scmsim import ScmsimError
from scmsim.compiler.kernel import compiled
from scmsim.intents import classes, vectorised
from scmsim.intents.classes import Grouping
from scmsim.trial import find_classes, toolkit


def ratings(seed, errors, arms=2, agreement=None, n=2000, missing=0.0):
    generator = np.random.default_rng(seed)
    policies = made_up.related_policies(generator, n, len(errors), arms, agreement)
    table, truth = made_up.panel(generator, policies, errors, arms)
    return table.mask(generator.random(table.shape) < missing), truth


@pytest.mark.parametrize("arms", [2, 4])
@pytest.mark.parametrize("agreement", [None, 0.9])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_classes_and_error_rates_are_recovered(arms, agreement, missing):
    errors = [[0, 0.15, 0.05], [0.1] * 4, [0.04, 0.04, 0.12, 0.02, 0.08]]
    table, truth = ratings(0, errors, arms, agreement, missing=missing)
    found = find_classes(table)
    assert found.classes == truth
    stderr = (found.actors["high"] - found.actors["low"]) / 3.92
    assert (abs(found.actors["error"] - np.concatenate(errors)) <= SIGMAS * stderr).all()


def test_one_class_stays_one():
    assert all(len(find_classes(ratings(s, [[0.1] * 5])[0]).classes) == 1 for s in range(30))


def test_the_papers_rule_needs_an_actor_without_errors():
    table, truth = ratings(0, [[0.04] * 3] * 2)
    assert len(find_classes(table, tolerance=0.1).classes) == 6
    assert find_classes(table, tolerance=0.25).classes == truth


def test_constant_actors_group_with_their_like():
    table, truth = ratings(0, [[0.05] * 3])
    found = find_classes(table.assign(never=0, also_never=0, always=1))
    assert found.classes == [*truth, ["never", "also_never"], ["always"]]


@pytest.mark.parametrize("seed", range(6))
def test_numpy_and_compiled_code_agree(seed):
    arms = 2 + seed % 3
    table, _ = ratings(seed, [[0.02, 0.1, 0.2], [0.05, 0.05], [0.1]], arms, 0.8, 300, 0.1)
    intents = table.fillna(-1).to_numpy(np.int16)
    ours, theirs = (
        Grouping(intents, arms),
        Grouping(intents, arms, learn=compiled(toolkit.learn_classes)),
    )
    assert ours.labels.tolist() == theirs.labels.tolist()
    np.testing.assert_allclose(ours.errors, theirs.errors, rtol=1e-6)
    votes, tally = np.empty(len(ours.members), int), np.zeros((6, arms))
    for row, expected in zip(intents, ours.class_intents, strict=True):
        toolkit.class_intents(row, ours.labels, ours.weights, tally, votes)
        assert votes.tolist() == expected.tolist()


@pytest.mark.parametrize("arms", [2, 3, 20])
def test_compiled_code_agrees_on_a_large_panel_with_repeated_rows(arms):
    table, truth = ratings(0, [[0.03] * 12, [0.1] * 9, [0.01] * 3], arms, 0.8, 700, 0.02)
    rows, counts = np.unique(table.fillna(-1).to_numpy(np.int16), axis=0, return_counts=True)
    assert 64 < (counts == 1).sum() < len(rows)
    found = []
    for learn in (compiled(toolkit.learn_classes), vectorised.learn_classes):
        found.append((np.zeros(24, np.int64), np.zeros(24)))
        learn(rows, counts * 1.0, arms, *found[-1])
    assert found[0][0].tolist() == found[1][0].tolist()
    assert found[0][0].max() + 1 == len(truth)
    np.testing.assert_allclose(found[0][1], found[1][1], rtol=1e-9)


def test_a_careful_actor_outvotes_two_careless_ones():
    table, _ = ratings(0, [[0.18, 0.18, 0.002]], n=20_000)
    assert (Grouping(table.to_numpy(np.int16), 2).class_intents[:, 0] == table["a2"]).all()


def test_a_large_table_is_thinned_without_losing_a_rare_actor(monkeypatch):
    monkeypatch.setattr(classes, "MOST_CLUSTERED", 1000)
    table, truth = ratings(0, [[0.05] * 4] * 2, n=100_000)
    table["b3"] = table["b3"][:100]
    found = find_classes(table)
    assert found.classes == truth
    assert abs(found.actors.loc["a0", "error"] - 0.05) < SIGMAS * np.sqrt(0.05 / 100_000)


def test_long_and_wide_tables_agree():
    table, truth = ratings(0, [[0.05] * 3] * 2, arms=3, n=500, missing=0.1)
    long = table.reset_index().melt("index").dropna()
    found = find_classes(long, patient="index", long=("variable", "value"))
    assert found.classes == truth
    pd.testing.assert_frame_equal(found.actors, find_classes(table).actors)
    with pytest.raises(ScmsimError, match=r"'index' has 500 different values.*patient="):
        find_classes(table.reset_index())


def test_real_raters(public_data):
    # Latent class analyses of these slides set C, D and F, who seldom see carcinoma, apart.
    assert ["C", "D", "F"] in find_classes(public_data / "raters/carcinoma.csv").classes
    found = find_classes(
        public_data / "raters/anesthesia.csv", patient="item", long=("rater", "rating")
    )
    assert (found.rows, found.classes) == (45, [list("12345")])
    assert "'1' answered more than once" in found.notes[0]
