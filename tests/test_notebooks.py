"""Results show their tables and pictures in a notebook, with users' text kept as text."""

from html import escape

import pytest

from scmsim import Bandit, EstimatorStudy, Study, Sweep, evaluate_policy, replay_log
from scmsim.agents import Thompson
from scmsim.attacks import audit
from scmsim.scenarios import greedy_casino
from scmsim.trial import HIRCT, analyze, find_classes

NAME = "<b>x</b>"
ROLES = {"treatment": "X", "outcome": "Y"}


def study(horizon=20):
    return Study(Bandit(greedy_casino.world(), **ROLES), {NAME: Thompson()}, horizon, 4)


def table():
    rows = HIRCT(greedy_casino.study().bandit, 400).sample(seed=0)
    return rows[["X", "Y"]].assign(**{NAME: rows["intent"], "other": rows["intent"]})


@pytest.mark.parametrize(
    ("make", "has_picture"),
    [
        (lambda: study().run(), True),
        (lambda: Sweep(study, {"horizon": [10, 20]}).run(), False),
        (
            lambda: EstimatorStudy(
                greedy_casino.world(), {NAME: len}, truth=0, n=5, repetitions=9
            ).run(),
            True,
        ),
        (lambda: audit(table(), **ROLES, exclude=[]), True),
        (lambda: analyze(table(), intents=[NAME], **ROLES), True),
        (lambda: find_classes(table()[[NAME, "other"]]), False),
        (lambda: evaluate_policy(table(), {NAME: 0}, **ROLES), False),
        (lambda: replay_log(table(), {NAME: Thompson()}, repetitions=200, **ROLES), False),
    ],
)
def test_a_result_is_a_fragment_of_html(make, has_picture):
    shown = make()._repr_html_()
    assert escape(NAME) in shown
    assert "<table>" in shown
    assert not any(part in shown for part in (NAME, "<style", "<html"))
    assert ("<img" in shown) == has_picture
