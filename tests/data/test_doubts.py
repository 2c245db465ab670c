"""A table that is not a simple trial draws a warning that says so, and an ordinary one does not."""

import design_worlds as worlds
import designs
import numpy as np
import pandas as pd
import pytest
from checks import assert_rate
from design_worlds import ROLES

from scmsim import ScmsimWarning, agents, evaluate_policy, replay_log
from scmsim.attacks import audit
from scmsim.trial import analyze


def made(design, **sizes):
    return design(np.random.default_rng(0), **sizes)[0]


def plain(n=600):
    rng = np.random.default_rng(0)
    treated = rng.random(n) < 0.5
    return worlds.table_of(rng, treated, rng.normal(50 + 3 * treated, 8).round(1))


def every(table, step, column, value):
    return table.assign(**{column: table[column].mask(table["id"] % step == 0, value)})


def many_sites():
    """Odd sites treat more, which no order of their numbers shows."""
    rng = np.random.default_rng(0)
    site = rng.integers(40, size=2000)
    treated = rng.random(2000) < 0.3 + 0.4 * (site % 2)
    return worlds.table_of(rng, treated, rng.normal(10 * (site % 2)), centre_id=site)


PLAIN, TIMED = plain(), made(worlds.censored).rename(columns={"y": "died"})
SCALE = PLAIN.assign(y=(PLAIN["y"] // 5).clip(8, 12) - 8)
CHANCES = made(worlds.known_chances)
#: The table, the call's options, words of the doubt, and the options that settle it.
CASES = {
    "strata": (
        made(worlds.strata),
        {},
        r"differ in 'site'.*Adjusted for 'site'",
        {"strata": "site"},
    ),
    "site numbers": (many_sites(), {}, "strata=\\['centre_id", {"strata": "centre_id"}),
    "categories": (
        many_sites().rename(columns={"centre_id": "g"}).astype({"g": "category"}),
        {},
        "strata=",
        {"strata": "g"},
    ),
    "a confounder": (made(worlds.observational), {}, "confounders=", {"confounders": "severity"}),
    "a consequence": (
        PLAIN.assign(pulse=PLAIN["weight"] + 9 * (PLAIN["rx"] == "drug")),
        {},
        "exclude=",
        {"exclude": "pulse"},
    ),
    "chances": (
        CHANCES.rename(columns={"p": "propensity"}),
        {},
        "looks like each row's chance",
        {"propensity": "propensity"},
    ),
    "the chance of treatment": (
        CHANCES.assign(q=0.15 + 0.7 * CHANCES["risk"]),
        {"propensity": "q", "exclude": ["p", "risk"]},
        "do not fit the arms",
        {"propensity": "p", "exclude": "q"},
    ),
    "clusters": (made(worlds.clusters), {}, "With 'clinic' as clusters", {"cluster": "clinic"}),
    "unnamed clusters": (
        made(worlds.unequal_clusters).rename(columns={"clinic": "g"}),
        {},
        "cluster='g'",
        {"cluster": "g"},
    ),
    "visits": (made(worlds.repeated), {}, "patient='id'", {"patient": "id"}),
    "visits without a number": (made(worlds.repeated).drop(columns="id"), {}, "rows repeat", None),
    "rows entered twice": (
        pd.concat([PLAIN, PLAIN[:60]]).drop(columns="id"),
        {},
        "60 of 660|6. of 660",
        None,
    ),
    "a time as the outcome": (
        TIMED,
        {"outcome": "days"},
        "hazard ratio of 0",
        {"outcome": "died", "time": "days"},
    ),
    "an event as the outcome": (
        TIMED,
        {"outcome": "died", "good": 0, "exclude": ["days"]},
        "time='days'",
        {"time": "days"},
    ),
    "999": (
        every(PLAIN, 50, "y", 999),
        {},
        "'y' is 999 in 12 rows.*With those values missing",
        {"missing": 999},
    ),
    "two codes": (
        every(every(PLAIN, 50, "y", -9), 70, "y", -8),
        {},
        "is -9, -8",
        {"missing": [-9, -8]},
    ),
    "9 on a scale": (every(SCALE, 40, "y", 9), {}, "'y' is 9", {"missing": 9}),
    "a real 999": (every(PLAIN, 50, "y", 999), {}, "list no codes", {"missing": []}),
    "a code in a feature": (
        every(PLAIN, 90, "age", -1),
        {},
        "'age' is -1",
        {"missing": {"age": -1}},
    ),
    "dropout": (
        PLAIN.assign(y=PLAIN["y"].mask((PLAIN["rx"] == "drug") & (PLAIN["y"] < 48))),
        {},
        "missing for 2.% of the arm 'drug'",
        None,
    ),
    "a death": (TIMED.drop(columns="days"), {"outcome": "died"}, "With it as a harm", {"good": 0}),
    "pain": (
        PLAIN.rename(columns={"y": "PainScore"}),
        {"outcome": "PainScore"},
        "good='lower'",
        {"good": "lower"},
    ),
    "a control": (
        PLAIN.replace({"drug": "aspirin", "placebo": "TAU"}),
        {},
        r"With 'TAU' as the control, 'aspirin' gains \+",
        {"reference": "TAU"},
    ),
    "arms 1 and 2": (
        PLAIN.replace({"drug": 1, "placebo": 2}),
        {},
        "cannot be told",
        {"arms": (1, 2)},
    ),
    "no treatment": (
        PLAIN.replace({"drug": "aspirin", "placebo": "no treatment"}),
        {},
        "'no treatment' as the control",
        {"reference": "no treatment"},
    ),
    "tight control": (
        PLAIN.replace({"drug": "tight control", "placebo": "usual"}),
        {},
        "cannot be told",
        {"reference": "usual"},
    ),
    "99.9": (
        every(PLAIN.assign(y=PLAIN["y"] / 10), 50, "y", 99.9),
        {},
        "'y' is 99.9",
        {"missing": 99.9},
    ),
    "a crossover": (
        made(worlds.crossover).rename(columns={"id": "MRN"}),
        {},
        "patient='MRN'",
        {"patient": "MRN"},
    ),
    "an arm without outcomes": (
        every(every(PLAIN, 3, "y", None), 3, "rx", "surgery"),
        {},
        "No row of the arm 'surgery'",
        {"arms": ("drug", "placebo")},
    ),
    "CDISC's names": (
        TIMED.assign(CNSR=1 - TIMED["died"]).drop(columns="died").rename(columns={"days": "AVAL"}),
        {"outcome": "AVAL"},
        "hazard ratio of 0",
        {"outcome": "CNSR", "time": "AVAL"},
    ),
    "months followed": (
        TIMED.rename(columns={"days": "months_followed", "died": "quitted"}),
        {"outcome": "months_followed"},
        "time of follow-up",
        {"outcome": "quitted", "time": "months_followed"},
    ),
    "a flag that may be either way round": (
        TIMED.rename(columns={"died": "censor"}),
        {"outcome": "censor", "time": "days"},
        "The other way round",
        {"event": 1},
    ),
    "a good 1": (
        TIMED.rename(columns={"died": "ok"}),
        {"outcome": "ok", "time": "days", "good": 1},
        "The other way round",
        {"event": 0},
    ),
    "a good event": (
        TIMED.rename(columns={"died": "healed"}),
        {"outcome": "healed", "time": "days"},
        "a good event",
        {"good": 1},
    ),
    "a competing event": (
        every(TIMED, 5, "died", 2),
        {"outcome": "died", "time": "days", "event": 1},
        "competing event.*With 2 as events too",
        {"event": [1, 2]},
    ),
    "death before discharge": (
        every(TIMED.replace({"died": {0: "in ward", 1: "discharged"}}), 5, "died", "dead"),
        {"outcome": "died", "time": "days", "event": "discharged", "good": "discharged"},
        "competing event",
        None,
    ),
    "no chance at all": (PLAIN.assign(p=1), {"propensity": "p"}, "is 1 in every row", None),
    "a copy": (
        PLAIN.assign(z=2 * PLAIN["y"] + PLAIN["weight"] / 12),
        {},
        "'z' all but copies",
        {"exclude": "z"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_doubt_opens_the_summary_and_its_option_settles_it(case, tmp_path):
    table, options, words, remedy = CASES[case]
    with pytest.warns(ScmsimWarning, match=words) as caught:
        found = audit(table, **ROLES | options, errors=0)
    assert found.doubts == [str(warning.message) for warning in caught]
    assert len(found.doubts) == 1
    assert repr(found).startswith("These results may be wrong")
    assert not np.any(found.patients.get("supported", False))
    if remedy is not None:
        assert not audit(table, **ROLES | options | remedy, errors=0).doubts


def test_the_report_opens_with_the_doubt(tmp_path):
    with pytest.warns(ScmsimWarning):
        audit(made(worlds.strata), **ROLES, errors=0).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    parts = ["may be wrong", "--strata site", "<h2>Patients", "<h2>Main effect", "<h2>The search"]
    assert sorted(parts, key=page.index) == parts


@pytest.mark.parametrize("case", ["strata", "clusters", "visits", "999", "a time as the outcome"])
@pytest.mark.parametrize(
    "analysis",
    [
        lambda table, **options: analyze(table, intents=["intent"], **options),
        lambda table, **options: evaluate_policy(table, {"all": "drug"}, **options),
        lambda table, **options: replay_log(
            table, {"a": agents.Random()}, repetitions=200, **options
        ),
    ],
    ids=["analyze", "evaluate_policy", "replay_log"],
)
def test_every_analysis_has_the_same_doubts_and_options(analysis, case):
    table, options, words, remedy = CASES[case]
    table = table.assign(intent=np.where(table["age"] > 60, "drug", "placebo")).sample(
        frac=1, random_state=0
    )
    with pytest.warns(ScmsimWarning) as caught:
        found = analysis(table, **ROLES | options)
    assert pd.Series([str(warning.message) for warning in caught]).str.contains(words).any()
    assert repr(found).startswith("These results may be wrong")
    assert not analysis(table, **ROLES | options | remedy).doubts


@pytest.mark.parametrize("design", [worlds.ordinary, worlds.ordinary_binary])
@pytest.mark.parametrize("trials", [40, pytest.param(1000, marks=pytest.mark.long)])
def test_an_ordinary_trial_draws_no_doubt(design, trials):
    assert_rate(list(map(bool, designs.doubted(design, trials))), at_most=0.03)


def test_what_only_looks_like_a_sign():
    rng, drug = np.random.default_rng(1), PLAIN["rx"] == "drug"
    table = PLAIN.assign(
        dose=10 * drug,
        months=12,
        before=(PLAIN["y"] - 3 * drug + rng.normal(0, 4, 600)).round(),
        change=rng.integers(-9, 10, 600),
        saturation=rng.integers(88, 100, 600),
        age_in_months=12 * PLAIN["age"],
        visit_no=rng.integers(1, 4, 600),
        site=np.arange(600) // 100,
        subject=np.arange(600) % 100,
        marital_status=rng.integers(2, size=600),
    ).rename(columns={"y": "pain_relief"})
    found = audit(table.sort_values("rx"), treatment="rx", outcome="pain_relief", errors=0)
    assert (found.doubts, list(found.left_out)) == ([], ["id", "dose", "months"])


def test_leaks_are_judged_on_the_analysed_rows():
    table = PLAIN.assign(rx=PLAIN["rx"].mask(PLAIN["id"] % 3 == 0, "surgery"))
    table["age"] += 40 * (table["rx"] == "surgery")
    assert "age" in audit(table, **ROLES, arms=("drug", "placebo"), errors=0).features.index


def test_poor_overlap():
    table = made(worlds.observational)
    table["rx"] = np.where(table["severity"] + table["weight"] / 60 > 1.3, "drug", "placebo")
    with pytest.warns(ScmsimWarning, match="overlap poorly"):
        audit(table, **ROLES, confounders="severity", errors=0)
